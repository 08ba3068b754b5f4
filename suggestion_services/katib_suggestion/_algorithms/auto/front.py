"""The search for the front of several objectives, or for the best trial within constraints.

Each objective and each bound has a model of the whole space. A row is worth its expected gain times
its chance of being within the bounds.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from katib_suggestion._algorithms.auto.acquisition import Feasibility, Improvement, Term
from katib_suggestion._algorithms.auto.candidates import Aim, whole_space
from katib_suggestion._algorithms.auto.encoding import Array, Encoding
from katib_suggestion._algorithms.auto.fitting import fit
from katib_suggestion._algorithms.auto.hypervolume import HypervolumeGain
from katib_suggestion._algorithms.auto.process import Predictor
from katib_suggestion._algorithms.auto.transfer import Lenders
from katib_suggestion._algorithms.auto.views import MOST_ROWS, first_guess, representatives
from katib_suggestion._algorithms.auto.warping import Scale, excesses
from katib_suggestion._algorithms.dominance import fittest, is_on_front, results_of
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


class _Model(NamedTuple):
    process: Predictor
    scale: Scale


class FrontSearch:
    def __init__(
        self, encoding: Encoding, history: History, lenders: Lenders, failed: Array
    ) -> None:
        self._encoding, self._lenders, self._failed = encoding, lenders, failed
        self.is_informed = False
        self.importances = np.ones(encoding.width)
        self._rows, losses, overruns = _lessons(encoding, history)
        self._feasible = (overruns <= 0).all(axis=1)
        objectives = [excesses(values) for values in losses.T]
        self._objectives = [self._fit(at, values) for at, values in enumerate(objectives)]
        # A best value that several trials share is likely to be a floor, as an error of 0 is.
        self._hopes = np.array([1 / (values < _TIE).sum() ** 3 for values in objectives])
        # A bound that all have met by the same amount gives no cause to go anywhere.
        self._bounds = [
            self._fit_bound(at, values)
            for at, values in enumerate(overruns.T, len(self._objectives))
            if values.max() > min(values.min(), 0)
        ]

    def aims(self, number: int, pending: Array) -> Iterator[Aim]:
        """Pending trials are taken to give what is expected."""
        terms: list[Term] = []
        feasible = np.append(self._feasible, np.ones(len(pending), dtype=bool))
        for bound in self._bounds:
            expected = bound.process.predict(pending).mean
            terms.append(Feasibility(bound.process.assuming(pending, expected), bound.limit))
            feasible[len(self._rows) :] &= expected <= bound.limit
        # The rows have the best first, or else the nearest to feasible.
        anchors = self._rows[:_LEAST_ANCHORS]
        if feasible.any():
            gain, front = self._gain(pending, feasible)
            terms.append(gain)
            anchors = np.vstack([anchors, np.vstack([self._rows, pending])[feasible][front]])
        yield Aim(terms, whole_space(self._encoding, anchors))

    def _gain(self, pending: Array, feasible: NDArray[np.bool_]) -> tuple[Term, NDArray[np.bool_]]:
        """And which of the feasible rows are on the front."""
        processes, columns = [], []
        for process, scale in self._objectives:
            expected = process.predict(pending).mean
            processes.append(process.assuming(pending, expected))
            columns.append(scale.values(np.append(process.fitted[: len(self._rows)], expected)))
        values, scales = np.column_stack(columns), [model.scale for model in self._objectives]
        on_front = is_on_front(values[feasible])
        front = values[feasible][on_front]
        if len(processes) == 1:
            return Improvement(processes[0], scales[0].targets(front).min()), on_front
        margins = _MARGIN * (values.max(axis=0) - front.min(axis=0))
        limits = front.max(axis=0) + np.maximum(margins, _LEAST_MARGIN)
        return HypervolumeGain(processes, scales, front, limits, self._hopes), on_front

    def _fit(self, result: int, values: Array) -> _Model:
        informed = self._lenders.model(result, self._rows, values, mild=True)
        self.is_informed |= informed is not None
        process = informed or fit(
            self._rows, excesses(values), first_guess(self._encoding), mild=True
        )
        scale = Scale(values, process.targets)
        if len(self._failed):
            mean, deviation, *_ = process.predict(self._failed)
            process = process.assuming(self._failed, mean + _FAILURE_COST * deviation)
        return _Model(process, scale)

    def _fit_bound(self, result: int, overruns: Array) -> Feasibility:
        # A count that must be 0 is often just that, which is not half way to breaking the bound.
        past = overruns[overruns > 0]
        limit = past.min() / 2 if len(past) and (overruns == 0).sum() > 1 else 0
        values = excesses(np.append(overruns, limit))
        process, scale = self._fit(result, values[:-1])
        return Feasibility(process, scale.targets(values[-1:])[0])


def _lessons(encoding: Encoding, history: History) -> tuple[Array, Array, Array]:
    """Rows, losses and overruns of as many trials as the models can take, the best first."""
    scored = history.having(Outcome.SCORED)
    losses, overruns = results_of(scored)
    models = losses.shape[1] + overruns.shape[1]
    most = max(int(MOST_ROWS * min(_FULL_SIZE_MODELS / models, 1) ** 0.5), _LEAST_ROWS)
    best = fittest(losses, overruns, most // 2)
    latest = np.arange(len(scored))[-_LATEST:]
    places = np.append(best, np.setdiff1d(latest, best))
    rows = encoding.rows([scored[place].point for place in places])
    order = np.arange(len(rows), dtype=float)
    kept = np.sort(representatives(rows, order, first_guess(encoding), most))
    return rows[kept], losses[places[kept]], overruns[places[kept]]
