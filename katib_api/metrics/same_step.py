"""Finds a metric's value at the step that gave the objective's, so that both are one model's.

Trainers seldom number their steps, and print the metrics of one step in any order. So each series
keeps its recent values with their positions, and they are matched by line, by rank or by order.
"""

from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterable

# Event files are read one after the other, so the objective's may lag this far behind.
_KEPT = 16_384

# Where a series had a value: the position, and how many values came before it.
Step = tuple[int, int]


class RecentValues:
    """A series' latest values, at least `_KEPT` of them."""

    def __init__(self, dropped: int = 0) -> None:
        self._positions = array("q")
        self._numbers = array("d")
        self._dropped = dropped

    def append(self, position: int, number: float) -> None:
        self._positions.append(position)
        self._numbers.append(number)
        if len(self._numbers) > 2 * _KEPT:
            self.extend((), ())

    def extend(self, positions: Iterable[int], numbers: Iterable[float]) -> None:
        self._positions.extend(positions)
        self._numbers.extend(numbers)
        if (excess := len(self._numbers) - _KEPT) > _KEPT:
            del self._positions[:excess], self._numbers[:excess]
            self._dropped += excess

    def at(self, step: Step, objective: "RecentValues", *, comes_after: bool) -> float | None:
        """Return the value at a step of the objective, or None if it was dropped.

        `comes_after` says that this series is printed after the objective within a step.
        """
        positions, numbers = self._positions, self._numbers
        position, rank = step
        after = bisect_right(positions, position)
        if not numbers:
            return None
        if after and positions[after - 1] == position:
            return numbers[after - 1]
        if not self._dropped and positions[0] > objective._positions[-1]:
            return numbers[-1]  # It was measured after the training.
        if self._count == objective._count and rank >= self._dropped:
            return numbers[rank - self._dropped]
        if self._dropped and not after:
            return None
        if comes_after and after < len(numbers):
            following = bisect_left(objective._positions, position + 1)
            if following == len(objective._positions) or (
                positions[after] < objective._positions[following]
            ):
                return numbers[after]
        return numbers[max(after - 1, 0)]

    @property
    def _count(self) -> int:
        return self._dropped + len(self._numbers)
