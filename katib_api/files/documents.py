"""Reads the objects in a YAML or JSON file, and remembers the line of each field."""

import codecs
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from katib_api.files.yaml_nodes import BadYaml, Node, kubectl_value, parse, python_value, to_json
from katib_api.jobs.registry import FRAMEWORKS
from katib_api.models import job_fields
from katib_api.models.base import Model
from katib_api.models.experiment import Experiment
from katib_api.models.kinds import JOB, POD, Object
from katib_api.models.problems import FieldPath, Problem, quote
from katib_api.models.schema import Schema, schema_at, schema_of
from katib_api.models.trial import Trial

MAX_BYTES = 1024 * 1024

_MODELS: dict[str, type[Model]] = {
    "Experiment": Experiment,
    "Trial": Trial,
    **{name: framework.model for name, framework in FRAMEWORKS.items()},
}
_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


class UnreadableFile(Exception):
    def __init__(self, path: Path, line: int | None, cause: str, fix: str) -> None:
        super().__init__(f"{path}{f':{line}' if line else ''}: error: {cause}. {fix}")


@dataclass(frozen=True)
class Document:
    path: Path
    content: Object
    _nodes: dict[FieldPath, Node] = field(repr=False)

    def locate(self, problem: Problem) -> int:
        """Return the field's line or, if it is absent, that of its nearest parent."""
        parents = (problem.path[:end] for end in range(len(problem.path), -1, -1))
        node = next(self._nodes[path] for path in parents if path in self._nodes)
        if problem.text_line and node.block_line:
            return node.block_line + problem.text_line
        return node.line

    @property
    def warnings(self) -> list[Problem]:
        """Warnings of unquoted texts that are read as typed here, but not by kubectl."""
        problems = []
        for path, node in self._nodes.items():
            if not (node.unquoted and job_fields.value_at(self.content, *path) == node.value):
                continue
            read = kubectl_value(str(node.value))
            # Within our own kinds' specs, the controller turns it back into text.
            is_strict = path[0] == "metadata" or self.content.get("kind") in (JOB.name, POD.name)
            is_refused = is_strict and not isinstance(read, str)
            if is_refused or (isinstance(read, bool) and node.value not in ("true", "false")):
                message = f"is not quoted, so kubectl would read it as {quote(read)}"
                message += ", which Kubernetes refuses here" if is_refused else ""
                fix = "Put it in quotes."
                problems.append(Problem(path, message, fix, "warning", fails_on_cluster=is_refused))
        return problems

    @property
    def python_content(self) -> Object:
        """The content with the types that a file for a Python tool means, not for kubectl."""
        content: Object = to_json(self._nodes[()], lambda _: False, python_value)[0]
        return content

    def describe(self, problem: Problem) -> str:
        return f"{self.path}:{self.locate(problem)}: {problem.severity}: {problem}"


def load_documents(path: Path, expected: str = "an Experiment") -> list[Document]:
    """Return every object in the file, at least one. The items of a `kind: List` count too."""
    return parse_documents(read_text(path), path, expected)


def parse_documents(text: str, path: Path, expected: str) -> list[Document]:
    """Return every object in the text. `path` names it in messages."""
    try:
        nodes = [node for root in parse(text) for node in _objects(root)]
    except BadYaml as error:
        raise UnreadableFile(path, error.line, error.cause, error.fix) from None
    if not nodes:
        raise UnreadableFile(path, 1, "the file holds no object", f"Write {expected} in it.")
    return [_document(path, node) for node in nodes]


def _objects(node: Node) -> Iterator[Node]:
    if node.is_null:
        return
    if not isinstance(node.value, dict):
        fix = "Start with apiVersion and kind, and put a line of --- between objects."
        raise BadYaml(node.line, "this is not a Kubernetes object", fix)
    items = node.value.get("items")
    if _kind(node).endswith("List") and items and isinstance(items.value, list):
        for item in items.value:
            yield from _objects(item)
    else:
        yield node


def _kind(node: Node) -> str:
    kind = node.value.get("kind") if isinstance(node.value, dict) else None
    return kind.value if kind and isinstance(kind.value, str) else ""


def _document(path: Path, node: Node) -> Document:
    model = _MODELS.get(_kind(node))
    content, nodes = to_json(node, partial(_wants_text, schema_of(model) if model else {}))
    return Document(path, content, nodes)


def _wants_text(schema: Schema, path: FieldPath) -> bool:
    described = schema_at(schema, path)
    return described.get("type") == "string" if described else job_fields.wants_text(path)


def read_text(
    path: Path,
    expected: str = "a YAML or JSON file",
    mebibytes: int = 1,
    if_larger: str = "Split it, and keep data and scripts out of it.",
) -> str:
    """Return the text of a user's file, with Unix line ends. Raises UnreadableFile."""
    try:
        with path.open("rb") as file:
            data = file.read(mebibytes * MAX_BYTES + 1)
    except OSError as error:
        fix = f"Give the path of {expected} that you can read."
        raise UnreadableFile(path, None, (error.strerror or str(error)).lower(), fix) from None
    if len(data) > mebibytes * MAX_BYTES:
        raise UnreadableFile(path, None, f"the file is larger than {mebibytes} MiB", if_larger)
    encoding = next((name for mark, name in _BYTE_ORDER_MARKS if data.startswith(mark)), "utf-8")
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        raise _not_utf8(path, data.count(b"\n", 0, error.start) + 1) from None
    # UTF-16 and UTF-32 with no mark can decode as UTF-8, to text that is full of NULs.
    if "\0" in text[:2]:
        raise _not_utf8(path, 1)
    # Files that were joined with `cat` have a mark at the start of each.
    return re.sub("(?m)^\ufeff+", "", re.sub(r"\r\n?", "\n", text))


def _not_utf8(path: Path, line: int) -> UnreadableFile:
    return UnreadableFile(path, line, "this is not UTF-8 text", "Save it as UTF-8.")
