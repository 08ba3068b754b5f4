"""The covariance of two rows' results: Matérn 5/2, on top of a quadratic trend and main effects."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from katib_suggestion._algorithms.auto.encoding import Array
from katib_suggestion._algorithms.auto.main_effects import MainEffects


@dataclass(frozen=True)
class DistanceMetric:
    """Distance between rows, in length scales."""

    # Takes a row's numbers to its coordinates. Off the diagonal, it rotates to follow a valley.
    axes: Array
    # For each categorical column, the squared distance between two of its categories.
    category_gaps: Array
    origin: Array

    @property
    def numbers(self) -> int:
        return len(self.axes)

    def coordinates(self, rows: Array) -> Array:
        return (rows[:, : self.numbers] - self.origin[: self.numbers]) @ self.axes

    def mismatches(self, rows: Array, others: Array) -> Array:
        """Return, for each categorical column, which pairs differ in it."""
        ours, theirs = rows.T[self.numbers :, :, None], others.T[self.numbers :, None, :]
        differ: Array = (ours != theirs).astype(float)
        return differ

    def distances(self, rows: Array, row: Array) -> Array:
        offsets = (rows - row)[:, : self.numbers] @ self.axes
        gaps = (rows != row)[:, self.numbers :] @ self.category_gaps
        distances: Array = np.sqrt((offsets**2).sum(axis=1) + gaps)
        return distances

    def zoomed(self, origin: Array, unit: float) -> "DistanceMetric":
        """Return the metric about another origin, scaled so that `unit` becomes 1."""
        return replace(
            self, axes=self.axes / unit, category_gaps=self.category_gaps / unit**2, origin=origin
        )


class Covariance(NamedTuple):
    values: Array
    # The derivative of the Matérn part by the squared distance.
    decay: Array
    # The square root of the trend's part, before its weight.
    products: Array


@dataclass(frozen=True)
class Kernel:
    """The kernel's hyperparameters, in units of the Matérn part's variance."""

    metric: DistanceMetric
    # Near its optimum a smooth objective is a bowl, which a trend pins down from few results.
    trend: float
    noise: float
    # `between` leaves this part out, as it is not a function of the coordinates.
    effects: MainEffects | None = None

    def between(self, coordinates: Array, others: Array, mismatches: Array) -> Covariance:
        products = coordinates @ others.T
        squares = (coordinates**2).sum(axis=1)[:, None] + (others**2).sum(axis=1) - 2 * products
        if len(mismatches):
            squares += np.einsum("c,cij->ij", self.metric.category_gaps, mismatches)
        squares = 5 * np.maximum(squares, 0)
        reach = np.sqrt(squares)
        falloff = np.exp(-reach)
        head = (1 + reach) * falloff
        products += 1
        values = head + squares * falloff / 3 + self.trend * products**2
        return Covariance(values, -5 / 6 * head, products)
