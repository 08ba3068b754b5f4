"""Holds back the values that a later drawing or batch may replace."""

import math
import re
from dataclasses import dataclass, field
from typing import NamedTuple

from katib_api.metrics.accumulator import Tally
from katib_collector.text._sighting import Sighting

# A pass prints every few batches, so its last line may come a little before its end.
_NEARLY_DONE = 0.8
_DIGITS = re.compile(rb"\d+")


class Value(NamedTuple):
    series_id: int
    text: str
    time_micros: int
    position: int
    # How far its pass had come, from 0 to 1.
    progress: float = 1.0


class Shown(NamedTuple):
    text: str
    # The epoch in which it was last drawn, and that of its last change.
    epoch: str
    changed_in: str


@dataclass
class Provisional:
    """The fields are plain, so that a bookmark can hold them as JSON. Keys are the series' ids."""

    # On the line that is being drawn. They count if nothing replaces them before it ends.
    drawn: list[Value] = field(default_factory=list)
    # The latest of each pass that has not been seen to end.
    in_pass: dict[str, Value] = field(default_factory=dict)
    # The validation results in the last drawing.
    on_show: dict[str, Shown] = field(default_factory=dict)
    # Those that a bar goes on showing.
    standing: dict[str, Shown] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.drawn = [Value(*value) for value in self.drawn]
        self.in_pass = {key: Value(*value) for key, value in self.in_pass.items()}
        self.on_show = {key: Shown(*shown) for key, shown in self.on_show.items()}
        self.standing = {key: Shown(*shown) for key, shown in self.standing.items()}

    def redraw(self, tally: Tally, replaced: set[tuple[str, int]]) -> None:
        """A visible drawing follows on the same line, with values of these metrics and splits."""
        keys = [tally.with_id(value.series_id).key for value in self.drawn]
        self.drawn = [
            value
            for value, key in zip(self.drawn, keys, strict=True)
            if (key.metric, key.split) not in replaced and value.progress >= 1
        ]
        self.standing, self.on_show = self.on_show | self.standing, {}

    def end_line(self) -> list[Value]:
        settled, self.drawn, self.on_show = self.drawn, [], {}
        return settled

    def end_output(self, tally: Tally) -> list[Value]:
        settled = self.end_line()
        for value in self.in_pass.values():
            if value.progress >= _NEARLY_DONE:
                settled.append(value)
            elif not (series := tally.with_id(value.series_id)).count:
                series.warn_once("mid-pass", f'"{series.line}" is from the middle of a pass.')
        for key, shown in self.standing.items():
            if shown.epoch != shown.changed_in and tally.with_id(int(key)).count:
                last = tally.with_id(int(key))
                settled.append(
                    Value(last.id, last.latest, last.latest_order[0], last.last_position)
                )
        self.in_pass, self.standing = {}, {}
        return settled

    def offer(self, value: Value, sighting: Sighting, line: bytes, is_drawing: bool) -> list[Value]:
        """The values that count from now on."""
        if sighting.counter:
            done, total = map(int, _DIGITS.findall(line, *sighting.counter))
            value = value._replace(progress=done / total if total else math.inf)
        if sighting.is_validated:
            epoch = line[slice(*sighting.epoch)].decode() if sighting.epoch else ""
            return self._offer_result(value, epoch, is_drawing, sighting.is_standing)
        settled = []
        if sighting.is_provisional:
            last = self.in_pass.pop(str(value.series_id), None)
            settled = [last] if last and value.progress < last.progress >= _NEARLY_DONE else []
            if value.progress < 1:
                self.in_pass[str(value.series_id)] = value
                return settled
        (self.drawn if is_drawing else settled).append(value)
        return settled

    def _offer_result(
        self, value: Value, epoch: str, is_drawing: bool, is_standing: bool
    ) -> list[Value]:
        key = str(value.series_id)
        last = self.standing.get(key)
        if last is None:
            if is_standing or is_drawing:
                (self.standing if is_standing else self.on_show)[key] = Shown(
                    value.text, epoch, epoch
                )
            # Before the first batch, Lightning shows its sanity check of the untrained model.
            is_untrained = is_standing and not value.progress and epoch.partition("/")[0] == "0"
            return [] if is_untrained else [value]
        is_new, was_quiet = value.text != last.text, epoch != last.epoch != last.changed_in
        changed_in = epoch if is_new and not was_quiet else last.changed_in
        self.standing[key] = Shown(value.text, epoch, changed_in)
        # An epoch that has left it as it was gave the same value again, unless that is drawn late.
        return [value] if is_new or was_quiet else []
