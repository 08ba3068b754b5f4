"""Compares code objects and finds their source, as byte code runs only under one Python version."""

import __future__

import ast
import copy
import dis
import inspect
import linecache
import sys
import warnings
from bisect import bisect_left
from collections.abc import Iterator
from itertools import pairwise
from types import CodeType
from typing import Any, NamedTuple

from pykatib._in_trial.loading import code_named

_Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda

# These instructions depend on the layout of the source, or on what else is in its file.
_WITHOUT_EFFECT = ("NOP", "EXTENDED_ARG", "PUSH_NULL")
_SAME_AS = {"LOAD_METHOD": "LOAD_ATTR"}
_SIGNATURE_FLAGS = inspect.CO_VARARGS | inspect.CO_VARKEYWORDS


class CodeSource(NamedTuple):
    # A module in which the code is defined with its own free variables. It is compiled, never run.
    module: str
    # As written, by line number, for tracebacks.
    lines: dict[int, str]


def normalized(code: CodeType) -> tuple[Any, ...]:
    """Return a value that is equal for code that does the same, whatever its file and line.

    Stored digests of functions depend on it.
    """
    listing: Any = dis.Bytecode(code)
    steps = [step for step in listing if step.opname not in _WITHOUT_EFFECT]
    offsets = [step.offset for step in steps]
    described = []
    for step, following in zip(steps, [*steps[1:], steps[-1]], strict=True):
        if following.argval != "__firstlineno__":
            is_jump = step.opcode in dis.hasjrel
            # Python 3.11's dis does not give the names of a call's keywords.
            value = code.co_consts[step.arg] if step.opcode in dis.hasconst else step.argval
            argument = bisect_left(offsets, value) if is_jump else _constant(value)
            described.append((_SAME_AS.get(step.opname, step.opname), argument))
    handlers = [
        [bisect_left(offsets, offset) for offset in (entry.start, entry.end, entry.target)]
        for entry in listing.exception_entries
    ]
    signature = code.co_argcount, code.co_kwonlyargcount, code.co_flags & _SIGNATURE_FLAGS
    return signature, code.co_varnames, code.co_freevars, described, handlers


def _constant(value: Any) -> Any:
    if isinstance(value, CodeType):
        return normalized(value)
    if isinstance(value, frozenset):
        return sorted(map(repr, value))
    # A class in a function holds its qualified name.
    return repr(value.rpartition(".<locals>.")[2] if isinstance(value, str) else value)


def source_of(code: CodeType) -> CodeSource:
    """Return the source of a code object, or a stand-in that fails when called.

    The file may have changed since, so a source counts only if it compiles to the same code.
    """
    lines = linecache.getlines(code.co_filename)
    with warnings.catch_warnings(action="ignore"):  # The user has seen their SyntaxWarnings.
        for definition in _candidates(code, "".join(lines)):
            module = _in_its_scope(definition, code)
            try:
                again = code_named(compile(module, "", "exec", dont_inherit=True), code.co_name)
            except SyntaxError:
                continue
            if normalized(again) == normalized(code):
                numbers = range(code.co_firstlineno, (definition.end_lineno or 0) + 1)
                return CodeSource(ast.unparse(module), {n: lines[n - 1] for n in numbers})
    return CodeSource(_failing_source(code), {})


def _candidates(code: CodeType, text: str) -> Iterator[_Definition]:
    try:
        tree = ast.parse(text)
    except (SyntaxError, ValueError):
        return
    for node in ast.walk(tree):
        if isinstance(node, _Definition) and getattr(node, "name", "<lambda>") == code.co_name:
            first = min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))
            if first == code.co_firstlineno:
                yield node


def _in_its_scope(definition: _Definition, code: CodeType) -> ast.Module:
    """Return a module that defines the function with the same free variables and class name."""
    definition = copy.deepcopy(definition)
    # These belong to the function and not to its code, and may hold other code of the same name.
    definition.args.defaults = []
    definition.args.kw_defaults = [None] * len(definition.args.kwonlyargs)
    if not isinstance(definition, ast.Lambda):
        definition.decorator_list = []
    text = f"def _scope_({', '.join(code.co_freevars)}):\n"
    if code.co_flags & __future__.annotations.compiler_flag:
        text = f"from __future__ import annotations\n{text}"
    # In a class, names such as __secret are mangled with that of the class.
    scopes = code.co_qualname.split(".")
    inner = pairwise(scopes)
    classes = [name for name, within in inner if name.isidentifier() and within != "<locals>"]
    # Defined here, these would become free variables, as in super(Net, self).
    for name in (code.co_name, *classes[-1:]):
        if name.isidentifier() and name not in code.co_freevars:
            text += f"    global {name}\n"
    module = ast.parse(f"{text}    class {classes[-1]}: pass" if classes else f"{text}    pass")
    scope: Any = module.body[-1]
    scope = scope.body[-1] if classes else scope
    scope.body[-1] = ast.Expr(definition) if isinstance(definition, ast.Lambda) else definition
    return ast.fix_missing_locations(module)


def _failing_source(code: CodeType) -> str:
    """Return a source that exits with advice when it is called, and not before.

    The generated methods of a dataclass have no source, but are seldom called.
    """
    version = f"{sys.version_info.major}.{sys.version_info.minor}"
    message = (
        f"RuntimeError: the source of {code.co_qualname} could not be found, so it runs only under "
        f"Python {version}, which this image does not have. Pass an image= with Python {version}."
    )
    # SystemExit, because the caller may well catch an Exception and go on to a wrong result.
    free = "".join(f"{name}, " for name in code.co_freevars)
    body = f"(({free}), __import__('sys').exit({message!r}))"
    if code.co_name.isidentifier():
        return f"def _scope_({free}):\n    def {code.co_name}(*_a, **_k): {body}\n"
    return f"def _scope_({free}):\n    lambda *_a, **_k: {body}\n"
