"""The best of the user's initial trials, and how far the results so far bear it out.

It shapes only the initial design. As a factor on the acquisition function, as in piBO, it held back
exploration, and added to the regret even of good guesses.
"""

from typing import Any, NamedTuple

from katib_suggestion._batch import Batch
from katib_suggestion._history import Outcome, Trial
from katib_suggestion._space import Point


class Guess(NamedTuple):
    point: Point
    # It is 1 until another trial does better, and 0 once half of them have.
    trust: float


def user_guess(batch: Batch[Any]) -> Guess | None:
    """Return the guess, unless there is none or it has failed or proved poor."""
    points = batch.initial_points
    if not points:
        return None
    ended = batch.history.with_outcome(Outcome.SCORED, Outcome.FAILED)
    own = [trial for trial in ended if trial.point in points]
    if not own:
        return Guess(points[0], 1)
    best = min(own, key=_rank)
    if best.outcome is Outcome.FAILED:
        return None
    trust = 1 - 2 * sum(_rank(trial) < _rank(best) for trial in ended) / len(ended)
    return Guess(best.point, trust) if trust > 0 else None


def _rank(trial: Trial) -> tuple[bool, bool, float]:
    return trial.outcome is Outcome.FAILED, not trial.is_feasible, trial.loss
