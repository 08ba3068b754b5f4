"""Evaluates a result against several objectives and constraints, and finds the Pareto front."""

from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from operator import le
from typing import Any, Generic, TypeVar

from katib_api.metrics.scoring import UNAVAILABLE
from katib_api.models.problems import quote
from katib_api.models.tuning import Constraint, Objective
from katib_api.models.values import as_number

# One for each objective, with the sign that makes lower better.
Costs = tuple[float, ...]
K = TypeVar("K", bound=int | str | tuple[Any, ...])


@dataclass(frozen=True, slots=True)
class Evaluation:
    """A result's values for the objectives and constraints, and whether it is feasible."""

    values: dict[str, float]
    """Of the objectives' and constraints' metrics, those that are finite numbers."""
    missing: tuple[str, ...]
    """The names of the others."""
    broken: tuple[Constraint, ...]
    costs: Costs | None
    """None unless the trial can be the best: nothing is missing, and nothing broken."""

    @property
    def violations(self) -> list[str]:
        """Why the trial cannot be the best, a sentence for each cause."""
        return [
            *(f"The metric {quote(name)} has no finite value." for name in self.missing),
            *(describe_violation(bound, self.values[bound.metric_name]) for bound in self.broken),
        ]


def evaluate(objective: Objective, metrics: Iterable[Mapping[str, Any]]) -> Evaluation:
    """Evaluate a Trial's `status.observation.metrics`, as stored."""
    by_name = {metric.get("name"): metric for metric in metrics}
    names = objective.deciding_metric_names
    numbers = {name: as_number(metric_value(objective, by_name.get(name, {}))) for name in names}
    values = {name: number for name, number in numbers.items() if number is not None}
    return evaluate_values(objective, values)


def evaluate_values(objective: Objective, values: dict[str, float]) -> Evaluation:
    """Evaluate the values of the objectives' and constraints' metrics that are finite."""
    missing = tuple(name for name in objective.deciding_metric_names if name not in values)
    broken = tuple(c for c in objective.constraints if excess(c, values.get(c.metric_name)))
    costs = None
    if not (missing or broken):
        directions = objective.directions.items()
        costs = tuple(values[n] if way == "minimize" else -values[n] for n, way in directions)
    return Evaluation(values, missing, broken, costs)


def metric_value(objective: Objective, metric: Mapping[str, Any]) -> str | None:
    """Return the value that counts for a stored metric. It may be nan, or text."""
    by_strategy = metric.get(objective.strategy(metric.get("name", "")))
    values = (metric.get("value"), by_strategy, metric.get("latest"))
    return next((value for value in values if value and value != UNAVAILABLE), None)


def excess(constraint: Constraint, value: float | None) -> float:
    """Return how far a value lies outside the bounds, which are themselves allowed."""
    if value is not None and constraint.min is not None and value < constraint.min:
        return constraint.min - value
    if value is not None and constraint.max is not None and value > constraint.max:
        return value - constraint.max
    return 0.0


def dominates(costs: Costs, other: Costs) -> bool:
    return costs != other and all(map(le, costs, other))


class Front(Generic[K]):
    """The points that no other dominates, kept as points are added. Equal points all stay."""

    def __init__(self, points: Iterable[tuple[Costs, K]] = ()) -> None:
        # Sorted, so a point can be dominated only by one before it.
        self._points: list[tuple[Costs, K]] = []
        for costs, key in sorted(points):
            self.add(costs, key)

    def __len__(self) -> int:
        return len(self._points)

    def __contains__(self, point: tuple[Costs, K]) -> bool:
        at = bisect_left(self._points, point)
        return self._points[at : at + 1] == [point]

    @property
    def keys(self) -> list[K]:
        """The best by the first objective comes first."""
        return [key for _, key in self._points]

    def add(self, costs: Costs, key: K) -> None:
        points = self._points
        at = bisect_left(points, (costs, key))
        # With two objectives the second falls as the first rises, so the neighbours decide.
        is_plane = len(costs) <= 2
        before = points[max(at - 1, 0) : at] if is_plane else reversed(points[:at])
        if any(dominates(other, costs) for other, _ in before):
            return
        if is_plane:
            end = at
            while end < len(points) and dominates(costs, points[end][0]):
                end += 1
            points[at:end] = [(costs, key)]
        else:
            points[at:] = [(costs, key), *(p for p in points[at:] if not dominates(costs, p[0]))]

    def spread(self, most: int) -> list[K]:
        """Return the best point by each objective, and evenly spaced others up to `most` in all."""
        points = self._points
        if len(points) <= most:
            return self.keys
        everyone, axes = range(len(points)), len(points[0][0])
        ends = {0, len(points) - 1}
        if axes > 2:
            ends |= {min(everyone, key=lambda i: points[i][0][axis]) for axis in range(1, axes)}
        steps = most - len(ends) + 1
        between = {step * (len(points) - 1) // steps for step in range(1, steps)}
        return [points[index][1] for index in sorted(ends | between)]


def front(costs: Sequence[Costs | None]) -> list[int]:
    """Return the indexes of the non-dominated points, the best by the first objective first."""
    return Front((point, index) for index, point in enumerate(costs) if point is not None).keys


def describe_violation(constraint: Constraint, value: float) -> str:
    is_low = constraint.min is not None and value < constraint.min
    bound = f"below its min of {constraint.min}" if is_low else f"above its max of {constraint.max}"
    return f"The metric {quote(constraint.metric_name)} is {value}, {bound}."
