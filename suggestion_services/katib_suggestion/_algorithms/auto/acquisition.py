"""The acquisition function: a sum of logarithmic terms that scores how promising a row is."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy.special import erfcx, log_ndtr

from katib_suggestion._algorithms.auto.encoding import Array
from katib_suggestion._algorithms.auto.gaussian_process import Posterior, Surrogate

_LOG_ROOT_TAU = math.log(math.tau) / 2
# Below minus this, a logarithm is itself put on a logarithmic scale.
_TAIL_START = 10
# In deviations.
_OPTIMISM = 0.25


class Predictor(Protocol):
    def predict(self, rows: Array, gradients: bool = False) -> Posterior:
        """Return the posterior at the rows. That of several results has a first axis for them."""


class Term(Protocol):
    @property
    def process(self) -> Predictor: ...

    def score(self, mean: Array, deviation: Array) -> tuple[Array, Array, Array]:
        """Return a logarithm, and its derivatives by the mean and by the deviation."""


def compress_tail(logarithm: Array) -> tuple[Array, Array]:
    """Compress very low logarithms, and return also the divisor of their derivatives.

    They differ by millions, which would drown the other terms and the other starts.
    """
    damping = np.maximum(-logarithm / _TAIL_START, 1)
    return np.maximum(logarithm, -_TAIL_START) - _TAIL_START * np.log(damping), damping


@dataclass(frozen=True)
class ExpectedImprovement:
    """The expected improvement, as a logarithm, which keeps a gradient where it is tiny."""

    process: Surrogate
    incumbent: float
    # A factor on the deviation. Above 1, the search explores more.
    boldness: float = 1

    def score(self, mean: Array, deviation: Array) -> tuple[Array, Array, Array]:
        deviation = deviation * self.boldness
        z = np.clip((self.incumbent - mean) / deviation, -1e4, 1e4)
        # The improvement for a deviation of 1 is pdf + z * cdf. Below 0, both terms underflow
        # and cancel, but their ratio does not. Above 0, it is that of -z, plus z.
        distance = np.abs(z)
        log_pdf = -(z**2) / 2 - _LOG_ROOT_TAU
        mills = math.sqrt(math.pi / 2) * erfcx(distance / math.sqrt(2))
        log_gain = log_pdf + np.log1p(-distance * mills)
        log_gain = np.where(z > 0, np.log(np.exp(log_gain) + distance), log_gain)
        by_z = np.exp(log_ndtr(z) - log_gain)

        log_gain, damping = compress_tail(log_gain)
        by_mean = -by_z / damping / deviation
        by_deviation = 1 / deviation + z * by_mean

        # One more result teaches little where the model is already surer than the noise.
        noise = math.sqrt(self.process.kernel.noise)
        total = np.hypot(deviation, noise)
        log_share = np.log(deviation**2 / (total * (total + noise)))
        by_deviation += noise * (total + noise) / (total**2 * deviation)
        return np.log(deviation) + log_gain + log_share, by_mean, by_deviation * self.boldness


@dataclass(frozen=True)
class ProbabilityOfFeasibility:
    """The chance of a result that is no higher than a limit."""

    process: Surrogate
    limit: float

    def score(self, mean: Array, deviation: Array) -> tuple[Array, Array, Array]:
        z = np.clip((self.limit - mean) / deviation, -1e4, 1e4)
        log_chance = log_ndtr(z)
        by_z = np.exp(-(z**2) / 2 - _LOG_ROOT_TAU - log_chance)
        log_chance, damping = compress_tail(log_chance)
        by_mean = -by_z / damping / deviation
        return log_chance, by_mean, z * by_mean


@dataclass(frozen=True)
class FailurePenalty:
    """A steep cost on rows whose risk is likely to be above a limit.

    Weighing by the chance of success would not do. A loss often falls right up to where trials
    start to fail, and the gain that a model expects beyond outweighs any odds.
    """

    process: Surrogate
    limit: float
    # How far above the limit the score has fallen by 1.
    softness: float

    def score(self, mean: Array, deviation: Array) -> tuple[Array, Array, Array]:
        excess = np.maximum(mean - _OPTIMISM * deviation - self.limit, 0) / self.softness
        by_mean = -2 * excess / self.softness
        return -(excess**2), by_mean, -_OPTIMISM * by_mean


@dataclass(frozen=True)
class Acquisition:
    terms: Sequence[Term]

    def score(self, rows: Array) -> Array:
        total = np.zeros(len(rows))
        for term in self.terms:
            posterior = term.process.predict(rows)
            total += term.score(posterior.mean, posterior.deviation)[0]
        return total

    def score_and_gradient(self, rows: Array) -> tuple[Array, Array]:
        """Return the rows' scores, and their gradients by the numeric columns."""
        scores, gradients = [], []
        for term in self.terms:
            posterior = term.process.predict(rows, gradients=True)
            score, by_mean, by_deviation = term.score(posterior.mean, posterior.deviation)
            scores.append(score)
            gradient = (
                by_mean[..., None] * posterior.mean_gradient
                + by_deviation[..., None] * posterior.deviation_gradient
            )
            gradients.append(gradient.sum(axis=0) if by_mean.ndim > 1 else gradient)
        return sum(scores[1:], scores[0]), sum(gradients[1:], gradients[0])
