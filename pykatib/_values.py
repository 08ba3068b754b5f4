"""An Experiment's values with their types."""

import re
from collections.abc import Mapping
from typing import Any

from katib_api.conversion import convert
from katib_api.models.declared import parameters_of, python_lists_of
from katib_api.models.experiment import Parameter
from katib_api.models.kinds import Object
from pykatib._in_trial import values

_NUMBER = re.compile(r"[-+]?(0|[1-9]\d*|(\d+\.\d*|\.\d+|\d+(?=[eE]))([eE][-+]?\d+)?)", re.ASCII)


def value_kinds(experiment: Object) -> dict[str, str]:
    """How to read each parameter's text."""
    in_python = python_lists_of(experiment)
    return {
        parameter.name: values.LITERAL if parameter.name in in_python else _kind_of(parameter)
        for parameter in parameters_of(convert(experiment).content or experiment)
    }


def typed(assignments: Mapping[str, str], kinds: Mapping[str, str]) -> dict[str, Any]:
    return {
        name: values.read(text, kinds.get(name, values.TEXT)) for name, text in assignments.items()
    }


def _kind_of(parameter: Parameter) -> str:
    listed = parameter.feasible_space.values or []
    if parameter.parameter_type == "discrete" and all(map(_NUMBER.fullmatch, listed)):
        return values.LITERAL
    return {"int": values.INT, "double": values.FLOAT}.get(parameter.parameter_type, values.TEXT)
