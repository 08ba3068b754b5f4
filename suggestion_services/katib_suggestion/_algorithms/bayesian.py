"""Bayesian optimisation with scikit-optimize's models and acquisition functions.

The loop is ours. `skopt.Optimizer` fits from scratch for each point of a batch, scores points that
lie between steps, answers a repeat with a random point that may be another repeat, and rejects its
own GBRT model under scikit-learn 1.9.
"""

import math
from collections.abc import Iterator, Sequence
from random import Random
from types import SimpleNamespace
from typing import Any

import numpy as np
from scipy.optimize import minimize
from skopt.acquisition import _gaussian_acquisition, gaussian_acquisition_1D

from katib_api.algorithms.search import BayesianSettings
from katib_suggestion._algorithms.surrogates import (
    Array,
    Features,
    far_from_pending,
    fit,
    ranked_losses,
    standard_losses,
    with_pending,
)
from katib_suggestion._batch import Batch
from katib_suggestion._history import Outcome, Trial
from katib_suggestion._space import Point

_MOST_PENDING = 100
_CANDIDATES = 1500
_LBFGS_STARTS = 3
_HEDGED = ("EI", "LCB", "PI")


def propose(batch: Batch[BayesianSettings]) -> Iterator[Point]:
    search = _Search(batch)
    while True:
        yield search.next_point()


class _Search:
    """One fit, from which all the points of a batch are chosen."""

    def __init__(self, batch: Batch[BayesianSettings]) -> None:
        self._batch = batch
        self._features = Features(batch.space)
        kind = batch.settings.base_estimator
        observations = batch.history.observations(_most_observations(kind, self._features.width))
        rng = batch.rng("fit")

        losses = standard_losses(observations) if kind == "GP" else ranked_losses(observations)
        self._best_loss = losses.min()
        self._objective = fit(kind, self._rows(observations), losses, rng.getrandbits(31))
        self._duration = self._fit_duration(observations, rng)
        self._candidates = _candidates(batch, observations, rng)
        self._candidate_rows = self._features.rows(self._candidates)

    def next_point(self) -> Point:
        batch = self._batch
        indices = np.flatnonzero([batch.allows(point) for point in self._candidates])
        if not len(indices):
            return batch.random_point()

        model, pending = self._objective, self._features.rows(batch.pending(_MOST_PENDING))
        if batch.settings.base_estimator == "GP":
            model = with_pending(model, pending)
        else:
            # Trees cannot take in a guessed result without another fit.
            indices = indices[far_from_pending(self._candidate_rows[indices], pending)]
        points, rows = [self._candidates[index] for index in indices], self._candidate_rows[indices]

        function = batch.settings.acq_func
        if function == "gp_hedge":
            acquisition = _hedge(model, self._best_loss, rows, batch.rng("hedge"))
        elif self._duration is not None:
            both = SimpleNamespace(estimators_=(model, self._duration))
            acquisition = _Acquisition(function, both, self._best_loss)
        else:
            acquisition = _Acquisition(function.removesuffix("ps"), model, self._best_loss)

        finalists = [points[index] for index in acquisition.ranking(rows)[:_LBFGS_STARTS]]
        if self._uses_gradients:
            refined = [self._refine(point, acquisition) for point in finalists]
            finalists += filter(batch.allows, refined)
        return finalists[acquisition.ranking(self._features.rows(finalists))[0]]

    @property
    def _uses_gradients(self) -> bool:
        settings = self._batch.settings
        asked = settings.base_estimator == "GP" and settings.acq_optimizer != "sampling"
        return asked and self._features.ordered_width > 0

    def _refine(self, point: Point, acquisition: "_Acquisition") -> Point:
        [row] = self._features.rows([point])
        ordered = self._features.ordered_width
        bounds = [(0, 1)] * ordered + [(fixed, fixed) for fixed in row[ordered:]]
        result = minimize(
            acquisition.cost_and_gradient,
            row,
            jac=True,
            method="L-BFGS-B",
            bounds=bounds,
            options={"maxiter": 20, "maxfun": 50},
        )
        return self._features.moved(point, result.x) if np.isfinite(result.x).all() else point

    def _fit_duration(self, observations: Sequence[Trial], rng: Random) -> Any:
        """Return a model of log run time if gain is per second and times are known, else None."""
        settings = self._batch.settings
        # A trial that crashed at once would make its point look cheap.
        timed = [t for t in observations if t.outcome is Outcome.SCORED and t.seconds is not None]
        if not settings.acq_func.endswith("ps") or len(timed) < 2:
            return None
        # Kubernetes keeps whole seconds, so a short trial can seem to take none.
        logs = np.log([trial.seconds or 0.5 for trial in timed])
        rows, seed = self._rows(timed), rng.getrandbits(31)
        return fit(settings.base_estimator, rows, logs - logs.mean(), seed)

    def _rows(self, trials: Sequence[Trial]) -> Array:
        return self._features.rows([trial.point for trial in trials])


class _Acquisition:
    """An acquisition function under a model. As in scikit-optimize, lower is better."""

    def __init__(self, function: str, model: Any, best_loss: float) -> None:
        self._arguments = (model, best_loss, function)

    def ranking(self, rows: Array) -> list[int]:
        """Return the rows' indices, the most promising first."""
        costs = _gaussian_acquisition(rows, *self._arguments)
        return [int(index) for index in np.argsort(costs, kind="stable")]

    def cost_and_gradient(self, row: Array) -> tuple[float, Array]:
        cost, gradient = gaussian_acquisition_1D(row, *self._arguments)
        return cost.item(), gradient


def _hedge(model: Any, best_loss: float, rows: Array, rng: Random) -> _Acquisition:
    """Draw an acquisition function, favouring one whose choice the model expects to do well.

    GP-Hedge proper adds up those expectations over past rounds, which a history does not record.
    """
    acquisitions = [_Acquisition(function, model, best_loss) for function in _HEDGED]
    expected = model.predict(rows[[acquisition.ranking(rows)[0] for acquisition in acquisitions]])
    return rng.choices(acquisitions, weights=np.exp(expected.min() - expected).tolist())[0]


def _candidates(batch: Batch[Any], observations: Sequence[Trial], rng: Random) -> list[Point]:
    """Return all of a small space, or random points and points near the best of a large one."""
    space = batch.space
    if space.size <= _CANDIDATES:
        return list(space.shuffled(str(rng.random())))
    anywhere = [space.draw(rng) for _ in range(_CANDIDATES * 2 // 3)]
    best = [space.quantiles(t.point) for t in sorted(observations, key=lambda t: t.loss)[:5]]
    nearby = []
    for _ in range(_CANDIDATES // 3):
        sigma = rng.choice((0.02, 0.06, 0.2))
        nudged = [min(max(rng.gauss(quantile, sigma), 0), 1) for quantile in rng.choice(best)]
        nearby.append(space.at_quantiles(nudged))
    return list(dict.fromkeys(anywhere + nearby))


def _most_observations(kind: str, width: int) -> int:
    """Return how many trials fit in a few seconds. A step of a GP's fit costs trials² * width."""
    if kind != "GP":
        return 1000
    return min(max(math.isqrt(250_000 // width), 20), 150)
