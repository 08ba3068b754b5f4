"""What an Experiment does with its paused trials."""

from katib_api.models.experiment import Experiment, ExperimentSpec
from katib_api.models.suggestion import SuggestionStatus
from katib_api.results.trial_index import TrialIndex
from katib_controller.experiment.trial_folders import store_of
from katib_controller.suggestion.reconciler import is_exhausted


def can_pause(experiment: Experiment, trials: TrialIndex, *, is_local: bool) -> bool:
    """Return whether its trials can go on from their checkpoints."""
    return bool(experiment.spec.trial_template.resumable and (is_local or store_of(experiment)))


def is_closing(spec: ExperimentSpec, trials: TrialIndex, suggestion: SuggestionStatus) -> bool:
    """Return whether no new trial will start, as the budget or the space is used up."""
    is_spent = spec.max_trial_count is not None and len(trials) >= spec.max_trial_count
    return is_spent or is_exhausted(suggestion, len(trials))
