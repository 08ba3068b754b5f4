"""Expands the part of Go's template language that v1alpha3 Experiments use.

Understood are fields, `$` and range variables, comments, trim markers, `with`, `range`, `if` and
`else`, and the functions `eq`, `ne` and `index`. A template is expanded once for all trials, so
what differs between them is an `Unknown`, which can be printed but not looked at.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from katib_api.models.problems import quote

_MAX_DEPTH = 20
_MAX_STEPS = 100_000
_MAX_CHARACTERS = 1_000_000

_SPACE = " \t\r\n"
_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"|`[^`]*`|[$.][\w.]*|\w+|:=|\S')
_KEYWORD = re.compile(r"(else\s+if|if|with|range|else|end)\b(.*)", re.DOTALL)
_RANGE_VARIABLES = re.compile(r"\s*(?:(\$\w+)\s*,\s*)?(\$\w+)\s*:=")


class GoTemplateError(Exception):
    def __init__(self, line: int, cause: str) -> None:
        super().__init__(cause)
        self.line = line


@dataclass(frozen=True)
class Unknown:
    """A value that differs between trials. It is printed as `mark`."""

    mark: str


def expand(template: str, data: dict[str, Any]) -> tuple[str, list[int]]:
    """Return the text, and for each of its lines the line of the template that it starts on."""
    body, closer = _parse_body(_scan(template), 0)
    if closer:
        raise GoTemplateError(closer.line, f"this {closer.keyword} belongs to nothing")
    expander = _Expander()
    expander.run(body, {".": data, "$": data})
    return "".join(expander.pieces), expander.source_lines


@dataclass
class _Node:
    line: int
    keyword: str
    """`text`, `print`, or a word that Go gives a meaning."""
    source: str
    body: list["_Node"] = field(default_factory=list)
    otherwise: list["_Node"] = field(default_factory=list)


def _scan(template: str) -> Iterator[_Node]:
    line, trim = 1, False
    position = 0
    while position < len(template):
        start = template.find("{{", position)
        start = len(template) if start < 0 else start
        end = template.find("}}", start)
        text, action = template[position:start], template[start + 2 : end]
        kept = text.lstrip(_SPACE) if trim else text
        first_line = line + text.count("\n") - kept.count("\n")
        yield _Node(first_line, "text", kept.rstrip(_SPACE) if re.match(r"-\s", action) else kept)
        line += text.count("\n")
        if start == len(template):
            return
        if end < 0:
            raise GoTemplateError(line, "a {{ is never closed")
        trim = re.search(r"\s-\Z", action) is not None
        source = re.sub(r"\A-\s|\s-\Z", "", action).strip()
        if keyword := _KEYWORD.fullmatch(source):
            yield _Node(line, " ".join(keyword[1].split()), keyword[2])
        elif not source.startswith("/*"):
            yield _Node(line, "print", source)
        line += action.count("\n")
        position = end + 2


def _parse_body(nodes: Iterator[_Node], depth: int) -> tuple[list[_Node], _Node | None]:
    """Return the nodes up to an `else` or an `end`, and that node."""
    body: list[_Node] = []
    for node in nodes:
        if node.keyword in ("else", "else if", "end"):
            return body, node
        if node.keyword in ("if", "with", "range"):
            _parse_block(node, nodes, depth + 1)
        body.append(node)
    return body, None


def _parse_block(block: _Node, nodes: Iterator[_Node], depth: int) -> None:
    if depth > _MAX_DEPTH:
        raise GoTemplateError(block.line, f"it nests more than {_MAX_DEPTH} deep")
    block.body, closer = _parse_body(nodes, depth)
    while closer and closer.keyword == "else if":
        block.otherwise = [_Node(closer.line, "if", closer.source)]
        block = block.otherwise[0]
        block.body, closer = _parse_body(nodes, depth)
    if closer and closer.keyword == "else":
        if closer.source:
            raise GoTemplateError(closer.line, f"else{closer.source} is not supported")
        block.otherwise, closer = _parse_body(nodes, depth)
    if closer is None or closer.keyword != "end":
        raise GoTemplateError(block.line, f"this {block.keyword} has no end")


class _Expander:
    def __init__(self) -> None:
        self.pieces: list[str] = []
        self.source_lines = [1]
        self._steps = 0
        self._characters = 0

    def run(self, nodes: list[_Node], scope: dict[str, Any]) -> None:
        # An `else` is queued, not called, so a long chain of `else if` uses no stack.
        pending = nodes[::-1]
        while pending:
            node = pending.pop()
            self._spend(node, len(node.source))
            try:
                pending += reversed(self._run_node(node, scope))
            except ValueError as error:
                raise GoTemplateError(node.line, str(error)) from None

    def _run_node(self, node: _Node, scope: dict[str, Any]) -> list[_Node]:
        """Run a node, and return its `else` branch if that is taken."""
        if node.keyword == "text":
            self._write(node.source, node.line)
            return []
        variables = _RANGE_VARIABLES.match(node.source) if node.keyword == "range" else None
        value = _evaluate(node.source[variables.end() if variables else 0 :], scope)
        if node.keyword == "print":
            text = _printed(value)
            self._spend(node, len(text))
            self._write(text, node.line)
        elif not _known(value):
            return node.otherwise
        elif node.keyword != "range":
            self.run(node.body, scope | {".": value} if node.keyword == "with" else scope)
        elif isinstance(value, list):
            for index, item in enumerate(value):
                self._spend(node, 0)
                bound = {variables[1] or "": index, variables[2]: item} if variables else {}
                self.run(node.body, scope | bound | {".": item})
        else:
            raise ValueError("range needs a list")
        return []

    def _write(self, text: str, line: int) -> None:
        self.pieces.append(text)
        self.source_lines += range(line + 1, line + 1 + text.count("\n"))

    def _spend(self, node: _Node, characters: int) -> None:
        self._steps += 1
        self._characters += characters
        if self._steps > _MAX_STEPS or self._characters > _MAX_CHARACTERS:
            raise GoTemplateError(node.line, "its loops make it too long")


def _evaluate(source: str, scope: dict[str, Any]) -> Any:
    groups: list[list[Any]] = [[]]
    for match in _TOKEN.finditer(source):
        token = match[0]
        if token == "(":
            groups.append([])
        elif token == ")" and len(groups) > 1:
            value = _call(groups.pop())
            groups[-1].append(value)
        elif token.startswith(".") and source.endswith(")", 0, match.start()):
            groups[-1].append(_member(groups[-1].pop(), token))
        else:
            groups[-1].append(_operand(token, scope))
    if len(groups) > 1:
        raise ValueError("a closing ) is missing")
    return _call(groups[0])


def _operand(token: str, scope: dict[str, Any]) -> Any:
    variable, dot, fields = token.partition(".")
    if token in _FUNCTIONS:
        return _FUNCTIONS[token]
    if token.isascii() and token.isdecimal():
        return int(token)
    if len(token) > 1 and token[0] in '"`':
        return json.loads(token) if token[0] == '"' else token[1:-1]
    if (variable or dot) in scope:
        return _member(scope[variable or dot], fields)
    raise ValueError(f"{quote(token)} is not supported")


def _member(value: Any, fields: str) -> Any:
    for name in filter(None, fields.split(".")):
        if not isinstance(value, dict) or name not in value:
            raise ValueError(f"there is no .{name} here")
        value = value[name]
    return value


def _call(words: list[Any]) -> Any:
    match words:
        case [function, first, *others] if callable(function) and others:
            return function(_known(first), [_known(other) for other in others])
        case [value] if not callable(value):
            return value
    raise ValueError("this is neither a value nor a function with its arguments")


def _index(items: Any, keys: list[Any]) -> Any:
    if not isinstance(items, list) or len(keys) != 1 or keys[0] not in range(len(items)):
        raise ValueError("index needs a list and a position in it")
    return items[keys[0]]


_FUNCTIONS = {
    "eq": lambda first, others: first in others,
    "ne": lambda first, others: first not in others,
    "index": _index,
}


def _known(value: Any) -> Any:
    if isinstance(value, Unknown):
        raise ValueError("a choice that depends on a trial's values is not supported")
    return value


def _printed(value: Any) -> str:
    if isinstance(value, Unknown):
        return value.mark
    if isinstance(value, list | dict):
        raise ValueError("printing a whole list or parameter is not supported")
    return json.dumps(value) if isinstance(value, bool) else str(value)
