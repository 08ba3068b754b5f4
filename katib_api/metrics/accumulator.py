"""Accumulates the series that a reader finds in one attempt, in bounded memory."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from functools import lru_cache
from itertools import product
from typing import NamedTuple, Self, TypeAlias

from katib_api.metrics.qualifiers import Form, Label, Split, Statistic
from katib_api.metrics.same_step import RecentValues, Step
from katib_api.metrics.values import number_or_nan
from katib_api.rpc.results_pb2 import Attempt, Series

Notation: TypeAlias = Series.Notation.ValueType

# The version of the scoring rules that a new Experiment gets. One that has begun keeps its own.
LATEST_RULE = 2

# Two already make a metric ambiguous; a few more make a better message.
_MAX_VARIANTS = 8
_MAX_NAMES_SEEN = 20
_MAX_WARNINGS = 10
_MAX_RECENT_SERIES = 24


class Point(NamedTuple):
    series_id: int
    value: str
    step: int | None
    time_micros: int


# The same fields, for a reader that has no time to make a Point of each.
PointTuple: TypeAlias = tuple[int, str, int | None, int]


class SeriesKey(NamedTuple):
    """The fields that tell one series from another. results.proto explains them, in `Series`."""

    metric: str
    form: Form
    name: str
    folder: str = ""
    split: Split = Series.NO_SPLIT
    statistic: Statistic = Series.VALUE
    subject: str = ""
    in_fold: bool = False
    notation: Notation = Series.NAMED
    unit: str = ""
    in_pass: bool = False
    by_step: bool = False

    @classmethod
    def labelled(cls, metric: str, form: Form, name: str, label: Label) -> Self:
        split, statistic = label.split, label.statistic
        return cls(metric, form, name, "", split, statistic, label.subject, bool(label.fold))

    @classmethod
    def of(cls, series: Series) -> Self:
        return cls(*(getattr(series, name) for name in cls._fields))


@dataclass(slots=True, eq=False)
class SeriesAccumulator:
    """The count, min, max and latest of one series. `describe` gives them as a `Series`."""

    id: int
    key: SeriesKey
    qualifier: str = ""
    line: str = ""
    count: int = 0
    lowest: float = math.inf
    highest: float = -math.inf
    first: str = ""
    latest: str = ""
    # The time, then the file: the same value is the latest in whichever order files are read.
    latest_order: tuple[int, str] = (-1, "")
    first_position: int = 0
    last_position: int = 0
    fold: str = ""
    spans_folds: bool = False
    has_gap: bool = False
    by_epoch: bool = False
    keeps_latest: bool = False
    warnings: dict[str, str] = field(default_factory=dict)
    # The steps of its "min" and its "max".
    steps: dict[str, Step] = field(default_factory=dict)
    # Kept only while several metrics are collected.
    recent: RecentValues | None = None
    # The objective's steps for which `same_step` was last filled in.
    matched: dict[tuple[int, str], Step] = field(default_factory=dict)
    same_step: dict[int, Series.SameStep] = field(default_factory=dict)

    def add(
        self, value: str, number: float, time_micros: int, position: int = 0, file: str = ""
    ) -> None:
        """Count a value. `number` is nan for text."""
        if not self.count:
            self.first, self.first_position = value[:40], position
        if self.recent:
            self.recent.append(position, number)
        if math.isfinite(number):
            if number < self.lowest:
                self.lowest, self.steps["min"] = number, (position, self.count)
            if number > self.highest:
                self.highest, self.steps["max"] = number, (position, self.count)
        self.count += 1
        self.last_position = position
        order = (time_micros, file)
        if order >= self.latest_order:
            self.latest, self.latest_order = value, order

    def add_all(
        self, numbers: list[float], steps: list[int], last_value: str, last_micros: int, file: str
    ) -> None:
        """Count many values at once. None may be dated after the last."""
        *earlier, last_number = numbers
        if earlier:
            if not self.count:
                self.first, self.first_position = repr(earlier[0]), steps[0]
            if self.recent:
                self.recent.extend(steps[:-1], earlier)
            finite = list(filter(math.isfinite, earlier))
            if (lowest := min(finite, default=math.inf)) < self.lowest:
                index = earlier.index(lowest)
                self.lowest, self.steps["min"] = lowest, (steps[index], self.count + index)
            if (highest := max(finite, default=-math.inf)) > self.highest:
                index = earlier.index(highest)
                self.highest, self.steps["max"] = highest, (steps[index], self.count + index)
            self.count += len(earlier)
        self.add(last_value, last_number, last_micros, steps[-1], file)

    def enter_fold(self, fold: str) -> None:
        self.spans_folds |= bool(self.fold) and fold != self.fold
        self.fold = fold

    def warn_once(self, kind: str, warning: str) -> None:
        self.warnings.setdefault(kind, warning)

    def describe(self) -> Series:
        finite = self.lowest <= self.highest
        return Series(
            id=self.id,
            **self.key._asdict(),
            **{name: getattr(self, name) for name in _PLAIN_FIELDS},
            min=self.lowest if finite else None,
            max=self.highest if finite else None,
            latest_micros=max(self.latest_order[0], 0),
            warnings=dict.fromkeys(self.warnings.values()),
            same_step=self.same_step.values(),
        )

    @classmethod
    def of(cls, series: Series) -> Self:
        """Restore the accumulator whose `describe` returned `series`."""
        restored = cls(series.id, SeriesKey.of(series), latest_order=(series.latest_micros, ""))
        for name in _PLAIN_FIELDS:
            setattr(restored, name, getattr(series, name))
        if series.HasField("min"):
            restored.lowest, restored.highest = series.min, series.max
        restored.warnings = {warning: warning for warning in series.warnings[:_MAX_WARNINGS]}
        restored.same_step = {entry.offset: entry for entry in series.same_step}
        return restored

    def match_steps(self, objective: "SeriesAccumulator") -> None:
        """Record this series' values at the steps of the objective's min, max and latest."""
        if not (self.recent and objective.recent and self.count and objective.count):
            return
        offset = objective.id - self.id
        entry = self.same_step.setdefault(offset, Series.SameStep(offset=offset))
        comes_after = self.first_position > objective.first_position
        latest = objective.last_position, objective.count - 1
        for which, step in [*objective.steps.items(), ("latest", latest)]:
            number = self.recent.at(step, objective.recent, comes_after=comes_after)
            if number is not None:
                setattr(entry, which, repr(number))
            elif self.matched.get((offset, which)) != step:
                setattr(entry, which, "")
            self.matched[offset, which] = step

    def seed_recent(self) -> None:
        """Start `recent` with the latest value, whose step may yet get other metrics' values."""
        number, step = number_or_nan(self.latest), (self.last_position, self.count - 1)
        self.recent = RecentValues(dropped=self.count - 1)
        self.recent.append(self.last_position, number)
        ends = {"min": number == self.lowest, "max": number == self.highest}
        self.steps = {which: step for which, is_last in ends.items() if is_last}


