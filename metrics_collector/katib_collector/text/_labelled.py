"""Reads lines into labelled series, one line or one frame of a progress bar at a time."""

import re
from collections import deque
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from katib_api.metrics.accumulator import AttemptAccumulator, Point, SeriesAccumulator
from katib_api.metrics.values import normalize_value
from katib_api.rpc.results_pb2 import Series
from katib_collector.text._context import FOLD
from katib_collector.text._filters import Filters, RawMatch
from katib_collector.text._headings import HEADING_BYTES, NO_VALUES, ends_section, heading_above
from katib_collector.text._keywords import KeywordSearch
from katib_collector.text._lines import Block, line_time
from katib_collector.text._matches import LineContext, Parsed, TemplateCache, ValueMatch, excerpt
from katib_collector.text._notation import DefaultNotation
from katib_collector.text._numbers import constant
from katib_collector.text._passes import PASS, PassTracker
from katib_collector.text._provisional import ProvisionalValues, Value
from katib_collector.text._reports import MARKER, find_reported
from katib_collector.text._steps import StepTracker, step_in
from katib_collector.text._tables import Table

_LONGEST_HEADER = 300
_FOLD_REACH = 1 << 20
_RETURN, _SLASH = b"\r/"
_DIGIT = re.compile(rb"\d")
_DIGITS = re.compile(r"[0-9]{1,18}")
# In place of an id, for a family that has proved to be several series.
_SEVERAL = -1


@dataclass
class _ParserState:
    """What earlier lines mean for later ones. The field names are keys in a bookmark file."""

    # How many lines have had a value.
    position: int = 0
    # The last fold that a line has named.
    fold: str = ""
    # In Latin-1: the end of the output so far, and its last line with a value. That one's heading.
    before: str = ""
    last_line: str = ""
    heading: str = ""
    # For each family of series: the id and the step of its last value. See `_series_of`.
    steps: dict[str, tuple[int, str]] = field(default_factory=dict)
    # For each metric, the last line that had its name and a number, but no value that was read.
    unread: dict[str, str] = field(default_factory=dict)


