"""Holds back the values that a later frame or batch may replace."""

import math
import re
from typing import Any, NamedTuple

from katib_api.metrics.accumulator import AttemptAccumulator
from katib_collector.text._matches import ValueMatch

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
    step: int | None = None


class StickyValue(NamedTuple):
    """A validation result that a progress bar goes on showing."""

    text: str
    # The epoch in which it was last drawn, and that of its last change.
    epoch: str
    changed_in: str


class ProvisionalValues:
    """The values that are held back. Keys are the series' ids, as text for JSON."""

    def __init__(self, state: dict[str, Any]) -> None:
        """Resume from `state`, which is empty or what `state()` returned."""
        # On the line that is being drawn. They count if nothing replaces them before it ends.
        self.pending = [Value(*value) for value in state.get("drawn", ())]
        # The latest of each pass that has not been seen to end.
        self.in_pass = {k: Value(*v) for k, v in state.get("in_pass", {}).items()}
        # The validation results in the last frame, and those that a bar goes on showing.
        self.shown = {k: StickyValue(*v) for k, v in state.get("on_show", {}).items()}
        self.sticky = {k: StickyValue(*v) for k, v in state.get("standing", {}).items()}

    def state(self) -> dict[str, Any]:
        """Return the values under the keys that they have in a bookmark file."""
        validation = {"on_show": self.shown, "standing": self.sticky}
        return {"drawn": self.pending, "in_pass": self.in_pass, **validation}

    def redraw(self, accumulator: AttemptAccumulator, replaced: set[tuple[str, int]]) -> None:
        """Drop what a new frame replaces. It has values of the `replaced` metrics and splits."""
        keys = [accumulator.with_id(value.series_id).key for value in self.pending]
        self.pending = [
            value
            for value, key in zip(self.pending, keys, strict=True)
            if (key.metric, key.split) not in replaced and value.progress >= 1
        ]
        self.sticky, self.shown = self.shown | self.sticky, {}

    def end_line(self) -> list[Value]:
        final, self.pending, self.shown = self.pending, [], {}
        return final

    def end_output(self, accumulator: AttemptAccumulator) -> list[Value]:
        final = self.end_line()
        for value in self.in_pass.values():
            if value.progress >= _NEARLY_DONE:
                final.append(value)
            elif not (series := accumulator.with_id(value.series_id)).count:
                series.warn_once("mid-pass", f'"{series.line}" is from the middle of a pass.')
        for key, sticky in self.sticky.items():
            if sticky.epoch != sticky.changed_in and accumulator.with_id(int(key)).count:
                last = accumulator.with_id(int(key))
                final.append(Value(last.id, last.latest, last.latest_order[0], last.last_position))
        self.in_pass, self.sticky = {}, {}
        return final

    def add(self, value: Value, match: ValueMatch, line: bytes, is_frame: bool) -> list[Value]:
        """Take in a value, and return the values that have become final."""
        if match.counter:
            done, total = map(int, _DIGITS.findall(line, *match.counter))
            value = value._replace(progress=done / total if total else math.inf)
        if match.is_sticky:
            value = value._replace(step=None)  # It may be drawn first in the next epoch.
        if match.is_validation:
            epoch = line[slice(*match.epoch)].decode() if match.epoch else ""
            return self._add_validation(value, epoch, is_frame, match.is_sticky)
        final = []
        if match.is_provisional:
            last = self.in_pass.pop(str(value.series_id), None)
            final = [last] if last and value.progress < last.progress >= _NEARLY_DONE else []
            if value.progress < 1:
                self.in_pass[str(value.series_id)] = value
                return final
        (self.pending if is_frame else final).append(value)
        return final

    def _add_validation(
        self, value: Value, epoch: str, is_frame: bool, is_sticky: bool
    ) -> list[Value]:
        key = str(value.series_id)
        last = self.sticky.get(key)
        if last is None:
            if is_sticky or is_frame:
                results = self.sticky if is_sticky else self.shown
                results[key] = StickyValue(value.text, epoch, epoch)
            # Before the first batch, Lightning shows its sanity check of the untrained model.
            is_untrained = is_sticky and not value.progress and epoch.partition("/")[0] == "0"
            return [] if is_untrained else [value]
        is_new, was_quiet = value.text != last.text, epoch != last.epoch != last.changed_in
        changed_in = epoch if is_new and not was_quiet else last.changed_in
        self.sticky[key] = StickyValue(value.text, epoch, changed_in)
        # An epoch that has left it as it was gave the same value again, unless that is drawn late.
        return [value] if is_new or was_quiet else []
