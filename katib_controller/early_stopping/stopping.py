"""Ends a running trial with its result so far. The trial reconciler then removes its job."""

from collections.abc import Sequence
from datetime import datetime

from katib_api.kube import conditions
from katib_api.kube.conditions import Cause
from katib_api.metrics.scoring import Score, score_objective
from katib_api.models.trial import Trial
from katib_api.results.trial_state import EARLY_STOPPED
from katib_api.rpc.results_pb2 import Attempt
from katib_controller.trial.result import record_result, why_not_best

# The reason of the Event that says why a trial is not judged.
UNAVAILABLE = "EarlyStoppingUnavailable"


def result_so_far(trial: Trial, attempts: Sequence[Attempt]) -> Score:
    """Score a trial that is about to be ended, and mark its attempts as closed."""
    for attempt in attempts:
        attempt.closed = True  # We end it, so no later values are missed.
    return score_objective(attempts, trial.spec.objective)


def stop(trial: Trial, result: Score, reason: str, now: datetime) -> None:
    """Make a trial's draft status EarlyStopped, with a `result` that has a value."""
    record_result(trial.status, result)
    reason = f"{reason} {why_not_best(trial.spec.objective, result)}".rstrip()
    conditions.finish(trial.status, EARLY_STOPPED, Cause("TrialEarlyStopped", reason), now)


def why_no_curve(line: str) -> str:
    return f'"{line}" is printed only at the end. Print that series after each epoch.'
