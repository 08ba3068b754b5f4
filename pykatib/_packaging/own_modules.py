"""Finds the modules that a function imports and that are the user's own, not installed ones."""

import ast
import importlib.util
import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path
from typing import NamedTuple

from pykatib._packaging.environment import assignments_in

INSTALL_FOLDERS = {"site-packages", "dist-packages"}
# Our packages are known by name, since an editable install leaves them outside those folders.
_OUR_PARTS = ("api", "artifacts", "collector", "controller", "db_manager", "suggestion", "ui")
_OUR_PACKAGES = {f"katib_{name}" for name in _OUR_PARTS} | {"pykatib"}
_NEVER_THE_USERS = {"", "__main__", *_OUR_PACKAGES, *sys.stdlib_module_names}


class OwnModule(NamedTuple):
    name: str
    file: Path
    source: bytes
    # The names that it reads, and its string constants.
    words: set[str]
    # The environment variables that it may set, with their values.
    assignments: set[tuple[str, str]]


def own_modules(imports: Iterable[str]) -> dict[str, OwnModule]:
    """Return the user's modules among `imports` and what those import in turn.

    Each key is the file's path from the parent of its top-level package.
    """
    folders_of = cache(_folders_of)
    modules: dict[str, OwnModule] = {}
    names, seen = sorted(imports), set()
    for name in names:
        if name in seen:
            continue
        seen.add(name)
        parts = name.split(".")
        names.append(".".join(parts[:-1]))
        for folder in folders_of(parts[0]):
            if file := _file_of(folder.joinpath(*parts)):
                relative, source = file.relative_to(folder), file.read_bytes()
                nodes = nodes_of(source)
                facts = set(_words_in(nodes)), set(assignments_in(nodes))
                modules[relative.as_posix()] = OwnModule(name, file, source, *facts)
                names += _imports_in(nodes, package=".".join(relative.parent.parts))
                break
    return modules


def is_own(name: str) -> bool:
    """Return whether a module, or a dotted name within one, is the user's."""
    return bool(_folders_of(name.partition(".")[0]))


def nodes_of(source: bytes | str) -> list[ast.AST]:
    """Return the nodes of a module's syntax tree, or none if it is not Python."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return list(ast.walk(ast.parse(source)))
    except (SyntaxError, ValueError, RecursionError):
        return []


def _folders_of(top: str) -> list[Path]:
    """Return the folders that hold this top-level module or package, if it is the user's."""
    spec = None
    with suppress(ImportError, ValueError):
        spec = None if top in _NEVER_THE_USERS else importlib.util.find_spec(top)
    if spec is None:
        return []
    file = [spec.origin] if spec.origin and spec.has_location else []
    paths = (Path(location).absolute() for location in spec.submodule_search_locations or file)
    return [path.parent for path in paths if not INSTALL_FOLDERS.intersection(path.parts)]


def _file_of(stem: Path) -> Path | None:
    beside = (stem.with_name(stem.name + suffix) for suffix in (*EXTENSION_SUFFIXES, ".py"))
    return next(filter(Path.is_file, (stem / "__init__.py", *beside)), None)


def _words_in(nodes: list[ast.AST]) -> Iterator[str]:
    for node in nodes:
        match node:
            case ast.Name(word, ast.Load()) | ast.Attribute(_, word) | ast.alias(word):
                yield word
            case ast.Constant(str(word)):
                yield word


def _imports_in(nodes: list[ast.AST], package: str) -> Iterator[str]:
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            with suppress(ImportError):
                base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
                yield from (f"{base}.{alias.name}" for alias in node.names)
