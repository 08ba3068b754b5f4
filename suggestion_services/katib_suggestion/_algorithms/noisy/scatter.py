"""Finds the noise in the results of a search that has repeated no point.

A model takes whatever it cannot fit for noise, a rugged surface too. But the nearest trials on such
a surface agree better than the others do, which under noise they do not. Ripples that are finer
than the gaps between trials cannot be told from noise.
"""

from collections.abc import Iterator

import numpy as np

from katib_suggestion._algorithms.auto.encoding import Array
from katib_suggestion._algorithms.noisy.model import NoiseModel
from katib_suggestion._history import History
from katib_suggestion._space import Space

# Noise counts if it is at least this share of the gap from the best result to the third quartile,
_LEAST_SHARE = 0.07
# and so many of the nearest pairs of trials differ by this share of what it would make them.
_LEAST_DISAGREEMENT = {2: 0.25, 5: 0.6}
_PAIRS = max(_LEAST_DISAGREEMENT)
# No parameter parts a pair by more than this share of its range.
_NEAR = 0.25


def fitted_noise(space: Space, history: History) -> Iterator[float]:
    """Yield the deviation of a result near the best, or 0 if noise is small or is not evident."""
    model = NoiseModel(space, history)
    process = model.process
    best = process.fitted.min()
    deviation = float(np.ptp(model.warp.values(np.array([best, best + model.noise]))))
    losses = [trial.loss for trial in history.trials.values()]
    is_large = deviation >= _LEAST_SHARE * (np.quantile(losses, 0.75) - min(losses))
    residuals = (process.targets - process.fitted) / model.noise
    pairs = list(_nearest_pairs(process.rows))
    squares = [(residuals[one] - residuals[other]) ** 2 / 2 for one, other in pairs]
    is_evident = len(pairs) == _PAIRS and all(
        np.mean(squares[:count]) >= share**2 for count, share in _LEAST_DISAGREEMENT.items()
    )
    yield deviation if is_large and is_evident and np.isfinite(deviation) else 0.0


def _nearest_pairs(rows: Array) -> Iterator[tuple[int, int]]:
    """Yield the nearest pairs of rows that are near, each row at most once."""
    distances = np.array([np.abs(rows - row).max(axis=1) for row in rows])
    np.fill_diagonal(distances, np.inf)
    for _ in range(_PAIRS):
        pair = divmod(int(distances.argmin()), len(rows))
        if distances[pair] > _NEAR:
            return
        distances[pair, :] = distances[:, pair] = np.inf
        yield pair
