"""Continues learning curves from rung to rung, with one Bayesian linear regression for each.

A curve's slope up to the next rung is regressed on where it stands, on its last two slopes and on
its hyperparameters, over the trials that got that far. Slopes are by the logarithm of the step. No
shape is assumed, so a warm-up or a late drop of the learning rate is learnt like anything else.

Few trials reach the later rungs, so each regression starts from the one before. The priors were
fitted to the tuning half of LCBench, and to small networks with and without a warm-up.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from katib_suggestion._algorithms.auto.encoding import Array

_DRAWS = 64

# The weights of a constant, the level, the last slope and the one before it. The constant's
# deviation is in units of the noise's prior, as is that of each hyperparameter's weight.
_MEANS = np.array([0, 0, 0.6, 0.1])
_DEVIATIONS = np.array([4, 0.1, 0.4, 0.2])
_POINT_DEVIATION = 1.5
# How much of a weight's distance from its mean carries over from the rung before.
_KEPT = np.array([0, 0.5, 0.75, 0.75])
_POINT_KEPT = 0.75
# The slopes up to this rung follow no earlier one: a first report may even precede all training.
_ERRATIC_RUNGS = 2

# The noise's prior, as shares of this rung's slopes, the last rung's noise and all values' spread.
_NOISE_SHARES = np.array([0.15, 0.4, 0.03])
# A curve is less certain the faster it moves, and the farther behind it is.
_BY_SPEED = 0.2
_BY_LAG = 0.4


class _Regression(NamedTuple):
    weights: Array
    # Takes standard normal draws to the weights' errors.
    errors: Array
    noise: float


def draw_finals(curves: Array, steps: Sequence[int], points: Array) -> Array:
    """Return draws of each curve's value at the last step, with a row for each curve.

    A curve is a row of values at the steps, NaN from where it is unknown, which is never the first.
    A row of `points` has the features of its hyperparameters. A column of the result is one future
    of all the curves, so the doubt that they share cancels out of a comparison.
    """
    features = points.shape[1]
    means = np.append(_MEANS, np.zeros(features))
    kept = np.append(_KEPT, np.full(features, _POINT_KEPT))
    spread = float(np.nanstd(curves)) or 1.0
    level = np.repeat(curves[:, :1], _DRAWS, axis=1)
    slope = earlier_slope = np.zeros_like(level)
    weights, noise = means, 0.0
    # In units of the usual distance between rungs.
    for rung, stride in enumerate(2 * np.diff(np.log2(steps)), 1):
        passed = ~np.isnan(curves[:, rung])
        slopes = (curves[passed, rung] - level[passed, 0]) / stride
        peers = passed if passed.any() else ~passed
        typical = math.sqrt(np.mean(slopes**2)) if passed.any() else noise or spread
        scale = _NOISE_SHARES @ [typical, noise or typical, spread]
        lag = level - level[peers, 0].min()
        doubt = np.sqrt(1 + (_BY_SPEED * slope / scale) ** 2 + (_BY_LAG * lag / spread) ** 2)

        own = np.stack([np.ones_like(level), level - level[peers, 0].mean(), slope, earlier_slope])
        offsets = points - points[peers].mean(axis=0)
        deviations = np.append(_DEVIATIONS, np.full(features, _POINT_DEVIATION * scale))
        deviations[0] *= scale
        weights, errors, noise = _regress(
            np.hstack([own[:, passed, 0].T, offsets[passed]]) / doubt[passed, :1],
            slopes / doubt[passed, 0],
            (means + kept * (weights - means)) * (rung > _ERRATIC_RUNGS),
            deviations,
            scale,
        )

        # The draws are fixed, so that a forecast depends on nothing but the curves.
        half = np.random.default_rng(rung).standard_normal((len(means) + len(level), _DRAWS // 2))
        of_weights, of_noise = np.split(np.hstack([half, -half]), [len(means)])
        drawn = weights[:, None] + errors @ of_weights
        expected = (own * drawn[: len(own), None]).sum(axis=0) + offsets @ drawn[len(own) :]
        earlier_slope = slope
        slope = np.clip(expected + noise * doubt * of_noise, -3 * spread, 3 * spread)
        slope[passed] = slopes[:, None]
        level = level + slope * stride
    return level


def _regress(
    features: Array, targets: Array, means: Array, deviations: Array, prior_noise: float
) -> _Regression:
    """Return the weights' posterior, and the noise that fits it. Its prior counts as one target."""
    scaled, unexplained = features * deviations, targets - features @ means
    strengths, directions = np.linalg.eigh(scaled.T @ scaled)
    strengths = np.maximum(strengths, 0)
    evidence = directions.T @ (scaled.T @ unexplained)
    noise = prior_noise
    for _ in range(2):
        shift = directions @ (evidence / (strengths + noise**2))
        squares = ((unexplained - scaled @ shift) ** 2).sum()
        freedom = len(targets) - (strengths / (strengths + noise**2)).sum()
        noise = math.sqrt((prior_noise**2 + squares) / (1 + freedom))
    errors = deviations[:, None] * directions * (noise / np.sqrt(strengths + noise**2))
    return _Regression(means + deviations * shift, errors, noise)
