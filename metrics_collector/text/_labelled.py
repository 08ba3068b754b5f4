"""Reads lines into labelled series, one line or one drawing of a progress bar at a time."""

import re
from collections.abc import Hashable, Sequence
from dataclasses import asdict, dataclass, field
from functools import partial
from typing import Any

from katib_api.rpc.results_pb2 import Series
from katib_api.tally import Point, SeriesTally, Tally
from metrics_collector.text._context import heading_of
from metrics_collector.text._filters import Filters, Finding
from metrics_collector.text._lines import Block, line_time
from metrics_collector.text._mentions import Mentions
from metrics_collector.text._notation import DefaultNotation
from metrics_collector.text._numbers import as_value
from metrics_collector.text._provisional import Provisional, Value
from metrics_collector.text._sighting import Parsed, Sighting, Surroundings, Templates, sample_of
from metrics_collector.text._tables import Table

_FOLD = re.compile(rb"(?<![\w-])fold(?:[ _-]?(?:no|nr|number|id|idx|index))?[\W_]{0,4}(\d+)")
_INDENTS = b" \t*-"
_HEADING_BYTES = 1024
_UNINDENTED = re.compile(rb"[^ \t*-]|[*-]{2}")
_DIGIT = re.compile(rb"\d")


@dataclass
class _Memory:
    """What the lines so far mean for those to come."""

    # How many have had a value.
    position: int = 0
    # As the last line to name one has it.
    fold: str = ""
    # The end of the output so far, in Latin-1, for the heading of an indented line.
    before: str = ""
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
        self._mentions = Mentions([*(sought.base for sought in self._notation.sought), "fold"])

    def state(self) -> dict[str, Any]:
        table = {name: value for name, value in vars(self._table).items() if name[0] != "_"}
        return {"memory": asdict(self._memory), "held": asdict(self._held), "table": table}

    def unread_lines(self) -> dict[str, str]:
        return self._memory.unread

    def read(self, block: Block, written_micros: int) -> list[Point]:
        text, held, table = block.text, self._held, self._table
        points: list[Point] = []
        is_attentive = held.drawn or held.on_show or table.header
        if is_attentive or self._mentions.may_be_in(text):
            is_piece = bool(block.start) or block.end < len(text)
            mentions, end = self._mentions.search, 0
            for line in text.splitlines(keepends=True):
                start, end = end, end + len(line)
                if mentions(text, start, end) or held.drawn or held.on_show or table.header:
                    heading = self._heading(text, start) if line[0] in _INDENTS else ""
                    sightings = self._find(line, heading)
                    if is_piece:
                        news = range(block.start - start, block.end - start)
                        sightings = [each for each in sightings if each.name_start in news]
                    self._read_line(line, sightings, written_micros, points)
        ending = text[-_HEADING_BYTES:].decode("latin-1")
        self._memory.before = (self._memory.before + ending)[-_HEADING_BYTES:]
        return points

    def finish(self) -> list[Point]:
        return list(map(self._count, self._held.end_output(self._tally)))

    def _heading(self, text: bytes, end: int) -> str:
        """The split word of the last line before `end` that is not indented."""
        before = text[max(end - _HEADING_BYTES, 0) : end]
        before = (self._memory.before.encode("latin-1") + before)[-_HEADING_BYTES:]
        lines = reversed(before.splitlines()[len(before) == _HEADING_BYTES :])
        found = next((line for line in lines if _UNINDENTED.match(line)), b"")
        return heading_of(found[:100].decode(errors="replace"))

    def _find(self, line: bytes, heading: str) -> list[Sighting]:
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
        if fold := _FOLD.search(lowered):
            self._memory.fold = fold[1].decode()
        for sought in self._notation.sought:
            at = lowered.find(sought.metric.encode().lower())
            if not self._filters and sought.base.encode().lower() in lowered:
                self._table.consider(line)
            if at >= 0 and _DIGIT.search(line, at + len(sought.metric)):
                self._memory.unread[sought.metric] = sample_of(line, at)
        return []

    def _label(self, line: bytes, finding: Finding, heading: str) -> Sighting:
        def parse(line: bytes, _: Hashable) -> Parsed:
            name = finding.name_start, finding.name_start + len(finding.metric.encode())
            value = finding.position, finding.position + len(finding.value or "")
            around = Surroundings(line, name, value, b"", heading)
            fit = Series.EXACT, around.context.label
            sighting = around.sighting(finding.metric, finding.name, fit, Series.NAMED)
            return Parsed([sighting], around.significant)

        variant = (
            finding.metric,
            finding.name_start,
            finding.position,
            len(finding.value or ""),
            heading,
        )
        (sighting,) = self._filtered.sightings(line, variant, parse)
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
        is_drawing = 13 in line[-2:]
        if sightings:
            memory.position += 1
            time_micros = (line[4:5] == b"-" and line_time(line)) or written_micros
        for sighting in sightings:
            if (series := series_of(sighting.key)) is None:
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

    def _note_context(self, series: SeriesTally, sighting: Sighting, line: bytes) -> None:
        memory = self._memory
        if not series.line:
            series.line, series.qualifier = sample_of(line, sighting.name_start), sighting.qualifier
            series.first_position = series.last_position = memory.position
        memory.fold = sighting.fold or memory.fold
        is_over_folds = sighting.key.statistic == Series.MEAN and not sighting.key.split
        if sighting.fold or (memory.fold and not is_over_folds):
            series.enter_fold(memory.fold)

    def _count(self, value: Value) -> Point:
        series = self._tally.with_id(value.series_id)
        # The last line is the latest, whatever its timestamp says.
        order = max(value.time_micros, series.latest_order[0])
        series.add(*as_value(value.text), order, value.position)
        return Point(series.id, value.text, None, value.time_micros)


def _spell(series: SeriesTally, sighting: Sighting, line: bytes) -> str | None:
    assert sighting.spell
    text = sighting.spell(line[sighting.start : sighting.end])
    if sighting.warning:
        series.warn_once("skipped" if text is None else "amended", sighting.warning)
    series.has_gap |= sighting.is_gap
    return text


def _constant(value: str | None, _: bytes) -> str | None:
    return value
