"""What an Experiment records of the Python function that it calls."""

import json
from contextlib import suppress

from katib_api.models import labels
from katib_api.models.declared import layout_of, parameters_of
from katib_api.models.job_fields import value_at
from katib_api.models.kinds import Object

# The trainer's variable that holds the archive's path, or the archive itself as text.
ARCHIVE_VARIABLE = "KATIB_FUNCTION"
# An annotation like labels.FUNCTION_DIGEST, but of nothing that an edit to the space may change.
CODE_DIGEST = "katib.kubeflow.org/function-code"
# An annotation in JSON: what the function gets for each parameter that it is called without.
ARGUMENT_DEFAULTS = "katib.kubeflow.org/function-defaults"
ANNOTATIONS = (labels.FUNCTION_DIGEST, CODE_DIGEST, ARGUMENT_DEFAULTS, labels.PYTHON_LAYOUT)


def is_same_function(old: Object, new: Object) -> bool:
    """Return whether two Experiments call one function with the same constants.

    Their spaces and metrics may differ, and a constant may have become a parameter.
    """
    if _note(old, labels.FUNCTION_DIGEST) == _note(new, labels.FUNCTION_DIGEST):
        return True
    if (code := _note(old, CODE_DIGEST)) is None or code != _note(new, CODE_DIGEST):
        return False
    before, after = fixed_arguments(old), fixed_arguments(new)
    searched = {parameter.name for parameter in (*parameters_of(old), *parameters_of(new))}
    was_conditional, is_conditional = (
        {parameter.name for parameter in parameters_of(each) if parameter.when}
        for each in (old, new)
    )
    compared = ({*before, *after} - searched) | (was_conditional & is_conditional)
    return all(before.get(name) == after.get(name) for name in compared)


def fixed_arguments(experiment: Object) -> dict[str, str]:
    """Return the space's constants and the function's defaults by name, as Python literals."""
    fixed = {".".join(map(str, keys)): text for keys, text in layout_of(experiment) if text}
    with suppress(ValueError, TypeError):
        return dict(json.loads(_note(experiment, ARGUMENT_DEFAULTS) or "")) | fixed
    return fixed


def _note(experiment: Object, key: str) -> str | None:
    note: str | None = value_at(experiment, "metadata", "annotations", key)
    return note
