"""Holds back the values that a later drawing or batch may replace."""

import math
import re
from dataclasses import dataclass, field
from typing import NamedTuple

from katib_api.tally import SeriesTally, Tally
from metrics_collector.text._sighting import Sighting

_DIGITS = re.compile(rb"\d+")


class Value(NamedTuple):
    series_id: int
    text: str
    time_micros: int
    position: int
    # How far its pass had come, from 0 to 1.
    progress: float = 1.0


@dataclass
class Provisional:
    """The fields are plain, so that a bookmark can hold them as JSON. Keys are the series' ids."""

    # On the line that is being drawn. They count if nothing replaces them before it ends.
    drawn: list[Value] = field(default_factory=list)
    # The latest of each pass that has not been seen to end.
    in_pass: dict[str, Value] = field(default_factory=dict)
    # The validation results in the last drawing.
    on_show: list[int] = field(default_factory=list)
    # For each that a bar goes on showing: the epoch it was last shown in, and last changed in.
    standing: dict[str, tuple[str, str]] = field(default_factory=dict)
    _epochs: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.drawn = [Value(*value) for value in self.drawn]
        self.in_pass = {key: Value(*value) for key, value in self.in_pass.items()}

    def redraw(self, tally: Tally, replaced: set[tuple[str, int]]) -> None:
        """A visible drawing follows on the same line, with values of these metrics and splits."""
        keys = [tally.with_id(value.series_id).key for value in self.drawn]
        self.drawn = [
            value
            for value, key in zip(self.drawn, keys, strict=True)
            if (key.metric, key.split) not in replaced and value.progress >= 1
        ]
        for key in map(str, self.on_show):
            self.standing.setdefault(key, (self._epochs.get(key, ""),) * 2)
        self.on_show = []

    def end_line(self) -> list[Value]:
        settled, self.drawn, self.on_show = self.drawn, [], []
        return settled

    def end_output(self, tally: Tally) -> list[Value]:
        settled = [*self.end_line(), *self.in_pass.values()]
        for key, (shown_in, changed_in) in self.standing.items():
            if shown_in != changed_in:
                last = tally.with_id(int(key))
                settled.append(
                    Value(last.id, last.latest, last.latest_order[0], last.last_position)
                )
        self.in_pass, self.standing = {}, {}
        return settled

    def offer(
        self, value: Value, series: SeriesTally, sighting: Sighting, line: bytes, is_drawing: bool
    ) -> list[Value]:
        """The values that count from now on."""
        if sighting.is_validated:
            epoch = line[slice(*sighting.epoch)].decode() if sighting.epoch else ""
            return self._offer_result(value, series, epoch, is_drawing, sighting.is_standing)
        settled = []
        if sighting.counter:
            done, total = map(int, _DIGITS.findall(line, *sighting.counter))
            value = value._replace(progress=done / total if total else math.inf)
        if sighting.is_provisional:
            last = self.in_pass.pop(str(series.id), None)
            settled = [last] if last and value.progress < last.progress else []
            if value.progress < 1:
                self.in_pass[str(series.id)] = value
                return settled
        (self.drawn if is_drawing else settled).append(value)
        return settled

    def _offer_result(
        self, value: Value, series: SeriesTally, epoch: str, is_drawing: bool, is_standing: bool
    ) -> list[Value]:
        key = str(series.id)
        if key not in self.standing:
            if is_standing:
                self.standing[key] = epoch, epoch
            elif is_drawing:
                self.on_show.append(series.id)
                self._epochs[key] = epoch
            return [value]
        shown_in, changed_in = self.standing[key]
        is_new, was_quiet = value.text != series.latest, epoch != shown_in != changed_in
        # An epoch that has left it as it was gave the same value again, unless that is drawn late.
        settled = [value] if is_new or was_quiet else []
        if is_new and not was_quiet:
            changed_in = epoch
        self.standing[key] = epoch, changed_in
        return settled
