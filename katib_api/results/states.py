"""An object's state in a word, and why."""

from katib_api.kube.conditions import CREATED, ORDINARY_WAITS, WAITING, Cause
from katib_api.kube.objects import status_of
from katib_api.models.kinds import Object

# On one machine: nothing is running it, or something will once it is its turn.
INTERRUPTED = "Interrupted"
QUEUED = "Queued"

Standing = tuple[str, Cause]

_UNSEEN = Cause("NotPickedUp", "Nothing has picked it up. Check that its controller is running.")


def has_ended(obj: Object) -> bool:
    return bool(status_of(obj).get("completionTime"))


def standing_of(obj: Object, absence: Standing | None = None) -> Standing:
    """The last condition that holds. A wait that every run goes through is not worth a state."""
    if absence and (absence[0] == QUEUED or not has_ended(obj)):
        return absence
    holding = [
        condition
        for condition in status_of(obj).get("conditions") or []
        if condition["status"] == "True"
        and not (condition["type"] == WAITING and condition.get("reason") in ORDINARY_WAITS)
    ]
    if not holding:
        return CREATED, _UNSEEN
    return holding[-1]["type"], Cause(holding[-1].get("reason", ""), holding[-1].get("message", ""))
