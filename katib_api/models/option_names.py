"""Lets a message name an option as its reader would write it: a flag, or an argument in Python."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_IN_PYTHON = ContextVar("in_python", default=False)


def option(usual: str, *, in_python: str) -> str:
    """Return `in_python` during a call of the Python API, and `usual` anywhere else."""
    return in_python if _IN_PYTHON.get() else usual


@contextmanager
def python_option_names() -> Iterator[None]:
    token = _IN_PYTHON.set(True)
    try:
        yield
    finally:
        _IN_PYTHON.reset(token)


def state_option() -> str:
    return option("--state", in_python="state=")
