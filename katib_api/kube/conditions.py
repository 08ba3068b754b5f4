"""Set and read the conditions of a status.

There is one condition of each type, and one that changes moves to the end, where kubectl's
columns read it. An object that makes no progress has a Waiting condition that says why.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta

from katib_api.models.base import Condition, Status

CREATED = "Created"
RUNNING = "Running"
WAITING = "Waiting"
SUCCEEDED = "Succeeded"
FAILED = "Failed"
SUSPENDED = "Suspended"
PAUSED = "Paused"

# Reasons for waiting that every healthy run goes through, so they raise no warning.
STARTING = "Starting"
SUGGESTING = "Suggesting"
COLLECTING = "Collecting"
SAVING = "SavingFiles"
STOPPING = "Stopping"
RESUMING = "Resuming"
FORECASTING = "Forecasting"
ORDINARY_WAITS = frozenset(
    {STARTING, SUGGESTING, COLLECTING, SAVING, STOPPING, RESUMING, FORECASTING}
)
# Those of a trial whose job has succeeded, and which is about to have its result.
LAST_WAITS = frozenset({COLLECTING, SAVING})

# Reasons for which an Experiment ends.
MAX_TRIALS_REACHED = "ExperimentMaxTrialsReached"
DEADLINE_REACHED = "ExperimentDeadlineReached"
END_REACHED = "ExperimentSuggestionEndReached"

_MESSAGE_LIMIT = 4000


@dataclass(frozen=True)
class Cause:
    """A condition's reason, for programs, and its message, for people."""

    reason: str
    message: str


def set_condition(
    status: Status, condition_type: str, cause: Cause, now: datetime, *, holds: bool = True
) -> None:
    """Add or update a condition. Its transition time moves only with its status or reason."""
    new = Condition(
        type=condition_type,
        status="True" if holds else "False",
        reason=cause.reason,
        message=cause.message[:_MESSAGE_LIMIT],
        last_update_time=now,
        last_transition_time=now,
    )
    old = status.condition(condition_type)
    if old is None or (old.status, old.reason) != (new.status, new.reason):
        remove_condition(status, condition_type)
        status.conditions.append(new)
    elif old.message != new.message:
        old.message, old.last_update_time = new.message, now


def remove_condition(status: Status, condition_type: str) -> None:
    status.conditions = [c for c in status.conditions if c.type != condition_type]


def begin(status: Status, cause: Cause, now: datetime) -> None:
    """Set the Created condition and the start time, unless they are set."""
    if not status.holds(CREATED):
        set_condition(status, CREATED, cause, now)
    status.start_time = status.start_time or now


def set_waiting(status: Status, cause: Cause | None, now: datetime) -> None:
    """Set the Waiting condition and keep it last, or remove it if `cause` is None."""
    if cause is None:
        remove_condition(status, WAITING)
    else:
        set_condition(status, WAITING, cause, now)
        status.conditions.sort(key=lambda condition: condition.type == WAITING)


def waited(status: Status, reason: str, now: datetime) -> timedelta:
    """Return how long the object has been waiting for this reason."""
    waiting = status.condition(WAITING)
    if waiting is None or waiting.reason != reason or waiting.last_transition_time is None:
        return timedelta()
    return now - waiting.last_transition_time


def exclude_downtime(status: Status, reason: str, *, before: datetime) -> None:
    """Count a wait from `before` at the earliest, to leave out the controller's own downtime."""
    waiting = status.condition(WAITING)
    if waiting and waiting.reason == reason and waiting.last_transition_time:
        waiting.last_transition_time = max(waiting.last_transition_time, before)


def finish(status: Status, condition_type: str, cause: Cause, now: datetime) -> None:
    """Set a final condition and the completion time, and end Running, Paused and Waiting."""
    remove_condition(status, WAITING)
    remove_condition(status, PAUSED)
    if status.holds(RUNNING):
        set_condition(status, RUNNING, Cause(cause.reason, ""), now, holds=False)
    set_condition(status, condition_type, cause, now)
    status.completion_time = now
