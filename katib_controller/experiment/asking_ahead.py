"""Asks for values before they are needed, while trials are so short that asking holds them up.

One request costs two writes and two passes, whatever the number of values.
"""

from datetime import datetime, timedelta

from katib_api.algorithms.search import ALGORITHMS
from katib_api.kube.objects import timestamp
from katib_api.models.experiment import ExperimentSpec
from katib_api.results.trial_index import TrialIndex
from katib_api.validation import PluginNames

_MOST = 20
_LATELY = timedelta(seconds=1)


def may_ask_ahead(spec: ExperimentSpec, plugins: PluginNames) -> bool:
    """Return whether later results could change neither the values nor their stopping rules."""
    name, stopping = spec.algorithm.algorithm_name, spec.early_stopping
    if name in plugins.suggestions or (
        stopping and stopping.algorithm_name in plugins.early_stoppings
    ):
        return False
    algorithm = ALGORITHMS.find(name)
    return algorithm is not None and algorithm.ignores_results and not spec.objective.noisy


def values_ahead(spec: ExperimentSpec, trials: TrialIndex, coming: int, now: datetime) -> int:
    """Return as many as were made and finished lately, within the budget that `coming` leave."""
    since = timestamp(now - _LATELY)
    newest = trials.in_order[-(_MOST + spec.parallel_trial_count) :]
    lately = sum(
        trial.is_finished and trial.object["metadata"]["creationTimestamp"] >= since
        for trial in newest
    )
    budget = spec.max_trial_count
    return min(lately, _MOST, _MOST if budget is None else budget - len(trials) - coming)
