"""A Gaussian process of the true losses behind noisy results, and what one more would teach it."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from katib_suggestion._algorithms.auto.acquisition import Acquisition
from katib_suggestion._algorithms.auto.candidates import ranked_rows
from katib_suggestion._algorithms.auto.encoding import Array, Encoding
from katib_suggestion._algorithms.auto.finals import with_predictions
from katib_suggestion._algorithms.auto.fitting import fit
from katib_suggestion._algorithms.auto.gaussian_process import GaussianProcess, Surrogate
from katib_suggestion._algorithms.auto.regions import (
    MOST_ROWS,
    global_model,
    prior_metric,
    select_subset,
)
from katib_suggestion._algorithms.auto.warping import Warp, normalized_gaps
from katib_suggestion._history import History, Outcome, Trial
from katib_suggestion._space import Point, Space

# Results in deviations, and their chances, for the expectation over a next result.
_OUTCOMES = np.linspace(-3, 3, 9)
_CHANCES = np.exp(-(_OUTCOMES**2) / 2) / np.exp(-(_OUTCOMES**2) / 2).sum()
_MOST_TRIALS = 2000
_MOST_FAILURES = 100


@dataclass(frozen=True)
class _Pessimism:
    """The acquisition term that prefers a low mean of which the model is sure."""

    process: Surrogate

    def score(self, mean: Array, deviation: Array) -> tuple[Array, Array, Array]:
        return -mean - deviation, -np.ones_like(mean), -np.ones_like(mean)


class NoiseModel:
    """It has a row for each point, with the mean of its results, however many those are."""

    def __init__(self, space: Space, history: History) -> None:
        """The history must have a result."""
        self.encoding = encoding = Encoding(space)
        history = with_predictions(history.with_stopped_penalized(), encoding)
        scored = [t for t in history.observations(_MOST_TRIALS) if t.outcome is Outcome.SCORED]
        rows, results = _by_point(scored, encoding)
        most = max(MOST_ROWS // len(rows), 2)
        losses = np.concatenate([each[-most:] for each in results])
        repeated = np.repeat(rows, [len(each[-most:]) for each in results], axis=0)
        gaps, prior = normalized_gaps(losses), prior_metric(encoding)
        fitted = fit(repeated, gaps, prior, mild=True, additive=True)
        self.warp = Warp(losses, fitted.targets)
        means = np.array([self.warp.targets(each).mean() for each in results])
        self._noises = fitted.kernel.noise / np.array([len(each) for each in results])
        self.process = GaussianProcess(fitted.kernel, rows, means, self._noises)
        # The deviation of one result, on the process's scale.
        self.noise = math.sqrt(fitted.kernel.noise)
        self._failed = encoding.trial_rows(history.with_outcome(Outcome.FAILED)[-_MOST_FAILURES:])

    def predicted_optimum(self, rng: np.random.Generator) -> Point | None:
        region = global_model(self.process, self.encoding).region
        best = ranked_rows(Acquisition([_Pessimism(self.process)]), region, self.encoding, rng)[:1]
        return next(map(self.encoding.point, self.without_risky(best)), None)

    def without_risky(self, rows: Array) -> Array:
        """Drop the rows that are nearer to a failed trial than to a result."""
        if not len(self._failed):
            return rows
        distances, known = prior_metric(self.encoding).distances, self.process.rows
        return rows[[distances(known, r).min() < distances(self._failed, r).min() for r in rows]]

    def expecting(self, pending: Sequence[Point]) -> GaussianProcess:
        """Return the process as sure as it will be once these points have given their results."""
        process = self.process
        if not pending:
            return process
        rows = self.encoding.rows(pending)
        return GaussianProcess(
            process.kernel,
            np.vstack([process.rows, rows]),
            np.append(process.targets, process.predict(rows).mean),
            np.append(self._noises, np.full(len(rows), process.kernel.noise)),
        )


def by_knowledge_gradient(process: GaussianProcess, rows: Array) -> list[int]:
    """Return the rows' indices, by how much a result there should lower the least of their means.

    Where no result could, the lower mean comes first.
    """
    means, covariance = process.predict(rows).mean, process.covariance(rows)
    variances = np.maximum(covariance.diagonal(), 0) + process.kernel.noise
    shifts = covariance / np.sqrt(variances)[:, None]
    gains = _CHANCES @ (means.min() - (means + _OUTCOMES[:, None, None] * shifts).min(axis=2))
    return np.lexsort((means, -gains.round(9))).tolist()  # type: ignore[no-any-return]


def _by_point(trials: Sequence[Trial], encoding: Encoding) -> tuple[Array, list[Array]]:
    """Return the rows of as many points as a fit can take, and each one's losses."""
    by_row = defaultdict(list)
    for row, trial in zip(encoding.trial_rows(trials), trials, strict=True):
        by_row[tuple(row)].append(trial.loss)
    rows, results = np.array(list(by_row)), list(map(np.array, by_row.values()))
    # A repeated point is a leader, whatever its last results.
    order = np.array([losses[0] if len(losses) == 1 else -np.inf for losses in results])
    kept = select_subset(rows, order, prior_metric(encoding))
    return rows[kept], [results[index] for index in kept]
