"""A trial's parameter values with their types. An Experiment stores them all as text."""

import json
import math
import re
from collections.abc import Mapping
from typing import Any

from katib_api.conversion import convert
from katib_api.models import literals
from katib_api.models.declared import parameters_of, python_lists_of, switches_of
from katib_api.models.experiment import Parameter
from katib_api.models.kinds import Object

_NUMBER = re.compile(r"[-+]?(0|[1-9]\d*|(\d+\.\d*|\.\d+|\d+(?=[eE]))([eE][-+]?\d+)?)", re.ASCII)


def value_kinds(experiment: Object) -> dict[str, str]:
    """Return how each parameter's text is read, as one of the kinds in `literals`."""
    in_python = dict.fromkeys(python_lists_of(experiment), literals.LITERAL)
    in_python |= dict.fromkeys(switches_of(experiment), literals.SWITCH)
    return {
        parameter.name: in_python.get(parameter.name) or _kind_of(parameter)
        for parameter in parameters_of(convert(experiment).content or experiment)
    }


def typed_values(assignments: Mapping[str, str], kinds: Mapping[str, str]) -> dict[str, Any]:
    """Return the values as a Python trainer gets them. One of another type is read as Python."""
    values: dict[str, Any] = {}
    for name, text in assignments.items():
        try:
            values[name] = literals.read(text, kinds.get(name, literals.TEXT))
        except (ValueError, OverflowError):
            values[name] = literals.read(text, literals.LITERAL)  # A default, such as None.
    return values


def values_as_json(
    assignments: Mapping[str, str],
    kinds: Mapping[str, str],
    layout: literals.Layout = (),
    indent: int | None = None,
) -> str:
    """Return the typed values as a JSON object. What JSON lacks, such as inf, becomes text."""
    values = literals.nest(typed_values(assignments, kinds), layout)
    return json.dumps(_for_json(values), indent=indent, default=repr)


def _kind_of(parameter: Parameter) -> str:
    listed = parameter.feasible_space.values or []
    if parameter.parameter_type == "discrete" and all(map(_NUMBER.fullmatch, listed)):
        return literals.LITERAL
    ranges = {"int": literals.INT, "double": literals.FLOAT}
    return ranges.get(parameter.parameter_type, literals.TEXT)


def _for_json(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(key): _for_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_for_json(item) for item in value]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value
