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

# One index per dimension. Spellings stay outside, so equal points always compare equal.
Point = tuple[int, ...]
# The index of a parameter whose condition is not met, so that it tells no two points apart.
INACTIVE = -1


class Condition(NamedTuple):
    """The parent's axis, and the indices on it that make a dimension active."""

    parent: int
    indices: frozenset[int]


class Space:
    """Its axes have each parent before its children."""

    def __init__(self, parameters: Sequence[Parameter], resource_name: str | None = None) -> None:
        """The resource parameter is no dimension: an algorithm sets it, and does not search it."""
        self.resource = next((p for p in parameters if p.name == resource_name), None)
        parameters = parents_first([p for p in parameters if p is not self.resource])
        self.names = [parameter.name for parameter in parameters]
        self.dimensions = [make_dimension(parameter) for parameter in parameters]
        self.conditions: dict[int, Condition] = {}
        # By axis and index, the axes that the value makes active.
        self._children: list[dict[int, list[int]]] = [{} for _ in parameters]
        for axis, parameter in enumerate(parameters):
            if parameter.when:
                parent = self.names.index(parameter.when.parameter)
                self._add_condition(axis, parent, parameters[parent], parameter.when.values)
        self._roots = [axis for axis in range(len(parameters)) if axis not in self.conditions]

        # By axis: how many ways there are to set it and all that depends on it, and the most
        # dimensions of several values that one of those ways has.
        self._sizes, depths = [0] * len(parameters), [0] * len(parameters)
        for axis in reversed(range(len(parameters))):
            own, branches = self.dimensions[axis].size, self._children[axis].values()
            self._sizes[axis] = own + sum(self._size_of(branch) - 1 for branch in branches)
            below = (sum(depths[child] for child in branch) for branch in branches)
            depths[axis] = (own > 1) + max(below, default=0)
        self.size = self._size_of(self._roots)
        self.most_active = sum(depths[axis] for axis in self._roots)

    def _add_condition(
        self, axis: int, parent: int, parameter: Parameter, values: list[str]
    ) -> None:
        dimension = self.dimensions[parent]
        readings = map(dimension.read, parameter.feasible_space.values or values)
        indices = {
            reading.position
            for reading in readings
            if reading and is_among(parameter, dimension.spell(reading.position), values)
        }
        self.conditions[axis] = Condition(parent, frozenset(indices))
        for index in indices:
            self._children[parent].setdefault(index, []).append(axis)

    def _size_of(self, axes: Iterable[int]) -> int:
        return math.prod(self._sizes[axis] for axis in axes)

    def is_active(self, axis: int, earlier: Sequence[int]) -> bool:
        """`earlier` is a point's indices, at least up to this axis."""
        condition = self.conditions.get(axis)
        return condition is None or earlier[condition.parent] in condition.indices

    def pruned(self, indices: Iterable[int]) -> Point:
        """The point with those of the indices that are active."""
        point = list(indices)
        for axis in self.conditions:
            if not self.is_active(axis, point):
                point[axis] = INACTIVE
        return tuple(point)

    def spell(self, point: Point) -> dict[str, str]:
        return {
            name: dimension.spell(index)
            for name, dimension, index in zip(self.names, self.dimensions, point, strict=True)
            if index != INACTIVE
        }

    def spell_resource(self, amount: Fraction) -> str:
        """As the parameter's type has it, whatever its max. A whole number is rounded down."""
        assert self.resource
        listed = self.resource.feasible_space.values or []
        if self.resource.parameter_type == "double" or not all(v.isdecimal() for v in listed):
            return format_float(float(amount))
        return str(max(math.floor(amount), 1))

    def read(self, assignments: Mapping[str, str]) -> tuple[Point, bool] | None:
        """The nearest point, and whether the assignments are that very point.

        None if an active value is missing, or is nothing like its parameter's values.
        """
        point: list[int] = []
        exact = True
        for name, dimension in zip(self.names, self.dimensions, strict=True):
            if self.conditions and not self.is_active(len(point), point):
                point.append(INACTIVE)
                continue
            reading = dimension.read(assignments[name]) if name in assignments else None
            if reading is None:
                return None
            point.append(reading.position)
            exact &= reading.exact
        return tuple(point), exact

    def quantiles(self, point: Point) -> list[float]:
        """Of a point in which all are active."""
        return [d.quantile(index) for d, index in zip(self.dimensions, point, strict=True)]

    def at_quantiles(self, quantiles: Sequence[float]) -> Point:
        return self.pruned(
            d.at_quantile(q) for d, q in zip(self.dimensions, quantiles, strict=True)
        )

    def draw(self, rng: Random) -> Point:
        """A point from the parameters' distributions."""
        return self.pruned(dimension.at_quantile(rng.random()) for dimension in self.dimensions)

    def shuffled(self, seed: str, start: int = 0) -> Iterator[Point]:
        """Every point once, in the seed's order, from place `start` round to it again."""
        for place in range(start, start + self.size):
            yield self._numbered(_permute(place % self.size, self.size, seed))

    def _numbered(self, number: int) -> Point:
        point = [INACTIVE] * len(self.dimensions)
        unset = [(self._roots, number)]
        while unset:
            axes, number = unset.pop()
            for axis in axes:
                number, way = divmod(number, self._sizes[axis])
                point[axis], way_below = self._split(axis, way)
                unset.append((self._children[axis].get(point[axis], []), way_below))
        return tuple(point)

    def _split(self, axis: int, way: int) -> tuple[int, int]:
        """The index that one of an axis's numbered ways has, and which way its children take."""
        for index, branch in sorted(self._children[axis].items()):
            if way < index:
                break
            ways_below = self._size_of(branch)
            if way < index + ways_below:
                return index, way - index
            way -= ways_below - 1
        return way, 0


def _permute(number: int, size: int, seed: str) -> int:
    """Map the numbers below `size` one to one onto themselves, with no table.

    A Feistel network permutes all numbers of a fixed width. Running it again on a result that is
    too large keeps it one to one, and takes at most four runs on average.
    """
    half_width = (size.bit_length() + 1) // 2
    mask = (1 << half_width) - 1
    while True:
        left, right = number >> half_width, number & mask
        for turn in range(4):
            noise = hashlib.shake_128(f"{seed}/{turn}/{right:x}".encode())
            left, right = right, left ^ int.from_bytes(noise.digest(half_width // 8 + 1)) & mask
        number = left << half_width | right
        if number < size:
            return number
