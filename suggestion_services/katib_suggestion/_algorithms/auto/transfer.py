"""Model a result together with what earlier Experiments saw of it.

Each lender has a column that is 1 in its rows and 0 in ours, so the kernel learns how far its task
is from ours, and by turning that axis, which way the optimum has moved. Its results are first put
on our scale. A lender that does not rank our own trials roughly as they turned out is left out.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from katib_suggestion._algorithms.auto.encoding import Array, Encoding
from katib_suggestion._algorithms.auto.fitting import fit
from katib_suggestion._algorithms.auto.kernel import Metric
from katib_suggestion._algorithms.auto.process import Belief, Predictor, Process
from katib_suggestion._algorithms.auto.views import first_guess, representatives
from katib_suggestion._algorithms.auto.warping import Scale, excesses
from katib_suggestion._history import BorrowedTrial

# Of all lenders together.
_MOST_ROWS = 120
_LEAST_ROWS = 20
_MOST_LENDERS = 3
# Fewer results than this cannot show whether a lender agrees.
_LEAST_RESULTS = 3
_LEAST_AGREEMENT = 0.2
# In length scales, before the results are seen.
_TASK_DISTANCE = 0.5
# Of our own results, per active column and one more. With so many, a lender has no more to teach.
_ENOUGH_RESULTS = 10


class _Loan(NamedTuple):
    agreement: float
    rows: Array
    # On our scale.
    values: Array


class Lenders:
    def __init__(self, encoding: Encoding, borrowed: Sequence[Sequence[BorrowedTrial]]) -> None:
        self._guess = first_guess(encoding)
        self._enough = min(_ENOUGH_RESULTS * (encoding.depth + 1), _MOST_ROWS)
        self._rows = [encoding.borrowed_rows(trials) for trials in borrowed]
        self._results = [np.array([t.losses + t.overruns for t in trials]) for trials in borrowed]

    def model(
        self, result: int, rows: Array, values: Array, mild: bool = False
    ) -> Predictor | None:
        """Of the loss or overrun in that place, from moderate values. None if no lender helps."""
        if not _LEAST_RESULTS <= len(rows) < self._enough or not np.ptp(values):
            return None
        offers = (
            self._loan(their_rows, results[:, result], rows, values)
            for their_rows, results in zip(self._rows, self._results, strict=True)
        )
        loans = sorted(filter(None, offers), key=lambda loan: -loan.agreement)[:_MOST_LENDERS]
        if not loans:
            return None
        counts = [len(rows), *(len(loan.rows) for loan in loans)]
        tasks = np.repeat(np.eye(len(counts))[:, 1:], counts, axis=0)
        all_rows = np.hstack([tasks, np.vstack([rows, *(loan.rows for loan in loans)])])
        all_values = np.concatenate([values, *(loan.values for loan in loans)])
        guess = Metric(
            block_diag(np.eye(len(loans)) * _TASK_DISTANCE, self._guess.axes),
            self._guess.category_gaps,
            np.append(np.zeros(len(loans)), self._guess.origin),
        )
        joint = fit(all_rows, excesses(all_values), guess, mild=mild)
        return _OurPart(joint, len(loans), len(rows))

    def _loan(self, rows: Array, values: Array, our_rows: Array, ours: Array) -> _Loan | None:
        known = np.isfinite(values)
        if known.sum() < _LEAST_RESULTS:
            return None
        rows, values = rows[known], values[known]
        most = max(_MOST_ROWS // len(self._rows), _LEAST_ROWS)
        kept = representatives(rows, values, self._guess, most)
        rows, values = rows[kept], excesses(values[kept])
        process = fit(rows, values, self._guess)
        foreseen = Scale(values, process.targets).values(process.predict(our_rows).mean)
        if not np.ptp(foreseen):
            return None
        agreement = np.corrcoef(_ranks(foreseen), _ranks(ours))[0, 1]
        if agreement < _LEAST_AGREEMENT:
            return None
        standard = (values - foreseen.mean()) / foreseen.std()
        return _Loan(agreement, rows, ours.mean() + ours.std() * standard)


def _ranks(values: Array) -> Array:
    return np.searchsorted(np.sort(values), values).astype(float)


class _OurPart:
    """What a process of several tasks says about ours, whose rows come first in it."""

    def __init__(self, joint: Process, lenders: int, own: int) -> None:
        self._joint, self._lenders = joint, lenders
        self.kernel = joint.kernel
        self.rows = joint.rows[:own, lenders:]
        self.targets, self.fitted = joint.targets[:own], joint.fitted[:own]

    def assuming(self, rows: Array, targets: Array) -> "_OurPart":
        joint = self._joint.assuming(self._as_ours(rows), targets)
        return _OurPart(joint, self._lenders, len(self.rows))

    def predict(self, rows: Array, slopes: bool = False) -> Belief:
        mean, deviation, *by_row = self._joint.predict(self._as_ours(rows), slopes)
        return Belief(mean, deviation, *(slope[..., self._lenders :] for slope in by_row))

    def _as_ours(self, rows: Array) -> Array:
        return np.hstack([np.zeros((len(rows), self._lenders)), rows])
