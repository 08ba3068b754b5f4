"""Search spaces, in Optuna's terms."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

Choice = CategoricalDistribution
Float = FloatDistribution
Int = IntDistribution
Space = dict[str, Choice | Float | Int]
Values = Mapping[str, Any]
# By parameter, its parent and the parent's values that make it active. Parents come first.
Conditions = Mapping[str, tuple[str, Sequence[str]]]


class Ordered(NamedTuple):
    """A rising list of numbers. It is `discrete` to us, and an index to the peers."""

    values: Sequence[float]


OrderedSpace = Mapping[str, Choice | Float | Int | Ordered]


def indexed(parameters: OrderedSpace) -> Space:
    return {
        name: Int(0, len(values.values) - 1) if isinstance(values, Ordered) else values
        for name, values in parameters.items()
    }


def looked_up(parameters: OrderedSpace, point: Values) -> Values:
    """Return a point of the `indexed` space with each index replaced by its value."""
    lists = {name: p.values for name, p in parameters.items() if isinstance(p, Ordered)}
    return {name: lists[name][value] if name in lists else value for name, value in point.items()}


def is_active(conditions: Conditions, name: str, point: Values) -> bool:
    return name not in conditions or point.get(conditions[name][0]) in conditions[name][1]
