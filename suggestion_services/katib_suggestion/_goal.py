"""What a search is after, and how a trial's metrics measure up to it."""

import math
import sys
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from katib_api.metrics.values import number_or_nan
from katib_api.models.tuning import Constraint, Direction


class Result(NamedTuple):
    """NaN stands for a metric that has no finite value."""

    # One for each objective. Lower is better, whatever its direction.
    losses: tuple[float, ...]
    # How far past each bound of each constraint: 0 or less is within it.
    overruns: tuple[float, ...]


class Goal:
    def __init__(
        self, directions: Mapping[str, Direction], constraints: Sequence[Constraint] = ()
    ) -> None:
        self._signs = {name: -1 if way == "maximize" else 1 for name, way in directions.items()}
        self._bounds = [
            (constraint.metric_name, sign, bound)
            for constraint in constraints
            for sign, bound in ((-1, constraint.min), (1, constraint.max))
            if bound is not None
        ]

    def read(self, metrics: Mapping[str, str]) -> Result:
        losses = [sign * _value(metrics, name) for name, sign in self._signs.items()]
        overruns = [
            _no_overflow(sign * (_value(metrics, name) - bound))
            for name, sign, bound in self._bounds
        ]
        return Result(tuple(losses), tuple(overruns))


def _value(metrics: Mapping[str, str], name: str) -> float:
    value = number_or_nan(metrics.get(name, ""))
    return value if math.isfinite(value) else math.nan


def _no_overflow(difference: float) -> float:
    return math.copysign(sys.float_info.max, difference) if math.isinf(difference) else difference
