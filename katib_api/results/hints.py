"""Advice on what to try next."""

import math
from collections.abc import Sequence

from katib_api.models.values import as_number
from katib_api.results.columns import cell, position
from katib_api.results.schemas import Column, TrialRow

_EDGE = 0.1
_RESULTS_FOR_A_HINT = 10
# Among fewer values, the best is at an end more often than not.
_FEWEST_CHOICES = 4


def edge_hints(columns: Sequence[Column], best_first: Sequence[TrialRow]) -> list[str]:
    """Return a hint for each range at whose end the best result, and most near it, lie."""
    if len(best_first) < _RESULTS_FOR_A_HINT or best_first[0].score == best_first[-1].score:
        return []
    leaders = best_first[: min(max(len(best_first) // 10, 3), 10)]
    hints = []
    for column in columns:
        low, high = column.low, column.high
        if low is None or high is None or low == high:
            continue
        choices = len(column.values) or (high - low + 1 if column.is_integer else math.inf)
        if choices < _FEWEST_CHOICES:
            continue
        positions = [
            position(as_number(cell(row, column)), low, high, column.scale) for row in leaders
        ]
        for end, bound, advice in ((0, low, "lower"), (1, high, "higher")):
            near = [at is not None and abs(at - end) <= _EDGE for at in positions]
            # A rate or a weight of 0 cannot be lowered.
            if bound != 0 and near[0] and sum(near) * 3 >= len(near) * 2:
                hints.append(
                    f"{sum(near)} of the {len(near)} best trials have {column.name} at or near "
                    f"its limit of {bound:.10g}. A {advice} value may do better still."
                )
    return hints
