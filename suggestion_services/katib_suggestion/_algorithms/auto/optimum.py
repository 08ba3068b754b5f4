"""The search for one objective's best value, which takes turns between views of the history."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from katib_suggestion._algorithms.auto.acquisition import Improvement, Term
from katib_suggestion._algorithms.auto.candidates import Aim
from katib_suggestion._algorithms.auto.encoding import Array, Encoding
from katib_suggestion._algorithms.auto.process import Predictor
from katib_suggestion._algorithms.auto.transfer import Lenders
from katib_suggestion._algorithms.auto.views import View, Views, whole_view
from katib_suggestion._algorithms.auto.warping import excesses

# How far near the best trial is for a model with borrowed rows, as a share of a range.
_REACH = 0.15


class OptimumSearch:
    def __init__(
        self, encoding: Encoding, rows: Array, losses: Array, lenders: Lenders, failed: Array
    ) -> None:
        """The rows and losses are those of scored trials, in order."""
        self._encoding, self._rows, self._losses = encoding, rows, losses
        self._lenders, self._failed = lenders, failed
        self._views = Views(encoding, rows, losses)

    @property
    def is_informed(self) -> bool:
        return self._informed is not None

    @property
    def importances(self) -> Array:
        return self._views.importances

    def aims(self, number: int, pending: Array) -> Iterator[Aim]:
        if view := self._informed_view(number):
            yield Aim([self._improvement(view, pending)], view.region)
        for view in self._views.in_turn(number):
            yield Aim([self._improvement(view, pending)], view.region)

    @cached_property
    def _informed(self) -> Predictor | None:
        return self._lenders.model(0, self._rows, excesses(self._losses))

    def _informed_view(self, number: int) -> View | None:
        """Two turns in four stay near the best trial, and one may go anywhere.

        Once they can, our own trials alone decide the fourth, in case a lender misleads.
        """
        is_own_turn = number % 4 == 1 and len(self._rows) > 2 * (self._encoding.depth + 1)
        if is_own_turn or not self._informed:
            return None
        process, region = whole_view(self._informed, self._encoding)
        return View(process, region if number % 2 else region.round_best(_REACH))

    def _improvement(self, view: View, pending: Array) -> Term:
        """Pending trials are taken to give what is expected, and failed ones to give no gain."""
        process = view.process
        to_beat = process.fitted.min()
        if len(self._failed):
            mean, deviation, *_ = process.predict(self._failed)
            # A kernel that is kept cannot bend to a result that it finds implausible.
            guesses = np.clip(to_beat + deviation, mean, mean + 3 * deviation)
            process = process.assuming(self._failed, guesses)
        if len(pending):
            expected = process.predict(pending).mean
            process = process.assuming(pending, expected)
            to_beat = expected[view.region.holds(pending)].min(initial=to_beat)
        return Improvement(process, to_beat)
