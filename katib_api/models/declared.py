"""What an Experiment in today's API version declares of its parameters, even if it is invalid."""

from katib_api.models.experiment import Parameter
from katib_api.models.job_fields import value_at
from katib_api.models.kinds import Object
from katib_api.models.labels import PYTHON_LISTS
from katib_api.models.lenient import parse_each_lenient


def parameters_of(experiment: Object) -> list[Parameter]:
    return list(parse_each_lenient(Parameter, value_at(experiment, "spec", "parameters")).values())


def python_lists_of(experiment: Object) -> list[str]:
    """The names of those whose lists are spelt as Python spells values."""
    return (value_at(experiment, "metadata", "annotations", PYTHON_LISTS) or "").split(",")
