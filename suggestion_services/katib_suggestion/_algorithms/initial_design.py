"""The initial design: the points that an algorithm tries before it has results to learn from.

They are random, or for `auto` spread evenly, unless there are prior trials of earlier Experiments.
Then the best of those runs again, and so do others that did well elsewhere in the space. Only their
order is trusted, and the algorithm sees their new results, so misleading ones cost no more than
these few trials.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import chain, takewhile
from random import Random
from typing import Any

from katib_api.algorithms.search import WARM_DESIGN_SIZE, SearchSpec
from katib_suggestion._algorithms.user_guess import user_guess
from katib_suggestion._batch import Batch
from katib_suggestion._dimensions import Dimension
from katib_suggestion._history import Outcome, PriorTrial
from katib_suggestion._prior_trials import Ranks
from katib_suggestion._space import INACTIVE, Point, Space

_MOST_PRIOR_POINTS = 20
# Each point may come from this much more of a source's trials, best first, up to a half.
_SHARE_PER_POINT = 0.2
_MOST_CANDIDATES = 50
_DRAWS = 8
_LONG_ROW = 3
_MOST_HALVINGS = 8
# As a share of a range.
_GUESS_RADIUS = 0.25


def add_points(batch: Batch[Any], spec: SearchSpec) -> None:
    """Add to the batch the points that are due and need no model."""
    history, space = batch.history, batch.space
    while not batch.complete and (best := _untried_prior_best(batch)):
        batch.add(best)
    while spec.escapes_failures and not batch.complete and (point := _after_failures(batch)):
        batch.add(point)
    size = spec.initial_design(batch.settings, len(space.dimensions), bool(history.prior_trials))

    def is_due() -> bool:
        return size is not None and (batch.next_number < size or not history.can_fit)

    while not batch.complete and (space.size == 1 or is_due()):
        is_planned = spec.plans_design and not history.prior_trials
        planned = (_near_guess(batch) or _spread_out(batch, size or 0)) if is_planned else None
        batch.add(planned or _next_point(batch))


def _after_failures(batch: Batch[Any]) -> Point | None:
    """Return a point that is likely to end a row of failures, if there is such a row.

    With no result yet it is far from all others. Else it is near the best, and nearer after each
    failure. So a long row means that the trainer is broken, whatever its values.
    """
    space, rng = batch.space, batch.rng("failures")
    ended = batch.history.with_outcome(Outcome.SCORED, Outcome.FAILED)
    row = len(list(takewhile(lambda trial: trial.outcome is Outcome.FAILED, reversed(ended))))
    if row < (1 if row == len(ended) else _LONG_ROW):
        return None
    if row == len(ended):
        taken = list(_taken(batch))[-_MOST_CANDIDATES:]
        drawn = filter(batch.allows, (space.draw(rng) for _ in range(_DRAWS)))
        return max(drawn, key=lambda point: _nearest_distance(point, taken, space), default=None)
    best, radius = min(ended, key=lambda trial: trial.loss).point, 0.5 ** min(row, _MOST_HALVINGS)
    return _near(best, radius, batch, rng)


def _near(centre: Point, radius: float, batch: Batch[Any], rng: Random) -> Point | None:
    """Return an allowed point in the centre's categories, with each number within `radius`."""
    space = batch.space

    def near(dimension: Dimension, index: int) -> int:
        if index == INACTIVE:
            return dimension.at_quantile(rng.random())
        moved = dimension.quantile(index) + rng.uniform(-radius, radius)
        return dimension.at_quantile(min(max(moved, 0), 1)) if dimension.ordered else index

    drawn_near = (space.pruned(map(near, space.dimensions, centre)) for _ in range(_DRAWS))
    return next(filter(batch.allows, drawn_near), None)


