"""Finds the libraries that a trial imports before its code can have any effect on them.

A fork server imports these for all trials. The user's own modules are never among them: each trial
runs those itself. The search follows the code as it would run, and stops at the first statement
that might configure a library, such as one that sets an environment variable or calls anything
that it does not know.
"""

import ast
import builtins
import importlib.util
import inspect
import sys
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import PurePath
from types import FunctionType, ModuleType
from typing import Any

from pykatib._packaging.byte_code import source_of
from pykatib._packaging.own_modules import OwnModule, is_own, nodes_of

# Nothing that these do changes what a later import does.
_HARMLESS_MODULES = {
    *("__future__", "collections", "dataclasses", "datetime", "enum", "functools", "itertools"),
    *("json", "logging", "math", "pathlib", "pykatib", "re", "time", "typing", "warnings"),
}
_HARMLESS_BUILTINS = set(vars(builtins)) - {
    *("__import__", "delattr", "eval", "exec", "globals", "open", "setattr", "vars")
}
_PLAIN_DATA = (str, bytes, int, float, type(None), PurePath)
_SIMPLE_STATEMENTS = (ast.Assign, ast.AnnAssign, ast.AugAssign, ast.Expr, ast.Pass, ast.Assert)
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


def first_imports(function: Any, named: Iterable[str], modules: Iterable[OwnModule]) -> list[str]:
    """Return import statements. `named` are the modules that the function's pickle refers to."""
    modules = list(modules)
    search = _Search(modules)
    loaded = [module for module in modules if module.name in sys.modules]
    # The program has imported its modules already, and a trial inherits the environment that they
    # left. So only a library's settings come between these imports, unless trials set variables.
    is_in_order = any(sets_environment(module.source) for module in loaded)
    names = [name for name in named if getattr(sys.modules.get(name), "__spec__", None)]
    if all(search.module(name, is_strict=is_in_order) for name in names):
        search.function(function)
    return list(search.found)


def sets_environment(source: bytes | str) -> bool:
    """Return whether code may change the environment: it does more with it than to look up."""
    nodes = nodes_of(source)
    lookups = {
        node.value
        for node in nodes
        if (isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Load))
        or (isinstance(node, ast.Attribute) and node.attr in ("get", "copy", "items", "keys"))
    }
    words = (getattr(n, "attr", None) or getattr(n, "id", "") for n in nodes if n not in lookups)
    return not {"environ", "environb", "putenv", "unsetenv"}.isdisjoint(words)


class _Search:
    """Follows code. Each method returns whether the search may go on after that part."""

    def __init__(self, modules: list[OwnModule]) -> None:
        self.found: dict[str, None] = {}
        self._own = {module.name: module for module in modules}
        self._seen: set[object] = set()

    def module(self, name: str, *, is_strict: bool) -> bool:
        """Follow `import name`. Unless `is_strict`, stop only where its module configures."""
        if not is_own(name):
            self.found[f"import {name}"] = None
            return True
        parts = name.split(".")
        for each in (".".join(parts[: n + 1]) for n in range(len(parts))):
            if each in self._own and each not in self._seen:
                self._seen.add(each)
                module = self._own[each]
                package = each if module.file.stem == "__init__" else each.rpartition(".")[0]
                tree = next(iter(nodes_of(module.source)), None)
                if not isinstance(tree, ast.Module):
                    return not is_strict
                if not self._body(tree.body, {}, package, is_strict=is_strict):
                    return False
        return True

    def function(self, function: Any) -> None:
        arguments: tuple[Any, ...] = ()
        keywords: dict[str, Any] = {}
        while isinstance(function, partial):
            arguments, keywords = function.args + arguments, function.keywords | keywords
            function = function.func
        if not inspect.isroutine(function) and not inspect.isclass(function):
            function = function.__call__
        if inspect.ismethod(function):
            arguments, function = (function.__self__, *arguments), function.__func__
        if not isinstance(function, FunctionType) or function.__code__ in self._seen:
            return
        code = function.__code__
        self._seen.add(code)
        values = {n: v for n, v in function.__globals__.items() if n not in code.co_varnames}
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # It has not been assigned yet.
                values[name] = cell.cell_contents
        values |= _bound_parameters(function, arguments, keywords)
        package = function.__globals__.get("__package__") or ""
        self._body(_statements_of(function), values, package, is_strict=True)

    def _body(
        self, statements: list[ast.stmt], values: dict[str, Any], package: str, *, is_strict: bool
    ) -> bool:
        """Follow statements. `values` has what is known of the names that they may use."""
        for statement in statements:
            if isinstance(statement, ast.Import | ast.ImportFrom):
                if not self._import(statement, values, package, is_strict=is_strict):
                    return False
            elif is_strict and not _is_harmless(statement, values):
                match getattr(statement, "value", None):
                    case ast.Call(ast.Name(name), arguments, keywords) if name in values:
                        if all(_uses_only_harmless(a, values) for a in (*arguments, *keywords)):
                            self.function(values[name])
                return False
            elif isinstance(statement, (*_FUNCTIONS, ast.ClassDef)):
                values[statement.name] = ...
            else:
                for alias in ast.walk(statement):
                    if isinstance(alias, ast.alias):  # Within `try` or `if`.
                        values.setdefault(_name_bound_by(alias), ...)
                if _configures(statement, values):
                    return False
        return True

    def _import(
        self,
        statement: ast.Import | ast.ImportFrom,
        values: dict[str, Any],
        package: str,
        *,
        is_strict: bool,
    ) -> bool:
        for alias in statement.names:
            name = alias.name
            if isinstance(statement, ast.ImportFrom):
                relative = "." * statement.level + (statement.module or "")
                try:
                    base = importlib.util.resolve_name(relative, package)
                except ImportError:
                    return False
                name = f"{base}.{alias.name}"
            values[_name_bound_by(alias)] = ModuleType(name)
            if isinstance(statement, ast.ImportFrom) and not is_own(name):
                self.found[f"from {base} import {alias.name}"] = None
            elif not self.module(name, is_strict=is_strict):
                return False
            if alias.name == "*" and is_strict:  # Any name may now be the module's.
                return False
        return True


