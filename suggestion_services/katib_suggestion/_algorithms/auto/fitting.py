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
from katib_suggestion._algorithms.auto.kernel import Covariance, DistanceMetric, Kernel
from katib_suggestion._algorithms.auto.main_effects import MainEffects, cosines, weighted_sums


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
_SHARED_EFFECT = _Hyperprior(-3, 0.5, -3, -12, 10)
_STRETCH = _Hyperprior(0, 0.6, 0, -5, 5)
_EFFECT = _Hyperprior(0, 0.3, 0, -8, 8)
_ROTATION = _Hyperprior(0, 0.3, 0, -3, 3)

_MOST_ROTATED_AXES = 12
_ROWS_PER_ROTATED_AXIS = 4
_STEPS = 18
# In the priors' deviations, and the shares of that for the hyperparameters that all columns share,
# which the results pin down better.
_DOUBT = 0.7
_SHARED_DOUBT = (0, 0.2, 0.2, 0.3, 0.3)


def fit(
    rows: Array,
    gaps: Array,
    prior: DistanceMetric,
    warp: bool = True,
    mild: bool = False,
    additive: bool = False,
) -> GaussianProcess:
    """Return a process fitted to the normalised gaps, starting from the `prior` metric.

    A `mild` warp does not spread out the best, for a search to which middling results matter too.
    An `additive` kernel has main effects.
    """
    return Fit(FitObjective(rows, gaps, prior, warp, mild, additive)).process


class Fit:
    """The process with the most probable hyperparameters, and others that are plausible too."""

    def __init__(self, objective: "FitObjective") -> None:
        self._objective, self._best = objective, objective.start
        if objective.has_signal:
            self._best = minimize(
                objective.cost,
                objective.start,
                jac=True,
                method="L-BFGS-B",
                bounds=objective.bounds,
                options={"maxiter": _STEPS, "maxfun": 2 * _STEPS, "ftol": 3e-4, "maxcor": 20},
            ).x
        self.process = objective.process(self._best)

    def perturbed(self, rng: np.random.Generator) -> GaussianProcess:
        """Return a process with random hyperparameters near the best.

        Few results leave them in doubt. A fit that wrongly finds a parameter idle would never
        vary it, and so never learn better.
        """
        steps = _DOUBT * rng.standard_normal(len(self._best))
        steps[: len(_SHARED_DOUBT)] *= _SHARED_DOUBT
        return self._objective.process(self._best + steps)


