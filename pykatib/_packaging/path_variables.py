"""Finds the variables of a function and its script that may hold paths of its files."""

import ast
import inspect
import os
import sys
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from keyword import iskeyword
from pathlib import Path, PurePath
from typing import Any

from pykatib._packaging.captured_variables import captured_variables

_MAX_PATH_LENGTH = 255


def paths_beside_script() -> list[str]:
    """Return the names of the running script's variables that derive from its `__file__`."""
    try:
        script = ast.parse(Path(sys.modules["__main__"].__file__ or "").read_bytes())
    except (AttributeError, OSError, SyntaxError, ValueError):  # As in a notebook.
        return []
    derived = {"__file__"}
    for node in ast.walk(script):
        if isinstance(node, ast.Assign | ast.AnnAssign):
            names = [part for part in ast.walk(node) if isinstance(part, ast.Name)]
            if any(name.id in derived and isinstance(name.ctx, ast.Load) for name in names):
                derived.update(name.id for name in names if isinstance(name.ctx, ast.Store))
    return sorted(derived)


def path_assignments(function: Callable[..., Any], beside_script: Collection[str]) -> Iterator[str]:
    """Yield `name = 'text'` for each short string in its variables, their attributes and defaults.

    The variables `beside_script` lead into a trial's folder, so they are given as relative paths.
    """
    variables = captured_variables(function)
    with suppress(TypeError, ValueError):
        parameters = inspect.signature(function).parameters.values()
        variables |= {p.name: p.default for p in parameters if p.default is not p.empty}
    for name, value in variables.items():
        is_object = not (inspect.ismodule(value) or inspect.isclass(value))
        members = (is_object and getattr(value, "__dict__", None)) or {}
        for key, text in ((name.removeprefix("self."), value), *members.items()):
            is_path = isinstance(text, str | PurePath) and 0 < len(str(text)) <= _MAX_PATH_LENGTH
            if is_path and str(key).isidentifier() and not iskeyword(key):
                path = os.path.relpath(text) if name in beside_script else os.fspath(text)
                yield f"{key} = {str.__repr__(path)}"  # An enum has a repr of its own.
