"""The points that a learner tries before it has results to learn from.

They are random, unless earlier Experiments lend trials. Then the best of those runs again, and so
do others that did well elsewhere in the space. Only their order is trusted, and the learner sees
what they give now, so misleading results cost no more than these few trials.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import chain
from random import Random
from typing import Any

from katib_api.algorithms.search import WARM_DESIGN_SIZE, SearchSpec
from katib_suggestion._batch import Batch
from katib_suggestion._borrowing import Ranks
from katib_suggestion._history import BorrowedTrial
from katib_suggestion._space import INACTIVE, Point, Space

_MOST_BORROWED_OPENINGS = 20
# Each opening may come from this much more of the lender's trials, best first, up to a half.
_WIDENING = 0.2
_MOST_CANDIDATES = 50


def is_in_initial_design(batch: Batch[Any], spec: SearchSpec) -> bool:
    """Return whether the next point is a random or prior one, which needs no model."""
    history = batch.history
    size = spec.initial_design(batch.settings, len(batch.space.dimensions), bool(history.borrowed))
    return size is not None and (batch.next_number < size or not history.can_teach)


def unrun_best(batch: Batch[Any]) -> Point | None:
    """A lender's best point, if no trial has had it. It is due whatever took the first places."""
    for best, *_ in batch.history.borrowed:
        if not any(_has(point, best) for point in _taken(batch)):
            return _completed([best], batch)[0]
    return None


def opening_point(batch: Batch[Any]) -> Point:
    """An allowed point. The batch must not be exhausted."""
    number, lenders = batch.next_number, batch.history.borrowed
    # After the first few points, every other one is random.
    turn = min(number, (number + WARM_DESIGN_SIZE) / 2)
    if not lenders or turn % 1 or turn >= _MOST_BORROWED_OPENINGS:
        return batch.random_point()
    ranked = _best_first(lenders[int(turn) % len(lenders)], batch.rng("weights"))
    good = ranked[: 1 + math.ceil(min(turn * _WIDENING, 0.5) * len(ranked))]
    candidates = _completed(good[:: math.ceil(len(good) / _MOST_CANDIDATES)], batch)
    if allowed := list(filter(batch.allows, candidates)):
        taken = list(_taken(batch))
        return max(allowed, key=lambda point: _gap(point, taken, batch.space))
    return batch.random_point()


def _taken(batch: Batch[Any]) -> Iterator[Point]:
    return chain((trial.point for trial in batch.history.trials.values()), batch.points)


def _best_first(trials: Sequence[BorrowedTrial], rng: Random) -> list[BorrowedTrial]:
    """Several objectives are weighed anew for each point, to reach all parts of the front."""
    ranks = Ranks(trials)
    weights = [rng.expovariate(1) for _ in trials[0].losses]

    def badness(at: int) -> tuple[int, float]:
        weighted = zip(weights, ranks.shares[at], strict=True)
        return ranks.breaches[at], max(weight * share for weight, share in weighted)

    return [trials[at] for at in sorted(range(len(trials)), key=badness)]


def _completed(trials: Sequence[BorrowedTrial], batch: Batch[Any]) -> list[Point]:
    """One draw stands in for all that they lack, so that chance does not choose among them."""
    rng = batch.rng("opening")
    drawn = [dimension.at_quantile(rng.random()) for dimension in batch.space.dimensions]
    return [
        batch.space.pruned(drawn[axis] if i == INACTIVE else i for axis, i in enumerate(t.point))
        for t in trials
    ]


def _has(point: Point, trial: BorrowedTrial) -> bool:
    pairs = zip(point, trial.point, strict=True)
    return all(ours == theirs or INACTIVE in (ours, theirs) for ours, theirs in pairs)


def _gap(point: Point, others: Sequence[Point], space: Space) -> float:
    """The squared distance to the nearest. Another category is as far as a third of a range."""

    def squared_distance(other: Point) -> float:
        return sum(
            (dimension.quantile(ours) - dimension.quantile(theirs)) ** 2
            if dimension.ordered
            else (ours != theirs) / 9
            for dimension, ours, theirs in zip(space.dimensions, point, other, strict=True)
            if INACTIVE not in (ours, theirs)
        )

    return min(map(squared_distance, others), default=0)
