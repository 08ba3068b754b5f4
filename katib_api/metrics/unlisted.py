"""Accumulates the values that a trainer names and its Experiment does not list.

They are kept apart from the sought metrics' series, so that they cannot change a result.
"""

from katib_api.metrics.accumulator import Point, SeriesAccumulator, SeriesKey
from katib_api.metrics.values import is_number, normalize_value, valid_utf8
from katib_api.rpc.results_pb2 import Attempt, Series

# Each is in the Trial's status, which the controller holds in memory.
MOST_NAMES = 50
# Far below what the DB manager allows a trial, which the sought metrics may need.
MOST_POINTS = 500_000
_LONGEST_NAME = 100
_LONGEST_VALUE = 200
# Above the id of any sought metric's series.
_FIRST_ID = 2**30
_FIX = "List those that you need in objective.additionalMetricNames, or in Python in metrics=."


class UnlistedValues:
    """A series for each unlisted name of one attempt."""

    def __init__(self) -> None:
        self._series: dict[str, SeriesAccumulator] = {}
        self._count = 0
        self._first_left_out: str | None = None

    def add(
        self, name: str, value: str, time_micros: int, step: int | None, *, text: bool = False
    ) -> list[Point]:
        """Add a number, or with `text` any value, and return the new point of its curve."""
        is_plotted = len(value) <= _LONGEST_VALUE and is_number(value)
        if not (is_plotted or (text and value)) or not (series := self._find(name)):
            return []
        if not is_plotted and len(value) > _LONGEST_VALUE:
            value = value[: _LONGEST_VALUE - 1] + "…"
        value, number = normalize_value(value if is_plotted else valid_utf8(value))
        series.add(value, number, max(time_micros, series.latest_order[0]))
        self._count += bool(is_plotted)
        has_room = self._count <= MOST_POINTS
        return [Point(series.id, value, step, time_micros)] if is_plotted and has_room else []

    def describe_in(self, attempt: Attempt) -> None:
        """Add the series to `attempt`, and a warning for each limit that was reached."""
        attempt.unlisted.extend(series.describe() for series in self._series.values())
        if self._first_left_out is not None:
            attempt.warnings.append(
                f'"{self._first_left_out}" is not recorded, and perhaps others: a trial keeps '
                f"{MOST_NAMES} unlisted metrics, with names of up to {_LONGEST_NAME} characters. "
                f"{_FIX}"
            )
        if self._count > MOST_POINTS:
            attempt.warnings.append(
                f"The curves of unlisted metrics end after {MOST_POINTS:,} points in all. {_FIX}"
            )

    def _find(self, name: str) -> SeriesAccumulator | None:
        if series := self._series.get(name):
            return series
        shown = valid_utf8(name[:_LONGEST_NAME])
        if len(self._series) >= MOST_NAMES or shown != name or not name:
            self._first_left_out = self._first_left_out or shown
            return None
        key = SeriesKey(name, Series.EXACT, name)
        series = self._series[name] = SeriesAccumulator(_FIRST_ID + len(self._series), key)
        return series
