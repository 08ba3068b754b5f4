"""Describes the contents of modules as trees, which can be compared between processes.

It also runs as a program, to describe the modules as a fresh import leaves them. So it imports
only the standard library.
"""

import argparse
import hashlib
import importlib
import os
import pickle
import sys
from collections import OrderedDict, defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from pathlib import Path, PurePath
from types import FunctionType, ModuleType, SimpleNamespace
from typing import Any

# How a part is reached from its parent: "module", "attribute", "item" or "cell", and which one.
Step = tuple[str, Any]
# What a value is, and its parts if they are compared one by one.
Node = tuple[Any, dict[Step, Any] | None]

_DICTS = (dict, OrderedDict, defaultdict)
_NAMESPACES = (argparse.Namespace, SimpleNamespace)
_KEYS = (str, int, float, bool, type(None))
_MAX_KEYS = 1000
_MAX_DEPTH = 20
_METHODS = (FunctionType, classmethod, staticmethod)


def module_trees(
    names: Collection[str], modules: Mapping[str, Any] = sys.modules
) -> dict[Step, Node]:
    """Return a tree for each of these modules, which must be among `modules`."""
    first_seen: dict[int, tuple[Any, tuple[Step, ...]]] = {}

    def node(value: Any, path: tuple[Step, ...]) -> Node:
        is_expanded = len(path) == 1 or (len(path) < _MAX_DEPTH and _has_parts(value, path, names))
        if not is_expanded:
            return _fingerprint(value), None
        if (first := first_seen.setdefault(id(value), (value, path))[1]) != path:
            return ("same as", first), None
        return _identity(value), {s: node(part, (*path, s)) for s, part in parts(value)}

    return {("module", name): node(modules[name], (("module", name),)) for name in names}


def parts(value: Any) -> Iterator[tuple[Step, Any]]:
    """Yield what a module, class, function, object or dict holds, without Python's own entries."""
    if isinstance(value, dict):
        yield from ((("item", key), item) for key, item in [*value.items()])
        return
    if isinstance(value, FunctionType):
        yield from (
            (("attribute", n), getattr(value, n)) for n in ("__defaults__", "__kwdefaults__")
        )
        for index, cell in enumerate(value.__closure__ or ()):
            with suppress(ValueError):  # It has not been assigned yet.
                yield ("cell", index), cell.cell_contents
    for name, item in [*vars(value).items()]:
        if not (isinstance(name, str) and name.isidentifier()):
            continue
        if name.startswith("__") and not (isinstance(value, type) and type(item) in _METHODS):
            continue
        is_submodule = type(item) is ModuleType and item.__name__.endswith(f".{name}")
        if not (is_submodule and isinstance(value, ModuleType)):
            yield ("attribute", name), item


def name_of(path: tuple[Step, ...]) -> str:
    """Return a part's name as a program would write it, such as config.SIZES['train']."""
    forms = {"module": "{}", "attribute": ".{}", "item": "[{!r}]", "cell": ""}
    return "".join(forms[kind].format(key) for kind, key in path)


def is_defined_at(value: Any, path: tuple[Step, ...]) -> bool:
    """Return whether `path` is where pickle would look up this function or class by name."""
    with suppress(Exception):  # A proxy may raise anything for an attribute.
        return callable(value) and f"{value.__module__}.{value.__qualname__}" == name_of(path)
    return False


def as_array(value: Any) -> Any:
    """Return a PyTorch tensor's numbers, or None. Its own pickle holds an address in memory."""
    torch = sys.modules.get("torch")
    if torch and issubclass(type(value), getattr(torch, "Tensor", ())):
        with suppress(Exception):
            return value.detach().cpu().numpy()
    return None


def _has_parts(value: Any, path: tuple[Step, ...], own: Collection[str]) -> bool:
    """Return whether a value is compared part by part, and not by one fingerprint."""
    kind: Any = type(value)
    if kind in _DICTS:
        return len(value) <= _MAX_KEYS and all(type(k) in _KEYS and k == k for k in value)
    if kind is FunctionType or issubclass(kind, type):
        return "<" in value.__qualname__ or is_defined_at(value, path)
    is_plain = kind.__new__ is object.__new__ and not getattr(kind, "__slots__", None)
    return kind in _NAMESPACES or (kind.__module__ in own and is_plain and kind.__dictoffset__ != 0)


def _identity(value: Any) -> tuple[Any, ...]:
    kind = type(value)
    if kind is FunctionType:
        code = value.__code__
        which = (code.co_firstlineno, code.co_code) if code.co_name == "<lambda>" else ()
        arguments = code.co_argcount, code.co_kwonlyargcount, code.co_freevars
        names = value.__globals__.get("__name__"), value.__qualname__, code.co_qualname
        return "function", names, arguments, which
    if issubclass(kind, type):
        return "class", value.__module__, value.__qualname__
    if issubclass(kind, ModuleType):
        return "module", value.__name__
    return "object", kind.__module__, kind.__qualname__


def _fingerprint(value: Any) -> tuple[str, Any]:
    if (type(value) is str or issubclass(type(value), PurePath)) and str(value).startswith("/"):
        return "path", (type(value).__name__, str(value))
    digest = hashlib.sha256()
    try:
        _Fingerprinter(SimpleNamespace(write=digest.update), 4).dump(value)
    except Exception:  # An object's own __reduce__ may raise anything.
        return "opaque", _identity(value)
    return "value", digest.hexdigest()


class _Fingerprinter(pickle.Pickler):
    """Pickles for comparison. What cannot be pickled, such as a lock, counts by its type."""

    def persistent_id(self, obj: Any) -> Any:
        kind = type(obj)
        if kind is str:  # Pickle tells equal strings from identical ones.
            return obj.encode(errors="surrogatepass")
        if kind in (set, frozenset):
            return ascii(sorted(map(ascii, map(_fingerprint, obj)))).encode()
        if issubclass(kind, type | ModuleType):
            return ascii(_identity(obj)).encode()
        return None

    def reducer_override(self, obj: Any) -> Any:
        if (array := as_array(obj)) is not None:
            return tuple, (array,)
        if type(obj) is FunctionType:
            is_local = "<" in obj.__qualname__
            return tuple, (_identity(obj),), [*parts(obj)] if is_local else None
        if type(obj) in (classmethod, staticmethod):
            return tuple, (obj.__func__,)
        try:
            reduced = obj.__reduce_ex__(4)
        except Exception:
            return tuple, (_identity(obj),)
        return (tuple, (reduced,)) if isinstance(reduced, str) else reduced


def _main() -> None:
    """Read `sys.path` and module names from the file in argv, and replace them with the trees."""
    file = Path(sys.argv.pop())
    sys.path[:], names = pickle.loads(file.read_bytes())
    for name in names:
        importlib.import_module(name)
    file.write_bytes(pickle.dumps(module_trees(names)))
    os._exit(0)  # A module may have started a thread that never ends.


if __name__ == "__main__":
    _main()
