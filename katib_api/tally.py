"""What a reader has found in one attempt, in memory that does not grow with the input."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from functools import lru_cache
from typing import NamedTuple, TypeAlias

from katib_api.rpc.results_pb2 import Attempt, Series

Form: TypeAlias = Series.Form.ValueType

# Two names already make a guess ambiguous; a few more make a better message.
_MAX_NAMES_PER_FORM = 8
_MAX_NAMES_SEEN = 20
_MAX_WARNINGS = 10


class Point(NamedTuple):
    series_id: int
    value: str
    step: int | None
    time_micros: int


# The same fields, for a reader that has no time to make a Point of each.
BarePoint: TypeAlias = tuple[int, str, int | None, int]


@dataclass(slots=True, eq=False)
class SeriesTally:
    id: int
    metric: str
    form: Form
    name: str
    folder: str
    count: int = 0
    lowest: float = math.inf
    highest: float = -math.inf
    latest: str = ""
    # The time, then the file: the same value is the latest in whichever order files are read.
    latest_order: tuple[int, str] = (-1, "")
    warnings: dict[str, str] = field(default_factory=dict)

    def add(self, value: str, number: float, time_micros: int, file: str = "") -> None:
        """Count a value. `number` is nan for text."""
        self.count += 1
        if math.isfinite(number):
            if number < self.lowest:
                self.lowest = number
            if number > self.highest:
                self.highest = number
        order = (time_micros, file)
        if order >= self.latest_order:
            self.latest, self.latest_order = value, order

    def add_all(self, numbers: list[float], last_value: str, last_micros: int, file: str) -> None:
        """As `add` for each, when none is dated after the last."""
        *earlier, last_number = numbers
        self.count += len(earlier)
        finite = list(filter(math.isfinite, earlier))
        self.lowest = min([self.lowest, *finite])
        self.highest = max([self.highest, *finite])
        self.add(last_value, last_number, last_micros, file)

    def warn_once(self, kind: str, warning: str) -> None:
        self.warnings.setdefault(kind, warning)

    def describe(self) -> Series:
        finite = self.lowest <= self.highest
        return Series(
            id=self.id,
            metric=self.metric,
            form=self.form,
            name=self.name,
            folder=self.folder,
            count=self.count,
            min=self.lowest if finite else None,
            max=self.highest if finite else None,
            latest=self.latest,
            latest_micros=max(self.latest_order[0], 0),
            warnings=self.warnings.values(),
        )


class Tally:
    def __init__(self, metrics: Sequence[str]) -> None:
        self.metrics = tuple(dict.fromkeys(metrics))
        self._series: dict[tuple[str, Form, str, str], SeriesTally] = {}
        self._names: dict[tuple[str, Form], set[str]] = {}
        self._warnings: dict[str, str] = {}

    def series(self, metric: str, form: Form, name: str, folder: str = "") -> SeriesTally | None:
        """Find or begin a series; None when too many names fit the metric in this form."""
        key = (metric, form, name, folder)
        if series := self._series.get(key):
            return series
        names = self._names.setdefault((metric, form), set())
        if name not in names and len(names) >= _MAX_NAMES_PER_FORM:
            return None
        names.add(name)
        series = self._series[key] = SeriesTally(len(self._series) + 1, *key)
        return series

    def is_empty(self) -> bool:
        return not self._series

    def warn_once(self, kind: str, warning: str) -> None:
        if len(self._warnings) < _MAX_WARNINGS:
            self._warnings.setdefault(kind, warning)

    def withdraw_warning(self, kind: str) -> None:
        self._warnings.pop(kind, None)

    def describe(self, names_seen: Iterable[str]) -> Attempt:
        """`names_seen` is consumed only when a metric is missing, which is when it is of use."""
        found = {series.metric for series in self._series.values() if series.name == series.metric}
        missing = tuple(metric for metric in self.metrics if metric not in found)
        others = set(names_seen).difference(self.metrics) if missing else set()
        nearest = sorted(others, key=lambda name: (-likeness(missing[:3], name), name))
        return Attempt(
            objective=self.metrics[0],
            series=[series.describe() for series in self._series.values()],
            names_seen=nearest[:_MAX_NAMES_SEEN],
            warnings=self._warnings.values(),
        )


@lru_cache(maxsize=4096)
def likeness(metrics: tuple[str, ...], name: str) -> float:
    """From 0 to 1: how like the nearest of the metrics a name is spelt."""
    return max(SequenceMatcher(a=metric.lower(), b=name.lower()).ratio() for metric in metrics)
