"""The metrics in an attempt's log, of which the start may be known only from a bookmark."""

from collections.abc import Callable

from katib_api.metrics.accumulator import Point
from katib_api.rpc.results_pb2 import Attempt, Series
from katib_collector.bookmarks import Place
from katib_collector.log_segments import Output
from katib_collector.options import Options
from katib_collector.text import TextReader


class PrintedMetrics:
    """`place_ahead` gives the place of a reading that has seen what this one finds deleted."""

    def __init__(self, options: Options, place: Place, place_ahead: Callable[[], Place]) -> None:
        self._options = options
        self._place_ahead = place_ahead
        self._go_on_from(place)

    def _go_on_from(self, place: Place) -> None:
        self._start = place
        options, after = self._options, (place.tally, place.reader_state)
        self._reader = TextReader(options.metrics, options.filters, options.scoring_rule, after)
        self._offset = self._line_offset = place.line_offset
        # The reader as it was before a long line, which gives points before it ends.
        self._before_line: tuple[bytes, str] | None = None
        self._points_of_line = 0
        self._points_to_skip = place.points_of_line

    def feed(self, output: Output) -> list[Point]:
        if output.offset > self._offset:
            self._cross_gap(output.offset)
        data = output.data[self._offset - output.offset :]
        if not data:
            return []
        line_end = self._reader.end_of_lines(data)
        if not line_end and self._before_line is None:
            self._before_line = self._reader.snapshot()
        points = self._reader.feed(data, output.written_micros)
        if line_end:
            self._line_offset = self._offset + line_end
            self._before_line, self._points_of_line = None, 0
        else:
            self._points_of_line += len(points)
        self._offset += len(data)
        return self._news(points)

    def finish(self, *, last_line_is_whole: bool) -> list[Point]:
        points = self._news(self._reader.finish()) if last_line_is_whole else []
        self._line_offset, self._before_line, self._points_of_line = self._offset, None, 0
        return points

    def place(self) -> Place:
        tally, reader_state = self._before_line or self._reader.snapshot()
        return self._start._replace(
            line_offset=self._line_offset,
            tally=tally,
            reader_state=reader_state,
            points_of_line=self._points_of_line + self._points_to_skip,
        )

    def describe(self) -> Attempt:
        attempt = self._reader.describe()
        if self._start.lost_bytes:
            return _withheld(attempt, self._start.lost_bytes)
        if dropped := self._start.dropped_points:
            attempt.warnings.append(
                f"The stored curve lacks {dropped:,} points, because the DB manager was down or "
                "slow for too long. Min, max and latest are those of all values."
            )
        return attempt

    def _cross_gap(self, end: int) -> None:
        """What the reading ahead has seen of it costs only points. The rest costs the result."""
        place, ahead = self.place(), self._place_ahead()
        if ahead.line_offset > place.line_offset:
            dropped = place.dropped_points + max(0, _point_count(ahead) - _point_count(place))
            place = ahead._replace(dropped_points=dropped)
        if end > place.line_offset:
            lost = place.lost_bytes + end - place.line_offset
            place = place._replace(line_offset=end, lost_bytes=lost, points_of_line=0)
        self._go_on_from(place)

    def _news(self, points: list[Point]) -> list[Point]:
        """Without those that came before the bookmark."""
        skipped = min(self._points_to_skip, len(points))
        self._points_to_skip -= skipped
        return points[skipped:]


def _point_count(place: Place) -> int:
    return sum(s.count for s in Attempt.FromString(place.tally).series) + place.points_of_line


def _withheld(attempt: Attempt, lost_bytes: int) -> Attempt:
    """The best value may have been in the gap, and a mere warning may not fit in a summary.

    A series with no value also keeps an earlier attempt's values from being taken instead.
    """
    reason = (
        f"{lost_bytes:,} bytes of the trainer's output were deleted unread, to keep the pod's disk "
        "from filling, while the metrics collector was down or behind. Print less, give the "
        "collector more CPU, or write metrics to a file."
    )
    warnings = [reason]
    for seen in attempt.series:
        if seen.metric == attempt.objective and seen.HasField("min"):
            warnings.append(
                f'In the output that was read, "{seen.name}" had the min {seen.min!r}, the max '
                f"{seen.max!r} and the latest value {seen.latest}."
            )
    series = Series(id=0, metric=attempt.objective, name=attempt.objective, warnings=[reason])
    series.has_gap = bool(attempt.rule)
    return Attempt(
        objective=attempt.objective, rule=attempt.rule, series=[series], warnings=warnings
    )
