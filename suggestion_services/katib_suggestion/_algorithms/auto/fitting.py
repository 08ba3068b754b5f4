"""Choose the most probable kernel for some results, and with it the scale to view them on.

Results are modelled as log(1 + excess / knee). A high knee leaves them as they are, and a low one
spreads out the best. The knee is fitted with the kernel, so the results decide which they need.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from katib_suggestion._algorithms.auto.encoding import Array
from katib_suggestion._algorithms.auto.kernel import Kernel, Metric
from katib_suggestion._algorithms.auto.process import Process, inverse_root


class _Prior(NamedTuple):
    """A normal distribution, with where the search for the best value starts and may go."""

    mean: float
    deviation: float
    start: float
    low: float
    high: float


# Of logarithms, but for the turn.
_KNEE = _Prior(0, 2, 0, -7, 7)
_HIGH_KNEE = _KNEE._replace(low=0)
_NOISE = _Prior(-7, 4, -4, -20, 0.5)
_TREND = _Prior(-2, 3, -2, -12, 10)
_SHARED_STRETCH = _Prior(0, 0.8, 0, -4, 4)
_STRETCH = _Prior(0, 0.8, 0, -5, 5)
_TURN = _Prior(0, 0.3, 0, -3, 3)

_MOST_TURNED_AXES = 12
_ROWS_PER_TURNED_AXIS = 4
_STEPS = 18


def fit(
    rows: Array, excesses: Array, guess: Metric, warp: bool = True, mild: bool = False
) -> Process:
    """`guess` is the metric to expect before the results are seen.

    A `mild` warp does not spread out the best, for a search to which middling results matter too.
    """
    evidence = Evidence(rows, excesses, guess, warp, mild)
    if not excesses.any():
        kernel = evidence.kernel(evidence.start)
        return Process(kernel, rows, excesses, np.full(len(rows), kernel.noise))
    result = minimize(
        evidence.cost,
        evidence.start,
        jac=True,
        method="L-BFGS-B",
        bounds=evidence.bounds,
        options={"maxiter": _STEPS, "maxfun": 2 * _STEPS, "ftol": 3e-4, "maxcor": 20},
    )
    return evidence.process(result.x)


class Evidence:
    """How improbable a vector of parameters is, given the results.

    The vector has the knee, the noise, the trend, a stretch of all axes, one of each column, and
    the turns, each in deviations from its prior's mean. The process's own mean and variance are
    solved for exactly.
    """

    def __init__(
        self, rows: Array, excesses: Array, guess: Metric, warp: bool, mild: bool = False
    ) -> None:
        self._rows, self._excesses, self._guess, self._warp = rows, excesses, guess, warp
        self._guessed_places = guess.places(rows)
        self._mismatches = guess.mismatches(rows, rows)
        self._width = rows.shape[1]
        self._identity = np.eye(guess.numbers)
        may_turn = guess.numbers <= min(_MOST_TURNED_AXES, len(rows) / _ROWS_PER_TURNED_AXIS)
        self._turned = (self._identity == 0) & may_turn
        priors = [_HIGH_KNEE if mild else _KNEE, _NOISE, _TREND, _SHARED_STRETCH]
        priors += [_STRETCH] * self._width + [_TURN] * int(self._turned.sum())
        self._means, self._deviations, *marks = np.array(priors, dtype=float).T
        self.start, low, high = (marks - self._means) / self._deviations
        self.bounds = list(zip(low, high, strict=True))

    def kernel(self, parameters: Array) -> Kernel:
        return self._unpack(parameters)[0]

    def process(self, parameters: Array) -> Process:
        kernel, knee, _, _ = self._unpack(parameters)
        places = kernel.metric.places(self._rows)
        whiten = inverse_root(kernel.between(places, places, self._mismatches).values, kernel.noise)
        targets = self._warped(self._excesses, knee)
        mean, residuals, _ = _level(whiten, targets)
        scale = math.sqrt(residuals @ residuals / (len(targets) - 1))
        noises = np.full(len(targets), kernel.noise)
        return Process(kernel, self._rows, (targets - mean) / scale, noises)

    def cost(self, parameters: Array) -> tuple[float, Array]:
        """The negative logarithm of the posterior density, and its gradient."""
        kernel, knee, turn, stretches = self._unpack(parameters)
        numbers, freedom = len(turn), len(self._rows) - 1
        places = self._guessed_places @ (turn * stretches[:numbers])
        covariance = kernel.between(places, places, self._mismatches)
        whiten = inverse_root(covariance.values, kernel.noise)
        _, residuals, ones = _level(whiten, self._warped(self._excesses, knee))
        variance = residuals @ residuals / freedom
        weights, mean_weights = residuals @ whiten, ones @ whiten

        cost = parameters @ parameters + freedom * math.log(variance) + math.log(ones @ ones)
        cost = cost / 2 - np.log(whiten.diagonal()).sum()
        gradient = np.zeros(len(parameters))
        if self._warp:
            # The warp's Jacobian, without which squeezing the results would always look better.
            shifted, share = self._excesses + knee, freedom / len(self._rows)
            cost += share * np.log(shifted).sum()
            gradient[0] = (share * knee - weights * self._excesses / variance) @ (1 / shifted)

        solved = np.array([weights / math.sqrt(variance), mean_weights / math.sqrt(ones @ ones)])
        by_covariance = (whiten.T @ whiten - solved.T @ solved) / 2
        by_square = by_covariance * covariance.decay
        by_product = kernel.trend * by_covariance * covariance.products
        by_place = 4 * (by_square.sum(axis=1)[:, None] * places + (by_product - by_square) @ places)
        by_stretch = gradient[4 : 4 + self._width]
        by_stretch[:numbers] = (by_place * places).sum(axis=0)
        if len(self._mismatches):
            by_gap = np.einsum("cij,ij->c", self._mismatches, by_square)
            by_stretch[numbers:] = 2 * by_gap * kernel.metric.category_gaps
        by_turn = self._guessed_places.T @ by_place * stretches[:numbers]
        gradient[1] = kernel.noise * by_covariance.trace()
        gradient[2] = np.vdot(by_product, covariance.products)
        gradient[3] = by_stretch.sum()
        gradient[4 + self._width :] = by_turn[self._turned]
        return float(cost), parameters + gradient * self._deviations

    def _unpack(self, parameters: Array) -> tuple[Kernel, float, Array, Array]:
        guess, numbers = self._guess, self._guess.numbers
        values = self._means + parameters * self._deviations
        knee, noise, trend = map(math.exp, values[:3])
        stretches = np.exp(values[3] + values[4 : 4 + self._width])
        turn = self._identity.copy()
        turn[self._turned] = values[4 + self._width :]
        axes = guess.axes @ (turn * stretches[:numbers])
        metric = Metric(axes, guess.category_gaps * stretches[numbers:] ** 2, guess.origin)
        return Kernel(metric, trend, noise), knee, turn, stretches

    def _warped(self, excesses: Array, knee: float) -> Array:
        return np.log1p(excesses / knee) if self._warp else excesses


def _level(whiten: Array, targets: Array) -> tuple[float, Array, Array]:
    """The mean, in which a cluster of rows counts as few. Whitened, the residuals and all ones."""
    ones, white = whiten.sum(axis=1), whiten @ targets
    mean = float(ones @ white / (ones @ ones))
    return mean, white - mean * ones, ones
