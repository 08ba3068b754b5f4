"""A Gaussian process with a known kernel, and its posterior."""

from typing import NamedTuple, Protocol

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri

from katib_suggestion._algorithms.auto.encoding import Array
from katib_suggestion._algorithms.auto.kernel import Covariance, Kernel
from katib_suggestion._algorithms.auto.main_effects import cosine_slopes, cosines, weighted_sums

_JITTERS = (1e-11, 1e-9, 1e-7, 1e-5, 1e-3)
_LEAST_VARIANCE = 1e-12


class Posterior(NamedTuple):
    """The mean and deviation at some rows, without noise, and their gradients by the numbers."""

    mean: Array
    deviation: Array
    mean_gradient: Array
    deviation_gradient: Array


class _Features(NamedTuple):
    rows: Array
    coordinates: Array
    # Empty if the kernel has no main effects.
    cosines: Array


class Surrogate(Protocol):
    """A `GaussianProcess`, or one task of a multi-task one."""

    kernel: Kernel
    rows: Array
    targets: Array
    fitted: Array

    def conditioned_on(self, rows: Array, targets: Array) -> "Surrogate": ...

    def predict(self, rows: Array, gradients: bool = False) -> Posterior: ...


def inverse_root(covariance: Array, noise: Array | float) -> Array:
    """Return the inverse of the lower Cholesky factor, with the least jitter that works."""
    diagonal = covariance.diagonal()
    for jitter in _JITTERS:
        noisy = covariance.copy()
        noisy.flat[:: len(noisy) + 1] = diagonal * (1 + jitter) + noise
        root, failed = dpotrf(noisy.T, lower=True, overwrite_a=True)
        if not failed:
            inverse: Array = dtrtri(root, lower=True, overwrite_c=True)[0]
            return inverse
    raise np.linalg.LinAlgError("the covariance is not positive definite")


class GaussianProcess:
    """A process whose targets have a prior mean of 0, on the kernel's scale."""

    def __init__(self, kernel: Kernel, rows: Array, targets: Array, noises: Array) -> None:
        self.kernel = kernel
        self.rows = rows
        self.targets = targets
        self._noises = noises
        self._known = self._features(rows)
        covariance = self._between(self._known, self._known).values
        self._whiten = inverse_root(covariance, noises)
        self._weights = self._whiten.T @ (self._whiten @ targets)
        # The targets, with the noise taken out.
        self.fitted: Array = covariance @ self._weights

    def conditioned_on(self, rows: Array, targets: Array) -> "GaussianProcess":
        """Return the process with these results added as certain. Far cheaper than a fit."""
        if not len(rows):
            return self
        noises = np.append(self._noises, np.full(len(rows), self.kernel.noise / 100))
        all_rows, all_targets = np.vstack([self.rows, rows]), np.append(self.targets, targets)
        return GaussianProcess(self.kernel, all_rows, all_targets, noises)

    def covariance(self, rows: Array) -> Array:
        """Return the posterior covariance between the rows, without noise."""
        features = self._features(rows)
        white = self._between(features, self._known).values @ self._whiten.T
        return self._between(features, features).values - white @ white.T

    def predict(self, rows: Array, gradients: bool = False) -> Posterior:
        """Return the posterior at the rows. Its gradients are empty unless asked for."""
        kernel, metric, known = self.kernel, self.kernel.metric, self._known
        _, coordinates, bases = features = self._features(rows)
        covariance = self._between(features, known)
        white = covariance.values @ self._whiten.T
        own_product = 1 + (coordinates**2).sum(axis=1)
        variance = 1 + kernel.trend * own_product**2 - (white**2).sum(axis=1)
        if kernel.effects:
            variance += kernel.effects.variance(bases)
        mean = covariance.values @ self._weights
        deviation = np.sqrt(np.maximum(variance, _LEAST_VARIANCE))
        if not gradients:
            return Posterior(mean, deviation, np.empty(0), np.empty(0))

        by_known = kernel.trend * covariance.products - covariance.decay

        def gradient(weights: Array, own: float) -> Array:
            """Return that of a weighted sum of covariances, plus `own` halves of the variance."""
            by_own = (weights * covariance.decay).sum(axis=1) + own * kernel.trend * own_product
            half = by_own[:, None] * coordinates + (weights * by_known) @ known.coordinates
            total: Array = 2 * half @ metric.axes.T
            if kernel.effects:
                sums = weighted_sums(weights, known.cosines) + own * bases
                total += kernel.effects.gradient(slopes, sums)
            return total

        slopes = cosine_slopes(rows[:, : metric.numbers]) if kernel.effects else np.empty(0)
        deviation_gradient = gradient(-white @ self._whiten, own=1) / deviation[:, None]
        deviation_gradient[variance < _LEAST_VARIANCE] = 0
        return Posterior(mean, deviation, gradient(self._weights[None], own=0), deviation_gradient)

    def _features(self, rows: Array) -> _Features:
        metric = self.kernel.metric
        bases = cosines(rows[:, : metric.numbers]) if self.kernel.effects else np.empty(0)
        return _Features(rows, metric.coordinates(rows), bases)

    def _between(self, ours: _Features, theirs: _Features) -> Covariance:
        kernel = self.kernel
        mismatches = kernel.metric.mismatches(ours.rows, theirs.rows)
        covariance = kernel.between(ours.coordinates, theirs.coordinates, mismatches)
        if kernel.effects:
            covariance.values[:] += kernel.effects.between(ours.cosines, theirs.cosines, mismatches)
        return covariance
