"""Parses YAML into a tree that keeps each scalar's text and line.

A plain loader turns `on`, `010` and `3.10` into other values before it is known that text was
wanted, and forgets lines. Here a scalar gets its type last, by the rules that kubectl follows.
"""

import json
import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import yaml

from katib_api.models.problems import FieldPath, quote

# All three are counted with aliases expanded.
MAX_DEPTH = 50
MAX_VALUES = 100_000
MAX_CHARACTERS = 8_000_000

# libyaml, like kubectl, takes a tab between words; PyYAML's own parser does not.
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_STANDARD_TAG = "tag:yaml.org,2002:"
_TYPED_TAGS = {f"{_STANDARD_TAG}{name}" for name in ("int", "float", "bool", "null")}
_KNOWN_TAGS = {None, "!", *_TYPED_TAGS, *(f"{_STANDARD_TAG}{n}" for n in ("str", "map", "seq"))}
_NULLS = ("", "~", "null", "Null", "NULL")
_BOOLEANS = {
    variant: value
    for value, words in ((True, ("y", "yes", "true", "on")), (False, ("n", "no", "false", "off")))
    for word in words
    for variant in (word, word.title(), word.upper())
}
_OCTAL = re.compile(r"[+-]?0[0-7]{1,21}")
_INTEGER = re.compile(r"[+-]?(0|[1-9][0-9]{0,18}|0x[0-9a-fA-F]{1,16}|0o[0-7]{1,21}|0b[01]{1,63})")
_FLOAT = re.compile(r"[+-]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][+-]?[0-9]+)?")
_SURROGATE_PAIR = re.compile(r"\\\\|\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}", re.IGNORECASE)


class BadYaml(Exception):
    def __init__(self, line: int, cause: str, fix: str) -> None:
        super().__init__(cause)
        self.line, self.cause, self.fix = line, cause, fix


@dataclass(frozen=True)
class Node:
    line: int
    """For the value of a key, the key's line."""
    value: "str | list[Node] | dict[str, Node]"
    unquoted: bool = False
    block_line: int | None = None
    """For a text whose lines are the file's own, the line of its `|`."""
    depth: int = 1
    values: int = 1
    characters: int = 0

    @property
    def is_null(self) -> bool:
        return self.unquoted and self.value in _NULLS


def parse(text: str) -> list[Node]:
    """Return the root of each document. Raise BadYaml, with a line and a fix."""
    if text.lstrip().startswith("{"):
        text = _SURROGATE_PAIR.sub(_join_surrogates, text)
    try:
        return _Composer(yaml.parse(text, Loader=_LOADER)).documents()
    except yaml.MarkedYAMLError as error:
        raise _explain(error, text) from None
    except UnicodeEncodeError as error:
        line = text.count("\n", 0, error.start) + 1
        raise BadYaml(line, "it is not Unicode text", "Save it as UTF-8.") from None
    except yaml.reader.ReaderError as error:
        character = chr(error.character) if isinstance(error.character, int) else error.character
        line = text.count("\n", 0, max(text.find(character), 0)) + 1
        raise BadYaml(line, f"{character!a} is a control character", "Remove it.") from None


def to_json(
    root: Node,
    wants_text: Callable[[FieldPath], bool],
    value_of: Callable[[str], Any] | None = None,
) -> tuple[Any, dict[FieldPath, Node]]:
    """Return the plain value, and the node of each field in it.

    An unquoted scalar stays text at each path for which `wants_text` is true. Elsewhere it
    gets its type from `value_of`, or else as kubectl would give it.
    """
    nodes = {}

    def build(node: Node, path: FieldPath) -> Any:
        nodes[path] = node
        if isinstance(node.value, dict):
            return {key: build(item, (*path, key)) for key, item in node.value.items()}
        if isinstance(node.value, list):
            return [build(item, (*path, index)) for index, item in enumerate(node.value)]
        # A null field is unset, but among a list's texts `null` is one more word.
        if node.is_null and not (node.value and isinstance(path[-1], int) and wants_text(path)):
            return None
        is_typed = node.unquoted and not wants_text(path)
        return (value_of or kubectl_value)(node.value) if is_typed else node.value

    return build(root, ()), nodes


def kubectl_value(text: str) -> Any:
    """Return the value that kubectl gives a scalar that is neither quoted nor null."""
    if text in _BOOLEANS:
        return _BOOLEANS[text]
    digits = text if text.startswith("_") else text.replace("_", "")
    if _OCTAL.fullmatch(digits):
        return int(digits, 8)
    if _INTEGER.fullmatch(digits):
        return int(digits, 0)
    if _FLOAT.fullmatch(digits) and math.isfinite(number := float(digits)):
        return int(number) if number.is_integer() and abs(number) < 2**53 else number
    return text


def python_value(text: str) -> Any:
    """Return a scalar's value as a Python tool means it: 1.0 is a float, and y and n are text."""
    value = kubectl_value(text)
    if isinstance(value, bool):
        return text if len(text) == 1 else value
    digits = text.replace("_", "")
    is_whole = _INTEGER.fullmatch(digits) or _OCTAL.fullmatch(digits)
    return float(value) if isinstance(value, int) and not is_whole else value


def is_read_as_text(text: str) -> bool:
    """Return whether kubectl takes this scalar for text when it is not quoted."""
    return text not in _NULLS and isinstance(kubectl_value(text), str)


