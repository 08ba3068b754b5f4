"""Predicts the final losses of a history's trials."""

from dataclasses import replace
from random import Random

import numpy as np
from scipy.linalg import eigh
from scipy.spatial.distance import cdist

from katib_api.algorithms.learning_curve import rungs
from katib_suggestion._algorithms.auto.encoding import Array, Encoding
from katib_suggestion._algorithms.auto.extrapolation import draw_finals
from katib_suggestion._algorithms.auto.warping import Warp, normalized_gaps
from katib_suggestion._history import Curve, History, Outcome, Trial

_MOST_ENDED = 500
_MOST_FEATURES = 20
# The weights of the kernel's parts, and how fast the second falls off.
_LINEAR = 4.5
_LOCAL = 0.25
_DECAY = 9
# Losses are modelled as log(knee + gap to the best), the median gap being 1.
_KNEE = 0.25
# Until a trial has ended, training is taken to last this many times as long as the longest so far.
_UNKNOWN_LENGTH = 2
# A prediction is of no use to the search if its deviation is above this share of the results'.
_MOST_DOUBT = 0.9
# How far predictions lean from their means towards one draw.
_LEAN = 0.8


class Finals:
    """Draws of the final losses of the trials that have a curve, on a logarithmic scale."""

    def __init__(self, history: History, encoding: Encoding) -> None:
        """The history must have a curve with a finite value."""
        self.trials = trials = _with_curves(history)
        self.curves = curves = {name: history.curves[name] for name in trials}
        # The steps of the longest full training, or 0 if there is none yet.
        self.length = max((curves[n].steps for n in trials if trials[n].is_complete), default=0)
        self.farthest = farthest = max(curve.steps for curve in curves.values())
        # The step for which results are predicted.
        self.horizon = max(self.length or _UNKNOWN_LENGTH * farthest, farthest, 2)
        steps = [*rungs(self.horizon - 1), self.horizon]
        losses = np.array([_row(trials[name], curves[name], len(steps)) for name in trials])

        finite = np.isfinite(losses)
        logarithms = np.log(_KNEE + normalized_gaps(losses[finite]))
        warped = np.where(np.isnan(losses), np.nan, logarithms.max())
        warped[finite] = logarithms
        draws = draw_finals(warped, steps, _point_features(encoding, list(trials.values())))
        self.draws: dict[str, Array] = dict(zip(trials, draws, strict=True))
        self._warp, self._worst = Warp(losses[finite], logarithms), logarithms.max()
        predicted = self.unwarped(draws.mean(axis=1))
        self._losses: dict[str, float] = dict(zip(trials, predicted, strict=True))
        self.best_first = sorted(trials, key=self.loss)

    def loss(self, name: str) -> float:
        """Return a trial's predicted loss, on the objective's own scale."""
        return self._losses[name]

    def unwarped(self, draws: Array) -> list[float]:
        """Return draws as finite losses, none worse than the worst that has been reported."""
        with np.errstate(all="ignore"):
            losses = self._warp.values(np.minimum(draws, self._worst))
        return list(map(float, np.nan_to_num(losses)))


def with_predictions(history: History, encoding: Encoding, rng: Random | None = None) -> History:
    """Return the history with a predicted final loss for each trial that has a partial curve.

    A stopped trial whose curve tells too little counts as pending, so it is neither repeated nor
    held against its point. With `rng`, the predictions lean towards one possible future, as in
    Thompson sampling. A search on their means would only ever find what is good early.
    """
    if not history.has_partial_curves:
        return history
    finals = Finals(history, encoding)
    draws = np.array(list(finals.draws.values()))
    doubts = (draws - draws.mean(axis=0)).std(axis=1)
    means = draws.mean(axis=1)
    most_doubt = _MOST_DOUBT * np.hypot(means.std(), np.median(doubts))
    future = draws[:, rng.randrange(draws.shape[1])] if rng else means
    losses = finals.unwarped(means + _LEAN * (future - means))
    predicted = {
        name: trial._replace(outcome=Outcome.SCORED, loss=loss, is_stopped=True)
        if doubt <= most_doubt
        else trial._replace(outcome=Outcome.PENDING, loss=np.inf)
        for (name, trial), loss, doubt in zip(finals.trials.items(), losses, doubts, strict=True)
        if not trial.is_complete
    }
    foreseen = replace(history, trials={**history.trials, **predicted})
    return foreseen if foreseen.can_fit else history


def _with_curves(history: History) -> dict[str, Trial]:
    """Return the trials with curves: the best, the unfinished and the latest others."""
    trials = {name: history.trials[name] for name in history.usable_curves}
    ended = [name for name in trials if not history.is_unfinished(name)]
    dropped = set(ended[:-_MOST_ENDED]) - {min(trials, key=lambda name: trials[name].rank)}
    return {name: trial for name, trial in trials.items() if name not in dropped}


def _row(trial: Trial, curve: Curve, width: int) -> list[float]:
    """Return a loss for each rung. A complete trial keeps its result, however short it was."""
    known = curve.losses[: width - 1]
    return [*known, *[trial.loss if trial.is_complete else np.nan] * (width - len(known))]


def _point_features(encoding: Encoding, trials: list[Trial]) -> Array:
    """Return the main components of the points under a linear and a Matérn kernel."""
    rows = encoding.trial_rows(trials)
    categories = ((c[:, None] == np.unique(c)) / 3 for c in rows.T[encoding.numbers :])
    columns = np.hstack([rows[:, : encoding.numbers], *categories])
    columns = (columns - columns.mean(axis=0)) / np.sqrt(max(encoding.depth, 1))
    reach = cdist(columns, columns) * _DECAY
    kernel = _LINEAR * columns @ columns.T + _LOCAL * (1 + reach) * np.exp(-reach)
    largest = max(len(rows) - _MOST_FEATURES, 0), len(rows) - 1
    variances, components = eigh(kernel, subset_by_index=largest)
    return np.asarray(components * np.sqrt(np.maximum(variances, 0)))
