"""Parses the metrics in an attempt's log, resuming from a cursor and across deleted output."""

from collections.abc import Callable

from katib_api.metrics.accumulator import Point
from katib_api.rpc.results_pb2 import Attempt, Series
from katib_collector.bookmarks import LogCursor
from katib_collector.log_segments import Output
from katib_collector.options import Options
from katib_collector.text import TextReader


class PrintedMetrics:
    """A TextReader that can resume. `newest_cursor` tells how far any reader has come."""

    def __init__(
        self, options: Options, cursor: LogCursor, newest_cursor: Callable[[], LogCursor]
    ) -> None:
        self._options = options
        self._newest_cursor = newest_cursor
        self._resume_from(cursor)

    def _resume_from(self, cursor: LogCursor) -> None:
        self._start = cursor
        options, after = self._options, (cursor.attempt, cursor.reader_state)
        self._reader = TextReader(options.metrics, options.filters, options.scoring_rule, after)
        self._offset = self._line_offset = cursor.line_offset
        # The reader as it was before a long line, which gives points before it ends.
        self._before_line: tuple[bytes, str] | None = None
        self._points_of_line = 0
        self._points_to_skip = cursor.points_of_line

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
        return self._unseen(points)

    def finish(self, *, last_line_is_whole: bool) -> list[Point]:
        points = self._unseen(self._reader.finish()) if last_line_is_whole else []
        self._line_offset, self._before_line, self._points_of_line = self._offset, None, 0
        return points

    def cursor(self) -> LogCursor:
        attempt, reader_state = self._before_line or self._reader.snapshot()
        return self._start._replace(
            line_offset=self._line_offset,
            attempt=attempt,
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
        """Skip deleted output. That loses points, and the result too if no reader had seen it."""
        cursor, ahead = self.cursor(), self._newest_cursor()
        if ahead.line_offset > cursor.line_offset:
            dropped = cursor.dropped_points + max(0, _point_count(ahead) - _point_count(cursor))
            cursor = ahead._replace(dropped_points=dropped)
        if end > cursor.line_offset:
            lost = cursor.lost_bytes + end - cursor.line_offset
            cursor = cursor._replace(line_offset=end, lost_bytes=lost, points_of_line=0)
        self._resume_from(cursor)

    def _unseen(self, points: list[Point]) -> list[Point]:
        """Return the points without those that came before the cursor."""
        skipped = min(self._points_to_skip, len(points))
        self._points_to_skip -= skipped
        return points[skipped:]


def _point_count(cursor: LogCursor) -> int:
    return sum(s.count for s in Attempt.FromString(cursor.attempt).series) + cursor.points_of_line


def _withheld(attempt: Attempt, lost_bytes: int) -> Attempt:
    """Return the attempt with no result, because the best value may have been in the gap.

    A mere warning may not fit in a summary. A series with no value also keeps an earlier attempt's
    values from being taken instead.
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
