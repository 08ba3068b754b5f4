"""scikit-optimize's models of the objective, and the numbers that they are fitted to."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist
from scipy.stats import norm, rankdata
from skopt.learning import GaussianProcessRegressor
from skopt.utils import cook_estimator

from katib_suggestion._history import Trial
from katib_suggestion._space import Point, Space

Array = NDArray[np.float64]

_CROWDED_SHARE = 0.03
_FOREST_SIZE = 32


class Features:
    """Encodes points as rows: the ordered dimensions' quantiles, then a column per category."""

    def __init__(self, space: Space) -> None:
        self._dimensions = space.dimensions
        self._ordered, self._categorical = space.ordered_axes, space.categorical_axes
        self.ordered_width = len(self._ordered)
        self.width = self.ordered_width + sum(space.dimensions[a].size for a in self._categorical)

    def rows(self, points: Sequence[Point]) -> Array:
        rows = np.zeros((len(points), self.width))
        for column, axis in enumerate(self._ordered):
            rows[:, column] = [self._dimensions[axis].quantile(point[axis]) for point in points]
        first_column = self.ordered_width
        for axis in self._categorical:
            rows[range(len(points)), [first_column + point[axis] for point in points]] = 1
            first_column += self._dimensions[axis].size
        return rows

    def moved(self, point: Point, row: Array) -> Point:
        """Return `point`, with its ordered dimensions at the values nearest to the row's."""
        indices = list(point)
        for column, axis in enumerate(self._ordered):
            indices[axis] = self._dimensions[axis].at_quantile(float(row[column]))
        return tuple(indices)


def standard_losses(trials: Sequence[Trial]) -> Array:
    """Return the losses with mean 0 and deviation 1, a failed trial's being as bad as any."""
    losses = np.array([trial.loss for trial in trials])
    scored = np.isfinite(losses)
    losses[scored] /= np.abs(losses[scored]).max() or 1
    # One run that blew up to 1e30 would otherwise make all the others look the same.
    best, median = np.quantile(losses[scored], [0, 0.5], method="lower")
    if median > best:
        losses[scored] = np.minimum(losses[scored], median + 10 * (median - best))
    worst = losses[scored].max()
    losses[~scored] = worst if worst > best else worst + 1
    return standardized(losses)


def ranked_losses(trials: Sequence[Trial]) -> Array:
    """Return the losses' ranks as normal scores.

    Trees split where the values differ most. On the losses themselves that is among the bad trials,
    and the trees' deviation would lead the search there too.
    """
    ranks = rankdata([trial.loss for trial in trials])
    return standardized(norm.ppf((ranks - 0.5) / len(trials)))


def standardized(values: Array) -> Array:
    centred: Array = values - values.mean()
    return centred / (float(centred.std()) or 1)


def fit(kind: str, rows: Array, targets: Array, seed: int) -> Any:
    """Return a fitted model whose `predict` gives a mean and a deviation."""
    if kind == "GP":
        cube = [(0.0, 1.0)] * rows.shape[1]
        return cook_estimator(kind, cube, random_state=seed, normalize_y=False).fit(rows, targets)
    if kind == "GBRT":
        return _BoostedQuantiles(cook_estimator(kind, random_state=seed).fit(rows, targets))
    # With scikit-optimize's three rows a leaf, a few dozen trials allow hardly a split per input.
    forest = cook_estimator(kind, random_state=seed, min_samples_leaf=1, n_estimators=_FOREST_SIZE)
    return forest.fit(rows, targets)


def with_pending(process: Any, pending: Array) -> Any:
    """Return the Gaussian process, conditioned on a mildly poor result for each pending row.

    The kernel is kept, which makes this far cheaper than a fit. A kept kernel cannot bend to a
    result that it finds implausible, so each guess stays near the prediction.
    """
    if not len(pending):
        return process
    mean, deviation = process.predict(pending, return_std=True)
    guesses = np.maximum(mean + deviation, process.y_train_.min())
    rows, targets = np.vstack([process.X_train_, pending]), np.append(process.y_train_, guesses)
    without_noise = process.kernel_.k1
    frozen = GaussianProcessRegressor(without_noise, alpha=process.noise_, optimizer=None)
    return frozen.fit(rows, targets)


def far_from_pending(rows: Array, pending: Array) -> NDArray[np.bool_]:
    """Return which rows are not among the nearest to a pending one, or all if none is."""
    if len(pending):
        distances = cdist(pending, rows)
        radii = np.quantile(distances, min(_CROWDED_SHARE, 0.5 / len(pending)), axis=1)
        clear: NDArray[np.bool_] = (distances > radii[:, None]).all(axis=0)
        if clear.any():
            return clear
    return np.ones(len(rows), dtype=bool)


class _BoostedQuantiles:
    """scikit-optimize's GBRT, whose own `return_std` calls a function that NumPy 2.4 dropped."""

    def __init__(self, estimator: Any) -> None:
        self._estimator = estimator

    def predict(self, rows: Array, return_std: bool = False) -> Array | tuple[Array, Array]:
        # One deviation below the middle, the middle, and one above. Fitted apart, they can cross.
        low, middle, high = self._estimator.predict(rows, return_quantiles=True).T
        return (middle, np.abs(high - low) / 2) if return_std else middle
