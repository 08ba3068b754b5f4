"""Gaussian-process search, for one objective's `optimum` or for the `front` of several.

`encoding` turns points into rows. `warping`, `kernel`, `fitting` and `process` model results,
`views` chooses which, and `transfer` adds borrowed ones. `acquisition` and `hypervolume` say what a
row is worth, and `candidates` finds the best.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from katib_api.algorithms.search import WARM_DESIGN_SIZE, Settings, auto_design_size
from katib_suggestion._algorithms.auto.acquisition import Acquisition, Safety, Term
from katib_suggestion._algorithms.auto.candidates import ranked_rows
from katib_suggestion._algorithms.auto.encoding import Array, Encoding
from katib_suggestion._algorithms.auto.fitting import fit
from katib_suggestion._algorithms.auto.front import FrontSearch
from katib_suggestion._algorithms.auto.optimum import OptimumSearch
from katib_suggestion._algorithms.auto.transfer import Lenders
from katib_suggestion._algorithms.auto.views import first_guess, representatives
from katib_suggestion._algorithms.auto.warping import excesses
from katib_suggestion._batch import Batch
from katib_suggestion._space import Point

_MOST_LESSONS = 2000
_MOST_PENDING = 100
_MOST_FAILURES = 100

# A step shorter than the first share of a range is not worth a trial, and one longer than the
# second is. Between them chance decides, so polishing fades out and does not stop at once.
_LEAST_STEPS = np.log([2e-4, 3e-3])

# How much likelier to fail a place may be than those that have worked.
_EXTRA_RISK = 0.2
_RISK_SOFTNESS = 0.02


def propose(batch: Batch[Settings]) -> Iterator[Point]:
    search = _Search(batch)
    while True:
        yield search.next_point()


class _Search:
    """Each model is fitted once, and serves all the points of a batch."""

    def __init__(self, batch: Batch[Settings]) -> None:
        self._batch = batch
        self._encoding = Encoding(batch.space)
        lessons = batch.history.lessons(_MOST_LESSONS)
        self._rows = self._encoding.rows([trial.point for trial in lessons])
        self._losses = np.array([trial.loss for trial in lessons])
        self._scored = scored = np.isfinite(self._losses)
        lenders = Lenders(self._encoding, batch.history.borrowed)
        failed = self._rows[~scored][-_MOST_FAILURES:]
        self._search: FrontSearch | OptimumSearch
        if any(trial.other_losses or trial.overruns for trial in lessons):
            self._search = FrontSearch(self._encoding, batch.history, lenders, failed)
        else:
            rows, losses = self._rows[scored], self._losses[scored]
            self._search = OptimumSearch(self._encoding, rows, losses, lenders, failed)

    def next_point(self) -> Point:
        batch, encoding = self._batch, self._encoding
        if self._needs_random_start:
            return batch.random_point()
        rng = np.random.default_rng(batch.rng("auto").getrandbits(63))
        pending = encoding.rows(batch.pending(_MOST_PENDING))
        least_step = np.exp(rng.uniform(*_LEAST_STEPS))
        too_close = []
        for terms, region in self._search.aims(batch.next_number, pending):
            rows = ranked_rows(Acquisition([*terms, *self._safety]), region, encoding, rng)
            if point := next(filter(batch.allows, map(encoding.point, rows)), None):
                if self._step(point, pending) >= least_step:
                    return point
                too_close.append(point)
        return too_close[0] if too_close else batch.random_point()

    @property
    def _needs_random_start(self) -> bool:
        """Borrowed trials took the place of random ones, which are due if they prove no help."""
        batch = self._batch
        is_early = batch.next_number < WARM_DESIGN_SIZE + auto_design_size(
            len(batch.space.dimensions)
        )
        return bool(batch.history.borrowed) and is_early and not self._search.is_informed

    def _step(self, point: Point, pending: Array) -> float:
        """How far a point is from the nearest one tried, in the column that differs most."""
        offsets = np.abs(np.vstack([self._rows, pending]) - self._encoding.rows([point]))
        return float((offsets * self._search.importances).max(axis=1).min())

    @cached_property
    def _safety(self) -> list[Term]:
        """A model of its own, as a made-up bad result would put a cliff in that of the losses."""
        if self._scored.all():
            return []
        guess = first_guess(self._encoding)
        kept = representatives(self._rows, self._losses, guess)
        worked = self._scored[kept]
        process = fit(self._rows[kept], excesses(1.0 - worked), guess, warp=False)
        certain_failure = np.ptp(process.targets)
        if not certain_failure:
            return []
        # Where trials fail by chance, even the places that worked have some risk.
        limit = np.median(process.fitted[worked]) + _EXTRA_RISK * certain_failure
        return [Safety(process, limit, _RISK_SOFTNESS * certain_failure)]
