"""Notes the modules that libraries import only once they are used, for later trials to have.

A library cannot know when such an import will happen, so it may as well happen earlier. PyTorch
takes as long to make its first optimizer as to be imported.
"""

import os
import sys
from pathlib import Path
from types import FrameType

from katib_controller.local.forking.safety import is_installed


class LazyImports:
    """A finder for `sys.meta_path` that finds nothing."""

    def __init__(self) -> None:
        self._names: list[str] = []
        self._environment = dict(os.environ)
        self._folder = Path.cwd()

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if _is_asked_by_library(sys._getframe(1)) and self._is_as_at_start():
            self._names.append(name)

    def statements(self) -> list[str]:
        """Return an import statement for each installed module that was imported so."""
        specs = {name: getattr(sys.modules.get(name), "__spec__", None) for name in self._names}
        return [
            f"import {name}"
            for name, spec in specs.items()
            if spec and is_installed(spec.origin or "")
        ]

    def _is_as_at_start(self) -> bool:
        ours = {name for name in self._environment.keys() | os.environ if name.startswith("KATIB_")}
        changed = {name for name, _ in self._environment.items() ^ os.environ.items()}
        return changed <= ours and Path.cwd() == self._folder


def _is_asked_by_library(frame: FrameType | None) -> bool:
    """Return whether a library's function is importing, and not as part of another import."""
    while frame and _module_of(frame).startswith("importlib"):
        frame = frame.f_back
    if frame is None or not is_installed(frame.f_code.co_filename):
        return False
    while frame and _module_of(frame) != "importlib._bootstrap":
        frame = frame.f_back
    return frame is None


def _module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))
