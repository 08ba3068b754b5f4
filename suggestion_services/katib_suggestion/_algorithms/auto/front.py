"""The search for the Pareto front of several objectives, or the best trial within constraints.

Each objective and each bound has a model of the whole space. A row's score is its expected gain
times its probability of being within the bounds.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from katib_suggestion._algorithms.auto.acquisition import (
    ExpectedImprovement,
    ProbabilityOfFeasibility,
    Term,
)
from katib_suggestion._algorithms.auto.candidates import Subproblem, whole_space
from katib_suggestion._algorithms.auto.encoding import Array, Encoding
from katib_suggestion._algorithms.auto.fitting import fit
from katib_suggestion._algorithms.auto.gaussian_process import Surrogate
from katib_suggestion._algorithms.auto.hypervolume import ExpectedHypervolumeImprovement
from katib_suggestion._algorithms.auto.regions import MOST_ROWS, prior_metric, select_subset
from katib_suggestion._algorithms.auto.schedule import Stage
from katib_suggestion._algorithms.auto.transfer import SourceTasks
from katib_suggestion._algorithms.auto.warping import Warp, normalized_gaps
from katib_suggestion._algorithms.dominance import is_on_front, results_of, select_best
from katib_suggestion._history import History, Outcome

_LATEST = 2000
# With more models than this, each takes fewer rows, so that they cost about the same in all.
_FULL_SIZE_MODELS = 4
_LEAST_ROWS = 40
_LEAST_ANCHORS = 5
# How far past the front's worst value a gain still counts, as a share of all the trials' range.
_MARGIN = 0.3
_LEAST_MARGIN = 0.01
_TIE = 1e-6
# In deviations: how much worse than expected a failed trial is taken to have been.
_FAILURE_COST = 2


class FrontSearch:
    def __init__(
        self, encoding: Encoding, history: History, sources: SourceTasks, failed: Array
    ) -> None:
        self._encoding, self._sources, self._failed = encoding, sources, failed
        self.uses_prior_trials = False
        self.importances = np.ones(encoding.width)
        self._rows, losses, constraint_values = _observations(encoding, history)
        self._feasible = (constraint_values <= 0).all(axis=1)
        objectives = [normalized_gaps(values) for values in losses.T]
        self._objectives = [self._fit(at, values) for at, values in enumerate(objectives)]
        # A best value that several trials share is likely to be a floor, as an error of 0 is.
        self._weights = np.array([1 / (values < _TIE).sum() ** 3 for values in objectives])
        # A bound that all have met by the same amount gives no cause to go anywhere.
        self._bounds = [
            self._fit_bound(at, values)
            for at, values in enumerate(constraint_values.T, len(self._objectives))
            if values.max() > min(values.min(), 0)
        ]

    def subproblems(
        self, number: int, stage: Stage, pending: Array, rng: np.random.Generator
    ) -> Iterator[Subproblem]:
        """Yield what to maximise. Pending trials are taken to give their posterior mean."""
        terms: list[Term] = []
        feasible = np.append(self._feasible, np.ones(len(pending), dtype=bool))
        for bound in self._bounds:
            expected = bound.process.predict(pending).mean
            process = bound.process.conditioned_on(pending, expected)
            terms.append(ProbabilityOfFeasibility(process, bound.limit))
            feasible[len(self._rows) :] &= expected <= bound.limit
        # The rows have the best first, or else the nearest to feasible.
        anchors = self._rows[:_LEAST_ANCHORS]
        if feasible.any():
            gain, front = self._gain(pending, feasible)
            terms.append(gain)
            anchors = np.vstack([anchors, np.vstack([self._rows, pending])[feasible][front]])
        yield Subproblem(terms, whole_space(self._encoding, self._encoding.inside(anchors)))

    def _gain(self, pending: Array, feasible: NDArray[np.bool_]) -> tuple[Term, NDArray[np.bool_]]:
        """Return the improvement term, and which of the feasible rows are on the front."""
        processes, columns = [], []
        for process, warp in self._objectives:
            expected = process.predict(pending).mean
            processes.append(process.conditioned_on(pending, expected))
            columns.append(warp.values(np.append(process.fitted[: len(self._rows)], expected)))
        values, warps = np.column_stack(columns), [warp for _, warp in self._objectives]
        on_front = is_on_front(values[feasible])
        front = values[feasible][on_front]
        if len(processes) == 1:
            return ExpectedImprovement(processes[0], warps[0].targets(front).min()), on_front
        margins = _MARGIN * (values.max(axis=0) - front.min(axis=0))
        limits = front.max(axis=0) + np.maximum(margins, _LEAST_MARGIN)
        gain = ExpectedHypervolumeImprovement(processes, warps, front, limits, self._weights)
        return gain, on_front

    def _fit(self, result: int, values: Array) -> tuple[Surrogate, Warp]:
        transfer = self._sources.model(result, self._rows, values, mild=True)
        self.uses_prior_trials |= transfer is not None
        process = transfer or fit(
            self._rows, normalized_gaps(values), prior_metric(self._encoding), mild=True
        )
        warp = Warp(values, process.targets)
        if len(self._failed):
            mean, deviation, *_ = process.predict(self._failed)
            process = process.conditioned_on(self._failed, mean + _FAILURE_COST * deviation)
        return process, warp

    def _fit_bound(self, result: int, constraint_values: Array) -> ProbabilityOfFeasibility:
        # A count that must be 0 is often just that, which is not half way to breaking the bound.
        past = constraint_values[constraint_values > 0]
        limit = past.min() / 2 if len(past) and (constraint_values == 0).sum() > 1 else 0
        values = normalized_gaps(np.append(constraint_values, limit))
        process, warp = self._fit(result, values[:-1])
        return ProbabilityOfFeasibility(process, warp.targets(values[-1:])[0])


def _observations(encoding: Encoding, history: History) -> tuple[Array, Array, Array]:
    """Return the rows, losses and constraint values of the trials to model, the best first."""
    scored = history.with_outcome(Outcome.SCORED)
    losses, constraint_values = results_of(scored)
    models = losses.shape[1] + constraint_values.shape[1]
    most = max(int(MOST_ROWS * min(_FULL_SIZE_MODELS / models, 1) ** 0.5), _LEAST_ROWS)
    best = select_best(losses, constraint_values, most // 2)
    latest = np.arange(len(scored))[-_LATEST:]
    indices = np.append(best, np.setdiff1d(latest, best))
    rows = encoding.trial_rows([scored[index] for index in indices])
    order = np.arange(len(rows), dtype=float)
    kept = np.sort(select_subset(rows, order, prior_metric(encoding), most))
    return rows[kept], losses[indices[kept]], constraint_values[indices[kept]]
