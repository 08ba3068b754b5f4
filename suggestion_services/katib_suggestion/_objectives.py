"""Turns a trial's metrics into losses and constraint values."""

import math
import sys
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from katib_api.models.tuning import Constraint, Direction
from katib_api.models.values import as_number


class Result(NamedTuple):
    """A trial's losses and constraint values. NaN stands for a metric with no finite value."""

    # One for each objective. Lower is better, whatever its direction.
    losses: tuple[float, ...]
    # How far past each bound of each constraint: 0 or less is within it.
    constraint_values: tuple[float, ...]


class Objectives:
    """An Experiment's objectives and constraints."""

    def __init__(
        self, directions: Mapping[str, Direction], constraints: Sequence[Constraint] = ()
    ) -> None:
        self._signs = {
            name: -1 if direction == "maximize" else 1 for name, direction in directions.items()
        }
        self._bounds = [
            (constraint.metric_name, sign, bound)
            for constraint in constraints
            for sign, bound in ((-1, constraint.min), (1, constraint.max))
            if bound is not None
        ]

    def read(self, metrics: Mapping[str, str]) -> Result:
        losses = [sign * _value(metrics, name) for name, sign in self._signs.items()]
        constraint_values = [
            _no_overflow(sign * (_value(metrics, name) - bound))
            for name, sign, bound in self._bounds
        ]
        return Result(tuple(losses), tuple(constraint_values))


def _value(metrics: Mapping[str, str], name: str) -> float:
    value = as_number(metrics.get(name))
    return math.nan if value is None else value


def _no_overflow(difference: float) -> float:
    return math.copysign(sys.float_info.max, difference) if math.isinf(difference) else difference
