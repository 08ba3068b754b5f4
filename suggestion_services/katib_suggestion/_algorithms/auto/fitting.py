"""Fits a Gaussian process: the most probable kernel for some results, and their warp.

Results are modelled as log(1 + gap / knee). A high knee leaves them as they are, and a low one
spreads out the best. The knee is fitted with the kernel, so the results decide which they need.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from katib_suggestion._algorithms.auto.encoding import Array
from katib_suggestion._algorithms.auto.gaussian_process import GaussianProcess, inverse_root
from katib_suggestion._algorithms.auto.kernel import DistanceMetric, Kernel


class _Hyperprior(NamedTuple):
    """A normal distribution, with where the search for the best value starts and may go."""

    mean: float
    deviation: float
    start: float
    low: float
    high: float


# Of logarithms, but for the rotation.
_KNEE = _Hyperprior(0, 2, 0, -7, 7)
_HIGH_KNEE = _KNEE._replace(low=0)
_NOISE = _Hyperprior(-7, 4, -4, -20, 0.5)
_TREND = _Hyperprior(-2, 3, -2, -12, 10)
_SHARED_STRETCH = _Hyperprior(0, 0.8, 0, -4, 4)
_STRETCH = _Hyperprior(0, 0.8, 0, -5, 5)
_ROTATION = _Hyperprior(0, 0.3, 0, -3, 3)

_MOST_ROTATED_AXES = 12
_ROWS_PER_ROTATED_AXIS = 4
_STEPS = 18


def fit(
    rows: Array, gaps: Array, prior: DistanceMetric, warp: bool = True, mild: bool = False
) -> GaussianProcess:
    """Return a process fitted to the normalised gaps, starting from the `prior` metric.

    A `mild` warp does not spread out the best, for a search to which middling results matter too.
    """
    objective = FitObjective(rows, gaps, prior, warp, mild)
    if not gaps.any():
        kernel, *_ = objective.unpack(objective.start)
        return GaussianProcess(kernel, rows, gaps, np.full(len(rows), kernel.noise))
    result = minimize(
        objective.cost,
        objective.start,
        jac=True,
        method="L-BFGS-B",
        bounds=objective.bounds,
        options={"maxiter": _STEPS, "maxfun": 2 * _STEPS, "ftol": 3e-4, "maxcor": 20},
    )
    return objective.process(result.x)


class FitObjective:
    """The negative log posterior of the hyperparameters, given the results.

    Their vector has the knee, the noise, the trend, a stretch of all axes, one of each column, and
    the rotations, each in deviations from its prior's mean. The process's own mean and variance are
    solved for exactly.
    """

    def __init__(
        self, rows: Array, gaps: Array, prior: DistanceMetric, warp: bool, mild: bool = False
    ) -> None:
        self._rows, self._gaps, self._prior, self._warp = rows, gaps, prior, warp
        self._prior_coordinates = prior.coordinates(rows)
        self._mismatches = prior.mismatches(rows, rows)
        self._width = rows.shape[1]
        self._identity = np.eye(prior.numbers)
        may_rotate = prior.numbers <= min(_MOST_ROTATED_AXES, len(rows) / _ROWS_PER_ROTATED_AXIS)
        self._rotated = (self._identity == 0) & may_rotate
        hyperpriors = [_HIGH_KNEE if mild else _KNEE, _NOISE, _TREND, _SHARED_STRETCH]
        hyperpriors += [_STRETCH] * self._width + [_ROTATION] * int(self._rotated.sum())
        self._means, self._deviations, *limits = np.array(hyperpriors, dtype=float).T
        self.start, low, high = (limits - self._means) / self._deviations
        self.bounds = list(zip(low, high, strict=True))

    def process(self, parameters: Array) -> GaussianProcess:
        kernel, knee, _, _ = self.unpack(parameters)
        coordinates = kernel.metric.coordinates(self._rows)
        whiten = inverse_root(
            kernel.between(coordinates, coordinates, self._mismatches).values, kernel.noise
        )
        targets = self._warped(self._gaps, knee)
        mean, residuals, _ = _constant_mean(whiten, targets)
        scale = math.sqrt(residuals @ residuals / (len(targets) - 1))
        noises = np.full(len(targets), kernel.noise)
        return GaussianProcess(kernel, self._rows, (targets - mean) / scale, noises)

    def cost(self, parameters: Array) -> tuple[float, Array]:
        """Return the negative logarithm of the posterior density, and its gradient."""
        kernel, knee, rotation, stretches = self.unpack(parameters)
        numbers, freedom = len(rotation), len(self._rows) - 1
        coordinates = self._prior_coordinates @ (rotation * stretches[:numbers])
        covariance = kernel.between(coordinates, coordinates, self._mismatches)
        whiten = inverse_root(covariance.values, kernel.noise)
        _, residuals, ones = _constant_mean(whiten, self._warped(self._gaps, knee))
        variance = residuals @ residuals / freedom
        weights, mean_weights = residuals @ whiten, ones @ whiten

        cost = parameters @ parameters + freedom * math.log(variance) + math.log(ones @ ones)
        cost = cost / 2 - np.log(whiten.diagonal()).sum()
        gradient = np.zeros(len(parameters))
        if self._warp:
            # The warp's Jacobian, without which squeezing the results would always look better.
            shifted, share = self._gaps + knee, freedom / len(self._rows)
            cost += share * np.log(shifted).sum()
            gradient[0] = (share * knee - weights * self._gaps / variance) @ (1 / shifted)

        solved = np.array([weights / math.sqrt(variance), mean_weights / math.sqrt(ones @ ones)])
        by_covariance = (whiten.T @ whiten - solved.T @ solved) / 2
        by_square = by_covariance * covariance.decay
        by_product = kernel.trend * by_covariance * covariance.products
        by_coordinate = 4 * (
            by_square.sum(axis=1)[:, None] * coordinates + (by_product - by_square) @ coordinates
        )
        by_stretch = gradient[4 : 4 + self._width]
        by_stretch[:numbers] = (by_coordinate * coordinates).sum(axis=0)
        if len(self._mismatches):
            by_gap = np.einsum("cij,ij->c", self._mismatches, by_square)
            by_stretch[numbers:] = 2 * by_gap * kernel.metric.category_gaps
        by_rotation = self._prior_coordinates.T @ by_coordinate * stretches[:numbers]
        gradient[1] = kernel.noise * by_covariance.trace()
        gradient[2] = np.vdot(by_product, covariance.products)
        gradient[3] = by_stretch.sum()
        gradient[4 + self._width :] = by_rotation[self._rotated]
        return float(cost), parameters + gradient * self._deviations

    def unpack(self, parameters: Array) -> tuple[Kernel, float, Array, Array]:
        """Return the kernel, the knee, the rotation and the stretches."""
        prior, numbers = self._prior, self._prior.numbers
        values = self._means + parameters * self._deviations
        knee, noise, trend = map(math.exp, values[:3])
        stretches = np.exp(values[3] + values[4 : 4 + self._width])
        rotation = self._identity.copy()
        rotation[self._rotated] = values[4 + self._width :]
        axes = prior.axes @ (rotation * stretches[:numbers])
        metric = DistanceMetric(axes, prior.category_gaps * stretches[numbers:] ** 2, prior.origin)
        return Kernel(metric, trend, noise), knee, rotation, stretches

    def _warped(self, gaps: Array, knee: float) -> Array:
        return np.log1p(gaps / knee) if self._warp else gaps


def _constant_mean(whiten: Array, targets: Array) -> tuple[float, Array, Array]:
    """Return the generalised least-squares mean, and the whitened residuals and ones."""
    ones, white = whiten.sum(axis=1), whiten @ targets
    mean = float(ones @ white / (ones @ ones))
    return mean, white - mean * ones, ones
