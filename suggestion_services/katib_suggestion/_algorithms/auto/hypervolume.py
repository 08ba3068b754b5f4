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

from katib_suggestion._algorithms.auto.acquisition import compress_tail
from katib_suggestion._algorithms.auto.encoding import Array
from katib_suggestion._algorithms.auto.gaussian_process import Posterior, Surrogate
from katib_suggestion._algorithms.auto.warping import Warp

Corners = NDArray[np.intp]

# Boxes multiply with each objective. Past this many sides in all, the smallest are left out, which
# can only understate a gain.
_MOST_SIDES = 2000
_LEAST_BOXES = 40
# In judging a box's size, how far it goes past the best value, as a share of the front's extent.
_HEADROOM = 0.1
_LEAST_SIDE = 1e-290


@dataclass(frozen=True)
class _Independent:
    processes: Sequence[Surrogate]

    def predict(self, rows: Array, gradients: bool = False) -> Posterior:
        posteriors = [process.predict(rows, gradients) for process in self.processes]
        return Posterior(*map(np.array, zip(*posteriors, strict=True)))


class ExpectedHypervolumeImprovement:
    """The acquisition term for several objectives.

    Volume is measured in values, and not in targets, on which each model has its own warp.
    """

    def __init__(
        self,
        processes: Sequence[Surrogate],
        warps: Sequence[Warp],
        front: Array,
        limits: Array,
        weights: Array,
    ) -> None:
        """Cut the space below `limits`, the reference point, into boxes.

        A gain past an objective's best value counts by its weight, from 0 to 1.
        """
        self.process = _Independent(processes)
        # By objective, the values where boxes begin and end. The first stands for minus infinity.
        best = front.min(axis=0)
        edges = np.vstack([best - _HEADROOM * (limits - best), np.sort(front, axis=0), limits]).T
        self._lows, self._highs = _boxes(front.argsort(axis=0).argsort(axis=0) + 1, edges)
        targets = np.array([s.targets(values) for s, values in zip(warps, edges, strict=True)])
        self._targets = targets[:, 1:]
        self._stretches = np.diff(edges) / np.maximum(np.diff(targets), 1e-12)
        self._stretches[:, 0] *= weights

    def score(self, mean: Array, deviation: Array) -> tuple[Array, Array, Array]:
        # The axes are objective, edge or box, and row.
        z = (self._targets[..., None] - mean[:, None]) / deviation[:, None]
        chance, density = ndtr(z), np.exp(-(z**2) / 2) / math.sqrt(math.tau)
        sides = self._sides(deviation[:, None] * (density + z * chance))
        is_real = sides > _LEAST_SIDE
        sides = np.maximum(sides, _LEAST_SIDE)
        log_volumes = np.log(sides).sum(axis=0)
        log_gain = logsumexp(log_volumes, axis=0)
        by_side = np.exp(log_volumes - log_gain) * is_real / sides
        log_gain, damping = compress_tail(log_gain)
        by_mean = -(by_side * self._sides(chance)).sum(axis=1)
        by_deviation = (by_side * self._sides(density)).sum(axis=1)
        return log_gain, by_mean / damping, by_deviation / damping

    def _sides(self, integrals: Array) -> Array:
        """Turn integrals over the targets up to each edge into those over each box's values."""
        steps = np.diff(integrals, axis=1, prepend=0) * self._stretches[..., None]
        totals = np.concatenate([np.zeros_like(steps[:, :1]), steps.cumsum(axis=1)], axis=1)
        objectives = np.arange(len(totals))[:, None]
        sides: Array = totals[objectives, self._highs.T] - totals[objectives, self._lows.T]
        return sides


def _boxes(front: Corners, edges: Array) -> tuple[Corners, Corners]:
    """Return the low and high corners of disjoint boxes, as indices into `edges`."""
    objectives = np.arange(len(edges))
    most = max(_MOST_SIDES // len(edges), _LEAST_BOXES)
    lows = np.zeros((1, len(edges)), dtype=np.intp)
    highs = lows + edges.shape[1] - 1
    # A box that a point cuts into leaves a piece for each objective: what is better than the point
    # in that one, and no better in those before it.
    is_before, is_same = objectives < objectives[:, None], objectives == objectives[:, None]
    for point in front[front[:, 0].argsort()]:
        cut = (point < highs).all(axis=1)
        corners = np.maximum(lows[cut], point)[:, None]
        lows = np.vstack([lows[~cut], *np.where(is_before, corners, lows[cut, None])])
        highs = np.vstack([highs[~cut], *np.where(is_same, corners, highs[cut, None])])
        sides = edges[objectives, highs] - edges[objectives, lows]
        kept = np.flatnonzero((sides > 0).all(axis=1))
        kept = kept[np.argsort(-np.log(sides[kept]).sum(axis=1), kind="stable")[:most]]
        lows, highs = lows[kept], highs[kept]
    return lows, highs
