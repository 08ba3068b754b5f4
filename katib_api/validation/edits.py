"""Finds edits to fields that cannot change once an object exists."""

from collections.abc import Iterator
from itertools import zip_longest
from typing import Any

from katib_api.jobs.registry import FRAMEWORKS
from katib_api.models.kinds import EXPERIMENT, Object
from katib_api.models.problems import FieldPath, Problem, quote
from katib_api.validation import check_object

_EDITABLE_IN_EXPERIMENT = (
    "parallelTrialCount",
    "maxTrialCount",
    "maxFailedTrialCount",
    "resumePolicy",
    "activeDeadlineSeconds",
    "suspend",
    "stop",
)
# For messages, by the name of the kind.
_EDITABLE = {
    EXPERIMENT.name: ", ".join(_EDITABLE_IN_EXPERIMENT),
    **dict.fromkeys(FRAMEWORKS, "replicas and runPolicy"),
}


def forbidden_edits(old: Object, new: Object) -> list[Problem]:
    """Return the changes between two versions of an Experiment or a job that cannot be made.

    A different spelling of the same thing, or a default that is written out, is no change.
    """
    if new.get("kind") != old.get("kind"):
        return [Problem(("kind",), _change(old.get("kind"), new.get("kind")), "Use a new name.")]
    editable = _EDITABLE.get(old["kind"], "labels and annotations")
    fix = f"Undo the change, or use a new name. Only these can be edited: {editable}."
    problems = []
    for path, before, after in _differences(*_comparable_specs(old, new), ()):
        if path == ("stop",) and before is True:
            again = "Keep stop: true, or use a new name."
            problems.append(Problem(("spec", *path), "cannot be taken back", again))
        elif not _may_change(old["kind"], path):
            problems.append(Problem(("spec", *path), _change(before, after), fix))
    return problems


def _comparable_specs(old: Object, new: Object) -> tuple[Any, Any]:
    before, after = check_object(old).value, check_object(new).value
    if before is None or after is None:
        return old.get("spec"), new.get("spec")
    if isinstance(before, dict):
        return before["spec"], after["spec"]
    return before.spec.to_json(), after.spec.to_json()


def _may_change(kind: str, path: FieldPath) -> bool:
    match path:
        case (field, *_) if kind == EXPERIMENT.name:
            return field in _EDITABLE_IN_EXPERIMENT
        case ("runPolicy", *rest) if kind in FRAMEWORKS:
            return rest != ["managedBy"]
        case (key, _, "replicas") if kind in FRAMEWORKS:
            return key == FRAMEWORKS[kind].specs_key
    return False


def _differences(old: Any, new: Any, path: FieldPath) -> Iterator[tuple[FieldPath, Any, Any]]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            yield from _differences(old.get(key), new.get(key), (*path, key))
    elif isinstance(old, list) and isinstance(new, list):
        for index, (before, after) in enumerate(zip_longest(old, new)):
            yield from _differences(before, after, (*path, index))
    elif old != new and not _same_bound(path, old, new):
        yield path, old, new


def _same_bound(path: FieldPath, old: Any, new: Any) -> bool:
    """Return whether two bounds are equal as numbers: kubectl turns 1e-4 into 0.0001."""
    if path[-2:-1] != ("feasibleSpace",):
        return False
    try:
        return float(old) == float(new)
    except (TypeError, ValueError, OverflowError):
        return False


def _change(old: Any, new: Any) -> str:
    before, after = ("unset" if value is None else quote(value) for value in (old, new))
    return f"cannot be changed from {before} to {after}"
