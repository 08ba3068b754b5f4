"""The default algorithm: Bayesian optimisation with Gaussian processes and trust regions.

optimum, front            the search for one objective, and for several or with constraints
encoding                  points as rows of numbers
warping                   losses on a scale that a Gaussian process can model
kernel, gaussian_process  the model
main_effects              its additive part
fitting                   its hyperparameters
schedule                  when to explore and when to refine, within the budget
regions                   the global model, and the local ones with their trust regions
rivals                    a search of their own for the categories that are behind
transfer                  a multi-task model with prior trials, for a warm start
acquisition, hypervolume  the acquisition function's terms
cost                      its term for a time budget
candidates                its maximisation
extrapolation, finals     the results that partial learning curves predict
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from katib_api.algorithms.search import WARM_DESIGN_SIZE, Settings, auto_design_size
from katib_suggestion._algorithms.auto.acquisition import Acquisition, FailurePenalty, Term
from katib_suggestion._algorithms.auto.candidates import ranked_rows
from katib_suggestion._algorithms.auto.cost import run_time_cost
from katib_suggestion._algorithms.auto.encoding import Array, Encoding
from katib_suggestion._algorithms.auto.finals import with_predictions
from katib_suggestion._algorithms.auto.fitting import fit
from katib_suggestion._algorithms.auto.front import FrontSearch
from katib_suggestion._algorithms.auto.optimum import OptimumSearch
from katib_suggestion._algorithms.auto.regions import prior_metric, select_subset
from katib_suggestion._algorithms.auto.schedule import stage_of
from katib_suggestion._algorithms.auto.transfer import SourceTasks
from katib_suggestion._algorithms.auto.warping import normalized_gaps
from katib_suggestion._batch import Batch
from katib_suggestion._space import Point

_MOST_OBSERVATIONS = 2000
_MOST_PENDING = 100
_MOST_FAILURES = 100

# A step shorter than the first share of a range is not worth a trial, and one longer than the
# second is. Between them chance decides, so refinement fades out and does not stop at once.
_LEAST_STEPS = np.log([2e-4, 3e-3])

# How much likelier to fail a point may be than those that have worked.
_EXTRA_RISK = 0.2
_RISK_SOFTNESS = 0.02


def propose(batch: Batch[Settings]) -> Iterator[Point]:
    batch.history = with_predictions(batch.history, Encoding(batch.space), batch.rng("future"))
    search = _Search(batch)
    while True:
        yield search.next_point()


class _Search:
    """Chooses the points of a batch. Each model is fitted once, and serves them all."""

    def __init__(self, batch: Batch[Settings]) -> None:
        self._batch = batch
        self._encoding = Encoding(batch.space)
        observations = batch.history.observations(_MOST_OBSERVATIONS)
        self._rows = self._encoding.trial_rows(observations)
        self._losses = np.array([trial.loss for trial in observations])
        self._scored = scored = np.isfinite(self._losses)
        sources = SourceTasks(self._encoding, batch.history.prior_trials)
        failed = self._rows[~scored][-_MOST_FAILURES:]
        self._cost = run_time_cost(batch, self._encoding)
        self._search: FrontSearch | OptimumSearch
        if any(trial.other_losses or trial.constraint_values for trial in observations):
            self._search = FrontSearch(self._encoding, batch.history, sources, failed)
        else:
            rows, losses = self._rows[scored], self._losses[scored]
            self._search = OptimumSearch(self._encoding, rows, losses, sources, failed)

    def next_point(self) -> Point:
        batch, encoding = self._batch, self._encoding
        if self._needs_random_start:
            return batch.random_point()
        rng = np.random.default_rng(batch.rng("auto").getrandbits(63))
        pending = encoding.rows(batch.pending(_MOST_PENDING))
        least_step = np.exp(rng.uniform(*_LEAST_STEPS))
        too_close, too_slow = [], []
        subproblems = self._search.subproblems(batch.next_number, stage_of(batch), pending, rng)
        for terms, region in subproblems:
            rows = ranked_rows(Acquisition([*terms, *self._shared_terms]), region, encoding, rng)
            if point := self._first_allowed(self._cost.in_time(rows) if self._cost else rows):
                if self._step(point, pending) >= least_step:
                    return point
                too_close.append(point)
            elif point := self._first_allowed(rows):
                too_slow.append(point)
        return next(iter(too_close + too_slow), None) or batch.random_point()

    def _first_allowed(self, rows: Array) -> Point | None:
        return next(filter(self._batch.allows, map(self._encoding.point, rows)), None)

    @property
    def _needs_random_start(self) -> bool:
        """Whether the random initial design is due after all, as prior trials proved no help."""
        batch = self._batch
        end = WARM_DESIGN_SIZE + auto_design_size(len(batch.space.dimensions))
        is_early = batch.next_number < end
        return bool(batch.history.prior_trials) and is_early and not self._search.uses_prior_trials

    def _step(self, point: Point, pending: Array) -> float:
        """Return the distance to the nearest point tried, in the column that differs most."""
        offsets = np.abs(np.vstack([self._rows, pending]) - self._encoding.rows([point]))
        return float((offsets * self._search.importances).max(axis=1).min())

    @cached_property
    def _shared_terms(self) -> list[Term]:
        """The terms that hold for every subproblem."""
        terms = self._failure_terms()
        return [*terms, self._cost] if self._cost else terms

    def _failure_terms(self) -> list[Term]:
        """Return the term that steers away from failures, if there are any.

        It has a model of its own, as a made-up bad result would put a cliff in that of the losses.
        """
        if self._scored.all():
            return []
        prior = prior_metric(self._encoding)
        kept = select_subset(self._rows, self._losses, prior)
        worked = self._scored[kept]
        process = fit(self._rows[kept], normalized_gaps(1.0 - worked), prior, warp=False)
        certain_failure = np.ptp(process.targets)
        if not certain_failure:
            return []
        # Where trials fail by chance, even the points that worked have some risk.
        limit = np.median(process.fitted[worked]) + _EXTRA_RISK * certain_failure
        return [FailurePenalty(process, limit, _RISK_SOFTNESS * certain_failure)]