class LabelledLines:
    """Finds and labels the values in blocks of lines, and adds them to their series."""

    def __init__(
        self, accumulator: AttemptAccumulator, filters: Filters | None, state: dict[str, Any]
    ) -> None:
        """Resume from `state`, which is empty or what `state()` returned."""
        self._accumulator = accumulator
        self._filters = filters
        self._notation = DefaultNotation(accumulator.metrics)
        self._filtered = TemplateCache(accumulator.metrics)
        self._state = _ParserState(**state.get("memory", {}))
        self._held = ProvisionalValues(state.get("held", {}))
        self._table = Table(**state.get("table", {}))
        self._passes = PassTracker(**state.get("passes", {}))
        self._steps = StepTracker(**state.get("steps", {}))
        names = [query.base for query in self._notation.queries]
        self._has_name = KeywordSearch(names).occurs_in
        self._keywords = KeywordSearch([*names, "fold"])
        # The latest output with no name in it. It is searched only if a value follows.
        self._skipped: deque[bytes] = deque()
        self._skipped_bytes = 0

    def state(self) -> dict[str, Any]:
        self._scan_skipped()
        return {
            "memory": asdict(self._state),
            "held": self._held.state(),
            "table": asdict(self._table),
            "passes": asdict(self._passes),
            "steps": asdict(self._steps),
        }

    def unread_lines(self) -> dict[str, str]:
        return self._state.unread

    def read(self, block: Block, written_micros: int) -> list[Point]:
        text, held, table, state = block.text, self._held, self._table, self._state
        points: list[Point] = []
        end_of_pass = 0
        needs_every_line = held.pending or held.shown or table.header
        if not (needs_every_line or self._has_name(text)):
            self._skip(text)
        else:
            self._scan_skipped()
            is_piece = bool(block.start) or block.end < len(text)
            has_keyword, end, follows_value = self._keywords.search, 0, False
            has_reports = not self._filters and MARKER in text
            last_line, heading = state.last_line.encode("latin-1"), state.heading
            steps, step, end_of_epochs = self._steps, None, 0
            for line in text.splitlines(keepends=True):
                start, end = end, end + len(line)
                if not (
                    has_keyword(text, start, end) or held.pending or held.shown or table.header
                ):
                    follows_value = False
                    continue
                own = heading
                if _SLASH in line and (a_pass := PASS.match(line)):
                    self._passes.skip(text, end_of_pass, start)
                    own, end_of_pass = self._passes.heading_of(a_pass), end
                elif not follows_value or b"*" in line[:4] or (heading and ends_section(last_line)):
                    own = heading_above(self._before(text, start), line, (last_line, heading))
                if is_report := has_reports and MARKER in line:
                    matches, step = find_reported(line, self._notation.queries)
                elif (matches := self._find(line, own)) and (step := step_in(line)) is None:
                    if end_of_epochs < start:
                        steps.skip(text[end_of_epochs:start])
                    step, end_of_epochs = steps.epoch, end
                if follows_value := bool(matches):
                    last_line, heading = line, own
                if is_piece:
                    new_part = range(block.start - start, block.end - start)
                    matches = [each for each in matches if each.name_start in new_part]
                is_final = is_report and step is not None
                self._read_line(line, matches, step, is_final, written_micros, points)
            steps.skip(text[end_of_epochs:])
            state.last_line, state.heading = last_line[:HEADING_BYTES].decode("latin-1"), heading
        self._passes.skip(text, end_of_pass, len(text))
        state.before = self._before(text, len(text)).decode("latin-1")
        return points

    def finish(self) -> list[Point]:
        return list(map(self._record, self._held.end_output(self._accumulator)))

    def _skip(self, text: bytes) -> None:
        self._skipped.append(text)
        self._skipped_bytes += len(text)
        while self._skipped_bytes - len(self._skipped[0]) >= _FOLD_REACH:
            self._skipped_bytes -= len(self._skipped.popleft())

    def _scan_skipped(self) -> None:
        for text in filter(self._keywords.occurs_in, self._skipped):
            for line in filter(self._keywords.search, text.splitlines()):
                self._note_fold(line)
        for text in self._skipped:
            self._steps.skip(text)
        self._skipped.clear()
        self._skipped_bytes = 0

    def _note_fold(self, line: bytes) -> None:
        if fold := FOLD.search(line[:_LONGEST_HEADER].decode(errors="replace")):
            self._state.fold = f"fold {fold[1] or fold[2]}"

    def _before(self, text: bytes, end: int) -> bytes:
        if end >= HEADING_BYTES:
            return text[end - HEADING_BYTES : end]
        return (self._state.before.encode("latin-1") + text[:end])[-HEADING_BYTES:]

    def _find(self, line: bytes, heading: str) -> list[ValueMatch]:
        if heading == NO_VALUES:
            return []
        if self._filters:
            raw_matches = self._filters.find_in_line(line.rstrip(b"\r\n"))
            matches = [self._label(line, raw, heading) for raw in raw_matches]
        else:
            matches = self._notation.find(line, heading)
        if matches:
            return matches
        if self._table.header and (row := self._table.find(line, self._notation.queries)):
            return row
        lowered = line.lower()
        self._note_fold(line)
        for query in self._notation.queries:
            at = lowered.find(query.metric.encode().lower())
            if not self._filters and query.base.encode().lower() in lowered:
                self._table.try_header(line)
            if at >= 0 and _DIGIT.search(line, at + len(query.metric)):
                self._state.unread[query.metric] = excerpt(line, at)
        return []

    def _label(self, line: bytes, raw: RawMatch, heading: str) -> ValueMatch:
        variant = (raw.metric, raw.name_start, raw.position, len(raw.value or ""))
        (match,) = self._filtered.find(line, (*variant, heading), _parse_filtered)
        value, start = raw.value, raw.position
        is_as_written = value and line[start : match.end] == value.encode("ascii", "replace")
        if is_as_written and not raw.warning:
            return match
        return match._replace(convert=constant(value), warning=raw.warning, is_gap=raw.is_gap)

    def _read_line(
        self,
        line: bytes,
        matches: Sequence[ValueMatch],
        step: int | None,
        is_final: bool,
        written_micros: int,
        points: list[Point],
    ) -> None:
        held, state, series_of = self._held, self._state, self._accumulator.series
        if (held.pending or held.shown) and not line.isspace():
            held.redraw(self._accumulator, {(each.key.metric, each.key.split) for each in matches})
        is_frame = _RETURN in line[-2:]
        if matches:
            state.position += 1
            time_micros = (line[4:5] == b"-" and line_time(line)) or written_micros
        for match in matches:
            series = self._series_of(match, line) if match.step else series_of(match.key)
            if series is None:
                continue
            if match.fold or match.keeps_latest or state.fold or not series.line:
                self._note_context(series, match, line)
            text: str | None = line[match.start : match.end].decode("latin-1")
            if match.convert and (text := _convert(series, match, line)) is None:
                continue
            assert text is not None
            if not is_final and (
                is_frame or match.is_provisional or match.is_sticky or held.sticky
            ):
                text = normalize_value(text)[0]
                value = Value(series.id, text, time_micros, state.position, step=step)
                points += map(self._record, held.add(value, match, line, is_frame))
                continue
            # The same as `_record`, which takes too long for every line.
            text, number = normalize_value(text)
            series.add(text, number, max(time_micros, series.latest_order[0]), state.position)
            points.append(Point(series.id, text, step, time_micros))
        if (held.pending or held.shown) and line.endswith(b"\n"):
            points += map(self._record, held.end_line())

    def _series_of(self, match: ValueMatch, line: bytes) -> SeriesAccumulator | None:
        """Return a value's series, ignoring unknown words that only change from step to step.

        Those name a phase, say. Two models would give two values for one step.
        """
        assert match.step
        steps, step = self._state.steps, line[slice(*match.step)].decode("latin-1")
        last_id, last_step = steps.get(match.family, (0, ""))
        series = self._accumulator.with_id(last_id) if last_id > 0 else None
        if series and series.key.subject != match.key.subject and not _is_later(step, last_step):
            series, last_id = None, _SEVERAL
        series = series or self._accumulator.series(match.key)
        steps[match.family] = last_id or (series.id if series else 0), step
        return series

    def _note_context(self, series: SeriesAccumulator, match: ValueMatch, line: bytes) -> None:
        state = self._state
        if not series.line:
            series.line, series.qualifier = (excerpt(line, match.name_start), match.qualifier)
            series.by_epoch = bool(match.epoch)
            series.first_position = series.last_position = state.position
        series.keeps_latest |= match.keeps_latest
        state.fold = match.fold or state.fold
        is_over_folds = match.key.statistic == Series.MEAN and not (
            match.epoch or match.key.in_pass
        )
        if match.fold or (state.fold and not is_over_folds):
            series.enter_fold(state.fold)

    def _record(self, value: Value) -> Point:
        series = self._accumulator.with_id(value.series_id)
        # The last line is the latest, whatever its timestamp says.
        order = max(value.time_micros, series.latest_order[0])
        series.add(*normalize_value(value.text), order, value.position)
        return Point(series.id, value.text, value.step, value.time_micros)


def _parse_filtered(line: bytes, variant: Any) -> Parsed:
    metric, name_start, start, length, heading = variant
    name = name_start, name_start + len(metric.encode())
    nearby = LineContext(line, name, (start, start + length), b"", heading)
    name_match = Series.EXACT, nearby.context.label
    return Parsed([nearby.to_match(metric, metric, name_match, Series.NAMED)], nearby.significant)


def _is_later(step: str, last: str) -> bool:
    numbers = [_DIGITS.match(text) for text in (step, last)]
    return bool(numbers[0] and numbers[1] and int(numbers[0][0]) > int(numbers[1][0]))


def _convert(series: SeriesAccumulator, match: ValueMatch, line: bytes) -> str | None:
    assert match.convert
    text = match.convert(line[match.start : match.end])
    if match.warning:
        series.warn_once("skipped" if text is None else "amended", match.warning)
    series.has_gap |= match.is_gap
    return text
