"""Gives a trial the names that a trainer uses from `pykatib`, which its image may lack."""

from __future__ import annotations

import importlib
import importlib.util
import sys
from types import ModuleType

from .folder import trial_dir
from .reporting import report


def install() -> None:
    """Make `pykatib` importable, or add to an older release the names that it lacks."""
    if "pykatib" not in sys.modules and importlib.util.find_spec("pykatib") is None:
        sys.modules["pykatib"] = ModuleType("pykatib")
        sys.modules["pykatib"].__path__ = []
    package = importlib.import_module("pykatib")
    for function in (report, trial_dir):
        if not hasattr(package, function.__name__):
            setattr(package, function.__name__, function)
    # The archive has the callbacks only if the function may use them.
    ours = f"{__package__}.callbacks"
    if not hasattr(package, "callbacks") and importlib.util.find_spec(ours):
        vars(package)["callbacks"] = sys.modules["pykatib.callbacks"] = importlib.import_module(
            ours
        )
