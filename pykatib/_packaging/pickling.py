"""A function as bytes, and as a digest by which a search knows it again."""

import dis
import hashlib
import io
import marshal
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple

import cloudpickle

from pykatib._in_trial.loading import cached, restore
from pykatib._packaging.code import outline, source_of
from pykatib._packaging.module_state import Change
from pykatib._packaging.snapshot import as_array

# The newest under which NumPy's pickles are alike across its versions.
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
    # The names and texts in it.
    words: set[str]
    # The source of each function in it, as a module.
    sources: list[str]


def pickled(function: Any, modules: Sequence[str] = (), changes: Sequence[Change] = ()) -> Pickled:
    """Pickle the function, after the `changes` that have been made in the user's `modules`."""
    content, digest = io.BytesIO(), hashlib.sha256()
    packer = _Packer(content)
    packer.dump((_Restoration(modules, changes) if changes else None, function))
    state = [(change.path, change.value) for change in changes if change.is_repeatable]
    digester = _Digester(SimpleNamespace(write=digest.update), _PROTOCOL)
    digester.dump((function, state) if state else function)
    lines, imports, words = dict(packer.lines), packer.imports, packer.words
    return Pickled(content.getvalue(), digest.hexdigest(), lines, imports, words, packer.sources)


@dataclass
class _Restoration:
    modules: Sequence[str]
    changes: Sequence[Change]

    def __reduce__(self) -> tuple[Any, ...]:
        return restore, (self.modules, [(change.path, change.value) for change in self.changes])


def luggage(function: Any) -> dict[str, Any]:
    """The variables that go along with a function, also through its helpers, for messages."""
    found: dict[str, Any] = {}
    functions = [function]
    for each in functions:
        for name, value in _variables(each):
            if not isinstance(value, FunctionType | MethodType | partial):
                found.setdefault(name, value)
            elif value not in functions and _is_carried(value):
                functions.append(value)
    return found


def _is_carried(helper: Any) -> bool:
    """As against imported by its name at the other end."""
    is_named = isinstance(helper, FunctionType) and "<" not in helper.__qualname__
    return not is_named or helper.__module__ == "__main__"


def _variables(function: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(function, partial):
        yield "function", function.func
        yield from ((f"argument {n}", value) for n, value in enumerate(function.args, 1))
        yield from function.keywords.items()
    elif isinstance(function, FunctionType):
        code = function.__code__
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            try:
                yield name, cell.cell_contents
            except ValueError:  # It has not been assigned yet.
                continue
        yield from _globals_of(function).items()
    else:
        owner = getattr(function, "__self__", function)
        yield from ((f"self.{n}", value) for n, value in getattr(owner, "__dict__", {}).items())


def _globals_of(function: FunctionType) -> dict[str, Any]:
    steps = _steps(function.__code__)
    names = (step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"))
    known = function.__globals__
    return {name: known[name] for name in names if name in known and not name.startswith("__")}


def _steps(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _steps(constant)


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, obj: Any) -> Any:
        # Under @cache, a function would be sought by its name in a script that is not there.
        if type(obj) is _CACHED and _is_carried(obj.__wrapped__):
            settings = obj.cache_parameters()
            return cached, (obj.__wrapped__, settings["maxsize"], settings["typed"])
        reduced = super().reducer_override(obj)
        if isinstance(obj, FunctionType) and isinstance(reduced, tuple):
            # cloudpickle misses those that are read in the body of a class within the function.
            _, slots = reduced[2]
            slots["__globals__"] |= _globals_of(obj)
        return reduced


class _Packer(_Pickler):
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file, _PROTOCOL)
        self.lines = defaultdict[str, dict[int, str]](dict)
        self.imports: set[str] = set()
        self.words: set[str] = set()
        self.sources: list[str] = []

    def persistent_id(self, obj: Any) -> Any:
        if type(obj) is str and obj.isidentifier():
            self.words.add(obj)
        elif isinstance(obj, ModuleType):
            self.imports.add(obj.__name__)
        elif isinstance(obj, type | FunctionType | _CACHED) and "<" not in obj.__qualname__:
            self.imports.add(str(obj.__module__))
        elif isinstance(obj, CodeType):
            self._note_names(obj)
            source = source_of(obj)
            if source.lines:
                self.lines[obj.co_filename] |= source.lines
                self.sources.append(source.module)
            return marshal.dumps(obj), obj.co_name, source.module, obj.co_freevars
        return None

    def _note_names(self, code: CodeType) -> None:
        module = ""
        for step in _steps(code):
            given = step.argval if isinstance(step.argval, tuple | frozenset) else [step.argval]
            self.words.update(word for word in given if isinstance(word, str))
            if step.opname == "IMPORT_NAME":
                self.imports.add(module := step.argval)
            elif step.opname == "IMPORT_FROM":
                self.imports.add(f"{module}.{step.argval}")


class _Digester(_Pickler):
    """Leaves out what differs from one process to the next, or from one cell to its rerun."""

    def persistent_id(self, obj: Any) -> Any:
        kind = type(obj)
        if kind is str:  # Pickle tells equal strings from identical ones.
            return b"s" + obj.encode(errors="surrogatepass")
        if kind is CodeType:
            return b"c" + ascii(outline(obj)).encode()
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
        lasting = (a for a in arguments if not (isinstance(a, str) and _CLASS_TRACKER.fullmatch(a)))
        return make, tuple(lasting), *rest
