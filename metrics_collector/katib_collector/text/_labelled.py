"""Reads lines into labelled series, one line or one drawing of a progress bar at a time."""

import re
from collections import deque
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from functools import partial
from typing import Any

from katib_api.metrics.accumulator import Point, SeriesTally, Tally
from katib_api.rpc.results_pb2 import Series
from katib_collector.text._context import FOLD
from katib_collector.text._filters import Filters, Finding
from katib_collector.text._headings import HEADING_BYTES, NO_VALUES, ends_section, heading_above
from katib_collector.text._lines import Block, line_time
from katib_collector.text._mentions import Mentions
from katib_collector.text._notation import DefaultNotation
from katib_collector.text._numbers import as_value
from katib_collector.text._passes import PASS, Passes
from katib_collector.text._provisional import Provisional, Value
from katib_collector.text._sighting import Parsed, Sighting, Surroundings, Templates, sample_of
from katib_collector.text._tables import Table

_LONGEST_HEADER = 300
_FOLD_REACH = 1 << 20
_RETURN, _SLASH = b"\r/"
_DIGIT = re.compile(rb"\d")
_DIGITS = re.compile(r"[0-9]{1,18}")
# In place of an id, for a family that has proved to be several series.
_SEVERAL = -1


@dataclass
class _Memory:
    """What the lines so far mean for those to come."""

    # How many have had a value.
    position: int = 0
    # As the last line to name one has it.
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
    def __init__(self, tally: Tally, filters: Filters | None, state: dict[str, Any]) -> None:
        """`state` is empty, or what `state()` has given."""
        self._tally = tally
        self._filters = filters
        self._notation = DefaultNotation(tally.metrics)
        self._filtered = Templates(tally.metrics)
        self._memory = _Memory(**state.get("memory", {}))
        self._held = Provisional(**state.get("held", {}))
        self._table = Table(**state.get("table", {}))
        self._passes = Passes(**state.get("passes", {}))
        names = [sought.base for sought in self._notation.sought]
        self._has_name, self._mentions = Mentions(names).may_be_in, Mentions([*names, "fold"])
        # The latest output with no name in it. It is searched for a fold only if a value follows.
        self._passed_over: deque[bytes] = deque()
        self._passed_over_bytes = 0

    def state(self) -> dict[str, Any]:
        self._catch_up()
        memory, held, table = asdict(self._memory), asdict(self._held), asdict(self._table)
        return {"memory": memory, "held": held, "table": table, "passes": asdict(self._passes)}

    def unread_lines(self) -> dict[str, str]:
        return self._memory.unread

    def read(self, block: Block, written_micros: int) -> list[Point]:
        text, held, table, memory = block.text, self._held, self._table, self._memory
        points: list[Point] = []
        end_of_pass = 0
        is_attentive = held.drawn or held.on_show or table.header
        if not (is_attentive or self._has_name(text)):
            self._pass_over(text)
        else:
            self._catch_up()
            is_piece = bool(block.start) or block.end < len(text)
            mentions, end, follows_value = self._mentions.search, 0, False
            last_line, heading = memory.last_line.encode("latin-1"), memory.heading
            for line in text.splitlines(keepends=True):
                start, end = end, end + len(line)
                if not (mentions(text, start, end) or held.drawn or held.on_show or table.header):
                    follows_value = False
                    continue
                own = heading
                if _SLASH in line and (a_pass := PASS.match(line)):
                    self._passes.pass_over(text, end_of_pass, start)
                    own, end_of_pass = self._passes.heading_of(a_pass), end
                elif not follows_value or b"*" in line[:4] or (heading and ends_section(last_line)):
                    own = heading_above(self._before(text, start), line, (last_line, heading))
                sightings = self._find(line, own)
                if follows_value := bool(sightings):
                    last_line, heading = line, own
                if is_piece:
                    news = range(block.start - start, block.end - start)
                    sightings = [each for each in sightings if each.name_start in news]
                self._read_line(line, sightings, written_micros, points)
            memory.last_line, memory.heading = last_line[:HEADING_BYTES].decode("latin-1"), heading
        self._passes.pass_over(text, end_of_pass, len(text))
        memory.before = self._before(text, len(text)).decode("latin-1")
        return points

    def finish(self) -> list[Point]:
        return list(map(self._count, self._held.end_output(self._tally)))

    def _pass_over(self, text: bytes) -> None:
        self._passed_over.append(text)
        self._passed_over_bytes += len(text)
        while self._passed_over_bytes - len(self._passed_over[0]) >= _FOLD_REACH:
            self._passed_over_bytes -= len(self._passed_over.popleft())

    def _catch_up(self) -> None:
        for text in filter(self._mentions.may_be_in, self._passed_over):
            for line in filter(self._mentions.search, text.splitlines()):
                self._note_fold(line)
        self._passed_over.clear()
        self._passed_over_bytes = 0

    def _note_fold(self, line: bytes) -> None:
        if fold := FOLD.search(line[:_LONGEST_HEADER].decode(errors="replace")):
            self._memory.fold = f"fold {fold[1] or fold[2]}"

    def _before(self, text: bytes, end: int) -> bytes:
        if end >= HEADING_BYTES:
            return text[end - HEADING_BYTES : end]
        return (self._memory.before.encode("latin-1") + text[:end])[-HEADING_BYTES:]

    def _find(self, line: bytes, heading: str) -> list[Sighting]:
        if heading == NO_VALUES:
            return []
        if self._filters:
            findings = self._filters.find_in_line(line.rstrip(b"\r\n"))
            sightings = [self._label(line, finding, heading) for finding in findings]
        else:
            sightings = self._notation.find(line, heading)
        if sightings:
            return sightings
        if self._table.header and (row := self._table.find(line, self._notation.sought)):
            return row
        lowered = line.lower()
        self._note_fold(line)
        for sought in self._notation.sought:
            at = lowered.find(sought.metric.encode().lower())
            if not self._filters and sought.base.encode().lower() in lowered:
                self._table.consider(line)
            if at >= 0 and _DIGIT.search(line, at + len(sought.metric)):
                self._memory.unread[sought.metric] = sample_of(line, at)
        return []

    def _label(self, line: bytes, finding: Finding, heading: str) -> Sighting:
        variant = finding.metric, finding.name_start, finding.position, len(finding.value or "")
        (sighting,) = self._filtered.sightings(line, (*variant, heading), _parse_filtered)
        value, start = finding.value, finding.position
        if (
            value
            and not finding.warning
            and line[start : sighting.end] == value.encode("ascii", "replace")
        ):
            return sighting
        spell = partial(_constant, value)
        return sighting._replace(spell=spell, warning=finding.warning, is_gap=finding.is_gap)

    def _read_line(
        self, line: bytes, sightings: Sequence[Sighting], written_micros: int, points: list[Point]
    ) -> None:
        held, memory, series_of = self._held, self._memory, self._tally.series
        if (held.drawn or held.on_show) and not line.isspace():
            held.redraw(self._tally, {(each.key.metric, each.key.split) for each in sightings})
        is_drawing = _RETURN in line[-2:]
        if sightings:
            memory.position += 1
            time_micros = (line[4:5] == b"-" and line_time(line)) or written_micros
        for sighting in sightings:
            series = self._series_of(sighting, line) if sighting.step else series_of(sighting.key)
            if series is None:
                continue
            if sighting.fold or memory.fold or not series.line:
                self._note_context(series, sighting, line)
            text: str | None = line[sighting.start : sighting.end].decode("latin-1")
            if sighting.spell and (text := _spell(series, sighting, line)) is None:
                continue
            assert text is not None
            if is_drawing or sighting.is_provisional or sighting.is_standing or held.standing:
                value = Value(series.id, as_value(text)[0], time_micros, memory.position)
                points += map(self._count, held.offer(value, sighting, line, is_drawing))
                continue
            # The same as `_count`, which takes too long for every line.
            text, number = as_value(text)
            series.add(text, number, max(time_micros, series.latest_order[0]), memory.position)
            points.append(Point(series.id, text, None, time_micros))
        if (held.drawn or held.on_show) and line.endswith(b"\n"):
            points += map(self._count, held.end_line())

    def _series_of(self, sighting: Sighting, line: bytes) -> SeriesTally | None:
        """Unknown words that only change from one step to the next, as a phase's name does, are no
        label. Two models would give two values for one step.
        """
        assert sighting.step
        steps, step = self._memory.steps, line[slice(*sighting.step)].decode("latin-1")
        last_id, last_step = steps.get(sighting.family, (0, ""))
        series = self._tally.with_id(last_id) if last_id > 0 else None
        if series and series.key.subject != sighting.key.subject and not _is_later(step, last_step):
            series, last_id = None, _SEVERAL
        series = series or self._tally.series(sighting.key)
        steps[sighting.family] = last_id or (series.id if series else 0), step
        return series

    def _note_context(self, series: SeriesTally, sighting: Sighting, line: bytes) -> None:
        memory = self._memory
        if not series.line:
            series.line, series.qualifier = sample_of(line, sighting.name_start), sighting.qualifier
            series.by_epoch = bool(sighting.epoch)
            series.first_position = series.last_position = memory.position
        memory.fold = sighting.fold or memory.fold
        is_over_folds = sighting.key.statistic == Series.MEAN and not (
            sighting.epoch or sighting.key.in_pass
        )
        if sighting.fold or (memory.fold and not is_over_folds):
            series.enter_fold(memory.fold)

    def _count(self, value: Value) -> Point:
        series = self._tally.with_id(value.series_id)
        # The last line is the latest, whatever its timestamp says.
        order = max(value.time_micros, series.latest_order[0])
        series.add(*as_value(value.text), order, value.position)
        return Point(series.id, value.text, None, value.time_micros)


def _parse_filtered(line: bytes, variant: Any) -> Parsed:
    metric, name_start, start, length, heading = variant
    name = name_start, name_start + len(metric.encode())
    around = Surroundings(line, name, (start, start + length), b"", heading)
    fit = Series.EXACT, around.context.label
    return Parsed([around.sighting(metric, metric, fit, Series.NAMED)], around.significant)


def _is_later(step: str, last: str) -> bool:
    numbers = [_DIGITS.match(text) for text in (step, last)]
    return bool(numbers[0] and numbers[1] and int(numbers[0][0]) > int(numbers[1][0]))


def _spell(series: SeriesTally, sighting: Sighting, line: bytes) -> str | None:
    assert sighting.spell
    text = sighting.spell(line[sighting.start : sighting.end])
    if sighting.warning:
        series.warn_once("skipped" if text is None else "amended", sighting.warning)
    series.has_gap |= sighting.is_gap
    return text


def _constant(value: str | None, _: bytes) -> str | None:
    return value
