"""Works out the paths that expressions in a trainer's code may stand for, without running it."""

import ast
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain, product, zip_longest

from pykatib._analysis.trainer_settings import ANY, Keys, TrainerSettings

_PATH_CALLS = {"join", "Path", "str", "abspath", "expanduser"}
_PLACEHOLDER = re.compile(r"%[\d.]*\w|\{[^}]*\}")
_MAX_DEPTH, _MAX_PATTERNS, _MAX_VALUES = 6, 8, 3


class PathResolver:
    """Resolves the expressions of one module to glob patterns.

    A variable is matched by its name throughout the module, since that is how a value mostly
    gets from one function to the next. Only defaults and `self.name` keep to their scope.
    """

    def __init__(self, nodes: list[ast.AST], settings: TrainerSettings) -> None:
        self._settings = settings
        self._assigned: dict[str, list[ast.expr]] = defaultdict(list)
        self._in_scope: dict[ast.AST, list[ast.expr]] = {}
        # Within the commands of Click and Typer, whose parameters are flags.
        self._in_commands: set[ast.AST] = set()
        for target, value in _assignments(nodes):
            self._assigned[name_of(target)].append(value)
        for node in nodes:
            if isinstance(node, ast.FunctionDef):
                self._record_parameters(node)
            elif isinstance(node, ast.ClassDef):
                self._record_attributes(node)

    def resolve(self, node: ast.expr, depth: int = 0) -> list[str]:
        """Return the patterns that an expression may evaluate to, with * for each unknown part."""

        def joined(parts: Iterable[ast.expr], separator: str = "") -> list[str]:
            patterns = [""]
            for index, part in enumerate(parts):
                pairs = product(patterns, self.resolve(part, depth + 1))
                patterns = [a + separator * bool(index) + b for a, b in pairs][:_MAX_PATTERNS]
            return patterns

        if depth > _MAX_DEPTH:
            return [ANY]
        match node:
            case ast.Constant(value=str(text)):
                return [text]
            case ast.BinOp(left=ast.Constant(value=str(text)), op=ast.Mod(), right=arguments):
                return joined(_format_parts(text, getattr(arguments, "elts", [arguments])))
            case ast.Call(func=ast.Attribute(value=ast.Constant(value=str(text)), attr="format")):
                return joined(_format_parts(text, node.args))
            case ast.JoinedStr():
                return joined(node.values)
            case ast.BinOp(op=ast.Add() | ast.Div()):
                return joined([node.left, node.right], "/" * isinstance(node.op, ast.Div))
            case ast.Call() if name_of(node.func) in _PATH_CALLS:
                return joined(node.args, "/")
        values = self._values_of(node)[:_MAX_VALUES]
        return [text for value in values for text in joined([value])] or [ANY]

    def _values_of(self, node: ast.expr) -> list[ast.expr]:
        """Return what a variable or a setting may hold."""
        keys = _keys_of(node)
        flags, config = self._settings.from_flags(keys), self._settings.from_config(keys)
        match node:
            case ast.FormattedValue():
                return [node.value]
            case ast.Name(id=name):
                # `self.path = path` tells nothing of another function's `path`.
                others = (v for v in self._assigned.get(name, ()) if getattr(v, "id", "") != name)
                flag = self._settings.from_flags((name,)) if node in self._in_commands else []
                return flag or [*self._in_scope.get(node, ()), *others]
            case ast.Attribute(attr=name):
                return flags or self._in_scope.get(node) or self._assigned.get(name) or config
            case ast.Call(args=[_, *default]) if keys:
                return flags or config or default
        return flags or config

    def _record_parameters(self, function: ast.FunctionDef) -> None:
        decorators = {name_of(getattr(each, "func", each)) for each in function.decorator_list}
        if decorators & {"command", "option"}:
            self._in_commands.update(ast.walk(function))
        pairs = zip(function.args.args[::-1], function.args.defaults[::-1], strict=False)
        texts = {parameter.arg: default for parameter, default in pairs if text_of(default)}
        for node in ast.walk(function) if texts else ():
            if isinstance(node, ast.Name) and node.id in texts:
                self._in_scope[node] = [texts[node.id]]

    def _record_attributes(self, definition: ast.ClassDef) -> None:
        nodes = list(ast.walk(definition))
        own: dict[str, list[ast.expr]] = defaultdict(list)
        for target, value in _assignments(nodes):
            own[name_of(target)] += [value] if isinstance(target, ast.Attribute) else []
        for node in nodes:
            if isinstance(node, ast.Attribute) and name_of(node.value) == "self":
                self._in_scope[node] = own[node.attr]


def name_of(node: ast.expr) -> str:
    """Return the name of a variable or of an attribute, or ""."""
    return getattr(node, "id", None) or str(getattr(node, "attr", ""))


def text_of(node: ast.expr | None) -> str:
    """Return the value of a string constant, or ""."""
    return node.value if isinstance(node, ast.Constant) and type(node.value) is str else ""


def _assignments(nodes: list[ast.AST]) -> Iterator[tuple[ast.expr, ast.expr]]:
    for node in nodes:
        if isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
            for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                yield target, node.value


def _keys_of(node: ast.expr) -> Keys:
    """Return the keys of `config.a["b"].get("c")`, or of a variable of the environment."""
    match node:
        case ast.Attribute():
            return *_keys_of(node.value), node.attr
        case ast.Subscript(slice=key):
            return *_keys_of(node.value), text_of(key)
        case ast.Call(args=[key, *_]) if name_of(node.func) in ("get", "getenv"):
            return *_keys_of(node.func)[:-1], text_of(key)
    return ()


def _format_parts(template: str, values: list[ast.expr]) -> list[ast.expr]:
    """Return a format's parts, with its values between them."""
    first, *texts = map(ast.Constant, _PLACEHOLDER.split(template))
    pairs = zip_longest(values[: len(texts)], texts, fillvalue=ast.Constant(ANY))
    return [first, *chain.from_iterable(pairs)]