def _spread_out(batch: Batch[Any], size: int) -> Point | None:
    """Return the next point of a Latin hypercube. In the first, each number is in its middle."""
    number, strata, rng = batch.next_number, Random(batch.seed), batch.rng("design")
    if number >= size:
        return None
    quantiles = []
    for dimension in batch.space.dimensions:
        quantile = (strata.sample(range(size), size)[number] + rng.random()) / size
        quantiles.append(0.5 if number == 0 and dimension.ordered else quantile)
    point = batch.space.at_quantiles(quantiles)
    return point if batch.allows(point) else None


def _near_guess(batch: Batch[Any]) -> Point | None:
    """Return a point near the user's own values for every other trial, while they are trusted."""
    rng = batch.rng("guess")
    if batch.next_number % 2 or not (guess := user_guess(batch)):
        return None
    return _near(guess.point, _GUESS_RADIUS, batch, rng) if rng.random() < guess.trust else None


def _untried_prior_best(batch: Batch[Any]) -> Point | None:
    """Return an earlier Experiment's best point that no trial has had, however many have run."""
    for best, *_ in batch.history.prior_trials:
        if not any(_matches(point, best) for point in _taken(batch)):
            return _fill_missing([best], batch)[0]
    return None


def _next_point(batch: Batch[Any]) -> Point:
    """Return the design's next point. The batch must not be exhausted."""
    number, sources = batch.next_number, batch.history.prior_trials
    # After the first few points, every other one is random.
    prior_number = min(number, (number + WARM_DESIGN_SIZE) / 2)
    if not sources or prior_number % 1 or prior_number >= _MOST_PRIOR_POINTS:
        return batch.random_point()
    ranked = _best_first(sources[int(prior_number) % len(sources)], batch.rng("weights"))
    good = ranked[: 1 + math.ceil(min(prior_number * _SHARE_PER_POINT, 0.5) * len(ranked))]
    candidates = _fill_missing(good[:: math.ceil(len(good) / _MOST_CANDIDATES)], batch)
    if allowed := list(filter(batch.allows, candidates)):
        taken = list(_taken(batch))
        return max(allowed, key=lambda point: _nearest_distance(point, taken, batch.space))
    return batch.random_point()


def _taken(batch: Batch[Any]) -> Iterator[Point]:
    return chain((trial.point for trial in batch.history.trials.values()), batch.points)


def _best_first(trials: Sequence[PriorTrial], rng: Random) -> list[PriorTrial]:
    """Sort trials under random weights of the objectives, to reach all parts of the front."""
    ranks = Ranks(trials)
    weights = [rng.expovariate(1) for _ in trials[0].losses]

    def rank(index: int) -> tuple[int, float]:
        weighted = zip(weights, ranks.shares[index], strict=True)
        return ranks.violations[index], max(weight * share for weight, share in weighted)

    return [trials[index] for index in sorted(range(len(trials)), key=rank)]


def _fill_missing(trials: Sequence[PriorTrial], batch: Batch[Any]) -> list[Point]:
    """Return the trials' points, with random values for those that they lack.

    All share one draw, so that chance does not choose among them.
    """
    rng = batch.rng("opening")
    drawn = [dimension.at_quantile(rng.random()) for dimension in batch.space.dimensions]
    return [
        batch.space.pruned(drawn[axis] if i == INACTIVE else i for axis, i in enumerate(t.point))
        for t in trials
    ]


def _matches(point: Point, trial: PriorTrial) -> bool:
    pairs = zip(point, trial.point, strict=True)
    return all(ours == theirs or INACTIVE in (ours, theirs) for ours, theirs in pairs)


def _nearest_distance(point: Point, others: Sequence[Point], space: Space) -> float:
    """Return the squared distance to the nearest. Another category is a third of a range away."""

    def squared_distance(other: Point) -> float:
        return sum(
            (dimension.quantile(ours) - dimension.quantile(theirs)) ** 2
            if dimension.ordered
            else (ours != theirs) / 9
            for dimension, ours, theirs in zip(space.dimensions, point, other, strict=True)
            if INACTIVE not in (ours, theirs)
        )

    return min(map(squared_distance, others), default=0)
