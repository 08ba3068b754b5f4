"""The edits to a pod's spec that adding any of our sidecars takes."""

from katib_api.models.kinds import Object

DEFAULT_GRACE_SECONDS = 30
# A sidecar gets what the trainer leaves of it, for its termination message or its last save.
_SHORTEST_GRACE_SECONDS = 10


def ensure_grace(spec: Object) -> int:
    """Raise the pod's grace period to what a sidecar needs, and return it."""
    given = spec.get("terminationGracePeriodSeconds")
    grace: int = max(DEFAULT_GRACE_SECONDS if given is None else given, _SHORTEST_GRACE_SECONDS)
    spec["terminationGracePeriodSeconds"] = grace
    return grace


def field_variable(name: str, path: str) -> Object:
    return {"name": name, "valueFrom": {"fieldRef": {"fieldPath": path}}}


def append(holder: Object, key: str, *items: Object) -> None:
    holder[key] = [*(holder.get(key) or []), *items]
