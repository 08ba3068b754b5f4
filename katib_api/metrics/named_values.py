"""Values that come with their names, as in JSON or a pushed report, so need no searching for."""

import math
import re
from collections.abc import Sequence
from typing import Literal

from katib_api.metrics.accumulator import LATEST_RULE, Point, SeriesKey, SeriesTally, Tally
from katib_api.metrics.qualifiers import Label, Sought
from katib_api.metrics.scoring import UNAVAILABLE
from katib_api.rpc.results_pb2 import Attempt, Series

_NUMBER = re.compile(
    r"[+-]?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:e[+-]?\d+)?|nan|inf(?:inity)?)", re.ASCII | re.IGNORECASE
)
_LONGEST_VALUE = 4096
_LONGEST_NAME = 4096
_MAX_NAMES = 500
_BEGINS_AS_NUMBER = re.compile(r"[+-]?\.?\d")

# How often a value is reported, if that is known.
Interval = Literal["", "batch", "step", "epoch"]
_Words = tuple[str, ...] | None


class NamedValues:
    """The last value to be added is the latest, whatever its time."""

    def __init__(self, metrics: Sequence[str], rule: int = LATEST_RULE) -> None:
        self._tally = Tally(metrics, rule)
        self._sought = [Sought.of(metric) for metric in self._tally.metrics]
        self._names: set[str] = set()
        self._fitting: dict[tuple[str, _Words, Interval], list[tuple[SeriesTally, str]]] = {}
        # The names, each with a label, whose values need not be added again.
        self.unsought: set[tuple[str, _Words]] = set()
        self._position = 0
        self._interval: Interval = ""

    def next_step(self, interval: Interval = "") -> None:
        """The values that are added from now on were reported together."""
        self._position += 1
        self._interval = interval if self._tally.rule > 1 else ""

    def add(
        self,
        name: str,
        value: str,
        time_micros: int,
        step: int | None = None,
        *,
        text: bool = True,
        label: _Words = None,
    ) -> list[Point]:
        """`text` is whether the value may stand as text if it is not a number.

        With the words of a `label`, even none, a name such as `val_loss` may stand for `loss`.
        """
        fitting = self._fitting.get((name, label, self._interval))
        if fitting is None:
            fitting = self._fit(name, label, value)
        if not fitting or (value := value.strip()) == UNAVAILABLE:
            return []
        points = []
        for series, fold in fitting:
            if fold:
                series.enter_fold(fold)
            if stored := self._count(series, value, time_micros, text):
                points.append(Point(series.id, stored, step, time_micros))
        return points

    def _fit(self, name: str, words: _Words, value: str) -> list[tuple[SeriesTally, str]]:
        """The series that a name's values belong to, each with its fold."""
        # Katib's word for a metric that its collector did not find.
        if value.strip() == UNAVAILABLE:
            return []
        if name not in self._tally.metrics and len(self._names) < _MAX_NAMES:
            self._names.add(_printable(name[:200]))
        label, fitting, interval = Label(), [], self._interval
        for word in words or ():
            label.add(_printable(word))
        for sought in self._sought if len(name) <= _LONGEST_NAME else ():
            if words is None or self._tally.rule == 1:
                fit = (Series.EXACT, Label()) if name == sought.metric else None
            else:
                fit = sought.fit(name, label)
            key = fit and SeriesKey.labelled(sought.metric, fit[0], _printable(name), fit[1])
            # A name with a split of its own, as `val_loss`, is a result at any step.
            if key and key.split in (label.split, Series.TRAINING):
                key = key._replace(in_pass=interval == "batch", by_step=interval == "step")
            if fit and key and (series := self._tally.series(key)):
                series.by_epoch |= interval == "epoch"
                series.qualifier = series.qualifier or " ".join(label.words if words else ())
                fitting.append((series, fit[1].fold))
        if len(self._fitting) < _MAX_NAMES and len(name) <= _LONGEST_NAME:
            self._fitting[name, words, interval] = fitting
            self.unsought.update([] if fitting else [(name, words)])
        return fitting

    def _count(self, series: SeriesTally, value: str, time_micros: int, text: bool) -> str | None:
        """The value as it is stored, unless it is skipped."""
        name = series.key.name
        is_numeric = is_number(value)
        # A trial must not succeed on an objective such as "0,5" or "N/A".
        is_text = text and bool(value) and series.key.metric != self._tally.metrics[0]
        if len(value) > _LONGEST_VALUE or not (is_numeric or is_text):
            series.warn_once(
                "skipped",
                f'The value "{_printable(value[:40])}" of "{name}" was skipped, with any like it: '
                "it is not one plain number. Report values as in 1234.5.",
            )
            # A decimal comma, say. Text such as "N/A" only says that there is no value yet.
            series.has_gap |= self._tally.rule > 1 and bool(_BEGINS_AS_NUMBER.match(value))
            return None
        number = float(value) if is_numeric else math.nan
        value = repr(number) if is_numeric and not math.isfinite(number) else _printable(value)
        series.add(value, number, max(time_micros, series.latest_order[0]), self._position)
        return value

    def describe(self) -> Attempt:
        return self._tally.describe(self._names)


def is_number(text: str) -> bool:
    """Stricter than `float`, which also takes `1_000` and the digits of other scripts."""
    return bool(_NUMBER.fullmatch(text))


def _printable(text: str) -> str:
    """JSON can spell half a surrogate pair, and a protobuf string cannot hold one."""
    return text.encode(errors="replace").decode()
