"""Views of a history: all of the space, the surroundings of the best trial, and those of rivals.

One model cannot serve them all. The differences that matter near the best are lost in the range of
the rest, and a model of them alone knows nothing of other places. Surroundings are as large as the
nearest trials are far, so they shrink as trials gather, and no state has to be kept.
"""

import math
from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from katib_suggestion._algorithms.auto.candidates import Region, whole_space
from katib_suggestion._algorithms.auto.encoding import Array, Encoding
from katib_suggestion._algorithms.auto.fitting import fit
from katib_suggestion._algorithms.auto.kernel import Metric
from katib_suggestion._algorithms.auto.process import Predictor
from katib_suggestion._algorithms.auto.warping import excesses

# A fit's cost grows with the cube of this.
MOST_ROWS = 250
_MOST_RIVALS = 3
_ANCHORS = 5
_LEAST_DISTANCE = 1e-6

# As a share of a range.
_MOST_REACH = 0.25
# The same, times the root of the number of active columns, with which distances grow.
_LENGTH_SCALE = 0.35
_RIVALS_APART = 0.15

# Counts of trials, per active column and one more.
_NEIGHBOURS = 6
_NEIGHBOURS_IN_REGION = 2
_PATIENCE = 3


class View(NamedTuple):
    process: Predictor
    region: Region


class Views:
    """Of scored rows, in the order of their trials. A model is fitted when it is first needed."""

    def __init__(self, encoding: Encoding, rows: Array, losses: Array) -> None:
        self._encoding, self._rows, self._losses = encoding, rows, losses
        self._neighbours = min(_NEIGHBOURS * (encoding.depth + 1), MOST_ROWS)
        self._rivals: list[View] = []
        self._more_rivals = islice(self._find_rivals(), _MOST_RIVALS)

    def in_turn(self, number: int) -> Iterator[View]:
        """The view for a trial's number, then those that stand in if it has nothing new to try."""
        rounds, turn = divmod(number, 3)
        if turn == 0:
            yield self._whole
        elif turn == 1 and self._stalled:
            # The best rival gets every other such turn.
            yield from self._rivals_from((0, 1, 0, 2)[rounds % 4])
            yield self._close
        else:
            yield self._close
        yield from self._rivals_from(0)
        if turn:
            yield self._whole

    @cached_property
    def importances(self) -> Array:
        """How much a change in each column matters, at most 1."""
        effects = np.linalg.norm(self._whole.process.kernel.metric.axes, axis=1)
        categories = np.ones(len(self._encoding.category_counts))
        return np.append(np.sqrt(effects / effects.max(initial=0)), categories)

    @property
    def _stalled(self) -> bool:
        since_best = len(self._losses) - 1 - int(self._losses.argmin())
        return since_best > _PATIENCE * (self._encoding.depth + 1)

    @cached_property
    def _whole(self) -> View:
        guess = first_guess(self._encoding)
        kept = representatives(self._rows, self._losses, guess)
        process = fit(self._rows[kept], excesses(self._losses[kept]), guess)
        return whole_view(process, self._encoding)

    @cached_property
    def _close(self) -> View:
        process = self._whole.process
        if len(self._rows) <= self._neighbours:
            return View(process, _surroundings(process, self._encoding.depth))
        return self._view_round(_best_rows(process, 1)[0], self._rows, self._losses)

    def _rivals_from(self, first: int) -> Iterator[View]:
        for place in range(first, _MOST_RIVALS):
            self._rivals += islice(self._more_rivals, max(place + 1 - len(self._rivals), 0))
            yield from self._rivals[place : place + 1]

    def _find_rivals(self) -> Iterator[View]:
        """Round each good trial but the best that has no better one nearby in its categories."""
        encoding, order = self._encoding, np.argsort(self._losses, kind="stable")
        rows, losses = self._rows[order], self._losses[order]
        axes = np.eye(encoding.numbers) / (_RIVALS_APART * math.sqrt(encoding.depth))
        plain = Metric(axes, np.ones(len(encoding.category_counts)), origin=rows[0])
        unclaimed = np.ones(len(rows), dtype=bool)
        for place, row in enumerate(rows):
            if unclaimed.sum() <= min(encoding.numbers, encoding.depth) + 1:
                return
            if place and unclaimed[place]:
                yield self._view_round(row, rows[unclaimed], losses[unclaimed])
            unclaimed &= plain.distances(rows, row) >= 1

    def _view_round(self, centre: Array, rows: Array, losses: Array) -> View:
        metric = self._whole.process.kernel.metric
        distances = metric.distances(rows, centre)
        near = np.argsort(distances, kind="stable")[: self._neighbours]
        guess = metric.zoomed(centre, max(distances[near[-1]], _LEAST_DISTANCE))
        process = fit(rows[near], excesses(losses[near]), guess)
        return View(process, _surroundings(process, self._encoding.depth))


def whole_view(process: Predictor, encoding: Encoding) -> View:
    return View(process, whole_space(encoding, _best_rows(process, _ANCHORS)))


def first_guess(encoding: Encoding) -> Metric:
    length = _LENGTH_SCALE * math.sqrt(encoding.depth)
    gaps = np.full(len(encoding.category_counts), 0.5 / length**2)
    return Metric(np.eye(encoding.numbers) / length, gaps, np.full(encoding.width, 0.5))


def representatives(
    rows: Array, losses: Array, metric: Metric, most: int = MOST_ROWS
) -> NDArray[np.intp]:
    """As many rows as a model can take: the best, then each time the farthest from those kept."""
    if len(rows) <= most:
        return np.arange(len(rows))
    kept = list(np.argsort(losses, kind="stable")[: most // 3])
    gaps = np.min([metric.distances(rows, rows[place]) for place in kept], axis=0)
    gaps[kept] = -1
    while len(kept) < most:
        kept.append(place := gaps.argmax())
        gaps = np.minimum(gaps, metric.distances(rows, rows[place]))
        gaps[place] = -1
    return np.array(kept)


def _surroundings(process: Predictor, depth: int) -> Region:
    """A box round the model's best row, within which it has rows enough to be trusted."""
    rows, metric = process.rows, process.kernel.metric
    [centre], numbers = _best_rows(process, 1), metric.numbers
    inside = min(_NEIGHBOURS_IN_REGION * (depth + 1), len(rows) // 2)
    radius = max(np.sort(metric.distances(rows, centre))[inside], _LEAST_DISTANCE)
    stride = radius / math.sqrt(max(min(numbers, depth), 1)) * np.linalg.pinv(metric.axes)
    reach = np.clip(np.linalg.norm(stride, axis=0), _LEAST_DISTANCE, _MOST_REACH)
    return Region(
        low=np.maximum(centre[:numbers] - reach, 0),
        high=np.minimum(centre[:numbers] + reach, 1),
        categories=[np.unique(column) for column in rows.T[numbers:]],
        anchors=centre[None],
        stride=stride,
    )


def _best_rows(process: Predictor, count: int) -> Array:
    """By what the model makes of them, so that a lucky result does not lead the search."""
    return process.rows[np.argsort(process.fitted, kind="stable")[:count]]
