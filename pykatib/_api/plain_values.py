"""Turns a space's choices and constants, also NumPy's, into values that can be written as text."""

import sys
from collections.abc import Mapping
from typing import Any

from pykatib._errors import BadInput

_PLAIN = (type(None), bool, int, float, str, bytes)
# Of a range or an array. An Experiment holds each as text.
_MOST_VALUES = 10_000


def is_constant(given: Any) -> bool:
    is_scalar = type(given).__module__ == "numpy" and getattr(given, "shape", None) == ()
    return type(given) in _PLAIN or is_scalar or isinstance(given, Mapping)


def as_constant(given: Any) -> Any:
    return {} if isinstance(given, Mapping) else plain("a constant", given)


def as_list(name: str, given: Any) -> list[Any] | None:
    """Return the values of a list, a range or an array, and None for anything else.

    A pair could be two bounds or two choices, and a wrong guess would go unnoticed.
    """
    if isinstance(given, range):
        if given[_MOST_VALUES:]:
            low, high = sorted((given[0], given[-1]))
            step = f", step={abs(given.step)}" if abs(given.step) > 1 else ""
            raise _too_many(name, f"Int({low}, {high}{step})")
        return list(given)
    if _is_array(given):
        if given.size > _MOST_VALUES:
            raise _too_many(name, "Float(low, high) or Int(low, high), with step= or log=True")
        return list(given)
    return given if isinstance(given, list) else None


def _is_array(value: Any) -> bool:
    numpy = sys.modules.get("numpy")
    return numpy is not None and type(value) is numpy.ndarray and value.ndim > 0


def _too_many(name: str, instead: str) -> BadInput:
    return BadInput(f"{name} has more than {_MOST_VALUES:,} values. Give {instead}.")


def plain(name: str, value: Any) -> Any:
    kind = type(value)
    if kind in _PLAIN:
        return value
    if kind in (list, tuple):
        return kind(plain(name, item) for item in value)
    if kind is dict:
        return {plain(name, key): plain(name, item) for key, item in value.items()}
    if _is_array(value):
        return [plain(name, item) for item in as_list(name, value) or ()]
    # A date in nanoseconds would turn into an int.
    is_scalar = kind.__module__ == "numpy" and getattr(value, "shape", None) == ()
    if is_scalar and value.dtype.kind not in "mM" and type(value.item()) in _PLAIN:
        return value.item()
    raise BadInput(
        f"{name}: {value!r:.60} is not a plain value: a number, text, True, False, None, or a "
        "list, tuple or dict of those. List names instead, and look them up in the function."
    )
