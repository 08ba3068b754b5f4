"""An Experiment's trials grouped by their values, with each group's estimate of the objective."""

import math
from collections.abc import Callable

from katib_api.kube.conditions import FAILED, SUCCEEDED
from katib_api.models.job_fields import value_at
from katib_api.models.repeats import Estimate, is_repeat
from katib_api.models.values import as_number
from katib_api.results.leaderboard import Leaderboard, Sample
from katib_api.results.trial_state import METRICS_UNAVAILABLE, SortKey, TrialState

Values = tuple[tuple[str, str | float], ...]

_MOST_NAMES = 20


class PointIndex:
    """The part of a TrialIndex that knows which trials had the same values.

    A trial that was stopped early or killed is left out, as it says little about its point.
    """

    def __init__(
        self, trial_named: Callable[[str], TrialState], ranges: frozenset[str], *, lowest: bool
    ) -> None:
        """`ranges` names the parameters that have a range, and no list."""
        self._trial_named = trial_named
        self.ranges = ranges
        self.lowest = lowest
        self._board = Leaderboard[Values, SortKey]()

    def add(self, trial: TrialState) -> None:
        if _counts(trial):
            score = trial.score if trial.is_result else None
            loss = score if self.lowest or score is None else -score
            self._board.add(self._values(trial), trial.sort_key, loss)

    def remove(self, trial: TrialState) -> None:
        if _counts(trial):
            self._board.remove(self._values(trial), trial.sort_key)

    def noise(self) -> float | None:
        return self._board.noise()

    def best(self) -> TrialState | None:
        """Return the trial that stands for the point with the best estimate."""
        leader = self._board.leader()
        return None if leader is None else self._best_trial(leader)

    def leaders(self, singles: int) -> list[TrialState]:
        """Return the trial that stands for each repeated point, and for the best of the others."""
        return [*map(self._best_trial, (*self._board.repeated, *self._board.best_singles(singles)))]

    def results_like(self, trial: TrialState) -> list[TrialState]:
        """Return the trials that have a full result with this one's values, in order."""
        return self._results(self._values(trial))

    def estimate(self, trial: TrialState) -> Estimate | None:
        """Return what the trials with this one's values have shown, if one has a full result."""
        if not (results := self.results_like(trial)):
            return None
        sample = Sample.of(each.score or 0.0 for each in results)
        repeats = Sample.of(each.score or 0.0 for each in results if is_repeat(each.object))
        error = sample.standard_error
        return Estimate(
            mean=sample.mean,
            standard_error=error if error is not None and math.isfinite(error) else None,
            count=sample.count,
            mean_of_repeats=repeats.mean if 0 < repeats.count < sample.count else None,
            failed=self._board.failures(self._values(trial)) or None,
            trials=[each.name for each in results[:_MOST_NAMES]],
        )

    def estimates(self) -> dict[str, Estimate | None]:
        """Return, by the name of each trial with a full result, the estimate of its point."""
        by_name: dict[str, Estimate | None] = {}
        for results in filter(None, map(self._results, self._board.points)):
            by_name |= dict.fromkeys((each.name for each in results), self.estimate(results[0]))
        return by_name

    def _values(self, trial: TrialState) -> Values:
        """Return a range's values as numbers: a repeat has 0.0 for an added default of 0."""
        return tuple(
            (name, text if name not in self.ranges or (n := as_number(text)) is None else n)
            for name, text in sorted(trial.assignments.items())
        )

    def _results(self, point: Values) -> list[TrialState]:
        losses = sorted(self._board.losses(point).items())
        return [self._trial_named(name) for (*_, name), loss in losses if loss is not None]

    def _best_trial(self, point: Values) -> TrialState:
        """Return the point's trial whose model the user would take: the best that has its files."""
        losses = self._board.losses(point)

        def rank(trial: TrialState) -> tuple[bool, float]:
            is_pruned = value_at(trial.object, "status", "files", "state") == "Pruned"
            return is_pruned, losses[trial.sort_key] or 0.0

        return min(self._results(point), key=rank)


def _counts(trial: TrialState) -> bool:
    return trial.state in (SUCCEEDED, FAILED, METRICS_UNAVAILABLE)
