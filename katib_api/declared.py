"""What an Experiment in today's API version declares of its parameters, even if it is invalid."""

from katib_api.job_fields import value_at
from katib_api.kinds import Object
from katib_api.labels import PYTHON_LISTS
from katib_api.models.experiment import Parameter
from katib_api.salvage import salvage_each


def parameters_of(experiment: Object) -> list[Parameter]:
    return list(salvage_each(Parameter, value_at(experiment, "spec", "parameters")).values())


def python_lists_of(experiment: Object) -> list[str]:
    """The names of those whose lists are spelt as Python spells values."""
    return (value_at(experiment, "metadata", "annotations", PYTHON_LISTS) or "").split(",")
