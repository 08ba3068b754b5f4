"""The global model, and local models in trust regions round the best trial and secondary optima.

One model cannot serve them all. The differences that matter near the best are lost in the range of
the rest, and a model of them alone knows nothing of other areas. A trust region is as large as the
nearest trials are far, so it shrinks as trials gather, and no state has to be kept.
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
from katib_suggestion._algorithms.auto.fitting import Fit, FitObjective, fit
from katib_suggestion._algorithms.auto.gaussian_process import Surrogate
from katib_suggestion._algorithms.auto.kernel import DistanceMetric
from katib_suggestion._algorithms.auto.schedule import Stage
from katib_suggestion._algorithms.auto.warping import normalized_gaps

# A fit's cost grows with the cube of this.
MOST_ROWS = 250
_MOST_SECONDARY = 3
_ANCHORS = 5
_LEAST_DISTANCE = 1e-6
# A model of trials that gather round the best is too sure of the rest of the space.
_BOLDNESS = 1.5

# As a share of a range.
_MOST_REACH = 0.25
# The same, times the root of the number of active columns, with which distances grow.
_LENGTH_SCALE = 0.35
_SECONDARY_SPACING = 0.15

# Counts of trials, per active column and one more.
_NEIGHBOURS = 6
_NEIGHBOURS_IN_REGION = 2
_STALL_TRIALS = 3


class RegionModel(NamedTuple):
    process: Surrogate
    region: Region
    boldness: float = 1


class RegionModels:
    """The models of scored rows, given in trial order. Each is fitted when it is first needed."""

    def __init__(self, encoding: Encoding, rows: Array, losses: Array) -> None:
        self._encoding, self._rows, self._losses = encoding, rows, losses
        self._neighbours = min(_NEIGHBOURS * (encoding.depth + 1), MOST_ROWS)
        self._secondary: list[RegionModel] = []
        self._more_secondary = islice(self._fit_secondary(), _MOST_SECONDARY)

    def for_trial(
        self, number: int, stage: Stage, rng: np.random.Generator
    ) -> Iterator[RegionModel]:
        """Yield the model for a trial's number, then fallbacks in case it has nothing new."""
        rounds, phase = divmod(number, 3)
        explores = stage is Stage.OPENING or (stage is Stage.MIDDLE and phase == 0)
        if explores:
            yield self._exploring(rng)
        else:
            if stage is Stage.MIDDLE and phase == 1 and self._stalled:
                # The best secondary optimum gets every other such trial.
                yield from self._secondary_from((0, 1, 0, 2)[rounds % 4])
            yield self._local
        yield from self._secondary_from(0)
        if not explores:
            yield self._exploring(rng)

    @property
    def overall(self) -> Surrogate:
        """The most probable model of all the trials."""
        return self._global.process

    @cached_property
    def importances(self) -> Array:
        """How much a change in each column matters, at most 1."""
        effects = np.linalg.norm(self._global.process.kernel.metric.axes, axis=1)
        categories = np.ones(len(self._encoding.category_counts))
        return np.append(np.sqrt(effects / effects.max(initial=0)), categories)

    @property
    def _stalled(self) -> bool:
        since_best = len(self._losses) - 1 - int(self._losses.argmin())
        return since_best > _STALL_TRIALS * (self._encoding.depth + 1)

    @cached_property
    def _global(self) -> Fit:
        prior = prior_metric(self._encoding)
        kept = select_subset(self._rows, self._losses, prior)
        gaps = normalized_gaps(self._losses[kept])
        return Fit(FitObjective(self._rows[kept], gaps, prior, warp=True, additive=True))

    def _exploring(self, rng: np.random.Generator) -> RegionModel:
        region = global_model(self.overall, self._encoding).region
        return RegionModel(self._global.perturbed(rng), region, _BOLDNESS)

    @cached_property
    def _local(self) -> RegionModel:
        process = self._global.process
        if len(self._rows) <= self._neighbours:
            return RegionModel(process, _trust_region(process, self._encoding))
        [centre] = _best_rows(process, self._encoding, 1)
        return self._local_model(centre, self._rows, self._losses)

    def _secondary_from(self, first: int) -> Iterator[RegionModel]:
        for index in range(first, _MOST_SECONDARY):
            self._secondary += islice(
                self._more_secondary, max(index + 1 - len(self._secondary), 0)
            )
            yield from self._secondary[index : index + 1]

    def _fit_secondary(self) -> Iterator[RegionModel]:
        """Yield a model round each local optimum but the best.

        That is a trial with no better one nearby in its categories.
        """
        encoding, order = self._encoding, np.argsort(self._losses, kind="stable")
        rows, losses = self._rows[order], self._losses[order]
        axes = np.eye(encoding.numbers) / (_SECONDARY_SPACING * math.sqrt(encoding.depth))
        plain = DistanceMetric(axes, np.ones(len(encoding.category_counts)), origin=rows[0])
        unclaimed = np.ones(len(rows), dtype=bool)
        for index, row in enumerate(rows):
            if unclaimed.sum() <= min(encoding.numbers, encoding.depth) + 1:
                return
            if index and unclaimed[index]:
                yield self._local_model(row, rows[unclaimed], losses[unclaimed])
            unclaimed &= plain.distances(rows, row) >= 1

    def _local_model(self, centre: Array, rows: Array, losses: Array) -> RegionModel:
        metric = self._global.process.kernel.metric
        distances = metric.distances(rows, centre)
        near = np.argsort(distances, kind="stable")[: self._neighbours]
        prior = metric.zoomed(centre, max(distances[near[-1]], _LEAST_DISTANCE))
        process = fit(rows[near], normalized_gaps(losses[near]), prior)
        return RegionModel(process, _trust_region(process, self._encoding))


