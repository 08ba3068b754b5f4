"""The built-in algorithms' specs: names, settings, features and traits.

    search          one spec for each search algorithm; add one here
    early_stopping  one spec for each early-stopping algorithm
    learning_curve  a trial's reports, thinned to what the algorithms read
    registry        what the two share: lookup by name, and checks of names and settings
    features        the check that an algorithm honours what an Experiment uses
    parents         which trial another continues, and which may still be continued

The algorithms themselves are in `katib_suggestion`, so that checking a file imports no NumPy.
"""

from katib_api.algorithms.features import check_features
from katib_api.algorithms.search import ALGORITHMS, Feature, SearchSpec, Settings

__all__ = ["ALGORITHMS", "Feature", "SearchSpec", "Settings", "check_features"]
