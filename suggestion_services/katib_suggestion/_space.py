"""A search space: the product of its parameters' dimensions, less those that are inactive."""

import hashlib
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from fractions import Fraction
from random import Random
from typing import NamedTuple

from katib_api.models.conditional import is_among, parents_first
from katib_api.models.experiment import Parameter
from katib_api.models.values import format_float
from katib_suggestion._dimensions import make_dimension

# One index per dimension. It holds no text, so equal points always compare equal.
Point = tuple[int, ...]
# The index of a parameter whose condition is not met, so that it tells no two points apart.
INACTIVE = -1


class Condition(NamedTuple):
    """The parent's axis, and the indices on it that make a dimension active."""

    parent: int
    indices: frozenset[int]


class Space:
    """The points that an algorithm may try. Its axes have each parent before its children."""

    def __init__(
        self,
        parameters: Sequence[Parameter],
        resource_name: str | None = None,
        orders_numbers: bool = False,
    ) -> None:
        """Make a dimension of each parameter but the resource, which is set and not searched."""
        self.resource = next((p for p in parameters if p.name == resource_name), None)
        parameters = parents_first([p for p in parameters if p is not self.resource])
        self.names = [parameter.name for parameter in parameters]
        self.dimensions = [make_dimension(parameter, orders_numbers) for parameter in parameters]
        # The axes of several values, by whether those have an order.
        varying = [axis for axis, dimension in enumerate(self.dimensions) if dimension.size > 1]
        self.ordered_axes = [axis for axis in varying if self.dimensions[axis].ordered]
        self.categorical_axes = [axis for axis in varying if not self.dimensions[axis].ordered]
        self.conditions: dict[int, Condition] = {}
        # By axis and index, the axes that the value makes active.
        self._children: list[dict[int, list[int]]] = [{} for _ in parameters]
        for axis, parameter in enumerate(parameters):
            if parameter.when:
                parent = self.names.index(parameter.when.parameter)
                self._add_condition(axis, parent, parameters[parent], parameter.when.values)
        self._roots = [axis for axis in range(len(parameters)) if axis not in self.conditions]

        # By axis: how many variants it has with all that depends on it, and the most
        # dimensions of several values that one of those variants has.
        self._sizes, depths = [0] * len(parameters), [0] * len(parameters)
        for axis in reversed(range(len(parameters))):
            own, branches = self.dimensions[axis].size, self._children[axis].values()
            self._sizes[axis] = own + sum(self._size_of(branch) - 1 for branch in branches)
            below = (sum(depths[child] for child in branch) for branch in branches)
            depths[axis] = (own > 1) + max(below, default=0)
        self.size = self._size_of(self._roots)
        self.most_active = sum(depths[axis] for axis in self._roots)
        # Whether it is mostly separate branches, as in a choice of models with their own settings.
        self.is_tree = 0 < 2 * self.most_active <= len(varying)

    def _add_condition(
        self, axis: int, parent: int, parameter: Parameter, values: list[str]
    ) -> None:
        dimension = self.dimensions[parent]
        matches = map(dimension.read, parameter.feasible_space.values or values)
        indices = {
            match.position
            for match in matches
            if match and is_among(parameter, dimension.format(match.position), values)
        }
        self.conditions[axis] = Condition(parent, frozenset(indices))
        for index in indices:
            self._children[parent].setdefault(index, []).append(axis)

    def _size_of(self, axes: Iterable[int]) -> int:
        return math.prod(self._sizes[axis] for axis in axes)

    def is_active(self, axis: int, earlier: Sequence[int]) -> bool:
        """Return whether an axis is active, given a point's indices at least up to it."""
        condition = self.conditions.get(axis)
        return condition is None or earlier[condition.parent] in condition.indices

    def pruned(self, indices: Iterable[int]) -> Point:
        """Return the point with these indices, and INACTIVE on the axes that are not active."""
        point = list(indices)
        for axis in self.conditions:
            if not self.is_active(axis, point):
                point[axis] = INACTIVE
        return tuple(point)

    def format(self, point: Point) -> dict[str, str]:
        """Return a point's active values as text, by parameter name."""
        return {
            name: dimension.format(index)
            for name, dimension, index in zip(self.names, self.dimensions, point, strict=True)
            if index != INACTIVE
        }

    def format_resource(self, amount: Fraction) -> str:
        """Return the amount as a value of the resource's type, whatever its max.

        A whole number is rounded down.
        """
        assert self.resource
        listed = self.resource.feasible_space.values or []
        if self.resource.parameter_type == "double" or not all(v.isdecimal() for v in listed):
            return format_float(float(amount))
        return str(max(math.floor(amount), 1))

    def read(self, assignments: Mapping[str, str]) -> tuple[Point, bool] | None:
        """Return the nearest point, and whether the assignments are that very point.

        None if an active value is missing, or is nothing like its parameter's values.
        """
        point: list[int] = []
        exact = True
        for name, dimension in zip(self.names, self.dimensions, strict=True):
            if self.conditions and not self.is_active(len(point), point):
                point.append(INACTIVE)
                continue
            match = dimension.read(assignments[name]) if name in assignments else None
            if match is None:
                return None
            point.append(match.position)
            exact &= match.exact
        return tuple(point), exact

    def locate(
        self, assignments: Mapping[str, str], rng: Random
    ) -> tuple[Point, tuple[float, ...]] | None:
        """Return the nearest point to values from before an edit, and their own quantiles.

        Those are past 0 or 1 outside a range, and NaN for a value that is nothing like its
        parameter's, such as a dropped choice. The point has a random value for that. None if the
        assignments lack a parameter that is always active.
        """
        point: list[int] = []
        quantiles: list[float] = []
        for axis, (name, dimension) in enumerate(zip(self.names, self.dimensions, strict=True)):
            if name not in assignments and axis not in self.conditions:
                return None
            found = dimension.locate(assignments[name]) if name in assignments else None
            index, quantile = found or (dimension.at_quantile(rng.random()), math.nan)
            is_active = self.is_active(axis, point)
            point.append(index if is_active else INACTIVE)
            quantiles.append(quantile if is_active else math.nan)
        return tuple(point), tuple(quantiles)

    def quantiles(self, point: Point) -> list[float]:
        """Return the quantiles of a point in which every axis is active."""
        return [d.quantile(index) for d, index in zip(self.dimensions, point, strict=True)]

    def at_quantiles(self, quantiles: Sequence[float]) -> Point:
        return self.pruned(
            d.at_quantile(q) for d, q in zip(self.dimensions, quantiles, strict=True)
        )

    def draw(self, rng: Random) -> Point:
        """Return a random point from the parameters' distributions."""
        return self.pruned(dimension.at_quantile(rng.random()) for dimension in self.dimensions)

    def shuffled(self, seed: str, start: int = 0) -> Iterator[Point]:
        """Yield every point once, in the seed's order, from position `start` and round to it."""
        for position in range(start, start + self.size):
            yield self._point_at(_permute(position % self.size, self.size, seed))

    def _point_at(self, number: int) -> Point:
        point = [INACTIVE] * len(self.dimensions)
        unset = [(self._roots, number)]
        while unset:
            axes, number = unset.pop()
            for axis in axes:
                number, variant = divmod(number, self._sizes[axis])
                point[axis], child_variant = self._split(axis, variant)
                unset.append((self._children[axis].get(point[axis], []), child_variant))
        return tuple(point)

    def _split(self, axis: int, variant: int) -> tuple[int, int]:
        """Return the index that an axis has in a numbered variant, and its children's variant."""
        for index, branch in sorted(self._children[axis].items()):
            if variant < index:
                break
            child_variants = self._size_of(branch)
            if variant < index + child_variants:
                return index, variant - index
            variant -= child_variants - 1
        return variant, 0


def _permute(number: int, size: int, seed: str) -> int:
    """Map the numbers below `size` one to one onto themselves, with no table.

    A Feistel network permutes all numbers of a fixed width. Running it again on a result that is
    too large keeps it one to one, and takes at most four runs on average.
    """
    half_width = (size.bit_length() + 1) // 2
    mask = (1 << half_width) - 1
    while True:
        left, right = number >> half_width, number & mask
        for round_number in range(4):
            noise = hashlib.shake_128(f"{seed}/{round_number}/{right:x}".encode())
            left, right = right, left ^ int.from_bytes(noise.digest(half_width // 8 + 1)) & mask
        number = left << half_width | right
        if number < size:
            return number
