"""The expected gain in hypervolume: how much a row should add to what a front dominates.

What the front does not dominate is cut into boxes. The objectives' models are independent, so the
expected volume that a result takes from a box is a product, with an integral for each side.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import logsumexp, ndtr

from katib_suggestion._algorithms.auto.acquisition import softened
from katib_suggestion._algorithms.auto.encoding import Array
from katib_suggestion._algorithms.auto.process import Belief, Predictor
from katib_suggestion._algorithms.auto.warping import Scale

Corners = NDArray[np.intp]

# Boxes multiply with each objective. Past this many sides in all, the smallest are left out, which
# can only understate a gain.
_MOST_SIDES = 2000
_LEAST_BOXES = 40
# In judging a box's size, how far it goes past the best value, as a share of the front's extent.
_HEADROOM = 0.1
_LEAST_SIDE = 1e-290


@dataclass(frozen=True)
class _Together:
    processes: Sequence[Predictor]

    def predict(self, rows: Array, slopes: bool = False) -> Belief:
        beliefs = [process.predict(rows, slopes) for process in self.processes]
        return Belief(*map(np.array, zip(*beliefs, strict=True)))


class HypervolumeGain:
    """Volume is measured in values, and not in targets, on which each model has its own warp."""

    def __init__(
        self,
        processes: Sequence[Predictor],
        scales: Sequence[Scale],
        front: Array,
        limits: Array,
        hopes: Array,
    ) -> None:
        """Nothing is gained past the limits, which lie beyond all the front's values.

        A gain past an objective's best value counts by its hope, from 0 to 1.
        """
        self.process = _Together(processes)
        # By objective, the values where boxes begin and end. The first stands for minus infinity.
        best = front.min(axis=0)
        marks = np.vstack([best - _HEADROOM * (limits - best), np.sort(front, axis=0), limits]).T
        self._lows, self._highs = _boxes(front.argsort(axis=0).argsort(axis=0) + 1, marks)
        targets = np.array([s.targets(values) for s, values in zip(scales, marks, strict=True)])
        self._targets = targets[:, 1:]
        self._stretches = np.diff(marks) / np.maximum(np.diff(targets), 1e-12)
        self._stretches[:, 0] *= hopes

    def worth(self, mean: Array, deviation: Array) -> tuple[Array, Array, Array]:
        # The axes are objective, mark or box, and row.
        lead = (self._targets[..., None] - mean[:, None]) / deviation[:, None]
        chance, density = ndtr(lead), np.exp(-(lead**2) / 2) / math.sqrt(math.tau)
        sides = self._sides(deviation[:, None] * (density + lead * chance))
        is_real = sides > _LEAST_SIDE
        sides = np.maximum(sides, _LEAST_SIDE)
        log_volumes = np.log(sides).sum(axis=0)
        log_gain = logsumexp(log_volumes, axis=0)
        by_side = np.exp(log_volumes - log_gain) * is_real / sides
        log_gain, faintness = softened(log_gain)
        by_mean = -(by_side * self._sides(chance)).sum(axis=1)
        by_deviation = (by_side * self._sides(density)).sum(axis=1)
        return log_gain, by_mean / faintness, by_deviation / faintness

    def _sides(self, integrals: Array) -> Array:
        """From integrals over the targets up to each mark, those over each box's values."""
        steps = np.diff(integrals, axis=1, prepend=0) * self._stretches[..., None]
        totals = np.concatenate([np.zeros_like(steps[:, :1]), steps.cumsum(axis=1)], axis=1)
        objectives = np.arange(len(totals))[:, None]
        sides: Array = totals[objectives, self._highs.T] - totals[objectives, self._lows.T]
        return sides


def _boxes(front: Corners, marks: Array) -> tuple[Corners, Corners]:
    """The low and high corners of boxes that do not overlap. All are given as places in `marks`."""
    objectives = np.arange(len(marks))
    most = max(_MOST_SIDES // len(marks), _LEAST_BOXES)
    lows = np.zeros((1, len(marks)), dtype=np.intp)
    highs = lows + marks.shape[1] - 1
    # A box that a point cuts into leaves a piece for each objective: what is better than the point
    # in that one, and no better in those before it.
    is_before, is_same = objectives < objectives[:, None], objectives == objectives[:, None]
    for point in front[front[:, 0].argsort()]:
        cut = (point < highs).all(axis=1)
        corners = np.maximum(lows[cut], point)[:, None]
        lows = np.vstack([lows[~cut], *np.where(is_before, corners, lows[cut, None])])
        highs = np.vstack([highs[~cut], *np.where(is_same, corners, highs[cut, None])])
        sides = marks[objectives, highs] - marks[objectives, lows]
        kept = np.flatnonzero((sides > 0).all(axis=1))
        kept = kept[np.argsort(-np.log(sides[kept]).sum(axis=1), kind="stable")[:most]]
        lows, highs = lows[kept], highs[kept]
    return lows, highs
