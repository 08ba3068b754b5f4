"""How much a row is worth trying: a sum of logarithms, one for each thing that is asked of it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy.special import erfcx, log_ndtr

from katib_suggestion._algorithms.auto.encoding import Array
from katib_suggestion._algorithms.auto.process import Belief, Predictor

_LOG_ROOT_TAU = math.log(math.tau) / 2
# Below minus this, the logarithm of a hope is itself put on a logarithmic scale.
_FAINT = 10
# In deviations.
_BENEFIT_OF_DOUBT = 0.25


class Source(Protocol):
    def predict(self, rows: Array, slopes: bool = False) -> Belief:
        """A belief about several results has a first axis for them."""


class Term(Protocol):
    @property
    def process(self) -> Source: ...

    def worth(self, mean: Array, deviation: Array) -> tuple[Array, Array, Array]:
        """A logarithm, and its derivatives by the mean and by the deviation."""


def softened(logarithm: Array) -> tuple[Array, Array]:
    """With what its derivatives are to be divided by.

    Faint hopes differ by millions, which would drown the other terms and the other starts.
    """
    faintness = np.maximum(-logarithm / _FAINT, 1)
    return np.maximum(logarithm, -_FAINT) - _FAINT * np.log(faintness), faintness


@dataclass(frozen=True)
class Improvement:
    """The expected improvement, as a logarithm, which keeps a slope where hope is faint."""

    process: Predictor
    to_beat: float

    def worth(self, mean: Array, deviation: Array) -> tuple[Array, Array, Array]:
        lead = np.clip((self.to_beat - mean) / deviation, -1e4, 1e4)
        # The improvement for a deviation of 1 is pdf + lead * cdf. Behind, both terms underflow
        # and cancel, but their ratio does not. Ahead, it is that of -lead, plus the lead.
        distance = np.abs(lead)
        log_pdf = -(lead**2) / 2 - _LOG_ROOT_TAU
        mills = math.sqrt(math.pi / 2) * erfcx(distance / math.sqrt(2))
        log_gain = log_pdf + np.log1p(-distance * mills)
        log_gain = np.where(lead > 0, np.log(np.exp(log_gain) + distance), log_gain)
        by_lead = np.exp(log_ndtr(lead) - log_gain)

        log_gain, faintness = softened(log_gain)
        by_mean = -by_lead / faintness / deviation
        by_deviation = 1 / deviation + lead * by_mean

        # One more result teaches little where the model is already surer than the noise.
        noise = math.sqrt(self.process.kernel.noise)
        total = np.hypot(deviation, noise)
        log_share = np.log(deviation**2 / (total * (total + noise)))
        by_deviation += noise * (total + noise) / (total**2 * deviation)
        return np.log(deviation) + log_gain + log_share, by_mean, by_deviation


@dataclass(frozen=True)
class Feasibility:
    """The chance of a result that is no higher than a limit."""

    process: Predictor
    limit: float

    def worth(self, mean: Array, deviation: Array) -> tuple[Array, Array, Array]:
        lead = np.clip((self.limit - mean) / deviation, -1e4, 1e4)
        log_chance = log_ndtr(lead)
        by_lead = np.exp(-(lead**2) / 2 - _LOG_ROOT_TAU - log_chance)
        log_chance, faintness = softened(log_chance)
        by_mean = -by_lead / faintness / deviation
        return log_chance, by_mean, lead * by_mean


@dataclass(frozen=True)
class Safety:
    """A steep cost on rows whose risk is likely to be above a limit.

    Weighing by the chance of success would not do. A loss often falls right up to where trials
    start to fail, and the gain that a model expects beyond outweighs any odds.
    """

    process: Predictor
    limit: float
    # How far above the limit the worth has fallen by 1.
    softness: float

    def worth(self, mean: Array, deviation: Array) -> tuple[Array, Array, Array]:
        excess = np.maximum(mean - _BENEFIT_OF_DOUBT * deviation - self.limit, 0) / self.softness
        by_mean = -2 * excess / self.softness
        return -(excess**2), by_mean, -_BENEFIT_OF_DOUBT * by_mean


@dataclass(frozen=True)
class Acquisition:
    terms: Sequence[Term]

    def worth(self, rows: Array) -> Array:
        total = np.zeros(len(rows))
        for term in self.terms:
            belief = term.process.predict(rows)
            total += term.worth(belief.mean, belief.deviation)[0]
        return total

    def worth_and_slope(self, rows: Array) -> tuple[Array, Array]:
        """The slope is by the rows' numbers."""
        worths, slopes = [], []
        for term in self.terms:
            belief = term.process.predict(rows, slopes=True)
            worth, by_mean, by_deviation = term.worth(belief.mean, belief.deviation)
            worths.append(worth)
            slope = (
                by_mean[..., None] * belief.mean_slope
                + by_deviation[..., None] * belief.deviation_slope
            )
            slopes.append(slope.sum(axis=0) if by_mean.ndim > 1 else slope)
        return sum(worths[1:], worths[0]), sum(slopes[1:], slopes[0])
