"""The acquisition term for a time budget, which weighs a point's gain against its run time.

The gain is divided by a power of the predicted run time. The power cools from 1 to 0 as the time
passes, so cheap trials map the space and the last ones go to the best points whatever they cost.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from katib_suggestion._algorithms.auto.acquisition import ProbabilityOfFeasibility
from katib_suggestion._algorithms.auto.encoding import Array, Encoding
from katib_suggestion._algorithms.auto.fitting import fit
from katib_suggestion._algorithms.auto.gaussian_process import Surrogate
from katib_suggestion._algorithms.auto.regions import prior_metric
from katib_suggestion._batch import Batch

_LEAST_TRIALS = 3
_LATEST = 100
# In deviations: how much longer than predicted a trial is assumed to run, for its cost.
_PESSIMISM = 0.5


@dataclass(frozen=True)
class RunTimeCost:
    """A cost on the logarithm of the run time, and the chance to end before the deadline."""

    process: Surrogate
    weight: float
    # The time left, on the process's scale.
    limit: float

    def score(self, mean: Array, deviation: Array) -> tuple[Array, Array, Array]:
        in_time = ProbabilityOfFeasibility(self.process, self.limit)
        log_chance, by_mean, by_deviation = in_time.score(mean, deviation)
        return (
            log_chance - self.weight * (mean + _PESSIMISM * deviation),
            by_mean - self.weight,
            by_deviation - self.weight * _PESSIMISM,
        )

    def in_time(self, rows: Array) -> Array:
        """Return the rows that are likelier than not to end before the deadline."""
        return rows[self.process.predict(rows).mean <= self.limit]


def run_time_cost(batch: Batch[Any], encoding: Encoding) -> RunTimeCost | None:
    """Return the term, if there is a deadline and the full trainings so far differ in length."""
    if not (budget := batch.time_budget):
        return None
    timed = [t for t in batch.history.trials.values() if t.is_complete and t.seconds is not None]
    timed = timed[-_LATEST:]
    # A trial's times are whole seconds, so one may seem to take none.
    seconds = 1 + np.array([trial.seconds for trial in timed], dtype=float)
    if len(timed) < _LEAST_TRIALS or not np.ptp(seconds):
        return None
    logs = np.log(seconds / seconds.min())
    process = fit(encoding.trial_rows(timed), logs, prior_metric(encoding), warp=False)
    scale = np.ptp(logs) / np.ptp(process.targets)
    limit = process.targets.min() + math.log((1 + budget.left) / seconds.min()) / scale

    power = budget.left / budget.seconds
    if batch.max_trials:
        # Where the trials run out before the time does, saving time buys nothing.
        needed = (batch.max_trials - batch.first_number) * seconds.mean() / batch.parallel
        power *= np.clip(needed / (1 + budget.left) - 1, 0, 1)
    return RunTimeCost(process, power * scale, limit)
