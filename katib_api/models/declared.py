"""Reads the parameters of an Experiment in the current API version, even if it is invalid."""

from pydantic import TypeAdapter, ValidationError

from katib_api.models.experiment import Parameter
from katib_api.models.job_fields import value_at
from katib_api.models.kinds import Object
from katib_api.models.labels import PYTHON_LAYOUT, PYTHON_LISTS, SWITCHES
from katib_api.models.lenient import parse_each_lenient
from katib_api.models.literals import Layout, nest


def parameters_of(experiment: Object) -> list[Parameter]:
    return list(parse_each_lenient(Parameter, value_at(experiment, "spec", "parameters")).values())


def python_lists_of(experiment: Object) -> list[str]:
    """Return the names of the parameters whose lists hold Python literals."""
    return (value_at(experiment, "metadata", "annotations", PYTHON_LISTS) or "").split(",")


def switches_of(experiment: Object) -> list[str]:
    """Return the names of the parameters that a command has from `pykatib.Switch`."""
    return (value_at(experiment, "metadata", "annotations", SWITCHES) or "").split(",")


def layout_of(experiment: Object) -> Layout:
    """Return how the space was nested in Python. It is empty for a flat one with no constants."""
    if not (written := value_at(experiment, "metadata", "annotations", PYTHON_LAYOUT)):
        return []
    try:
        layout: Layout = TypeAdapter(Layout).validate_json(written)
        nest({}, [(keys, "") for keys, _ in layout])
    except (ValidationError, LookupError, TypeError, AttributeError):
        return []
    return layout