def _statements_of(function: FunctionType) -> list[ast.stmt]:
    code = function.__code__
    with warnings.catch_warnings(action="ignore"):
        tree = ast.parse(source_of(code).module)
    for node in ast.walk(tree):
        if isinstance(node, _FUNCTIONS) and node.name == code.co_name:
            return node.body
        if isinstance(node, ast.Lambda) and code.co_name == "<lambda>":
            return [ast.Return(node.body)]
    return []


def _bound_parameters(
    function: FunctionType, arguments: tuple[Any, ...], keywords: dict[str, Any]
) -> dict[str, Any]:
    """Return the values that parameters have before a trial gives any, such as `self`."""
    names = function.__code__.co_varnames[: function.__code__.co_argcount]
    defaults = dict(zip(reversed(names), reversed(function.__defaults__ or ()), strict=False))
    given = dict(zip(names, arguments, strict=False)) | keywords
    return defaults | (function.__kwdefaults__ or {}) | given


def _name_bound_by(alias: ast.alias) -> str:
    return alias.asname or alias.name.partition(".")[0]


def _configures(node: ast.AST, values: Mapping[str, Any]) -> bool:
    """Return whether code seeds, sets something in a library, or calls one for the effect alone."""
    match node:
        case ast.FunctionDef() | ast.AsyncFunctionDef():
            return False
        case ast.If(test, _, []) if ast.unparse(test) == "__name__ == '__main__'":
            return False
        # A library may draw from that generator when it is imported.
        case ast.Call(called) if "seed" in ast.unparse(called):
            return True
        case (
            ast.Expr(ast.Call(target))
            | ast.Attribute(target, _, ast.Store())
            | ast.Subscript(target, _, ast.Store())
        ):
            is_replacing = ast.unparse(target).startswith("sys.modules")
            if is_replacing or any(_may_be_library(values.get(n)) for n in _names_read(target)):
                return True
    return any(_configures(child, values) for child in ast.iter_child_nodes(node))


def _may_be_library(value: Any) -> bool:
    """Return whether it may be, or may call, a module that is not in the standard library."""
    if isinstance(value, ModuleType):
        return value.__name__.partition(".")[0] not in (*sys.stdlib_module_names, "pykatib")
    return value is ...


def _is_harmless(statement: ast.stmt, values: Mapping[str, Any]) -> bool:
    """Return whether a statement always leads to the next, and affects no import."""
    match statement:
        case ast.If(test, body, otherwise):
            rest = (_is_harmless(each, values) for each in (*body, *otherwise))
            return _uses_only_harmless(test, values) and all(rest)
        case ast.FunctionDef() | ast.AsyncFunctionDef():
            parts = (*statement.decorator_list, statement.args)
            return all(_uses_only_harmless(part, values) for part in parts)
        case ast.ClassDef(_, bases, keywords, body, decorators):
            parts_of_head = (
                _uses_only_harmless(p, values) for p in (*bases, *keywords, *decorators)
            )
            return all(parts_of_head) and all(_is_harmless(each, values) for each in body)
    return isinstance(statement, _SIMPLE_STATEMENTS) and _uses_only_harmless(statement, values)


def _uses_only_harmless(node: ast.AST, values: Mapping[str, Any]) -> bool:
    return all(
        _is_harmless_value(values[name]) if name in values else _is_local_or_harmless(name)
        for name in _names_read(node)
    )


def _names_read(node: ast.AST) -> Iterator[str]:
    for part in ast.walk(node):
        if isinstance(part, ast.Name) and isinstance(part.ctx, ast.Load):
            yield part.id


def _is_local_or_harmless(name: str) -> bool:
    return name in _HARMLESS_BUILTINS or name not in vars(builtins)


def _is_harmless_value(value: Any) -> bool:
    if type(value) in (dict, list, tuple, set):
        items = value.values() if isinstance(value, dict) else value
        return all(isinstance(item, _PLAIN_DATA) for item in items)
    if isinstance(value, _PLAIN_DATA):
        return True
    home = value.__name__ if isinstance(value, ModuleType) else None
    if inspect.isroutine(value) or inspect.isclass(value):
        home = value.__module__
    return str(home).partition(".")[0] in _HARMLESS_MODULES
