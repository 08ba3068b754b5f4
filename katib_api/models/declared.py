"""Reads the parameters of an Experiment in the current API version, even if it is invalid."""

from katib_api.models.experiment import Parameter
from katib_api.models.job_fields import value_at
from katib_api.models.kinds import Object
from katib_api.models.labels import PYTHON_LISTS
from katib_api.models.lenient import parse_each_lenient


def parameters_of(experiment: Object) -> list[Parameter]:
    return list(parse_each_lenient(Parameter, value_at(experiment, "spec", "parameters")).values())


def python_lists_of(experiment: Object) -> list[str]:
    """Return the names of the parameters whose lists hold Python literals."""
    return (value_at(experiment, "metadata", "annotations", PYTHON_LISTS) or "").split(",")
