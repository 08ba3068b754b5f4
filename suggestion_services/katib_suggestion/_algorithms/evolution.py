"""One run of CMA-ES: a distribution over the space, which each generation's results move.

The ordered dimensions' quantiles follow the cmaes package's Gaussian. Categories have no order for
it to use, so each keeps a share that drifts towards its share among the better trials.
"""

import math
from collections.abc import Sequence
from random import Random

import numpy as np
from cmaes import CMA  # type: ignore[import-untyped]
from numpy.typing import NDArray

from katib_suggestion._dimensions import Dimension
from katib_suggestion._history import Outcome, Trial
from katib_suggestion._space import Point, Space

Array = NDArray[np.float64]

# As quantiles. Doubles are written to seven digits, so the package's own limit is never reached.
_CONVERGED_SPREAD = 1e-5
_FINEST_STEP = 1e-7

_SHARE_DRIFT = 0.3
_CHANCE_OF_ANY_CATEGORY = 0.2


def usual_population(space: Space) -> int:
    """Return the population size by Hansen's rule, which is also the package's."""
    return 4 + int(3 * math.log(sum(dimension.size > 1 for dimension in space.dimensions)))


class Evolution:
    def __init__(
        self, space: Space, centre: Sequence[float], sigma: float, population: int
    ) -> None:
        self.population = population
        self._space = space
        self._ordered = {axis: space.dimensions[axis] for axis in space.ordered_axes}
        sizes = {axis: space.dimensions[axis].size for axis in space.categorical_axes}
        self._shares = {axis: np.full(size, 1 / size) for axis, size in sizes.items()}
        mean = np.array([centre[axis] for axis in self._ordered])
        self._gaussian = _Gaussian(mean, sigma, population) if self._ordered else None

    @property
    def converged(self) -> bool:
        return self._gaussian is not None and self._gaussian.converged

    def draw(self, rng: Random, stretch: float) -> Point:
        """Return a random point, `stretch` times as far from the centre as usual."""
        point = [0] * len(self._space.dimensions)
        if self._gaussian:
            quantiles = self._gaussian.draw(rng.getrandbits(32), stretch)
            for (axis, dimension), quantile in zip(self._ordered.items(), quantiles, strict=True):
                point[axis] = dimension.at_quantile(float(quantile))
        for axis, shares in self._shares.items():
            is_uniform = rng.random() < _CHANCE_OF_ANY_CATEGORY * stretch / len(self._shares)
            [point[axis]] = rng.choices(range(len(shares)), None if is_uniform else shares.tolist())
        return tuple(point)

    def advance(self, generation: Sequence[Trial], rng: Random) -> None:
        """Learn from `population` scored or failed trials."""
        ranked = sorted(generation, key=lambda trial: trial.loss)
        if self._gaussian:
            rows = [
                [_jittered(d, trial.point[axis], rng) for axis, d in self._ordered.items()]
                for trial in ranked
            ]
            self._gaussian.learn(np.array(rows), [trial.loss for trial in ranked])
        parents = [t.point for t in ranked[: self.population // 2] if t.outcome is Outcome.SCORED]
        for axis, shares in self._shares.items():
            counts = np.bincount([point[axis] for point in parents], minlength=len(shares))
            shares += _SHARE_DRIFT * (counts - len(parents) * shares) / (self.population // 2)


def _jittered(dimension: Dimension, index: int, rng: Random) -> float:
    """Return a random quantile near the value's own.

    Once all trials round to one value, their exact quantiles would shrink the Gaussian to nothing
    along that dimension, and the neighbouring values would never be tried again.
    """
    quantile, step = dimension.quantile(index), _FINEST_STEP
    if dimension.size < 1 / _FINEST_STEP:
        step = abs(dimension.quantile(index - 1 if index else 1) - quantile) or step
    return quantile + step * rng.uniform(-0.25, 0.25)


class _Gaussian(CMA):  # type: ignore[misc]
    """CMA-ES in the unit cube, which can also learn from points that it did not draw."""

    def __init__(self, mean: Array, sigma: float, population: int) -> None:
        bounds = np.tile([0.0, 1.0], (len(mean), 1))
        super().__init__(mean, sigma, bounds, population_size=population)

    @property
    def converged(self) -> bool:
        _, lengths = self._eigen_decomposition()
        return bool(self._sigma * lengths.max() < _CONVERGED_SPREAD or self.should_stop())

    def draw(self, seed: int, stretch: float) -> Array:
        self.reseed_rng(seed)
        quantiles: Array = np.clip(self.mean + stretch * (self.ask() - self.mean), 0, 1)
        return quantiles

    def learn(self, ranked: Array, losses: Sequence[float]) -> None:
        """Update the distribution from `ranked`, which has a row for each loss, lowest first."""
        steps = ranked - self.mean
        # The mean moves towards the better half. Where failures reach into it, it moves away.
        in_better_half = np.arange(len(losses)) < len(losses) // 2
        steps[in_better_half & np.isinf(losses)] *= -1
        rows = np.clip(self.mean + self._clip_steps(steps), 0, 1)
        self.tell(list(zip(rows, losses, strict=True)))

    def _clip_steps(self, steps: Array) -> Array:
        """Cut each step to a length that a draw could have, so that none inflates sigma."""
        axes, lengths = self._eigen_decomposition()
        deviations = np.linalg.norm(steps @ axes / (self._sigma * lengths), axis=1, keepdims=True)
        longest = math.sqrt(self.dim) + 2
        shortened: Array = steps * longest / np.maximum(deviations, longest)
        return shortened
