"""Gives a parameter that a call adds to a stored Experiment the value that earlier trials had."""

import inspect
import json
from collections.abc import Callable
from contextlib import suppress
from copy import deepcopy
from typing import Any

from katib_api.kube.objects import add_metadata
from katib_api.models import labels, literals
from katib_api.models.declared import parameters_of, python_lists_of
from katib_api.models.job_fields import list_at
from katib_api.models.kinds import Object
from katib_api.models.study import is_study
from katib_api.models.tuned_function import ARGUMENT_DEFAULTS, fixed_arguments, is_same_function
from katib_api.results.values import typed_values, value_kinds
from pykatib._api.space import FormattedSpace
from pykatib._errors import BadInput

_LONGEST_DEFAULT = 200


def describe_defaults(function: Callable[..., Any], formatted: FormattedSpace) -> dict[str, str]:
    """Return the annotation with the function's defaults for the space's parameters, if any."""
    try:
        arguments = inspect.signature(function).parameters
    except (TypeError, ValueError):
        return {}
    own = {name: arguments[name].default for name in formatted.names if name in arguments}
    texts = {name: _as_literal(value) for name, value in own.items()}
    known = {name: text for name, text in texts.items() if text is not None}
    return {ARGUMENT_DEFAULTS: json.dumps(known)} if known else {}


def _as_literal(value: Any) -> str | None:
    """Return a short text that reads back as the value, or None for something like a model."""
    if not isinstance(value, bool | int | float | str | list | tuple | dict | None):
        return None
    text = literals.to_text(value)
    is_plain = repr(literals.read(text, literals.LITERAL)) == repr(value)
    return text if is_plain and len(text) <= _LONGEST_DEFAULT else None


def with_earlier_values(obj: Object, stored: Object) -> Object:
    """Return `obj` with a default for each added parameter, and those that `stored` has.

    It comes from the constant that the parameter replaces, or else from the function's signature.
    """
    obj = deepcopy(obj)
    earlier = {parameter.name: parameter for parameter in parameters_of(stored)}
    before, after, kinds = fixed_arguments(stored), fixed_arguments(obj), value_kinds(obj)
    is_function = labels.FUNCTION_DIGEST in obj["metadata"].get("annotations", {})
    is_function |= is_study(obj)
    as_literals = set(python_lists_of(stored))
    for parameter in list_at(obj, "spec", "parameters"):
        name, is_conditional = parameter["name"], "when" in parameter
        is_unset = "default" not in parameter or (is_conditional and is_function)
        if name in earlier:
            if is_unset and earlier[name].default is not None:
                parameter["default"] = earlier[name].default
        elif (known := before.get(name) or after.get(name)) is not None:
            value = literals.read(known, literals.LITERAL)
            is_text = isinstance(value, str) and kinds[name] == literals.TEXT
            text = value if is_text else known
            if not is_unset:
                if is_function and is_same_function(stored, obj):
                    _check_default(name, parameter["default"], value, kinds)
            # An inactive parameter's default is passed to the function, and must arrive as it is.
            elif not is_conditional or _is_read_as(value, text, kinds[name]):
                parameter["default"] = text
                as_literals |= set() if is_text else {name}
    return _with_python_lists(obj, as_literals)


def _check_default(name: str, written: str, actual: Any, kinds: dict[str, str]) -> None:
    if (given := typed_values({name: written}, kinds)[name]) != actual:
        raise BadInput(
            f"{name} is added with the default {given!r}, but the earlier trials ran with "
            f"{actual!r}. Leave default= out."
        )


def _is_read_as(value: Any, text: str, kind: str) -> bool:
    with suppress(ValueError):
        return bool(literals.read(text, kind) == value)
    return False


def _with_python_lists(obj: Object, names: set[str]) -> Object:
    """Have lists of words read as Python, as an earlier trial's value may be None or a number."""
    listed = [name for name in python_lists_of(obj) if name]
    for parameter in parameters_of(obj):
        values = parameter.feasible_space.values or []
        is_words = values and all(literals.read(v, literals.LITERAL) == v for v in values)
        if is_words and parameter.name in names and parameter.name not in listed:
            listed.append(parameter.name)
    if listed:
        add_metadata(obj, "annotations", {labels.PYTHON_LISTS: ",".join(listed)})
    return obj
