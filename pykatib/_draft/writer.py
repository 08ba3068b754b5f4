"""Renders a drafted Experiment as commented YAML."""

import re
import shlex
import sys
from pathlib import Path

import jinja2
import yaml

from katib_api.files.yaml_nodes import is_read_as_text
from katib_api.jobs.shell_commands import find_shell_syntax
from katib_api.models.labels import PROJECT_FOLDER
from pykatib._draft.template import Template

SCHEMA_NAME = "pykatib.schema.json"

_HERE = Path(__file__).parent
_PLAIN = re.compile(r"[A-Za-z][\w./-]*", re.ASCII)
_PLAIN_IN_BLOCK = re.compile(r"(--?[A-Za-z]|[A-Za-z$/]|\./)[\w./=${}-]*", re.ASCII)


def schema_file() -> Path:
    """Return the Experiment's JSON Schema file: the wheel's copy, or the checkout's in docs/."""
    installed = _HERE / SCHEMA_NAME
    return installed if installed.exists() else _HERE.parents[1] / "docs" / SCHEMA_NAME


def draft_text(
    template: Template,
    *,
    name: str,
    direction: str,
    metric: str,
    file: str,
    schema: str,
    folder: str | None,
    has_curve: bool,
    has_checkpoints: bool,
) -> str:
    environment = jinja2.Environment(
        trim_blocks=True, keep_trailing_newline=True, undefined=jinja2.StrictUndefined
    )
    environment.filters |= {"scalar": _scalar, "flow": _flow, "comment": _comment, "block": _block}
    return environment.from_string((_HERE / "experiment.yaml.jinja").read_text()).render(
        template=template,
        name=name,
        direction=direction,
        metric=metric,
        file=_comment(shlex.quote(file)),
        schema=schema,
        folder=folder,
        has_curve=has_curve,
        has_checkpoints=has_checkpoints,
        project_annotation=PROJECT_FOLDER,
        is_exact=bool(find_shell_syntax({"command": template.words})),
        trials=min(10 * len(template.tuned), 60),
    )


def _scalar(text: str, *, in_block: bool = False) -> str:
    plain = _PLAIN_IN_BLOCK if in_block else _PLAIN
    if plain.fullmatch(text) and is_read_as_text(text):
        return text
    return yaml.dump(text, default_style='"', allow_unicode=True, width=sys.maxsize).rstrip("\n")


def _block(text: str, indentation: int) -> str:
    """Return a file's text as a block, with its own lines, unless YAML would change it there."""
    ending = "+" if text.endswith("\n\n") else "" if text.endswith("\n") else "-"
    lines = [line and " " * indentation + line for line in text.removesuffix("\n").split("\n")]
    is_plain = text.replace("\n", "").replace("\t", "").isprintable()
    header = f"|{'2' if text[:1].isspace() else ''}{ending}"
    return "\n".join([header, *lines]) if is_plain else _scalar(text)


def _flow(value: str | list[str] | dict[str, str]) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_flow(item)}" for key, item in value.items()) + "}"
    return f"[{', '.join(map(_flow, value))}]" if isinstance(value, list) else _scalar(value)


def _comment(text: str) -> str:
    return "".join(character if character.isprintable() else "?" for character in text)