_PLAIN_FIELDS = (
    *("qualifier", "line", "count", "first", "latest", "first_position", "last_position"),
    *("fold", "spans_folds", "has_gap", "by_epoch", "keeps_latest"),
)


class AttemptAccumulator:
    """The series and warnings of one attempt. `describe` gives them as an `Attempt`."""

    def __init__(self, metrics: Sequence[str], rule: int = LATEST_RULE) -> None:
        self.metrics = tuple(dict.fromkeys(metrics))
        self.rule = rule
        self._series: dict[SeriesKey, SeriesAccumulator] = {}
        self._in_order: list[SeriesAccumulator] = []
        self._variant_counts: Counter[SeriesKey] = Counter()
        self._warnings: dict[str, str] = {}

    def series(self, key: SeriesKey) -> SeriesAccumulator | None:
        """Find or add a series. Return None if too many differ from it only in name or subject."""
        if series := self._series.get(key):
            return series
        if self._variant_counts[_variant_group(key)] >= _MAX_VARIANTS:
            return None
        return self._register(SeriesAccumulator(len(self._series) + 1, key))

    def with_id(self, series_id: int) -> SeriesAccumulator:
        return self._in_order[series_id - 1]

    def restore(self, attempt: Attempt) -> None:
        """Load the series of an `Attempt` that `describe` returned."""
        for series in attempt.series:
            kept = self._register(SeriesAccumulator.of(series))
            if kept.recent and kept.count:
                kept.seed_recent()
        for one, other in product(self._in_order, repeat=2):
            offset = other.id - one.id
            one.matched |= {(offset, which): step for which, step in other.steps.items()}

    def is_empty(self) -> bool:
        return not self._series

    def warn_once(self, kind: str, warning: str) -> None:
        if len(self._warnings) < _MAX_WARNINGS:
            self._warnings.setdefault(kind, warning)

    def remove_warning(self, kind: str) -> None:
        self._warnings.pop(kind, None)

    def describe(self, names_seen: Iterable[str] = ()) -> Attempt:
        """Return the attempt so far. `names_seen` is consumed only if a metric is missing."""
        found = {key.metric for key in self._series if self.rule > 1 or key.name == key.metric}
        missing = tuple(metric for metric in self.metrics if metric not in found)
        others = set(names_seen).difference(self.metrics) if missing else set()
        nearest = sorted(others, key=lambda name: (-similarity(missing[:3], name), name))
        all_series = self._in_order
        for objective in (s for s in all_series if s.recent and s.key.metric == self.metrics[0]):
            for series in all_series:
                if series.key.metric != self.metrics[0]:
                    series.match_steps(objective)
        return Attempt(
            objective=self.metrics[0],
            rule=self.rule if self.rule > 1 else 0,
            series=[series.describe() for series in all_series],
            names_seen=nearest[:_MAX_NAMES_SEEN],
            warnings=self._warnings.values(),
        )

    def _register(self, series: SeriesAccumulator) -> SeriesAccumulator:
        of_metric = sum(key.metric == series.key.metric for key in self._series)
        if self.rule > 1 and len(self.metrics) > 1 and of_metric < _MAX_RECENT_SERIES:
            series.recent = RecentValues()
        self._series[series.key] = series
        self._in_order.append(series)
        self._variant_counts[_variant_group(series.key)] += 1
        return series


def _variant_group(key: SeriesKey) -> SeriesKey:
    return key._replace(name="", subject="?" if key.subject else "")


@lru_cache(maxsize=4096)
def similarity(metrics: tuple[str, ...], name: str) -> float:
    """Return how close a name is to the nearest of the metrics, from 0 to 1."""
    return max(SequenceMatcher(a=metric.lower(), b=name.lower()).ratio() for metric in metrics)
