"""What an Experiment records of the Python function that it calls."""

import json
from contextlib import suppress

from katib_api.models import labels
from katib_api.models.declared import parameters_of
from katib_api.models.job_fields import value_at
from katib_api.models.kinds import Object

# The trainer's variable that holds the archive's path, or the archive itself as text.
ARCHIVE_VARIABLE = "KATIB_FUNCTION"
# An annotation like labels.FUNCTION_DIGEST, but of nothing that an edit to the space may change.
CODE_DIGEST = "katib.kubeflow.org/function-code"
# An annotation in JSON: the function's own default for each parameter that has one.
ARGUMENT_DEFAULTS = "katib.kubeflow.org/function-defaults"
ANNOTATIONS = (labels.FUNCTION_DIGEST, CODE_DIGEST, ARGUMENT_DEFAULTS)


def is_same_function(old: Object, new: Object) -> bool:
    """Return whether two Experiments call the same function, whatever their spaces and metrics."""
    if _note(old, labels.FUNCTION_DIGEST) == _note(new, labels.FUNCTION_DIGEST):
        return True
    before, after = argument_defaults(old), argument_defaults(new)
    conditional = (parameter.name for parameter in parameters_of(old) if parameter.when)
    code = _note(old, CODE_DIGEST)
    return (
        code is not None
        and code == _note(new, CODE_DIGEST)
        and all(before.get(name) == after.get(name) for name in conditional)
    )


def argument_defaults(experiment: Object) -> dict[str, str]:
    """Return what the function gets for each parameter that it is called without."""
    with suppress(ValueError):
        if isinstance(found := json.loads(_note(experiment, ARGUMENT_DEFAULTS) or ""), dict):
            return found
    return {}


def _note(experiment: Object, key: str) -> str | None:
    note: str | None = value_at(experiment, "metadata", "annotations", key)
    return note
