"""Where a column's values lie on an axis: linear, log or by category."""

import math
from collections.abc import Sequence

from katib_api.models.values import as_number
from katib_api.results.columns import cell
from katib_api.results.schemas import Column, TrialRow
from pykatib._display.plots.style import plain
from pykatib._display.short_values import clipped, short_value

_MOST_LABELS = 14
_MOST_LISTED_TICKS = 8
# How far short of the axis a trial with no value lies, so that it passes for none.
_GAP = 0.25


class Scale:
    """A column's axis. A category's place is its index, and a number's place is the number."""

    def __init__(self, column: Column, rows: Sequence[TrialRow], *, log: bool = False) -> None:
        self.column = column
        texts = [text for row in rows if (text := cell(row, column)) is not None]
        self.is_category = column.scale == "category"
        listed = dict.fromkeys([*column.values, *texts] if self.is_category else ())
        self._indexes = {text: float(index) for index, text in enumerate(listed)}
        numbers = [n for n in (*map(self._number, rows), column.low, column.high) if n is not None]
        if self.is_category:
            numbers = [-0.5, len(listed) - 0.5]
        self.low, self.high = min(numbers, default=0), max(numbers, default=1)
        self.is_log = self.low > 0 and (log or column.scale == "log")
        self.has_gap = any(self._number(row) is None for row in rows)
        width = self.warp(self.high) - self.warp(self.low) or 1
        start = self.warp(self.low) - _GAP * width
        self._nowhere = 10**start if self.is_log else start

    @property
    def title(self) -> str:
        return plain(self.column.name, 30) + (" (log)" if self.is_log else "")

    @property
    def start(self) -> float:
        """The lowest place that is in use."""
        return self._nowhere if self.has_gap else self.low

    def place(self, row: TrialRow) -> float:
        number = self._number(row)
        return self._nowhere if number is None else number

    def warp(self, place: float) -> float:
        """Return a place in the units in which the axis is even."""
        return math.log10(place) if self.is_log else place

    def ticks(self) -> dict[float, str]:
        """Return the labels by their places. They are not escaped."""
        gap = {self._nowhere: "inactive" if self.column.when else "none"} if self.has_gap else {}
        if self.is_category:
            every = -(-len(self._indexes) // _MOST_LABELS) or 1
            return gap | {
                at: clipped(text, 18) for text, at in list(self._indexes.items())[::every]
            }
        listed = [n for n in map(as_number, self.column.values) if n is not None]
        numbers = listed if 0 < len(listed) <= _MOST_LISTED_TICKS else self._round_numbers()
        return gap | {number: short_value(f"{number:.15g}", digits=4) for number in numbers}

    def _number(self, row: TrialRow) -> float | None:
        text = cell(row, self.column)
        return self._indexes.get(text) if self.is_category and text is not None else as_number(text)

    def _round_numbers(self) -> list[float]:
        """Return both ends, and the round numbers that are not too near them."""
        low, high = self.warp(self.low), self.warp(self.high)
        width = high - low
        if not 1e-300 < width < math.inf:
            return [self.low, self.high]
        if self.is_log and width >= 1:
            powers = range(math.floor(low), math.ceil(high), math.ceil(width / 6))
            numbers = [float(f"{m}e{n}") for n in powers for m in ((1,) if width > 2 else (1, 3))]
        else:
            rough = (self.high - self.low) / 5
            power = 10.0 ** math.floor(math.log10(rough))
            step = next((n * power for n in (1, 2, 5) if n * power >= rough), 10 * power)
            step = max(step, 1) if self.column.is_integer else step
            numbers = [(math.ceil(self.low / step) + n) * step for n in range(6)]
        inner = [n for n in numbers if 0.1 < (self.warp(n) - low) / width < 0.9]
        return [self.low, *inner, self.high]
