"""The changes to a Trial's status as it is paused, promoted, resumed or stopped for good.

Each function changes a draft status. Early stopping pauses, promotes and stops; the Experiment
resumes, as it has the slots. The trial reconciler removes and makes the jobs.
"""

from datetime import datetime

from katib_api.kube import conditions
from katib_api.kube.conditions import FAILED, PAUSED, RESUMING, RUNNING, Cause
from katib_api.metrics.scoring import Score
from katib_api.models.trial import Pause, TrialStatus
from katib_api.results.trial_state import EARLY_STOPPED
from katib_controller.trial.result import record_result
from katib_controller.trial.transitions import count_run_time

RESUME_FAILED = "ResumeFailed"


def pause(status: TrialStatus, result: Score, step: int, reason: str, now: datetime) -> None:
    """Pause a running trial, whose `result` so far has a value, after `step` reports."""
    record_result(status, result)
    count_run_time(status, now)
    status.steps, status.pause = step, Pause(step=step, run=status.reruns, reason=reason)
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


def resume(status: TrialStatus, now: datetime) -> None:
    """Make a paused trial Pending, once its job is gone. Its result so far is set aside."""
    latest = status.pause
    assert latest
    latest.promotion = None
    latest.objective_value, latest.observation = status.objective_value, status.observation
    latest.series = status.series
    status.objective_value = status.observation = status.series = status.warnings = None
    status.reruns += 1
    status.resume_times = [*(status.resume_times or ()), now]
    conditions.remove_condition(status, PAUSED)
    conditions.set_waiting(status, Cause(RESUMING, f"It goes on from step {latest.step}."), now)


def stop(
    status: TrialStatus, message: str, now: datetime, reason: str = "TrialEarlyStopped"
) -> None:
    """End a trial as EarlyStopped, with the result of its latest pause."""
    latest = status.pause
    assert latest
    latest.promotion = None
    if latest.objective_value is not None:
        status.objective_value, status.observation = latest.objective_value, latest.observation
        status.series = latest.series
    conditions.finish(status, EARLY_STOPPED, Cause(reason, message), now)


def excuse_failure(status: TrialStatus, now: datetime) -> None:
    """Turn the failure of a trial that got no further than its pause into an early stop."""
    failure = status.condition(FAILED)
    assert failure
    assert status.pause
    status.resume_fault = (
        f"It could not go on after its pause at step {status.pause.step}, and keeps its result so "
        "far. Check that the trainer loads its checkpoint from KATIB_TRIAL_DIR, and that it writes "
        "one under another name and then renames it."
    )
    status.warnings = [status.resume_fault]
    conditions.remove_condition(status, FAILED)
    stop(status, f"It could not go on after its pause: {failure.message}", now, RESUME_FAILED)


def warn_of_starting_over(status: TrialStatus) -> None:
    """Record that the trial did its first steps again when it was resumed."""
    if status.resume_fault is None:
        status.resume_fault = (
            "It seems to have started over after a pause, although its template is resumable. Have "
            "the trainer save a checkpoint in KATIB_TRIAL_DIR at each step, and load it at its "
            "start."
        )
        status.warnings = [status.resume_fault, *(status.warnings or ())]


def _show(status: TrialStatus, now: datetime) -> None:
    assert status.pause
    if status.pause.promotion is None:
        cause = Cause("TrialPaused", f"{status.pause.reason} It may go on later.")
    else:
        cause = Cause("TrialPromoted", "It is to go on, and waits for a free slot.")
    conditions.set_condition(status, PAUSED, cause, now)
