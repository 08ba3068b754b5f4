"""The loop that both tree-structured Parzen estimators run in.

They split the trials into the few best and the rest, and propose what is likely under the first
and unlikely under the second. Failed and pending trials join the rest, which steers away from them.
"""

import math
from collections.abc import Iterator
from typing import Any, Protocol

from katib_suggestion._batch import Batch
from katib_suggestion._space import Point

_MOST_OBSERVATIONS = 1000
_MOST_PENDING = 200
_ATTEMPTS = 8


class Estimator(Protocol):
    def tell(self, point: Point, loss: float) -> None:
        """Add an observation. A point with an infinite loss never counts among the best."""

    def ask(self, candidates: int, seed: int) -> Point:
        """Return the most promising of so many draws."""


def propose_from(estimator: Estimator, batch: Batch[Any], candidates: int) -> Iterator[Point]:
    for trial in batch.history.observations(_MOST_OBSERVATIONS):
        estimator.tell(trial.point, trial.loss)
    for point in batch.pending(_MOST_PENDING):
        estimator.tell(point, math.inf)
    while True:
        point = _new_point(estimator, batch, candidates)
        yield point
        estimator.tell(point, math.inf)


def _new_point(estimator: Estimator, batch: Batch[Any], candidates: int) -> Point:
    rng = batch.rng("tpe")
    for attempt in range(_ATTEMPTS):
        # The best of many candidates is often a point already tried. The best of fewer strays
        # further from it, and still comes from the good region.
        point = estimator.ask(max(candidates >> attempt, 1), seed=rng.getrandbits(63))
        if batch.allows(point):
            return point
    return batch.random_point()
