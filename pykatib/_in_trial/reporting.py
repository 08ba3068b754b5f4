"""`pykatib.report`."""

from __future__ import annotations

import json
import operator
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path, PurePath
from typing import Any

METRICS_FILE_VARIABLE = "KATIB_METRICS_FILE"
METRIC_NAMES_VARIABLE = "KATIB_METRIC_NAMES"

# The collector records what is under this key, and takes none of it for a result or a label.
_UNSCORED_KEY = "_unscored"
# These keep a line short enough to be read. The collector's own limits are lower, and it warns.
_MOST_NUMBERS = 1000
_MOST_UNLISTED = 100
_LONGEST_TEXT = 201
_DEEPEST = 4

_skipped: set[str] = set()


def report(metrics: Mapping[str, Any] | None = None, /, **named: Any) -> None:
    """Add a point to each metric's curve, as in `report(loss=0.5, step=3)`.

    Names that are not identifiers go in a dict. Outside a trial this only prints the numbers.
    """
    if metrics is not None and not isinstance(metrics, Mapping):
        raise TypeError("pykatib.report takes metrics by name, as in report(loss=0.5).")
    listed = os.environ.get(METRIC_NAMES_VARIABLE, "").split(";")
    record = as_record({**(metrics or {}), **named}, listed)
    if path := os.environ.get(METRICS_FILE_VARIABLE):
        with Path(path).open("a") as file:
            file.write(json.dumps(record) + "\n")
    record.pop(_UNSCORED_KEY, None)
    print(*(f"{name}={value}" for name, value in record.items()), flush=True)


# A function that uses it must find it under its public name, in any version or none.
report.__module__ = "pykatib"


def as_record(metrics: Mapping[Any, Any], listed: list[str]) -> dict[str, Any]:
    """Return a line of the metrics file. Raises TypeError if a `listed` metric is no number."""
    numbers: dict[str, Any] = {}
    unscored: dict[str, float | str] = {}
    for name, value, is_nested in _flattened(metrics, listed):
        # The collector would order reports by a timestamp, which may be of anything.
        is_apart = is_nested or name == "timestamp"
        if name in listed:
            numbers[name] = metric_value(name, value)
        elif (plain := _unlisted_value(name, value)) is None:
            continue
        elif not (is_apart or isinstance(plain, str)) and len(numbers) < _MOST_NUMBERS:
            numbers[name] = plain
        elif len(unscored) < _MOST_UNLISTED:
            unscored[name[:_LONGEST_TEXT]] = plain
    return {**numbers, _UNSCORED_KEY: unscored} if unscored else numbers


def metric_value(name: str, value: Any) -> float:
    """Return a metric's value as a number. NumPy's scalars and one-element tensors count too."""
    if not isinstance(value, (str, bytes)):
        with suppress(Exception):
            return int(operator.index(value))
        with suppress(Exception):
            return float(value.item() if hasattr(value, "item") else value)
    raise TypeError(f"the metric {name} must be one number, but is {value!r:.80}")


def _flattened(
    values: Mapping[Any, Any], listed: list[str], prefix: str = "", depth: int = 0
) -> Iterator[tuple[str, Any, bool]]:
    """Yield each value, and whether it was nested. One in `{"val": {"f1": 1}}` is `val/f1`."""
    for key, value in values.items():
        name = f"{prefix}{key}"
        if isinstance(value, Mapping) and name not in listed and depth < _DEEPEST:
            yield from _flattened(value, listed, f"{name}/", depth + 1)
        else:
            yield name, value, depth > 0


def _unlisted_value(name: str, value: Any) -> float | str | None:
    """Return a number or a short text. Anything else, such as a model, is left out."""
    if isinstance(value, (str, PurePath)):
        return str(value)[:_LONGEST_TEXT]
    with suppress(TypeError, OverflowError):
        number = metric_value(name, value)
        float(number)  # An int may be too long even to print.
        return number
    if value is not None and name not in _skipped and len(_skipped) < _MOST_UNLISTED:
        _skipped.add(name)
        kind = type(value).__name__
        print(f"pykatib: {name} is not recorded: this {kind} is not one number.", file=sys.stderr)
    return None