def global_model(process: Surrogate, encoding: Encoding) -> RegionModel:
    return RegionModel(process, whole_space(encoding, _best_rows(process, encoding, _ANCHORS)))


def prior_metric(encoding: Encoding) -> DistanceMetric:
    length = _LENGTH_SCALE * math.sqrt(encoding.depth)
    gaps = np.full(len(encoding.category_counts), 0.5 / length**2)
    return DistanceMetric(np.eye(encoding.numbers) / length, gaps, np.full(encoding.width, 0.5))


def select_subset(
    rows: Array, losses: Array, metric: DistanceMetric, most: int = MOST_ROWS
) -> NDArray[np.intp]:
    """Return the indices of at most `most` rows: the best, then each time the farthest."""
    if len(rows) <= most:
        return np.arange(len(rows))
    kept = list(np.argsort(losses, kind="stable")[: most // 3])
    gaps = np.min([metric.distances(rows, rows[index]) for index in kept], axis=0)
    gaps[kept] = -1
    while len(kept) < most:
        kept.append(index := gaps.argmax())
        gaps = np.minimum(gaps, metric.distances(rows, rows[index]))
        gaps[index] = -1
    return np.array(kept)


def _trust_region(process: Surrogate, encoding: Encoding) -> Region:
    """Return a box round the model's best row, within which it has rows enough to be trusted."""
    rows, metric, depth = process.rows, process.kernel.metric, encoding.depth
    [centre], numbers = _best_rows(process, encoding, 1), metric.numbers
    inside = min(_NEIGHBOURS_IN_REGION * (depth + 1), len(rows) // 2)
    radius = max(np.sort(metric.distances(rows, centre))[inside], _LEAST_DISTANCE)
    stride = radius / math.sqrt(max(min(numbers, depth), 1)) * np.linalg.pinv(metric.axes)
    reach = np.clip(np.linalg.norm(stride, axis=0), _LEAST_DISTANCE, _MOST_REACH)
    return Region(
        low=np.maximum(centre[:numbers] - reach, 0),
        high=np.minimum(centre[:numbers] + reach, 1),
        categories=[np.unique(column) for column in encoding.inside(rows).T[numbers:]],
        anchors=centre[None],
        stride=stride,
    )


def reachable(process: Surrogate, encoding: Encoding) -> tuple[Array, Array]:
    """Return the model's rows, each moved into the space, and their posterior means."""
    rows = encoding.inside(process.rows)
    return rows, process.fitted if rows is process.rows else process.predict(rows).mean


def _best_rows(process: Surrogate, encoding: Encoding, count: int) -> Array:
    """Return the best rows by posterior mean, so that a lucky result does not lead the search."""
    rows, means = reachable(process, encoding)
    return rows[np.argsort(means, kind="stable")[:count]]
