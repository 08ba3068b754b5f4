"""Trials of an earlier Experiment, placed in a space that may have changed since."""

import math
from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice

from katib_suggestion._goal import Result
from katib_suggestion._history import BorrowedTrial
from katib_suggestion._space import INACTIVE, Space

_MOST_TRIALS = 1000
_LEAST_SHARE = 20
# In widths of a range. A trial that is farther out says nothing about what is inside.
_MOST_OVERSHOOT = 1


def share_of_trials(experiments: int) -> int:
    """How many trials each of so many earlier Experiments may lend."""
    return max(_MOST_TRIALS // experiments, _LEAST_SHARE)


def borrow(
    trials: Iterable[tuple[Mapping[str, str], Result]], space: Space, most: int
) -> list[BorrowedTrial]:
    """Those that can teach, best first. Of too many, the best half and a spread of the rest."""
    scored = [trial for trial in trials if not all(map(math.isnan, trial[1].losses))]
    if not scored:
        return []
    results = [result for _, result in scored]
    ranks = Ranks(results)
    # The best by any one objective come first.
    order = sorted(range(len(scored)), key=lambda at: (ranks.breaches[at], min(ranks.shares[at])))
    places = iter(order)
    best = (trial for at in places if (trial := _placed(*scored[at], space)))
    kept = list(islice(best, most // 2))
    others = list(places)
    spread = others[:: max(math.ceil(len(others) / (most - len(kept))), 1)]
    return kept + [trial for at in spread if (trial := _placed(*scored[at], space))]


class Ranks:
    """How the results of one Experiment compare, which no change of scale alters."""

    def __init__(self, results: Sequence[Result | BorrowedTrial]) -> None:
        # For each result: how many bounds it is known to be past,
        self.breaches = [sum(overrun > 0 for overrun in result.overruns) for result in results]
        # and by each objective that it has, the share of the others that are better.
        columns = zip(*(result.losses for result in results), strict=True)
        self.shares = list(zip(*map(_shares_better, columns), strict=True))


def _shares_better(losses: Sequence[float]) -> list[float]:
    """A result that lacks the loss counts as middling."""
    known = sorted(loss for loss in losses if not math.isnan(loss))
    return [0.5 if math.isnan(loss) else bisect_left(known, loss) / len(known) for loss in losses]


def _placed(values: Mapping[str, str], result: Result, space: Space) -> BorrowedTrial | None:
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
    return BorrowedTrial(tuple(point), tuple(quantiles), *result)
