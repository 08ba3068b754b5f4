"""Decides whether a trial explores the whole space or refines the best, from the budget used."""

from enum import Enum, auto
from typing import Any

from katib_suggestion._batch import Batch

# As shares of the budget.
_OPENING = 0.5
_CLOSING = 0.85
# However large the budget, the opening has at most this many trials per active column and one
# more, and this many in all.
_OPENING_TRIALS = 4
_MOST_OPENING_TRIALS = 40


class Stage(Enum):
    # Every trial may go anywhere. A search that settles early is the one that ends badly.
    OPENING = auto()
    # One trial in three may.
    MIDDLE = auto()
    # None does, as there is no time left to follow up what it might find.
    CLOSING = auto()


def stage_of(batch: Batch[Any]) -> Stage:
    """Return the next point's stage. With no limit on trials or time, it is never the closing."""
    number, time = batch.next_number, batch.time_budget
    used = max(
        number / batch.max_trials if batch.max_trials else 0,
        1 - time.left / time.seconds if time else 0,
    )
    if used >= _CLOSING:
        return Stage.CLOSING
    if batch.space.is_tree:
        # A model of the whole knows little of each branch, and would only try their corners.
        return Stage.MIDDLE
    most = min(_OPENING_TRIALS * (batch.space.most_active + 1), _MOST_OPENING_TRIALS)
    return Stage.OPENING if used < _OPENING and number < most else Stage.MIDDLE
