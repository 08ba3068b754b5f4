"""A Gaussian process whose kernel is known: what it expects of a row, and how sure it is."""

from typing import NamedTuple, Protocol

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri

from katib_suggestion._algorithms.auto.encoding import Array
from katib_suggestion._algorithms.auto.kernel import Kernel

_JITTERS = (1e-11, 1e-9, 1e-7, 1e-5, 1e-3)
_LEAST_VARIANCE = 1e-12


class Belief(NamedTuple):
    """About each of some rows, without noise. The slopes are by the rows' numbers."""

    mean: Array
    deviation: Array
    mean_slope: Array
    deviation_slope: Array


class Predictor(Protocol):
    """A `Process`, or what stands in for one."""

    kernel: Kernel
    rows: Array
    targets: Array
    fitted: Array

    def assuming(self, rows: Array, targets: Array) -> "Predictor": ...

    def predict(self, rows: Array, slopes: bool = False) -> Belief: ...


def inverse_root(covariance: Array, noise: Array | float) -> Array:
    """The inverse of the lower Cholesky factor, with as little more noise as rounding demands."""
    diagonal = covariance.diagonal()
    for jitter in _JITTERS:
        noisy = covariance.copy()
        noisy.flat[:: len(noisy) + 1] = diagonal * (1 + jitter) + noise
        root, failed = dpotrf(noisy.T, lower=True, overwrite_a=True)
        if not failed:
            inverse: Array = dtrtri(root, lower=True, overwrite_c=True)[0]
            return inverse
    raise np.linalg.LinAlgError("the covariance is not positive definite")


class Process:
    """Its targets have a prior mean of 0, on the kernel's scale."""

    def __init__(self, kernel: Kernel, rows: Array, targets: Array, noises: Array) -> None:
        self.kernel = kernel
        self.rows = rows
        self.targets = targets
        self._noises = noises
        self._places = places = kernel.metric.places(rows)
        covariance = kernel.between(places, places, kernel.metric.mismatches(rows, rows)).values
        self._whiten = inverse_root(covariance, noises)
        self._weights = self._whiten.T @ (self._whiten @ targets)
        # The targets, with the noise taken out.
        self.fitted: Array = covariance @ self._weights

    def assuming(self, rows: Array, targets: Array) -> "Process":
        """As if these were known for certain. Far cheaper than another fit."""
        if not len(rows):
            return self
        noises = np.append(self._noises, np.full(len(rows), self.kernel.noise / 100))
        all_rows, all_targets = np.vstack([self.rows, rows]), np.append(self.targets, targets)
        return Process(self.kernel, all_rows, all_targets, noises)

    def predict(self, rows: Array, slopes: bool = False) -> Belief:
        """The slopes are empty unless asked for."""
        kernel, metric = self.kernel, self.kernel.metric
        places = metric.places(rows)
        covariance = kernel.between(places, self._places, metric.mismatches(rows, self.rows))
        white = covariance.values @ self._whiten.T
        own_product = 1 + (places**2).sum(axis=1)
        variance = 1 + kernel.trend * own_product**2 - (white**2).sum(axis=1)
        mean = covariance.values @ self._weights
        deviation = np.sqrt(np.maximum(variance, _LEAST_VARIANCE))
        if not slopes:
            return Belief(mean, deviation, np.empty(0), np.empty(0))

        by_known_place = kernel.trend * covariance.products - covariance.decay

        def slope(weights: Array) -> Array:
            """Of a weighted sum of covariances, by place."""
            by_own_place = (weights * covariance.decay).sum(axis=1, keepdims=True)
            half: Array = by_own_place * places + (weights * by_known_place) @ self._places
            return 2 * half

        prior_slope = 2 * kernel.trend * own_product[:, None] * places
        deviation_slope = (prior_slope - slope(white @ self._whiten)) / deviation[:, None]
        deviation_slope[variance < _LEAST_VARIANCE] = 0
        back = metric.axes.T
        return Belief(mean, deviation, slope(self._weights) @ back, deviation_slope @ back)
