"""Accumulates values that come with their names, as in JSON or a pushed report."""

import re
from collections.abc import Sequence
from typing import Literal

from katib_api.metrics.accumulator import (
    LATEST_RULE,
    AttemptAccumulator,
    Point,
    SeriesAccumulator,
    SeriesKey,
)
from katib_api.metrics.qualifiers import Label, MetricQuery
from katib_api.metrics.scoring import UNAVAILABLE
from katib_api.metrics.values import is_number, normalize_value, valid_utf8
from katib_api.rpc.results_pb2 import Attempt, Series

_LONGEST_VALUE = 4096
_LONGEST_NAME = 4096
_MAX_NAMES = 500
_BEGINS_AS_NUMBER = re.compile(r"[+-]?\.?\d")

# How often a value is reported, if that is known.
Interval = Literal["", "batch", "step", "epoch"]
# The words that label a value. With None, only its exact name counts.
LabelWords = tuple[str, ...] | None
# The series that a name's values belong to, each with its fold.
_Matching = list[tuple[SeriesAccumulator, str]]


class NamedValues:
    """The series of one attempt. The last value added is the latest, whatever its time."""

    def __init__(self, metrics: Sequence[str], rule: int = LATEST_RULE) -> None:
        self._accumulator = AttemptAccumulator(metrics, rule)
        self._queries = [MetricQuery.of(metric) for metric in self._accumulator.metrics]
        self._names: set[str] = set()
        self._series_by_name: dict[tuple[str, LabelWords, Interval], _Matching] = {}
        # The names, each with a label, whose values need not be added again.
        self.ignored: set[tuple[str, LabelWords]] = set()
        self._position = 0
        self._interval: Interval = ""
        self._keeps_latest = False

    def next_step(self, interval: Interval = "", *, keeps_latest: bool = False) -> None:
        """Begin a step. The values added until the next one were reported together."""
        self._position += 1
        self._keeps_latest = keeps_latest
        self._interval = interval if self._accumulator.rule > 1 else ""

    def add(
        self,
        name: str,
        value: str,
        time_micros: int,
        step: int | None = None,
        *,
        text: bool = True,
        label: LabelWords = None,
    ) -> list[Point]:
        """Add a value to each series that its name matches, and return the new points.

        With `text`, a value that is no number may be kept. With the words of a `label`, even none,
        a name such as `val_loss` may stand for `loss`.
        """
        found = self._series_by_name.get((name, label, self._interval))
        if found is None:
            found = self._find_series(name, label, value)
        if not found or (value := value.strip()) == UNAVAILABLE:
            return []
        points = []
        for series, fold in found:
            if fold:
                series.enter_fold(fold)
            series.keeps_latest |= self._keeps_latest
            if stored := self._record(series, value, time_micros, text):
                points.append(Point(series.id, stored, step, time_micros))
        return points

    def _find_series(self, name: str, words: LabelWords, value: str) -> _Matching:
        # Katib's word for a metric that its collector did not find.
        if value.strip() == UNAVAILABLE:
            return []
        if name not in self._accumulator.metrics and len(self._names) < _MAX_NAMES:
            self._names.add(valid_utf8(name[:200]))
        label, found, interval = Label(), [], self._interval
        for word in words or ():
            label.add(valid_utf8(word))
        for query in self._queries if len(name) <= _LONGEST_NAME else ():
            if words is None or self._accumulator.rule == 1:
                match = (Series.EXACT, Label()) if name == query.metric else None
            else:
                match = query.match(name, label)
            key = match and SeriesKey.labelled(query.metric, match[0], valid_utf8(name), match[1])
            # A name with a split of its own, as `val_loss`, is a result at any step.
            if key and key.split in (label.split, Series.TRAINING):
                key = key._replace(in_pass=interval == "batch", by_step=interval == "step")
            if match and key and (series := self._accumulator.series(key)):
                series.by_epoch |= interval == "epoch"
                series.qualifier = series.qualifier or " ".join(label.words if words else ())
                found.append((series, match[1].fold))
        if len(self._series_by_name) < _MAX_NAMES and len(name) <= _LONGEST_NAME:
            self._series_by_name[name, words, interval] = found
            self.ignored.update([] if found else [(name, words)])
        return found

    def _record(
        self, series: SeriesAccumulator, value: str, time_micros: int, text: bool
    ) -> str | None:
        """Add a value to a series. Return it as it is stored, or None if it is skipped."""
        name = series.key.name
        # A trial must not succeed on an objective such as "0,5" or "N/A".
        is_text = text and bool(value) and series.key.metric != self._accumulator.metrics[0]
        if len(value) > _LONGEST_VALUE or not (is_number(value) or is_text):
            series.warn_once(
                "skipped",
                f'The value "{valid_utf8(value[:40])}" of "{name}" was skipped, with any like it: '
                "it is not one plain number. Report values as in 1234.5.",
            )
            # A decimal comma, say. Text such as "N/A" only says that there is no value yet.
            series.has_gap |= self._accumulator.rule > 1 and bool(_BEGINS_AS_NUMBER.match(value))
            return None
        value, number = normalize_value(valid_utf8(value))
        series.add(value, number, max(time_micros, series.latest_order[0]), self._position)
        return value

    def describe(self) -> Attempt:
        return self._accumulator.describe(self._names)
