"""Spares a trial whose training has not got going yet, as under a warm-up of the learning rate.

Such a curve tells little of its end, and the model learns how little only from those that go on.
"""

import math
from collections.abc import Sequence
from typing import Literal

from katib_api.algorithms.learning_curve import rungs
from katib_suggestion._algorithms.auto.finals import Finals

# As a share of a full training, which is taken to have so many steps until one has ended.
_LONGEST_START = 0.4
_USUAL_LENGTH = 30
# So many slow starters are followed, or the second number once one of them has done well.
_FOLLOWED = 2
_FOLLOWED_IF_GOOD = 6
# One trial in so many has done well.
_GOOD = 12
# A curve has slowed down when its pace is below this share of its average.
_PACE = 0.8
# Changes below this share of a curve's distance from the best are taken for noise.
_NOISE = 0.1


def is_spared(name: str, finals: Finals) -> bool:
    """Return whether a running trial is a slow starter, of a kind that is too little known."""
    curve, ranked = finals.curves[name], finals.best_first
    best, reached = finals.loss(ranked[0]), len(curve.losses)
    if curve.steps >= _LONGEST_START * (finals.length or _USUAL_LENGTH):
        return False
    if not (start := _slow_start(curve.losses, best)):
        return False
    alike = {
        other
        for other, its in finals.curves.items()
        if len(its.losses) > reached and _slow_start(its.losses[:reached], best) == start
    }
    is_in_vain = alike.isdisjoint(ranked[: 1 + len(ranked) // _GOOD])
    return len(alike) < (_FOLLOWED if is_in_vain else _FOLLOWED_IF_GOOD)


def _slow_start(losses: Sequence[float], best: float) -> Literal["flat", "linear"] | None:
    """Return whether a curve, given at its rungs, is flat or has yet to slow down, or neither.

    Many ordinary curves begin as the second kind, and tell nothing of the first.
    """
    if not math.isfinite(sum(losses)):
        return None
    gain, noise = losses[0] - losses[-1], _NOISE * (losses[-1] - best)
    if abs(gain) < noise:
        return "flat"
    if len(losses) < 3 or gain <= 0:
        return None
    steps = list(rungs(2 ** len(losses)))[: len(losses)]
    recent = max(len(losses) - 3, 1)
    pace = (losses[recent] - losses[-1]) / (steps[-1] - steps[recent])
    return "linear" if _PACE * gain - pace * (steps[-1] - 1) < noise else None
