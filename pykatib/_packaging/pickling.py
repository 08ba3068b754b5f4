"""Pickles a function, and computes the digest by which a resumed search recognises it."""

import hashlib
import io
import marshal
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from types import CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple

import cloudpickle

from pykatib._in_trial.loading import cached, restore
from pykatib._packaging.byte_code import normalized, source_of
from pykatib._packaging.captured_variables import globals_of, instructions, is_pickled_by_value
from pykatib._packaging.module_state import Change
from pykatib._packaging.module_tree import as_array

# The newest protocol under which NumPy's pickles are alike across its versions.
_PROTOCOL = 4
_CACHED: Any = type(cache(len))
_CLASS_TRACKER = re.compile(r"[0-9a-f]{32}")


class Pickled(NamedTuple):
    content: bytes
    digest: str
    # The source, by file and line number.
    lines: dict[str, dict[int, str]]
    # What it may import. Some of these name a module's attribute.
    imports: set[str]
    # The modules that unpickling it imports, in their order.
    named: list[str]
    # Its identifiers and string constants.
    words: set[str]
    # The source of each function in it, as a module.
    sources: list[str]


def pickle_function(
    function: Any, modules: Sequence[str] = (), changes: Sequence[Change] = ()
) -> Pickled:
    """Pickle the function, after the `changes` that have been made in the user's `modules`."""
    content, digest = io.BytesIO(), hashlib.sha256()
    packer = _ContentPickler(content)
    packer.dump((_RestoreCall(modules, changes) if changes else None, function))
    state = [(change.path, change.value) for change in changes if change.is_repeatable]
    digester = _DigestPickler(SimpleNamespace(write=digest.update), _PROTOCOL)
    digester.dump((function, state) if state else function)
    lines, imports, words = dict(packer.lines), packer.imports, packer.words
    named = list(dict.fromkeys([*modules, *packer.named]))
    imports |= set(packer.named)
    return Pickled(
        content.getvalue(), digest.hexdigest(), lines, imports, named, words, packer.sources
    )


@dataclass
class _RestoreCall:
    """Unpickles as a call of `restore`, which repeats the changes in the user's modules."""

    modules: Sequence[str]
    changes: Sequence[Change]

    def __reduce__(self) -> tuple[Any, ...]:
        return restore, (self.modules, [(change.path, change.value) for change in self.changes])


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, obj: Any) -> Any:
        # Under @cache, a function would be sought by its name in a script that is not there.
        if type(obj) is _CACHED and is_pickled_by_value(obj.__wrapped__):
            settings = obj.cache_parameters()
            return cached, (obj.__wrapped__, settings["maxsize"], settings["typed"])
        reduced = super().reducer_override(obj)
        if isinstance(obj, FunctionType) and isinstance(reduced, tuple):
            # cloudpickle misses those that are read in the body of a class within the function.
            _, slots = reduced[2]
            slots["__globals__"] |= globals_of(obj)
        return reduced


class _ContentPickler(_Pickler):
    """Pickles each code object with its source, and records the imports and words that it meets."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file, _PROTOCOL)
        self.lines = defaultdict[str, dict[int, str]](dict)
        self.imports: set[str] = set()
        self.named: list[str] = []
        self.words: set[str] = set()
        self.sources: list[str] = []

    def persistent_id(self, obj: Any) -> Any:
        if type(obj) is str and obj.isidentifier():
            self.words.add(obj)
        elif isinstance(obj, ModuleType):
            self.named.append(obj.__name__)
        elif isinstance(obj, type | FunctionType | _CACHED) and "<" not in obj.__qualname__:
            self.named.append(str(obj.__module__))
        elif isinstance(obj, CodeType):
            self._record_names(obj)
            source = source_of(obj)
            if source.lines:
                self.lines[obj.co_filename] |= source.lines
                self.sources.append(source.module)
            return marshal.dumps(obj), obj.co_name, source.module, obj.co_freevars
        return None

    def _record_names(self, code: CodeType) -> None:
        module = ""
        for instruction in instructions(code):
            value = instruction.argval
            given = value if isinstance(value, tuple | frozenset) else [value]
            self.words.update(word for word in given if isinstance(word, str))
            if instruction.opname == "IMPORT_NAME":
                self.imports.add(module := value)
            elif instruction.opname == "IMPORT_FROM":
                self.imports.add(f"{module}.{value}")


class _DigestPickler(_Pickler):
    """Pickles without what differs from one process to the next, or from a cell to its rerun."""

    def persistent_id(self, obj: Any) -> Any:
        kind = type(obj)
        if kind is str:  # Pickle tells equal strings from identical ones.
            return b"s" + obj.encode(errors="surrogatepass")
        if kind is CodeType:
            return b"c" + ascii(normalized(obj)).encode()
        if kind in (set, frozenset) and all(isinstance(item, str | bytes | tuple) for item in obj):
            return b"u" + ascii(sorted(map(repr, obj))).encode()
        return None

    def reducer_override(self, obj: Any) -> Any:
        if (array := as_array(obj)) is not None:
            return tuple, (array,)
        reduced = super().reducer_override(obj)
        if not (isinstance(obj, type) and isinstance(reduced, tuple)):
            return reduced
        make, arguments, *rest = reduced
        stable = (a for a in arguments if not (isinstance(a, str) and _CLASS_TRACKER.fullmatch(a)))
        return make, tuple(stable), *rest
