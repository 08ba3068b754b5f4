"""Searches within the categories that the best trial does not have.

A category such as the optimizer can move the optimum of every number. The one that needs the most
tuning then looks the worst at first, and a model of all trials never returns to it. So a category
is searched on its own, with a model of its trials alone, for as long as it could still catch up.
That is longer the more its results vary, and shorter the farther its best is behind.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from katib_suggestion._algorithms.auto.candidates import whole_space
from katib_suggestion._algorithms.auto.encoding import Array, Encoding
from katib_suggestion._algorithms.auto.fitting import fit
from katib_suggestion._algorithms.auto.gaussian_process import Surrogate
from katib_suggestion._algorithms.auto.regions import RegionModel, prior_metric, select_subset
from katib_suggestion._algorithms.auto.warping import normalized_gaps

# The first results are of the initial design, and show the spread before any tuning.
_FIRST_OF_ALL = 9
_FIRST_OF_A_CATEGORY = 6
# How many of a category's results the spread of all categories counts for.
_POOLED = 2
# A category may gain this many spreads by tuning, and has gained them all after this many trials
# per number and one more. The columns share that patience, by how much they matter.
_POTENTIAL = 3
_PATIENCE = 3.5
_MOST_NUMBERS = 5
# The leader has settled when this many results are within this share of the spread.
_SETTLED_RESULTS = 4
_SETTLED_SPREAD = 0.05
_LEAST_RESULTS = 3


class _Rival(NamedTuple):
    column: int
    category: int
    results: int
    # How far its best is behind, and how far its median result was behind that.
    gap: float
    spread: float


class Rivals:
    def __init__(self, encoding: Encoding, rows: Array, losses: Array, failed: Array) -> None:
        """Take the rows and losses of scored trials, in order."""
        self._encoding, self._rows, self._losses, self._failed = encoding, rows, losses, failed
        self._gaps = normalized_gaps(losses)
        self._spread = float(np.median(self._gaps[:_FIRST_OF_ALL]))
        self._leader = encoding.inside(rows[[losses.argmin()]])[0]
        [self._active] = encoding.active(self._leader[None])
        self._processes: dict[_Rival, Surrogate] = {}

    @property
    def has_leader_settled(self) -> bool:
        near = self._gaps < _SETTLED_SPREAD * self._spread
        return len(near) > _FIRST_OF_ALL and int(near.sum()) >= _SETTLED_RESULTS

    def most_hopeful(self, pending: Array, overall: Surrogate) -> Iterator[RegionModel]:
        """Yield the model of the category that is likeliest to catch up, if any still can."""
        if not self._rivals:
            return
        numbers = self._encoding.numbers
        effects = overall.kernel.metric.category_gaps * self._active[numbers:]
        patience = _PATIENCE * (min(numbers, _MOST_NUMBERS) + 1) * effects / effects.sum()

        def hope(rival: _Rival) -> float:
            trials = rival.results + int((pending[:, rival.column] == rival.category).sum())
            untuned = 1 - trials / patience[rival.column - numbers]
            return float(_POTENTIAL * rival.spread * untuned - rival.gap)

        rival = max(self._rivals, key=hope)
        if hope(rival) > 0:
            yield self._model(rival, overall)

    @cached_property
    def _rivals(self) -> list[_Rival]:
        """The leader's alternatives, but for those that mostly fail."""
        encoding, rivals = self._encoding, []
        # A category then has no numbers to move, or has its own and is a secondary optimum.
        if not encoding.numbers or encoding.is_tree:
            return []
        for column, count in enumerate(encoding.category_counts, encoding.numbers):
            for category in range(count) if self._active[column] else ():
                gaps = self._gaps[self._rows[:, column] == category]
                failures = (self._failed[:, column] == category).sum()
                if category == self._leader[column] or failures > len(gaps):
                    continue
                gap = gaps.min() if len(gaps) else self._spread
                own = np.median(gaps[:_FIRST_OF_A_CATEGORY]) - gap if len(gaps) else 0
                spread = (len(gaps) * own + _POOLED * self._spread) / (len(gaps) + _POOLED)
                rivals.append(_Rival(column, category, len(gaps), gap, spread))
        return rivals

    def _model(self, rival: _Rival, overall: Surrogate) -> RegionModel:
        encoding, own = self._encoding, self._rows[:, rival.column] == rival.category
        rows, losses = self._rows[own], self._losses[own]
        # Until it has more results than there are numbers, the other categories' tell more.
        has_enough = rival.results >= max(encoding.numbers + 1, _LEAST_RESULTS)
        if has_enough and rival not in self._processes:
            # The numbers that matter overall are likely to matter here.
            prior = prior_metric(encoding)
            stretches = np.linalg.norm(overall.kernel.metric.axes, axis=1)
            prior = replace(prior, axes=np.sqrt(prior.axes * stretches))
            kept = select_subset(rows, losses, prior)
            gaps = normalized_gaps(losses[kept])
            self._processes[rival] = fit(rows[kept], gaps, prior, mild=True, additive=True)

        anchors = np.vstack([rows[np.argsort(losses, kind="stable")[:2]], self._leader])
        anchors[:, rival.column] = rival.category
        region = whole_space(encoding, encoding.on_steps(encoding.inside(anchors)))
        categories = list(region.categories)
        categories[rival.column - encoding.numbers] = np.array([float(rival.category)])
        process = self._processes.get(rival, overall)
        return RegionModel(process, replace(region, categories=categories))
