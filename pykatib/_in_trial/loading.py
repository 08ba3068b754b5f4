"""Unpickles a function, also under another version of Python.

Pickles and stored digests name this module, `cached` and `restore`, so these keep their names.
"""

from __future__ import annotations

import functools
import importlib.util
import linecache
import marshal
import os
import pickle
import sys
from pathlib import Path
from types import CodeType, FunctionType
from typing import IO, Any

# In place of the value of a dict's item that has been removed.
REMOVED = NotImplemented


def load_function(
    file: IO[bytes], magic: str, lines: dict[str, dict[str, str]], paths: list[str]
) -> tuple[Any, dict[str, Any]]:
    """Return the function, and the functions and classes of its script by their names.

    `magic` names the byte code in the pickle. `lines` are the source, by file and number.
    `paths` names the script's variables that it made from its `__file__`.
    """
    for path, known in lines.items():
        whole = [known.get(str(number), "\n") for number in range(1, max(map(int, known)) + 1)]
        linecache.cache[path] = (0, None, whole, path)
    unpickler = _Unpickler(file)
    unpickler.has_our_byte_code = magic == importlib.util.MAGIC_NUMBER.hex()
    _, function = unpickler.load()
    everything: Any = unpickler.memo.copy()
    made = [each for each in everything.values() if isinstance(each, (type, FunctionType))]
    scopes = {id(f.__globals__): f.__globals__ for f in made if isinstance(f, FunctionType)}
    scripts = [scope for scope in scopes.values() if scope.get("__name__") == "__main__"]
    definitions = {each.__qualname__: each for each in made if each.__module__ == "__main__"}
    for scope in scripts:
        # A decorator's result has the name of the function in it, and is what that name means.
        definitions.update({name: scope[name] for name in definitions if name in scope})
        if root := os.environ.get("KATIB_TRIAL_ROOT"):
            _redirect_paths(root, scope, {"__file__", *paths})
    return function, {name: each for name, each in definitions.items() if name.isidentifier()}


def _redirect_paths(root: str, scope: dict[str, Any], names: set[str]) -> None:
    """Point the absolute paths that these variables hold into the trial's own folder."""
    for name in names.intersection(scope):
        path = scope[name]
        if isinstance(path, (str, Path)) and Path(path).is_absolute():
            moved = root + str(path)
            # A project file that the trial lacks is a checkpoint that it must not see.
            is_in_project = Path(moved).is_relative_to(Path.cwd())
            if is_in_project or Path(moved).exists() or not Path(path).exists():
                scope[name] = type(path)(moved)


def restore(modules: list[str], changes: list[tuple[Any, Any]]) -> None:
    """Import the user's modules, and make the changes in them that their program had made."""
    for name in modules:
        importlib.import_module(name)
    for ((_, name), *steps, (kind, key)), value in changes:
        parent: Any = sys.modules[name]
        for step in steps:
            parent = _part_of(parent, *step)
        if kind == "cell":
            parent.__closure__[key].cell_contents = value
        elif kind == "item" and value is REMOVED:
            parent.pop(key, None)
        elif kind == "item":
            parent[key] = value
        elif isinstance(parent, (type, FunctionType)):
            setattr(parent, key, value)
        else:
            vars(parent)[key] = value


def _part_of(parent: Any, kind: str, key: Any) -> Any:
    if kind == "cell":
        return parent.__closure__[key].cell_contents
    if kind == "item":
        return parent[key]
    return getattr(parent, key) if isinstance(parent, FunctionType) else vars(parent)[key]


def cached(function: Any, maxsize: int | None, typed: bool) -> Any:
    """Rebuild a function that was under `functools.lru_cache`."""
    return functools.lru_cache(maxsize, typed)(function)


def code_named(outer: CodeType, name: str) -> CodeType:
    """Return the outermost code object of that name within `outer`."""
    found = [outer]
    for code in found:
        found += [constant for constant in code.co_consts if isinstance(constant, CodeType)]
    return next(code for code in found if code.co_name == name)


class _Unpickler(pickle.Unpickler):
    has_our_byte_code: bool

    def find_class(self, module: str, name: str) -> Any:
        if module == "cloudpickle.cloudpickle":
            # The copy that wrote the pickle. The image may have another version, or none.
            module = f"{__package__}.cloudpickle"
        elif module == "pykatib._in_trial.loading":
            module = __name__
        return super().find_class(module, name)

    def persistent_load(self, pid: tuple[bytes, str, str, tuple[str, ...]]) -> CodeType:
        byte_code, name, source, free_variables = pid
        if self.has_our_byte_code:
            code: CodeType = marshal.loads(byte_code)
            return code
        path = f"<{name} {len(linecache.cache)}>"
        linecache.cache[path] = (0, None, source.splitlines(keepends=True), path)
        code = code_named(compile(source, path, "exec", dont_inherit=True), name)
        if code.co_freevars != free_variables:
            raise pickle.UnpicklingError(f"{name} would read other variables under this Python")
        return code
