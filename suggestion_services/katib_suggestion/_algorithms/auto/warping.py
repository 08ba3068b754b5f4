"""Puts losses on a scale that a Gaussian process can model."""

import numpy as np

from katib_suggestion._algorithms.auto.encoding import Array

_FENCE = 10


def normalized_gaps(losses: Array) -> Array:
    """Return how far each loss is above the best, the median gap being 1. Zeros if all are equal.

    An outlier such as 1e30 is compressed, or it would make all the others look the same.
    """
    # Halved, as the difference of two large doubles may overflow.
    above = losses / 2 - losses.min() / 2
    # A plateau counts once, however many trials lie on it.
    distinct = np.unique(above)[1:]
    if not len(distinct):
        return np.zeros(len(losses))
    typical, high = distinct[(len(distinct) - 1) // 2], distinct[(len(distinct) - 1) * 3 // 4]
    with np.errstate(divide="ignore"):
        logs = np.log(above) - np.log(typical)
    fence = np.log(_FENCE) + min(np.log(high) - np.log(typical), np.log(1e6))
    compressed: Array = np.exp(np.minimum(logs, fence)) * (1 + np.maximum(logs - fence, 0))
    return compressed


class Warp:
    """Converts between values and a model's targets for them, in lines through the known pairs."""

    def __init__(self, values: Array, targets: Array) -> None:
        self._targets, distinct = np.unique(targets, return_index=True)
        self._values = values[distinct]

    def targets(self, values: Array) -> Array:
        return _interpolated(values, self._values, self._targets)

    def values(self, targets: Array) -> Array:
        return _interpolated(targets, self._targets, self._values)


def _interpolated(at: Array, known: Array, images: Array) -> Array:
    """Interpolate, and past each end go on with the slope of the quarter of the pairs there."""
    if len(known) == 1:
        return np.asarray(at - known[0] + images[0])
    span = max(len(known) // 4, 1)
    first = (images[span] - images[0]) / (known[span] - known[0])
    last = (images[-1] - images[-1 - span]) / (known[-1] - known[-1 - span])
    beyond = first * np.minimum(at - known[0], 0) + last * np.maximum(at - known[-1], 0)
    return np.asarray(np.interp(at, known, images) + beyond)
