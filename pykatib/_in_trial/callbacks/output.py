"""Writes a callback's report to the output, and to the metrics file if the trial has one."""

from __future__ import annotations

import json
import os
import re
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..folder import is_in_trial
from ..reporting import METRICS_FILE_VARIABLE, metric_value

# By this the collector tells exact values from those that the library prints rounded.
MARKER = "[pykatib]"


def numbers_in(logs: Mapping[str, Any]) -> dict[str, float]:
    """Return the entries that are one number each, under names that fit in a line."""
    numbers = {}
    for name, value in logs.items():
        with suppress(TypeError):
            numbers[re.sub(r"=|[^\S ]", "_", str(name)).strip()] = metric_value(name, value)
    return {name: number for name, number in numbers.items() if name not in ("", "step")}


def write_report(numbers: Mapping[str, float], step: int | None, *, is_kept: bool = False) -> None:
    """Write one step's values. `is_kept` asks for a score of the last, whose model is kept."""
    record = dict(numbers) if step is None else {"step": step, **numbers}
    if path := os.environ.get(METRICS_FILE_VARIABLE):
        with Path(path).open("a") as file:
            file.write(json.dumps({**record, "_strategy": "latest"} if is_kept else record) + "\n")
    pairs = " ".join(f"{name}={value}" for name, value in record.items())
    write_line(f"{MARKER} {pairs}{' strategy=latest' if is_kept else ''}")


def write_line(line: str) -> None:
    # While rich draws a bar it replaces sys.stdout, and folds long lines.
    stream = sys.__stdout__ if is_in_trial() else sys.stdout
    if stream:
        # In one piece, so that another process's output cannot cut it.
        stream.write(line + "\n")
        stream.flush()