def _join_surrogates(escape: re.Match[str]) -> str:
    """Join JSON's two escapes for a character beyond 16 bits, which YAML does not take."""
    return escape[0] if escape[0] == "\\\\" else str(json.loads(f'"{escape[0].lower()}"'))


class _Composer:
    """Makes nodes of the parser's events. A node is shared by its aliases, and knows its size."""

    def __init__(self, events: Iterator[Any]) -> None:
        self._events = events
        self._anchors: dict[str, Node] = {}
        self._values = 0
        self._characters = 0

    def documents(self) -> list[Node]:
        starts = (event for event in self._events if isinstance(event, yaml.DocumentStartEvent))
        return [self._node(next(self._events), 1) for _ in starts]

    def _node(self, event: Any, level: int) -> Node:
        line = event.start_mark.line + 1
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                fix = "Define the anchor first, or put the value in quotes."
                raise BadYaml(line, f"no anchor &{event.anchor} comes before this alias", fix)
            node = replace(self._anchors[event.anchor], line=line)
            self._check_limits(line, level + node.depth - 1, node.values, node.characters)
            return node
        if event.tag not in _KNOWN_TAGS:
            raise BadYaml(line, f"the tag {event.tag} is not known", "Put the value in quotes.")
        if isinstance(event, yaml.ScalarEvent):
            unquoted = event.tag in _TYPED_TAGS or (event.tag is None and not event.style)
            block_line = line if event.style == "|" else None
            node = Node(line, event.value, unquoted, block_line, characters=len(event.value))
            self._check_limits(line, level, 1, node.characters)
        else:
            self._check_limits(line, level, 1, 0)
            node = self._collection(event, line, level)
        if event.anchor:
            self._anchors[event.anchor] = node
        return node

    def _collection(self, start: Any, line: int, level: int) -> Node:
        children = []
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            children.append(self._node(event, level + 1))
        return Node(
            line,
            children if isinstance(start, yaml.SequenceStartEvent) else _mapping(children),
            depth=1 + max((child.depth for child in children), default=0),
            values=1 + sum(child.values for child in children),
            characters=sum(child.characters for child in children),
        )

    def _check_limits(self, line: int, depth: int, values: int, characters: int) -> None:
        """Add a node's size to the totals, and raise BadYaml if a limit is passed."""
        self._values += values
        self._characters += characters
        if depth > MAX_DEPTH:
            raise BadYaml(line, f"this is nested more than {MAX_DEPTH} levels deep", "Flatten it.")
        if self._values > MAX_VALUES or self._characters > MAX_CHARACTERS:
            limits = f"{MAX_VALUES:,} values or {MAX_CHARACTERS:,} characters"
            fix = "Split it, or use fewer aliases."
            raise BadYaml(line, f"with its aliases expanded, the file has over {limits}", fix)


def _mapping(children: list[Node]) -> dict[str, Node] | str:
    match children:
        # To YAML, an unquoted {{x}} is a mapping whose key is a mapping. It was meant as text.
        case [Node(value=dict(inner)), Node(value="")] if len(inner) == 1:
            return f"{{{{{next(iter(inner))}}}}}"
    own: dict[str, Node] = {}
    merged: dict[str, Node] = {}
    for key, item in zip(children[::2], children[1::2], strict=True):
        if not isinstance(key.value, str):
            raise BadYaml(key.line, "a key must be text", "Put text that has braces in quotes.")
        if key.unquoted and key.value == "<<":
            merged = _merged(item) | merged
        elif key.value in own:
            cause = f"{quote(key.value)} is already set on line {own[key.value].line}"
            raise BadYaml(key.line, cause, "Remove one of the two.")
        else:
            own[key.value] = replace(item, line=key.line)
    return merged | own


def _merged(source: Node) -> dict[str, Node]:
    merged: dict[str, Node] = {}
    for mapping in reversed(source.value) if isinstance(source.value, list) else [source]:
        if not isinstance(mapping.value, dict):
            raise BadYaml(source.line, "<< can merge only mappings", "Give it a mapping's alias.")
        merged |= mapping.value
    return merged


def _explain(error: yaml.MarkedYAMLError, text: str) -> BadYaml:
    lines = text.split("\n")
    # An open quote or bracket, or a missing colon, is noticed only on a later line.
    began_earlier = any(word in (error.context or "") for word in ("quoted", "flow", "simple key"))
    mark = error.context_mark if began_earlier else error.problem_mark
    index = min(mark.line if mark else 0, len(lines) - 1)
    source = lines[index]
    indentation = source[: len(source) - len(source.lstrip())]
    if "\t" in indentation and not text.lstrip().startswith("{"):
        return BadYaml(index + 1, "this line is indented with a tab", "Indent with spaces.")
    # Such a line is still valid text, so the parser stumbles only on the next.
    for number in (max(index, 1), index + 1):
        if "\xa0" in lines[number - 1]:
            return BadYaml(number, "this line has a no-break space", "Type a plain space instead.")
    if source.startswith("```"):
        return BadYaml(index + 1, "this is a Markdown fence", "Remove the lines of backticks.")
    fix = "Check the indentation, brackets and quotes here; quote a value that holds `: ` or ` #`."
    if "{{" in source:
        fix = "Write a placeholder as ${trialParameters.NAME}, and put the value in quotes."
    elif "${" in source:
        fix = "Put a value that holds a placeholder in quotes."
    elif "escape" in (error.problem or ""):
        fix = "Put a value that holds a backslash in single quotes."
    return BadYaml(index + 1, f"this is not valid YAML ({error.problem})", fix)
