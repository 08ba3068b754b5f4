"""Reading and writing the metadata that every object has."""

from datetime import UTC, datetime
from typing import Any

from katib_api.kube.interface import Key
from katib_api.models.kinds import Kind, Object


def name_of(obj: Object) -> str:
    return str(obj["metadata"]["name"])


def uid_of(obj: Object) -> str:
    return str(obj["metadata"]["uid"])


def version_of(obj: Object) -> int:
    return int(obj["metadata"]["resourceVersion"])


def labels_of(obj: Object) -> dict[str, str]:
    return obj["metadata"].get("labels") or {}


def annotations_of(obj: Object) -> dict[str, str]:
    return obj["metadata"].get("annotations") or {}


def status_of(obj: Object) -> dict[str, Any]:
    return obj.get("status") or {}


def is_kind(obj: Object, kind: Kind) -> bool:
    return bool((obj["apiVersion"], obj["kind"]) == (kind.api_version, kind.name))


def is_being_deleted(obj: Object) -> bool:
    return "deletionTimestamp" in obj["metadata"]


def has_labels(labels: dict[str, str], wanted: dict[str, str]) -> bool:
    return wanted.items() <= labels.items()


def true_condition(obj: Object, condition_type: str) -> dict[str, Any] | None:
    """Return the condition of that type if its status is True."""
    for condition in status_of(obj).get("conditions") or []:
        # Watches call this, where one malformed status must not stop the controller.
        is_of_type = isinstance(condition, dict) and condition.get("type") == condition_type
        if is_of_type and condition.get("status") == "True":
            found: dict[str, Any] = condition
            return found
    return None


def add_metadata(obj: Object, section: str, entries: dict[str, str]) -> None:
    """Merge labels or annotations into an object or a pod template."""
    metadata = obj["metadata"] = obj.get("metadata") or {}
    metadata[section] = {**(metadata.get(section) or {}), **entries}


def owner_reference(owner: Object) -> Object:
    return {
        "apiVersion": owner["apiVersion"],
        "kind": owner["kind"],
        "name": name_of(owner),
        "uid": uid_of(owner),
        "controller": True,
        "blockOwnerDeletion": True,
    }


def _controller_of(obj: Object) -> Object:
    references: list[Object] = obj["metadata"].get("ownerReferences") or []
    for reference in references:
        if reference.get("controller"):
            return reference
    return {}


def owner_uid(obj: Object) -> str | None:
    return _controller_of(obj).get("uid")


def owner_key(obj: Object, kind_name: str) -> Key | None:
    """Return the key of the controlling owner, if it is of that kind."""
    owner = _controller_of(obj)
    return (
        Key(obj["metadata"]["namespace"], owner["name"]) if owner.get("kind") == kind_name else None
    )


def timestamp(moment: datetime) -> str:
    return moment.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
