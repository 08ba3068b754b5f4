"""Works out the paths that expressions in a trainer's code may stand for, without running it."""

import ast
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import product

# In a path, for a part that is not known.
ANY = "*"

# What each variable of a module may be set to.
Names = dict[str, list[ast.expr]]

_PATH_CALLS = {"join", "Path", "str", "abspath", "expanduser"}
# A key and its value in YAML, JSON, TOML or INI.
_SETTING = re.compile(
    r"""(?m)\b(\w[\w-]{0,64})["']? *[:=] *["']?([\w./-]{1,255})["']? *(?:[,}#]|\r?$)"""
)
_PLACEHOLDER = re.compile(r"%[\d.]*\w|\{[^}]*\}")
_DEEPEST, _MOST_SPELLINGS, _MOST_VALUES = 8, 8, 3


class Speller:
    """Knows the settings that all of a trainer's modules may read."""

    def __init__(self) -> None:
        self._flags: dict[str, str] = {}
        self._defaults: Names = defaultdict(list)
        self._settings: dict[str, set[str]] = defaultdict(set)

    def add_flag(self, flag: str, value: str) -> None:
        self._flags[_attribute_of(flag)] = value

    def add_config(self, text: str) -> None:
        for key, value in _SETTING.findall(text):
            self._settings[_attribute_of(key)].add(value)

    def add_module(self, nodes: list[ast.AST]) -> Names:
        """Return its variables. Those of a function are renamed in `nodes`, to tell them apart."""
        calls = defaultdict(list)
        for node in nodes:
            if isinstance(node, ast.Call):
                calls[name_of(node.func)].append(node)
        names: Names = defaultdict(list)
        for function in (node for node in nodes if isinstance(node, ast.FunctionDef)):
            _localize(function, list(_arguments(function, calls[function.name])), names)
        for node in nodes:
            if isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
                for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                    names[name_of(target)].append(node.value)
            elif isinstance(node, ast.Dict):
                for key, value in zip(map(_text, node.keys), map(_text, node.values), strict=True):
                    self._settings[key].update(filter(None, [value]))
        for call in (*calls["add_argument"], *calls["option"]):
            for flag, keyword in product(filter(None, map(_text, call.args)), call.keywords):
                if keyword.arg == "default":
                    self._defaults[_attribute_of(flag)].append(keyword.value)
        return names

    def spell(self, node: ast.expr, names: Names, depth: int = 0) -> list[str]:
        def joined(parts: Iterable[ast.expr], separator: str = "") -> list[str]:
            spellings = [""]
            for index, part in enumerate(parts):
                pairs = product(spellings, self.spell(part, names, depth + 1))
                spellings = [a + separator * bool(index) + b for a, b in pairs][:_MOST_SPELLINGS]
            return spellings

        if depth > _DEEPEST:
            return [ANY]
        match node:
            case ast.Constant(value=str(text)):
                return [text]
            case (
                ast.BinOp(left=ast.Constant(value=str(text)), op=ast.Mod())
                | ast.Call(func=ast.Attribute(value=ast.Constant(value=str(text)), attr="format"))
            ):
                return [_PLACEHOLDER.sub(ANY, text)]
            case ast.JoinedStr():
                return joined(node.values)
            case ast.BinOp(op=ast.Add() | ast.Div()):
                return joined([node.left, node.right], "/" * isinstance(node.op, ast.Div))
            case ast.Call() if name_of(node.func) in _PATH_CALLS:
                return joined(node.args, "/")
        values = self._values_of(node, names)[:_MOST_VALUES]
        return [text for value in values for text in joined([value])] or [ANY]

    def _values_of(self, node: ast.expr, names: Names) -> list[ast.expr]:
        """Return what a variable or a setting may hold."""
        match node:
            case ast.FormattedValue():
                return [node.value]
            case ast.Name(id=name):
                return names.get(name) or self._given(name)
            case ast.Attribute(attr=name):
                return self._given(name) or names.get(name) or self._configured(name)
            case ast.Subscript(slice=key):
                return self._given(_text(key)) or self._configured(_text(key))
            case ast.Call(args=[key, *default]) if name_of(node.func) in ("get", "getenv"):
                return self._given(_text(key)) or self._configured(_text(key)) or default
        return []

    def _given(self, name: str) -> list[ast.expr]:
        """Return a flag's value in the command, or its defaults."""
        flag = self._flags.get(name)
        return [ast.Constant(flag)] if flag else self._defaults.get(name, [])

    def _configured(self, key: str) -> list[ast.expr]:
        """A key with several values, as `path` in two sections, tells nothing."""
        values = self._settings.get(key, set())
        return [*map(ast.Constant, values)] if key and len(values) == 1 else []


def name_of(node: ast.expr) -> str:
    return getattr(node, "id", None) or str(getattr(node, "attr", ""))


def _arguments(function: ast.FunctionDef, calls: list[ast.Call]) -> Iterator[tuple[str, ast.expr]]:
    """Yield each parameter with what the calls in its module pass, and with its default."""
    parameters = [a.arg for a in function.args.args if a.arg not in ("self", "cls")]
    for call in calls:
        yield from zip(parameters, call.args, strict=False)
        yield from ((keyword.arg, keyword.value) for keyword in call.keywords if keyword.arg)
    yield from zip(parameters[::-1], function.args.defaults[::-1], strict=False)


def _localize(function: ast.FunctionDef, given: list[tuple[str, ast.expr]], names: Names) -> None:
    """Rename the variables that it sets or is given, and note what it is given."""
    variables = [node for node in ast.walk(function) if isinstance(node, ast.Name)]
    own = {name for name, _ in given} | {v.id for v in variables if isinstance(v.ctx, ast.Store)}
    own -= {name for node in function.body if isinstance(node, ast.Global) for name in node.names}
    for variable in variables:
        if variable.id in own:
            variable.id = f"{variable.id}@{function.lineno}"
    for name, value in given:
        names[f"{name}@{function.lineno}"].append(value)


def _text(node: ast.expr | None) -> str:
    return node.value if isinstance(node, ast.Constant) and type(node.value) is str else ""


def _attribute_of(flag: str) -> str:
    return flag.lstrip("-").replace("-", "_")
