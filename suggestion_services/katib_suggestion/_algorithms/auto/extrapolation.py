"""Continues learning curves from rung to rung, with one Bayesian linear regression for each.

A curve's change up to the next rung is regressed on where it stands, on its last two changes and on
its hyperparameters, over the trials that got that far. No shape is assumed, so a warm-up or a late
drop of the learning rate is learnt like anything else. Trials are stopped only for what the
regressions see, so leaving out the stopped ones' futures biases nothing that is linear.

The priors were fitted to the tuning half of LCBench, and to small networks with and without a
warm-up. Few trials reach the later rungs, so each regression starts from the one before.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]

SAMPLES = 64

# The weights of a constant, the level, the last change and the one before it. The constant's
# deviation is in units of the noise, as are those of the hyperparameters' weights.
_MEANS = np.array([0, 0, 0, 0.15])
_DEVIATIONS = np.array([4, 0.2, 0.4, 0.25])
_HYPERPARAMETER_DEVIATION = 0.75
# How much of a weight carries over from the rung before.
_KEPT = np.array([0, 0, 0.75, 0.75])
_KEPT_BY_HYPERPARAMETERS = 0.5

# The noise's prior, as shares of this rung's changes, the last rung's noise and all values' range.
_NOISE_SHARES = np.array([0.15, 0.5, 0.04])
# That prior counts as this many trials.
_NOISE_PRIOR_TRIALS = 1
# A curve is less certain the faster it moves, and the farther behind it is.
_BY_SPEED = 0.5
_BY_LAG = 0.4


class _Regression(NamedTuple):
    weights: Array
    # Takes standard normal draws to the weights' errors.
    errors: Array
    noise: float


def sample_finals(curves: Array, hyperparameters: Array) -> Array:
    """Return draws of each curve's value at the last rung, with a row for each curve.

    A curve is a row of values, NaN from where it is unknown. Its first value must be known.
    `hyperparameters` are centred columns with a total variance of about 1. A column of the result
    is one possible future of all the curves, so what they share cancels out of a comparison.
    """
    count, rung_count = curves.shape
    width = len(_MEANS) + hyperparameters.shape[1]
    spread = float(np.nanstd(curves)) or 1.0
    means = np.append(_MEANS, np.zeros(width - len(_MEANS)))
    kept = np.append(_KEPT, np.full(width - len(_KEPT), _KEPT_BY_HYPERPARAMETERS))
    level = np.repeat(curves[:, :1], SAMPLES, axis=1)
    change = earlier_change = np.zeros_like(level)
    weights, noise = means, math.nan
    for rung in range(1, rung_count):
        passed = ~np.isnan(curves[:, rung])
        changes = curves[passed, rung] - level[passed, 0]
        peers = passed if passed.any() else ~passed
        typical = math.sqrt(np.mean(changes**2)) if passed.any() else noise if rung > 1 else spread
        scale = _NOISE_SHARES @ [typical, noise if rung > 1 else typical, spread]
        lag = level - level[peers, 0].min()
        inflation = np.sqrt(1 + (_BY_SPEED * change / scale) ** 2 + (_BY_LAG * lag / spread) ** 2)

        own = np.stack(
            [np.ones_like(level), level - level[peers, 0].mean(), change, earlier_change]
        )
        offsets = hyperparameters - hyperparameters[peers].mean(axis=0)
        deviations = np.append(
            _DEVIATIONS, np.full(width - len(_DEVIATIONS), _HYPERPARAMETER_DEVIATION * scale)
        )
        deviations[0] *= scale
        weights, errors, noise = _regress(
            np.hstack([own[:, passed, 0].T, offsets[passed]]) / inflation[passed, :1],
            changes / inflation[passed, 0],
            means + kept * (weights - means),
            deviations,
            scale,
        )

        # Fixed draws: a forecast depends on nothing but the curves, and does not flicker.
        half = np.random.default_rng(rung).standard_normal((width + count, SAMPLES // 2))
        draws = np.hstack([half, -half])
        drawn = weights[:, None] + errors @ draws[:width]
        step = (own * drawn[: len(own), None]).sum(axis=0) + offsets @ drawn[len(own) :]
        step = np.clip(step + noise * inflation * draws[width:], -3 * spread, 3 * spread)
        step[passed] = changes[:, None]
        level, change, earlier_change = level + step, step, change
    return level


def _regress(
    features: Array, targets: Array, means: Array, deviations: Array, prior_noise: float
) -> _Regression:
    """Return the posterior of the weights, and the noise that fits it."""
    scaled, unexplained = features * deviations, targets - features @ means
    strengths, directions = np.linalg.eigh(scaled.T @ scaled)
    strengths = np.maximum(strengths, 0)
    evidence = directions.T @ (scaled.T @ unexplained)
    noise = prior_noise
    for _ in range(2):
        shift = directions @ (evidence / (strengths + noise**2))
        squares = ((unexplained - scaled @ shift) ** 2).sum()
        freedom = len(targets) - (strengths / (strengths + noise**2)).sum()
        total = _NOISE_PRIOR_TRIALS * prior_noise**2 + squares
        noise = math.sqrt(total / (_NOISE_PRIOR_TRIALS + freedom))
    errors = deviations[:, None] * directions * (noise / np.sqrt(strengths + noise**2))
    return _Regression(means + deviations * shift, errors, noise)
