"""`pykatib.report`. In an image that has no pykatib, this module stands in for the package."""

from __future__ import annotations

import json
import operator
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, SupportsFloat

METRICS_FILE_VARIABLE = "KATIB_METRICS_FILE"


def report(metrics: Mapping[str, SupportsFloat] | None = None, /, **named: SupportsFloat) -> None:
    """Add a point to each metric's curve, as in `report(loss=0.5, step=3)`.

    Names that are not identifiers go in a dict. Outside a trial this only prints them.
    """
    if metrics is not None and not isinstance(metrics, Mapping):
        raise TypeError("pykatib.report takes metrics by name, as in report(loss=0.5).")
    given = {**(metrics or {}), **named}
    numbers = {name: metric_value(name, value) for name, value in given.items()}
    if path := os.environ.get(METRICS_FILE_VARIABLE):
        with Path(path).open("a") as file:
            file.write(json.dumps(numbers) + "\n")
    print(*(f"{name}={value}" for name, value in numbers.items()), flush=True)


# A function that uses it must find it under its public name, in any version or none.
report.__module__ = "pykatib"


def metric_value(name: str, value: Any) -> float:
    """Return a metric's value as a number. NumPy's scalars and one-element tensors count too."""
    if not isinstance(value, (str, bytes)):
        with suppress(Exception):
            return int(operator.index(value))
        with suppress(Exception):
            return float(value.item() if hasattr(value, "item") else value)
    raise TypeError(f"the metric {name} must be one number, but is {value!r:.80}")
