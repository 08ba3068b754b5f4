"""Finds what a program has changed in the user's modules since it imported them.

A trial imports them anew, and then makes the same changes. Only the changes are sent: what a module
works out for itself, such as its folder or its device, is worked out again where the trial runs.
They are found by importing the modules in another process, and comparing.
"""

import importlib
import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from pykatib._errors import BadInput
from pykatib._in_trial.loading import REMOVED
from pykatib._packaging import module_tree
from pykatib._packaging.definitions import run_again
from pykatib._packaging.module_tree import Node, Step

_IN_FRESH_IMPORT = "KATIB_FRESH_IMPORT"

_Path = tuple[Step, ...]
_Parts = dict[Step, Node]


class Change(NamedTuple):
    """A value that the program has set in a module, and the path that leads to it."""

    path: _Path
    value: Any
    # False if each import gives another value, as for a timestamp. The digest then omits it.
    is_repeatable: bool

    @property
    def name(self) -> str:
        return module_tree.name_of(self.path)


def changes_in(names: list[str]) -> list[Change]:
    """Return how these imported modules differ from a fresh import of them."""
    if not names:
        return []
    own = module_tree.module_trees(names)
    if _are_unchanged_definitions(own, names):
        return []
    fresh = _import_afresh(names)
    paths = list(_differences(own, fresh, ()))
    again = _import_afresh(names) if paths else {}
    changes = []
    for path in paths:
        nodes = [_node_at(tree, path) for tree in (own, fresh, again)]
        is_repeatable = nodes[1] == nodes[2]
        if is_repeatable or not _are_temporary_paths(nodes):
            changes.append(Change(path, _value_at(path), is_repeatable))
    for change in changes:
        _refuse_redefinition(change)
    return changes


def _are_unchanged_definitions(own: _Parts, names: list[str]) -> bool:
    """Return whether this process can tell by itself that nothing has changed."""
    copies = {name: run_again(sys.modules[name]) for name in names}
    return all(copies.values()) and own == module_tree.module_trees(names, copies)


def _import_afresh(names: list[str]) -> _Parts:
    """Return the modules' trees as a new process imports them."""
    if _IN_FRESH_IMPORT in os.environ:
        raise BadInput(
            "a module that the function uses starts a search when it is imported. Put that call "
            "under `if __name__ == '__main__':`."
        )
    with tempfile.TemporaryDirectory() as folder:
        file, log = Path(folder, "modules"), Path(folder, "log")
        file.write_bytes(pickle.dumps((sys.path, names)))
        with log.open("wb") as output:
            process = subprocess.run(
                [sys.executable, "-P", module_tree.__file__, file],
                env={**os.environ, _IN_FRESH_IMPORT: "1"},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=output,
            )
        found = pickle.loads(file.read_bytes())
        if isinstance(found, dict):
            return found
        last_lines = log.read_text(errors="replace").strip().splitlines()[-6:]
    raise BadInput(
        f"each trial imports your modules anew ({', '.join(names)}), with no command-line "
        "arguments, and that fails. Move what fails into a function.\n"
        + ("\n".join(last_lines) or f"Python exited with code {process.returncode}.")
    )


def _differences(own: _Parts, fresh: _Parts, path: _Path) -> Iterator[_Path]:
    for step, (identity, parts) in own.items():
        other_identity, other_parts = fresh.get(step, (None, None))
        if identity != other_identity or _is_reordered(parts or {}, other_parts or {}):
            yield (*path, step)
        elif parts is not None and other_parts is not None:
            yield from _differences(parts, other_parts, (*path, step))
    # A module's attribute that only the fresh import has comes from a later edit of its file.
    yield from ((*path, step) for step in fresh if step not in own and step[0] == "item")


def _is_reordered(own: _Parts, fresh: _Parts) -> bool:
    """Return whether setting and removing items would leave a dict in another order."""
    reached = [step for step in fresh | own if step in own and step[0] == "item"]
    return bool(reached) and reached != list(own)


def _node_at(tree: _Parts, path: _Path) -> Node | None:
    node: Node | None = (None, tree)
    for step in path:
        node = (node[1] or {}).get(step) if node else None
    return node


def _are_temporary_paths(nodes: list[Node | None]) -> bool:
    """Return whether each import makes up a path, as mkdtemp does. Trials must not share it."""
    paths = [Path(node[0][1][1]) for node in nodes if node and node[0][0] == "path"]
    if len(paths) < len(nodes):
        return False
    # The user's own choice would not look like the two that the module has made.
    made = os.path.commonpath(paths[1:])
    return os.path.commonpath(paths) == made and len(str(paths[0])) == len(str(paths[1]))


def _value_at(path: _Path) -> Any:
    value: Any = importlib.import_module(path[0][1])
    for step in path[1:]:
        value = dict(module_tree.parts(value)).get(step, REMOVED)
    return value


def _refuse_redefinition(change: Change) -> None:
    """Raise BadInput if a function or class differs from the one that its name imports.

    Pickle sends it by that name, so the trial would get the other one.
    """
    if module_tree.is_defined_at(change.value, change.path):
        raise BadInput(
            f"{change.name} is not what a fresh import gives, so a trial would call another. "
            "If you have edited that file, reload the module or restart Python. If you have "
            "replaced it, do that inside the function."
        )
