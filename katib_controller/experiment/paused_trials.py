"""What an Experiment does with its paused trials.

Early stopping decides which of them go on. Without its verdict they all do, as running trials run
on unjudged: that costs compute, where stopping them could cost the winner.
"""

from datetime import datetime, timedelta

from katib_api.algorithms.early_stopping import is_auto
from katib_api.kube import conditions
from katib_api.kube.conditions import FORECASTING, PAUSED, RESUMING, SUGGESTING, WAITING, Cause
from katib_api.kube.objects import status_of
from katib_api.models.experiment import Experiment, ExperimentSpec, ExperimentStatus
from katib_api.models.suggestion import SuggestionStatus
from katib_api.results.trial_index import TrialIndex
from katib_api.results.trial_state import TrialState
from katib_controller.experiment.trial_folders import store_of
from katib_controller.suggestion.reconciler import is_exhausted

# The reason of a trial that has been paused, and that the Experiment's end has stopped.
EXPERIMENT_ENDED = "ExperimentEnded"

_VERDICT_TIMEOUT = timedelta(minutes=5)
_FAULT_WARNING = "A paused trial did not go on from its checkpoint"


def can_pause(experiment: Experiment, trials: TrialIndex, *, is_local: bool) -> bool:
    """Return whether its trials can go on from their checkpoints.

    They cannot once two have failed to, and those are at least half of all that were resumed.
    """
    if not (experiment.spec.trial_template.resumable and (is_local or store_of(experiment))):
        return False
    faults = len(trials.resume_faults)
    resumed = ("resumeTimes" in status_of(trial.object) for trial in trials.in_order)
    return faults < 2 or 2 * faults < sum(resumed)


def is_closing(spec: ExperimentSpec, trials: TrialIndex, suggestion: SuggestionStatus) -> bool:
    """Return whether no new trial will start, at least until a paused one has ended."""
    is_spent = spec.max_trial_count is not None and len(trials) >= spec.max_trial_count
    waiting = suggestion.condition(WAITING)
    is_awaited = bool(waiting and waiting.reason == SUGGESTING and not trials.active)
    return is_spent or is_awaited or is_exhausted(suggestion, len(trials))


def next_to_resume(trials: TrialIndex) -> list[TrialState]:
    """Return the promoted trials in their order, but for those whose last pods are still there."""
    ready = (t for t in _promoted(trials) if "jobUid" not in status_of(t.object))
    return sorted(ready, key=lambda trial: (trial.promotion, trial.sort_key))


def to_promote(
    spec: ExperimentSpec, status: ExperimentStatus, trials: TrialIndex, now: datetime
) -> list[TrialState]:
    """Return the paused trials that get no verdict, and so go on, the best so far first."""
    is_overdue = conditions.waited(status, FORECASTING, now) >= _VERDICT_TIMEOUT
    if is_auto(spec.early_stopping) and not is_overdue:
        return []
    sign = 1 if spec.objective.type == "minimize" else -1
    waiting = (trial for trial in trials.with_state(PAUSED) if trial.promotion is None)
    return sorted(waiting, key=lambda trial: sign * (trial.score or 0))


def to_stop(trials: TrialIndex) -> list[tuple[TrialState, Cause]]:
    """Return the paused trials of an Experiment that ends, each with its cause."""
    cause = Cause(EXPERIMENT_ENDED, "The Experiment has ended.")
    return [(trial, cause) for trial in trials.with_state(PAUSED)]


def verdict_deadline(status: ExperimentStatus, now: datetime) -> datetime:
    return now + _VERDICT_TIMEOUT - conditions.waited(status, FORECASTING, now)


def why_idle(
    spec: ExperimentSpec, trials: TrialIndex, suggestion: SuggestionStatus
) -> Cause | None:
    """Say why no trial runs, if that is for a paused one."""
    if promoted := _promoted(trials):
        return Cause(RESUMING, f"{promoted[0].name} goes on once its last pods have ended.")
    if trials.with_state(PAUSED) and is_closing(spec, trials, suggestion):
        message = (
            "Early stopping is choosing the paused trials that go on. If it has not within "
            f"{_VERDICT_TIMEOUT.seconds // 60} minutes, they all do."
        )
        return Cause(FORECASTING, message)
    return None


def warn_of_faults(status: ExperimentStatus, trials: TrialIndex) -> None:
    """Name in the Experiment's warnings a trial that failed to go on, if one has."""
    warnings = status.warnings or []
    if trials.resume_faults and not any(text.startswith(_FAULT_WARNING) for text in warnings):
        name, fault = min(trials.resume_faults.items())
        status.warnings = [*warnings, f"{_FAULT_WARNING}: {name}. {fault}"]


def _promoted(trials: TrialIndex) -> list[TrialState]:
    return [trial for trial in trials.with_state(PAUSED) if trial.promotion is not None]
