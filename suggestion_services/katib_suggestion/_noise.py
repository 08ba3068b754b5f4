"""Says when to look for noise in the results of a search that has no `noisy`, and looks."""

import math
from contextlib import suppress
from typing import Any

from katib_api.algorithms import SearchSpec
from katib_suggestion._batch import Batch
from katib_suggestion._history import History
from katib_suggestion._workers import Deadline, FitFailed, Workers

_FEWEST_RESULTS = 15
_MOST_RESULTS = 2000
# It looks again once there are this many times as many trials.
_GROWTH = 1.25
# Trials that took less in all are not worth the start of a worker.
_LEAST_SECONDS = 30


def look_for_noise(
    batch: Batch[Any], spec: SearchSpec, workers: Workers, deadline: Deadline
) -> float | None:
    """Return the noise's deviation if it is time to look: now and then, and at the last trial."""
    before, after = (math.log(n + 1, _GROWTH) // 1 for n in (batch.first_number, batch.next_number))
    if spec.is_scheduler or (before == after and batch.next_number != batch.max_trials):
        return None
    complete = [(name, t) for name, t in batch.history.trials.items() if t.is_complete]
    results = dict(complete[-_MOST_RESULTS:])
    is_worth_it = spec.needs_worker or sum(t.seconds or 0 for _, t in complete) >= _LEAST_SECONDS
    if len(results) < _FEWEST_RESULTS or not is_worth_it or not batch.space.ordered_axes:
        return None
    arguments = batch.space, History(results)
    with suppress(FitFailed):  # The batch's points matter more.
        generator = "_algorithms.noisy.scatter:fitted_noise"
        return max(workers.run("noise", generator, arguments, deadline), default=None)
    return None
