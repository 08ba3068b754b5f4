"""Lists as one line of text, for the form's fields. What does not parse is left to validation."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

from katib_api.models.job_fields import value_at
from katib_api.models.kinds import Object
from katib_api.models.values import as_number, as_text

_ITEM = re.compile(r'"((?:[^"]|"")*+)"\s*+(?=,|$)|([^,\s][^,]*)')
_LIMIT = re.compile(r"(.*)(<=|>=)(.*)", re.DOTALL)
_SIGNS = {"min": ">=", "max": "<="}


class Notation(NamedTuple):
    """How a list of objects is written on one line, and read back."""

    # From one object to its items.
    write: Callable[[Any], list[str]]
    # From all items to all objects.
    read: Callable[[list[str]], list[Object]]


def text_of(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(_quoted(text_of(item)) for item in value)
    return "" if value is None else str(as_text(value))


def items_of(text: str) -> list[str]:
    """Split a line at its commas. An item that holds one is in double quotes, as in CSV."""
    return [bare.strip() or quoted.replace('""', '"') for quoted, bare in _ITEM.findall(text)]


def _quoted(item: str) -> str:
    is_plain = item and item == item.strip() and "," not in item and not item.startswith('"')
    return item if is_plain else '"{}"'.format(item.replace('"', '""'))


def _pairs(first: str, separator: str, second: str) -> Notation:
    def write(obj: Any) -> list[str]:
        return [separator.join(text_of(value_at(obj, key)) for key in (first, second))]

    def read(items: list[str]) -> list[Object]:
        pairs = (item.partition(separator) for item in items)
        return [{first: before.strip(), second: after.strip()} for before, _, after in pairs]

    return Notation(write, read)


def _write_constraint(constraint: Any) -> list[str]:
    name = text_of(value_at(constraint, "metricName"))
    limits = ((sign, text_of(value_at(constraint, end))) for end, sign in _SIGNS.items())
    return [f"{name} {sign} {limit}" for sign, limit in limits if limit] or [name]


def _read_constraints(items: list[str]) -> list[Object]:
    constraints: list[Object] = []
    for item in items:
        found = _LIMIT.fullmatch(item)
        if not found:
            constraints.append({"metricName": item})
            continue
        name, sign, limit = (part.strip() for part in found.groups())
        end = "min" if sign == _SIGNS["min"] else "max"
        same = next((c for c in constraints if c["metricName"] == name and end not in c), None)
        if same is None:
            constraints.append(same := {"metricName": name})
        same[end] = limit if as_number(limit) is None else as_number(limit)
    return constraints


# By the field's name: "gamma=0.3", "maximize speed" and "latency <= 10".
NOTATIONS = {
    "settings": _pairs("name", "=", "value"),
    "objectives": _pairs("type", " ", "objectiveMetricName"),
    "constraints": Notation(_write_constraint, _read_constraints),
}
