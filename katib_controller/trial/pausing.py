"""The changes to a Trial's status as it is paused, promoted, resumed or stopped for good.

Each function changes a draft status. Early stopping pauses, promotes and stops; the Experiment
resumes, as it has the slots. The trial reconciler removes and makes the jobs.
"""

from datetime import datetime

from katib_api.kube import conditions
from katib_api.kube.conditions import PAUSED, RESUMING, RUNNING, Cause
from katib_api.metrics.scoring import Score
from katib_api.models.trial import Pause, TrialStatus
from katib_api.results.trial_state import EARLY_STOPPED
from katib_controller.trial.result import record_result
from katib_controller.trial.transitions import count_run_time


def pause(status: TrialStatus, result: Score, step: int, reason: str, now: datetime) -> None:
    """Pause a running trial, whose `result` so far has a value, after `step` reports."""
    record_result(status, result)
    count_run_time(status, now)
    status.pause = Pause(step=step, reason=reason)
    conditions.remove_condition(status, conditions.WAITING)
    conditions.set_condition(status, RUNNING, Cause("TrialPaused", ""), now, holds=False)
    _show(status, now)


def promote(status: TrialStatus, rank: int, now: datetime) -> None:
    """Let a paused trial take a free slot, before those of a higher `rank`."""
    assert status.pause
    status.pause.promotion = rank
    _show(status, now)


def withdraw(status: TrialStatus, now: datetime) -> None:
    """Take back a paused trial's promotion, if it has one."""
    assert status.pause
    status.pause.promotion = None
    _show(status, now)


def stop(status: TrialStatus, reason: str, now: datetime) -> None:
    """End a paused trial as EarlyStopped, with its result so far."""
    assert status.pause
    status.pause.promotion = None
    conditions.finish(status, EARLY_STOPPED, Cause("TrialEarlyStopped", reason), now)


def resume(status: TrialStatus, now: datetime) -> None:
    """Make a paused trial Pending, once its job is gone."""
    assert status.pause
    status.pause.promotion = None
    status.reruns += 1
    status.resumes = (status.resumes or 0) + 1
    conditions.remove_condition(status, PAUSED)
    message = f"It goes on from step {status.pause.step}."
    conditions.set_waiting(status, Cause(RESUMING, message), now)


def _show(status: TrialStatus, now: datetime) -> None:
    assert status.pause
    if status.pause.promotion is None:
        cause = Cause("TrialPaused", f"{status.pause.reason} It may go on later.")
    else:
        cause = Cause("TrialPromoted", "It is to go on, and waits for a free slot.")
    conditions.set_condition(status, PAUSED, cause, now)
