"""The state of an Experiment or a job in one word, with its cause."""

from typing import NamedTuple

from katib_api.kube.conditions import CREATED, ORDINARY_WAITS, PAUSED, WAITING, Cause
from katib_api.kube.objects import status_of, true_condition
from katib_api.models.kinds import Object
from katib_api.models.study import is_study

# The idle state, which only one machine has: no process runs the object.
INTERRUPTED = "Interrupted"

_UNSEEN = Cause("NotPickedUp", "Nothing has picked it up. Check that its controller is running.")


class State(NamedTuple):
    name: str
    cause: Cause


NOT_OPEN = State(
    INTERRUPTED,
    Cause("StudyNotOpen", "No process has this Study open. A Study of the same name goes on."),
)


def has_ended(obj: Object) -> bool:
    return bool(status_of(obj).get("completionTime"))


def state_of(obj: Object, idle: State | None = None) -> State:
    """Return the object's last true condition, or `idle` if no process is running the object.

    The waits that every run goes through are passed over.
    """
    if idle and not (has_ended(obj) or true_condition(obj, PAUSED)):
        return NOT_OPEN if is_study(obj) else idle
    true = [
        condition
        for condition in status_of(obj).get("conditions") or []
        if condition["status"] == "True"
        and not (condition["type"] == WAITING and condition.get("reason") in ORDINARY_WAITS)
    ]
    if not true:
        return State(CREATED, _UNSEEN)
    last = true[-1]
    return State(last["type"], Cause(last.get("reason", ""), last.get("message", "")))
