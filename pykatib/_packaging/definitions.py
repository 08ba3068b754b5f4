"""Imports anew, in this process, a module that only imports and defines.

To run such a module again has no effect, and gives what another process would get, without the
seconds that its libraries would take to be imported there.
"""

import __future__

import ast
import inspect
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from pykatib._packaging.own_modules import is_own, nodes_of


def run_again(module: ModuleType) -> ModuleType | None:
    """Return a fresh copy of a module, or None if it does more than import and define."""
    file = getattr(module, "__file__", None) or ""
    tree = next(iter(nodes_of(Path(file).read_bytes())), None) if file.endswith(".py") else None
    if not isinstance(tree, ast.Module) or not all(map(_is_definition, tree.body)):
        return None
    copy = ModuleType(module.__name__)
    vars(copy).update(__package__=module.__package__, __file__=file)
    # Annotations are left as text, since one may be a call.
    flags = __future__.annotations.compiler_flag
    try:
        exec(compile(tree, file, "exec", flags, dont_inherit=True), vars(copy))
    except Exception:  # The import in another process says what is wrong.
        return None
    return copy


def _is_definition(statement: ast.stmt) -> bool:
    match statement:
        case ast.Import(names):
            return all(alias.name in sys.modules for alias in names)
        case ast.ImportFrom(str(home), names, 0) if home in sys.modules:
            known = vars(sys.modules[home])
            return all(a.name in known and _is_original(known[a.name], home) for a in names)
        case ast.FunctionDef(decorator_list=[]) | ast.AsyncFunctionDef(decorator_list=[]):
            defaults = (*statement.args.defaults, *statement.args.kw_defaults)
            return all(map(_is_literal, filter(None, defaults)))
        case ast.Assign([ast.Name()], value) | ast.AnnAssign(ast.Name(), _, ast.expr() as value):
            return _is_literal(value)
        case ast.Expr(ast.Constant()):
            return True
        case ast.If(test, _, []):
            return ast.unparse(test) == "__name__ == '__main__'"
    return False


def _is_original(value: Any, home: str) -> bool:
    """Return whether a fresh import would give it too: a library's data or patch may differ."""
    if home in ("__future__", "typing") or is_own(home):  # The user's are compared in their turn.
        return True
    if not (inspect.ismodule(value) or inspect.isclass(value) or inspect.isroutine(value)):
        return False
    origin = value.__name__ if inspect.ismodule(value) else getattr(value, "__module__", "")
    return str(origin).partition(".")[0] == home.partition(".")[0]


def _is_literal(node: ast.expr) -> bool:
    return not any(isinstance(part, ast.Name) for part in ast.walk(node))
