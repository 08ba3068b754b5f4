"""Hides placeholders from the YAML parser.

Their braces are YAML syntax, so private-use characters stand in until the text is parsed.
"""

import re
from typing import Any

_MARK = re.compile("\ue000([^\ue001]*)\ue001")


def mark(placeholder_name: str) -> str:
    return f"\ue000{placeholder_name}\ue001"


def with_placeholders(node: Any) -> Any:
    """Return a parsed tree with each mark turned into its placeholder."""
    if isinstance(node, dict):
        return {with_placeholders(key): with_placeholders(item) for key, item in node.items()}
    if isinstance(node, list):
        return [with_placeholders(item) for item in node]
    return _MARK.sub(r"${trialParameters.\1}", node) if isinstance(node, str) else node
