"""Spares a trial whose training has not got going yet, as under a warm-up of the learning rate.

Such a curve tells little of its end, and the model learns how little only from those that go on.
"""

import math
from collections.abc import Collection, Mapping

from katib_api.algorithms.learning_curve import rungs
from katib_suggestion._history import Curve

# Of a full training. No trial is spared beyond it.
_LONGEST_START = 0.4
# So many may be spared in vain. After that, a flat curve is taken for a dead one.
_MOST_IN_VAIN = 2
_ENOUGH = 6
# A curve has slowed down once its pace is below this share of its average, by enough to matter
# beside the second share of its distance from the leader.
_PACE = 0.8
_OF_DISTANCE = 0.1


def spared(
    curves: Mapping[str, Curve], ended: Collection[str], good: Collection[str], length: int, best: float
) -> set[str]:
    """Return the trials that are not to be judged yet.

    `ended` are those that have stopped training, `good` those with one of the better predictions,
    and `best` is the leader's loss.
    """
    found = set()
    for name, curve in curves.items():
        reached = len(curve.losses)
        if name in ended or curve.steps >= _LONGEST_START * length:
            continue
        if _is_starting(curve.losses, best):
            alike = {
                other
                for other, its in curves.items()
                if len(its.losses) > reached and _is_starting(its.losses[:reached], best)
            }
            if len(alike.intersection(ended)) < (_MOST_IN_VAIN if alike.isdisjoint(good) else _ENOUGH):
                found.add(name)
    return found


def _is_starting(losses: tuple[float, ...], best: float) -> bool:
    """Return whether a curve, given at its rungs, has yet to slow down."""
    if len(losses) < 3 or not math.isfinite(sum(losses)):
        return False
    steps = list(rungs(2 ** len(losses)))[: len(losses)]
    middle = max(len(losses) - 3, 1)
    pace = (losses[middle] - losses[-1]) / (steps[-1] - steps[middle])
    shortfall = _PACE * (losses[0] - losses[-1]) - pace * (steps[-1] - 1)
    return shortfall < _OF_DISTANCE * (losses[-1] - best) and losses[-1] - losses[0] < _OF_DISTANCE * (losses[-1] - best)
