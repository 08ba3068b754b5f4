"""Selects an earlier Experiment's trials for a warm start, and maps them into this space."""

import math
from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice

from katib_suggestion._history import PriorTrial
from katib_suggestion._objectives import Result
from katib_suggestion._space import INACTIVE, Space

_MOST_TRIALS = 1000
_LEAST_PER_SOURCE = 20
# In widths of a range. A trial that is farther out says nothing about what is inside.
_MOST_OVERSHOOT = 1


def max_trials_per_source(experiments: int) -> int:
    """Return how many trials to keep of each of so many earlier Experiments."""
    return max(_MOST_TRIALS // experiments, _LEAST_PER_SOURCE)


def select_prior_trials(
    trials: Iterable[tuple[Mapping[str, str], Result]], space: Space, most: int
) -> list[PriorTrial]:
    """Return the trials that have a result and fit the space, the best first.

    Of more than `most`, keep the best half and an even sample of the rest.
    """
    scored = [trial for trial in trials if not all(map(math.isnan, trial[1].losses))]
    if not scored:
        return []
    results = [result for _, result in scored]
    ranks = Ranks(results)
    # The best by any one objective come first.
    order = sorted(
        range(len(scored)), key=lambda index: (ranks.violations[index], min(ranks.shares[index]))
    )
    indices = iter(order)
    best = (trial for index in indices if (trial := _map_to_space(*scored[index], space)))
    kept = list(islice(best, most // 2))
    others = list(indices)
    spread = others[:: max(math.ceil(len(others) / (most - len(kept))), 1)]
    return kept + [trial for index in spread if (trial := _map_to_space(*scored[index], space))]


class Ranks:
    """The ranks of one Experiment's results, which do not depend on their scale."""

    def __init__(self, results: Sequence[Result | PriorTrial]) -> None:
        # For each result: how many bounds it is known to be past,
        self.violations = [
            sum(value > 0 for value in result.constraint_values) for result in results
        ]
        # and by each objective that it has, the share of the others that are better.
        columns = zip(*(result.losses for result in results), strict=True)
        self.shares = list(zip(*map(_shares_better, columns), strict=True))


def _shares_better(losses: Sequence[float]) -> list[float]:
    """Return for each loss the share of the losses that are lower, or 0.5 for NaN."""
    known = sorted(loss for loss in losses if not math.isnan(loss))
    return [0.5 if math.isnan(loss) else bisect_left(known, loss) / len(known) for loss in losses]


def _map_to_space(values: Mapping[str, str], result: Result, space: Space) -> PriorTrial | None:
    point, quantiles = [INACTIVE] * len(space.names), [math.nan] * len(space.names)
    inactive = set()
    for axis, (name, dimension) in enumerate(zip(space.names, space.dimensions, strict=True)):
        # Under a parent that the trial lacks, a value is taken to have been active.
        if (condition := space.conditions.get(axis)) and (
            condition.parent in inactive
            or (point[condition.parent] != INACTIVE and not space.is_active(axis, point))
        ):
            inactive.add(axis)
        elif name in values and (location := dimension.locate(values[name])):
            point[axis], quantiles[axis] = location
            if dimension.size > 1 and abs(location.quantile - 0.5) > 0.5 + _MOST_OVERSHOOT:
                return None
    if all(index == INACTIVE for index in point):
        return None
    return PriorTrial(tuple(point), tuple(quantiles), *result)
