"""Imports a training library, and reaches the parts of its loop that no hook is given."""

from __future__ import annotations

import sys
from importlib import import_module
from types import FrameType
from typing import Any


def require(module: str, callback: str, packages: str = "") -> Any:
    """Import a module, or say what to install."""
    top = module.partition(".")[0]
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        if error.name not in (top, module):
            raise
        message = (
            f"pykatib.callbacks.{callback} needs {top}. Run `pip install {packages or top}`, "
            "or on a cluster use an image that has it."
        )
        raise ModuleNotFoundError(message, name=top) from None


def loop_variables(library: str, *names: str) -> dict[str, Any]:
    """Return the local variables of the library's nearest running function that has `names`.

    Hooks get neither the other callbacks nor the data, and a resumed training needs both.
    """
    frame: FrameType | None = sys._getframe(1)
    while frame:
        is_the_librarys = frame.f_globals.get("__name__", "").partition(".")[0] == library
        if is_the_librarys and set(names) <= set(frame.f_locals):
            return dict(frame.f_locals)
        frame = frame.f_back
    raise RuntimeError(
        f"pykatib does not know this training loop of {library} "
        f"{getattr(sys.modules[library], '__version__', '')}. Upgrade pykatib, or in place of the "
        "callback call pykatib.report."
    )
