"""Encodes points as rows of numbers, and decodes them."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from katib_suggestion._history import PriorTrial, Trial
from katib_suggestion._space import INACTIVE, Point, Space

Array = NDArray[np.float64]

# A dimension with more values is searched as if it had no steps, and rounded at the end.
_MOST_LEVELS = 256
# What a number's column holds when it has no value. A category's holds INACTIVE.
_MIDDLE = 0.5
# In widths of a range. A value that is farther out would stretch the model's length scales.
_MOST_OVERSHOOT = 2


class Encoding:
    """A row has the ordered dimensions' quantiles, then the index of each category.

    A dimension of one value has no column. An inactive one always has the same in its column, so
    rows differ only in what can make a difference.
    """

    def __init__(self, space: Space) -> None:
        self._space = space
        self._dimensions = dimensions = space.dimensions
        self._ordered, self._unordered = space.ordered_axes, space.categorical_axes
        self.numbers = len(self._ordered)
        self.width = self.numbers + len(self._unordered)
        # The most columns that are active at once.
        self.depth = space.most_active
        self.is_tree = space.is_tree
        self._columns = {axis: at for at, axis in enumerate(self._ordered + self._unordered)}
        self.category_counts = [dimensions[axis].size for axis in self._unordered]
        # By column, the quantiles that a dimension with few values can take.
        self.levels = {
            column: np.array([dimension.quantile(index) for index in range(dimension.size)])
            for column, dimension in enumerate(dimensions[axis] for axis in self._ordered)
            if dimension.size <= _MOST_LEVELS
        }

    def rows(self, points: Sequence[Point]) -> Array:
        rows = np.empty((len(points), self.width))
        for column, axis in enumerate(self._ordered):
            indices = [point[axis] for point in points]
            if column in self.levels:
                rows[:, column] = np.append(self.levels[column], _MIDDLE)[indices]
            else:
                quantile = self._dimensions[axis].quantile
                rows[:, column] = [_MIDDLE if i == INACTIVE else quantile(i) for i in indices]
        for column, axis in enumerate(self._unordered, self.numbers):
            rows[:, column] = [point[axis] for point in points]
        return rows

    def trial_rows(self, trials: Sequence[Trial]) -> Array:
        """Return the rows at which trials ran, which after an edit may be outside the space.

        A choice that was dropped is a category of its own.
        """
        rows = self.rows([trial.point for trial in trials])
        for row, trial in zip(rows, trials, strict=True):
            if trial.quantiles:
                own = np.array(trial.quantiles)
                numbers = np.clip(own[self._ordered], -_MOST_OVERSHOOT, 1 + _MOST_OVERSHOOT)
                row[: self.numbers] = np.where(np.isnan(numbers), row[: self.numbers], numbers)
                row[self.numbers :][np.isnan(own[self._unordered])] = INACTIVE
        return rows

    def inside(self, rows: Array) -> Array:
        """Return the rows, each moved into the space if it is outside. Else the very array."""
        numbers, categories = rows[:, : self.numbers], rows[:, self.numbers :]
        is_unset = (categories == INACTIVE) & self.active(rows)[:, self.numbers :]
        if not (is_unset.any() or (np.abs(numbers - 0.5) > 0.5).any()):
            return rows
        shared_out = np.arange(len(rows))[:, None] % np.array(self.category_counts, dtype=int)
        moved = np.hstack([np.clip(numbers, 0, 1), np.where(is_unset, shared_out, categories)])
        return self.on_steps(moved)

    def prior_rows(self, trials: Sequence[PriorTrial]) -> Array:
        """Return the rows of prior trials. A number that is out of range stays where it is."""
        quantiles = np.array([trial.quantiles for trial in trials])[:, self._ordered]
        categories = [[trial.point[axis] for axis in self._unordered] for trial in trials]
        return np.hstack([np.nan_to_num(quantiles, nan=_MIDDLE), categories])

    def point(self, row: Array) -> Point:
        """Return the point nearest to a row."""
        indices = [0] * len(self._dimensions)
        for column, axis in enumerate(self._ordered):
            if column in self.levels:
                indices[axis] = int(self.nearest_levels(column, row[column]))
            else:
                indices[axis] = self._dimensions[axis].at_quantile(float(row[column]))
        for column, axis in enumerate(self._unordered, self.numbers):
            indices[axis] = int(row[column])
        return self._space.pruned(indices)

    def on_steps(self, rows: Array) -> Array:
        """Round rows to the space's steps, so that a model is asked about what would be tried."""
        rows = rows.copy()
        for column, levels in self.levels.items():
            rows[:, column] = levels[self.nearest_levels(column, rows[:, column])]
        if not self._space.conditions:
            return rows
        for column, count in enumerate(self.category_counts, self.numbers):
            # Should its parent have changed to need one, the rows share out the categories.
            unset = rows[:, column] == INACTIVE
            rows[unset, column] = np.flatnonzero(unset) % count
        blanks = [_MIDDLE] * self.numbers + [INACTIVE] * len(self.category_counts)
        return np.where(self.active(rows), rows, blanks)

    def active(self, rows: Array) -> NDArray[np.bool_]:
        """Return whether each column of each row is active."""
        active = np.ones((len(rows), len(self._dimensions)), dtype=bool)
        for axis, (parent, indices) in self._space.conditions.items():
            active[:, axis] = active[:, parent] & np.isin(self._indices(rows, parent), [*indices])
        return active[:, list(self._columns)]

    def _indices(self, rows: Array, axis: int) -> NDArray[np.intp]:
        column = self._columns.get(axis)
        if column is None:
            return np.zeros(len(rows), dtype=np.intp)
        if column >= self.numbers:
            return rows[:, column].astype(np.intp)
        if column in self.levels:
            return self.nearest_levels(column, rows[:, column])
        quantiles = np.clip(rows[:, column], 0, 1).tolist()
        return np.array(list(map(self._dimensions[axis].at_quantile, quantiles)))

    def nearest_levels(self, column: int, quantiles: Array) -> NDArray[np.intp]:
        levels = self.levels[column]
        return np.searchsorted((levels[1:] + levels[:-1]) / 2, quantiles)
