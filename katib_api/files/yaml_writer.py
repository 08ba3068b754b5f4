"""Writes objects as YAML that people can edit and that kubectl reads back unchanged."""

import re
import sys
from typing import Any

import yaml

from katib_api.files.yaml_nodes import kubectl_value
from katib_api.models.kinds import Object

_ODD_LINE_BREAK = re.compile("[\r\x85\u2028\u2029]")


def dump_documents(objects: list[Object]) -> str:
    return yaml.dump_all(
        objects, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=sys.maxsize
    )


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        """Indent a list under its key."""
        super().increase_indent(flow, indentless=False)


def _represent_text(dumper: _Dumper, text: str) -> yaml.ScalarNode:
    style = None
    if _ODD_LINE_BREAK.search(text) or not isinstance(kubectl_value(text), str):
        style = '"'
    elif "\n" in text:
        style = "|"
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _represent_text)
