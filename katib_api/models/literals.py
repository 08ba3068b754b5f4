"""Converts parameter values to the text that an Experiment holds, and back to their types.

This file is also copied into a function's archive. So it imports only the standard library, and
keeps to the syntax of Python 3.9.
"""

from __future__ import annotations

import ast
from collections.abc import Mapping, Sequence
from typing import Any, Optional, Union

# How a parameter's text is read.
INT, FLOAT, TEXT, LITERAL, SWITCH = "int", "float", "text", "literal", "switch"
# In place of an inactive parameter's value. No value is written so.
INACTIVE = ""

# For each entry of a nested space: the keys that lead to it, and its value where a trial has none.
Layout = Sequence[tuple[Sequence[Union[str, int]], Optional[str]]]

_NOT_FINITE = ("inf", "nan")


def read(text: str, kind: str) -> Any:
    if kind == INT:
        return int(float(text))  # A plugin may write 3.0.
    if kind == FLOAT:
        return float(text)
    if kind == SWITCH:
        return text != ""
    return _literal(text) if kind == LITERAL else text


def nest(values: Mapping[str, Any], layout: Layout) -> dict[str, Any]:
    """Return values with dotted names as the nested dicts of their space, with its constants."""
    nested: dict[Any, Any] = {}
    left = dict(values)
    for keys, fixed in layout:
        inner, name = nested, ".".join(map(str, keys))
        for key in keys[:-1]:
            inner = inner.setdefault(key, {})
        if name in left:
            inner[keys[-1]] = left.pop(name)
        elif fixed is not None:
            inner[keys[-1]] = _literal(fixed)
    return {**nested, **left}


def to_text(value: Any) -> str:
    """Return `repr(value)`, or a string unquoted if it cannot be read back as anything else."""
    is_word = isinstance(value, str) and value.isprintable() and value.strip() == value != ""
    return value if is_word and _literal(value) == value else repr(value)


def _literal(text: str) -> Any:
    try:
        return ast.literal_eval(_WithNotFinite().visit(ast.parse(text, mode="eval")))
    except (SyntaxError, ValueError, TypeError, RecursionError):
        return text


class _WithNotFinite(ast.NodeTransformer):
    def visit_Name(self, node: ast.Name) -> ast.AST:
        return ast.Constant(float(node.id)) if node.id in _NOT_FINITE else node