class FitObjective:
    """The negative log posterior of the hyperparameters, given the results.

    Their vector has the knee, the noise, the trend, a stretch and a main effect of all columns, the
    stretch of each, the effect of each, and the rotations. Each is in deviations from its prior's
    mean. The process's own mean and variance are solved for exactly.
    """

    def __init__(
        self,
        rows: Array,
        gaps: Array,
        prior: DistanceMetric,
        warp: bool,
        mild: bool = False,
        additive: bool = False,
    ) -> None:
        self._rows, self._gaps, self._prior, self._warp = rows, gaps, prior, warp
        self._prior_coordinates = prior.coordinates(rows)
        self._mismatches = prior.mismatches(rows, rows)
        self._cosines = cosines(rows[:, : prior.numbers]) if additive else np.empty(0)
        self._additive, self.has_signal = additive, bool(gaps.any())
        self._identity = np.eye(prior.numbers)
        # Main effects lie along the axes, so turning away from those takes more evidence.
        per_axis = _ROWS_PER_ROTATED_AXIS * (2 if additive else 1)
        may_rotate = prior.numbers <= min(_MOST_ROTATED_AXES, len(rows) / per_axis)
        self._rotated = (self._identity == 0) & may_rotate
        hyperpriors = [_HIGH_KNEE if mild else _KNEE, _NOISE, _TREND, _SHARED_STRETCH]
        hyperpriors.append(_SHARED_EFFECT)

        def added(hyperprior: _Hyperprior, count: int) -> slice:
            hyperpriors.extend([hyperprior] * count)
            return slice(len(hyperpriors) - count, len(hyperpriors))

        self._stretches = added(_STRETCH, rows.shape[1])
        self._effects = added(_EFFECT, rows.shape[1] * additive)
        self._rotations = added(_ROTATION, int(self._rotated.sum()))
        self._means, self._deviations, *limits = np.array(hyperpriors, dtype=float).T
        self.start, low, high = (limits - self._means) / self._deviations
        self.bounds = list(zip(low, high, strict=True))

    def process(self, parameters: Array) -> GaussianProcess:
        kernel, knee, _, _ = self.unpack(parameters)
        targets = self._warped(self._gaps, knee)
        if self.has_signal:
            _, whiten = self._factored(kernel, kernel.metric.coordinates(self._rows))
            mean, residuals, _ = _constant_mean(whiten, targets)
            targets = (targets - mean) / math.sqrt(residuals @ residuals / (len(targets) - 1))
        return GaussianProcess(kernel, self._rows, targets, np.full(len(targets), kernel.noise))

    def cost(self, parameters: Array) -> tuple[float, Array]:
        """Return the negative logarithm of the posterior density, and its gradient."""
        kernel, knee, rotation, stretches = self.unpack(parameters)
        numbers, freedom = len(rotation), len(self._rows) - 1
        coordinates = self._prior_coordinates @ (rotation * stretches[:numbers])
        covariance, whiten = self._factored(kernel, coordinates)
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
        by_stretch = gradient[self._stretches]
        by_stretch[:numbers] = (by_coordinate * coordinates).sum(axis=0)
        if len(self._mismatches):
            by_gap = np.einsum("cij,ij->c", self._mismatches, by_square)
            by_stretch[numbers:] = 2 * by_gap * kernel.metric.category_gaps
        by_rotation = self._prior_coordinates.T @ by_coordinate * stretches[:numbers]
        gradient[1] = kernel.noise * by_covariance.trace()
        gradient[2] = np.vdot(by_product, covariance.products)
        gradient[3] = by_stretch.sum()
        gradient[self._rotations] = by_rotation[self._rotated]
        if effects := kernel.effects:
            by_number = (weighted_sums(by_covariance, self._cosines) * self._cosines).sum((0, 2))
            by_category = np.einsum("cij,ij->c", 1 - self._mismatches, by_covariance)
            by_effect = np.append(
                by_number * effects.of_numbers, by_category * effects.of_categories
            )
            gradient[4], gradient[self._effects] = by_effect.sum(), by_effect
        return float(cost), parameters + gradient * self._deviations

    def unpack(self, parameters: Array) -> tuple[Kernel, float, Array, Array]:
        """Return the kernel, the knee, the rotation and the stretches."""
        prior, numbers = self._prior, self._prior.numbers
        values = self._means + parameters * self._deviations
        knee, noise, trend = map(math.exp, values[:3])
        stretches = np.exp(values[3] + values[self._stretches])
        rotation = self._identity.copy()
        rotation[self._rotated] = values[self._rotations]
        axes = prior.axes @ (rotation * stretches[:numbers])
        metric = DistanceMetric(axes, prior.category_gaps * stretches[numbers:] ** 2, prior.origin)
        variances = np.exp(values[4] + values[self._effects])
        effects = MainEffects(variances[:numbers], variances[numbers:]) if self._additive else None
        return Kernel(metric, trend, noise, effects), knee, rotation, stretches

    def _factored(self, kernel: Kernel, coordinates: Array) -> tuple[Covariance, Array]:
        """Return the rows' covariance, and the inverse root of that with the noise."""
        covariance = kernel.between(coordinates, coordinates, self._mismatches)
        values = covariance.values
        if kernel.effects:
            values = values + kernel.effects.between(self._cosines, self._cosines, self._mismatches)
        return covariance, inverse_root(values, kernel.noise)

    def _warped(self, gaps: Array, knee: float) -> Array:
        return np.log1p(gaps / knee) if self._warp else gaps


def _constant_mean(whiten: Array, targets: Array) -> tuple[float, Array, Array]:
    """Return the generalised least-squares mean, and the whitened residuals and ones."""
    ones, white = whiten.sum(axis=1), whiten @ targets
    mean = float(ones @ white / (ones @ ones))
    return mean, white - mean * ones, ones
