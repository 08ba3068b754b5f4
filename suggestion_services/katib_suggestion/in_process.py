"""The algorithms for a caller in this process, which waits for each point, with no server.

Models are still fitted in workers. Here, they would change the caller's thread limits, warning
filters and logging, which belong to the whole process.
"""

import atexit
import math
import os
from collections.abc import Iterable, Sequence
from functools import cache

from katib_api.models.tuning import Algorithm, Objective
from katib_api.rpc import api_pb2, search_pb2
from katib_suggestion._early_stopping import auto
from katib_suggestion._early_stopping.policy import (
    Digest,
    as_losses,
    policy_for,
    strategy_for_losses,
)
from katib_suggestion._history import Curve, History, Trial
from katib_suggestion._messages import (
    read_curves,
    read_direction,
    read_objectives,
    read_prior_trials,
    read_search,
    read_trials,
    write_points,
    write_rules,
)
from katib_suggestion._noise import look_for_noise
from katib_suggestion._space import Point
from katib_suggestion._workers import Deadline, FitFailed, WorkerPool

__all__ = ["FitFailed", "InProcessSearch", "InProcessStopping", "forecast"]

_NO_DEADLINE = Deadline(math.inf, math.inf, lambda: True)


class InProcessSearch:
    """One Experiment's search. It reads the request once, and keeps the history."""

    def __init__(self, request: search_pb2.SuggestRequest) -> None:
        self._search, self._objectives = read_search(request), read_objectives(request)
        self._allow_duplicates = request.allow_duplicates
        self._wants_noise = request.wants_noise
        self._priors = read_prior_trials(request.borrowed, self._search.space, self._objectives)
        # Changed in place: `History.updated` makes a copy, which takes longer with each trial.
        self._trials: dict[str, Trial] = {}
        self._tried: set[Point] = set()
        self._direction = read_direction(request.experiment.spec.objective)
        self._curves: dict[str, Curve] = {}

    def update(
        self, trials: Iterable[api_pb2.Trial], curves: Iterable[search_pb2.Curve] = ()
    ) -> None:
        """Take in the trials and curves that are new or have changed."""
        self._curves |= read_curves(curves, self._direction)
        changes = read_trials(trials, self._search.space, self._objectives)
        self._trials |= changes
        self._tried |= {trial.point for trial in changes.values() if trial.exact}

    def suggest(self, elapsed_seconds: float = 0) -> search_pb2.SuggestReply:
        """Return the next point, or why there is none. Raises FitFailed."""
        history = History(self._trials, self._tried, self._priors, self._curves)
        batch = self._search.batch(history, 1, self._allow_duplicates)
        if budget := batch.time_budget:
            batch.time_budget = budget._replace(left=max(budget.seconds - elapsed_seconds, 0))
        workers, noise = _workers_of(os.getpid()), None
        status = self._search.fill(batch, workers, _NO_DEADLINE)
        if self._wants_noise:
            noise = look_for_noise(batch, self._search.spec, workers, _NO_DEADLINE)
        return search_pb2.SuggestReply(
            points=write_points(batch),
            exhausted=status.exhausted,
            awaiting=status.awaiting,
            noise=noise,
        )


def forecast(request: search_pb2.ForecastRequest) -> search_pb2.ForecastReply:
    """Return the verdicts of the early stopping `auto`. Raises FitFailed."""
    return auto.forecast(request, _workers_of(os.getpid()), _NO_DEADLINE)


@cache
def _workers_of(_pid: int) -> WorkerPool:
    """Return the pool that a process's searches share. A forked child needs its own."""
    workers = WorkerPool()
    atexit.register(workers.close)
    return workers


class InProcessStopping:
    """One Experiment's early-stopping rules, from the curves that its caller passes in."""

    def __init__(self, algorithm: Algorithm, objective: Objective) -> None:
        self._metric = objective.objective_metric_name
        self._maximize = objective.type == "maximize"
        strategy = strategy_for_losses(objective.strategy(self._metric), maximize=self._maximize)
        self._policy = policy_for(algorithm, strategy)
        self._digests: dict[str, Digest] = {}

    def counts(self, state: str) -> bool:
        """Tell whether trials in that state count towards the rules."""
        return getattr(api_pb2.TrialStatus, state.upper(), None) in self._policy.counted

    def update(self, trial: str, curve: Sequence[float]) -> None:
        self._digests[trial] = self._policy.digest(as_losses(curve, maximize=self._maximize))

    def rules(self, trials: Iterable[str]) -> api_pb2.GetEarlyStoppingRulesReply:
        """Return the rules that follow from the curves of these trials."""
        cut_offs = self._policy.cut_offs([self._digests[trial] for trial in trials])
        return write_rules(self._metric, cut_offs, maximize=self._maximize)
