"""Spells out the texts that a function's variables hold, as some are the paths of its files."""

import inspect
import os
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from keyword import iskeyword
from pathlib import PurePath
from typing import Any

from pykatib._packaging.pickling import luggage

_LONGEST_PATH = 255


def as_assignments(function: Callable[..., Any], beside_script: Collection[str]) -> Iterator[str]:
    """Yield a line of Python for each, also for those of an object such as argparse's.

    The variables `beside_script` lead into a trial's folder, so they are given as relative paths.
    """
    variables = luggage(function)
    with suppress(TypeError, ValueError):
        parameters = inspect.signature(function).parameters.values()
        variables |= {p.name: p.default for p in parameters if p.default is not p.empty}
    for name, value in variables.items():
        is_object = not (inspect.ismodule(value) or inspect.isclass(value))
        members = (is_object and getattr(value, "__dict__", None)) or {}
        for key, text in ((name.removeprefix("self."), value), *members.items()):
            is_path = isinstance(text, str | PurePath) and 0 < len(str(text)) <= _LONGEST_PATH
            if is_path and str(key).isidentifier() and not iskeyword(key):
                path = os.path.relpath(text) if name in beside_script else os.fspath(text)
                yield f"{key} = {str.__repr__(path)}"  # An enum has a repr of its own.
