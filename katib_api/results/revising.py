"""Applies a user's whole new version of an Experiment to the stored one."""

from collections.abc import Mapping

from katib_api.kube.objects import annotations_of
from katib_api.models import labels, tuned_function
from katib_api.models.kinds import Object

# The annotations that are part of what the user has written. Others are a tool's, and stay.
_WRITTEN = (
    *tuned_function.ANNOTATIONS,
    *(labels.PYTHON_LISTS, labels.SWITCHES, labels.PROJECT_FOLDER),
)


def spec_changes(stored: Object, written: Object) -> Object:
    """Return the fields to write into the stored spec, where None removes one."""
    return {key: written["spec"].get(key) for key in stored["spec"] | written["spec"]}


def annotation_changes(stored: Object, written: Object) -> dict[str, str | None]:
    """Return the annotations to write, where None removes one."""
    before, after = annotations_of(stored), annotations_of(written)
    return {key: after.get(key) for key in _WRITTEN if before.get(key) != after.get(key)}


def with_annotations(obj: Object, changes: Mapping[str, str | None]) -> Object:
    if not changes:
        return obj
    notes = {k: text for k, text in {**annotations_of(obj), **changes}.items() if text is not None}
    return {**obj, "metadata": {**obj["metadata"], "annotations": notes}}
