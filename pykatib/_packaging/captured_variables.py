"""Finds the variables that a function captures: closure cells, globals and partial arguments."""

import dis
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from types import CodeType, FunctionType, MethodType
from typing import Any


def captured_variables(function: Any) -> dict[str, Any]:
    """Return the values that are pickled with a function and its helpers, by name."""
    found: dict[str, Any] = {}
    functions = [function]
    for each in functions:
        for name, value in _variables(each):
            if not isinstance(value, FunctionType | MethodType | partial):
                found.setdefault(name, value)
            elif value not in functions and is_pickled_by_value(value):
                functions.append(value)
    return found


def is_pickled_by_value(function: Any) -> bool:
    """Return whether its code goes into the pickle, as against a name that the trial imports."""
    is_named = isinstance(function, FunctionType) and "<" not in function.__qualname__
    return not is_named or function.__module__ == "__main__"


def _variables(function: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(function, partial):
        yield "function", function.func
        yield from ((f"argument {n}", value) for n, value in enumerate(function.args, 1))
        yield from function.keywords.items()
    elif isinstance(function, FunctionType):
        code = function.__code__
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # It has not been assigned yet.
                yield name, cell.cell_contents
        yield from globals_of(function).items()
    else:
        owner = getattr(function, "__self__", function)
        yield from ((f"self.{n}", value) for n, value in getattr(owner, "__dict__", {}).items())


def globals_of(function: FunctionType) -> dict[str, Any]:
    """Return the globals that a function reads, also in its nested code."""
    loads = ("LOAD_GLOBAL", "LOAD_NAME")
    names = (each.argval for each in instructions(function.__code__) if each.opname in loads)
    known = function.__globals__
    return {name: known[name] for name in names if name in known and not name.startswith("__")}


def instructions(code: CodeType) -> Iterator[dis.Instruction]:
    """Yield the instructions of a code object, and of those nested in it."""
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from instructions(constant)
