"""Finds the paths that a script makes from its own, as in `HERE = Path(__file__).parent`."""

import ast
import sys
from pathlib import Path


def paths_beside_script() -> list[str]:
    """Return the names of the running script's variables that follow from its `__file__`."""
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
