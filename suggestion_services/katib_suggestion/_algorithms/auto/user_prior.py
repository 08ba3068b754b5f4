"""The acquisition term that favours points near the user's own values, as in piBO.

It is the logarithm of a normal density round the best of the initial trials. Its weight falls with
the number of results, and with the share of them that beat that trial.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from katib_suggestion._algorithms.auto.acquisition import Term
from katib_suggestion._algorithms.auto.encoding import Array, Encoding
from katib_suggestion._algorithms.auto.gaussian_process import Posterior
from katib_suggestion._algorithms.user_guess import user_guess
from katib_suggestion._batch import Batch

# As a share of a range. Another category counts as one deviation away.
_DEVIATION = 0.25
# The number of results at which the density of a fully trusted guess has a weight of 1.
_CONFIDENCE = 6


@dataclass(frozen=True)
class UserPrior:
    centre: Array
    numbers: int
    # By column. It is 0 where the centre has no value.
    weights: Array

    @property
    def process(self) -> "UserPrior":
        return self

    def predict(self, rows: Array, gradients: bool = False) -> Posterior:
        """Return the logarithm of the density as a mean, which is certain."""
        numbers = self.numbers
        offsets = (rows - self.centre) / _DEVIATION
        offsets[:, numbers:] = offsets[:, numbers:] != 0
        gradient = -(offsets * self.weights)[:, :numbers] / _DEVIATION
        return Posterior(-(offsets**2) @ self.weights / 2, np.zeros(len(rows)), gradient, gradient)

    def score(self, mean: Array, deviation: Array) -> tuple[Array, Array, Array]:
        return mean, np.ones(len(mean)), np.zeros(len(mean))


def prior_terms(batch: Batch[Any], encoding: Encoding) -> list[Term]:
    """Return the term, unless there are no initial trials or they have proved poor."""
    if not (guess := user_guess(batch)):
        return []
    rows = encoding.rows([guess.point])
    weight = guess.trust * _CONFIDENCE / batch.first_number
    return [UserPrior(rows[0], encoding.numbers, weight * encoding.active(rows)[0])]
