"""Ranks the points of a noisy objective by the results of all the trials that each has had.

The best of many single results is lucky, by two deviations or so, and that luck fades from its
point's mean as 1 / count. So a point is ranked by its mean plus an allowance for luck that fades in
the same way. The controller names the winner with this, and the algorithms repeat its leader.
"""

import math
from bisect import bisect_left, insort
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

PointT = TypeVar("PointT", bound=Hashable)
# What names a trial. The earlier trial's is the lower.
TrialT = TypeVar("TrialT", int, tuple[Any, ...])

# In deviations of the noise. It is more than luck alone, as a model chose what to repeat.
_LUCK = 6
# A deviation from few repeats may be far too low, so it is raised by this over their number.
_CAUTION = 3


@dataclass(frozen=True)
class Sample:
    """The count, mean and sum of squared deviations of some numbers."""

    count: int = 0
    mean: float = math.inf
    squares: float = 0.0

    @classmethod
    def of(cls, numbers: Iterable[float]) -> "Sample":
        if not (listed := list(numbers)):
            return cls()
        if min(listed) == max(listed):
            return cls(len(listed), listed[0])
        mean = math.fsum(number / len(listed) for number in listed)
        # Unlike a power, a product that overflows is infinite, and raises nothing.
        return cls(len(listed), mean, sum((x - mean) * (x - mean) for x in sorted(listed)))

    @property
    def standard_error(self) -> float | None:
        return math.sqrt(self.squares / (self.count - 1) / self.count) if self.count > 1 else None


@dataclass
class _Trials(Generic[TrialT]):
    # None for a trial that failed.
    losses: dict[TrialT, float | None] = field(default_factory=dict)
    # None until it is asked for, after each change.
    sample: Sample | None = None


class Leaderboard(Generic[PointT, TrialT]):
    """Finding the leader takes time by the number of repeated points, not that of all trials."""

    def __init__(self) -> None:
        self._points: dict[PointT, _Trials[TrialT]] = {}
        # The points with several trials, and those with one result and no other trial, best first.
        self._repeated: set[PointT] = set()
        self._singles: list[tuple[float, TrialT, PointT]] = []

    def add(self, point: PointT, trial: TrialT, loss: float | None) -> None:
        """Add a trial's finite loss, or None if it failed."""
        self._unlist(point)
        self._points.setdefault(point, _Trials()).losses[trial] = loss
        self._list(point)

    def remove(self, point: PointT, trial: TrialT) -> None:
        self._unlist(point)
        del self._points[point].losses[trial]
        self._list(point)

    def losses(self, point: PointT) -> Mapping[TrialT, float | None]:
        return self._points[point].losses if point in self._points else {}

    def sample(self, point: PointT) -> Sample:
        if (trials := self._points.get(point)) is None:
            return Sample()
        if trials.sample is None:
            trials.sample = Sample.of(x for x in trials.losses.values() if x is not None)
        return trials.sample

    def failures(self, point: PointT) -> int:
        return len(self.losses(point)) - self.sample(point).count

    @property
    def points(self) -> Iterable[PointT]:
        return self._points.keys()

    @property
    def repeated(self) -> list[PointT]:
        """The points that have had several trials, and a result."""
        return [point for point in self._repeated if self.sample(point).count]

    def best_singles(self, most: int) -> list[PointT]:
        return [point for *_, point in self._singles[:most]]

    def noise(self) -> float | None:
        """Return the deviation of results with the same values, or None while there are no two."""
        squares = sorted(self.sample(point).squares for point in self.repeated)
        return math.sqrt(sum(squares) / freedom) if (freedom := self._freedom()) else None

    def leader(self) -> PointT | None:
        """Return the best point. Of equals, that with more results wins, and then the earlier."""
        luck = self._luck()

        def rank(point: PointT) -> tuple[float, int, TrialT]:
            sample = self.sample(point)
            allowance = luck * (1 + self.failures(point)) / sample.count
            return sample.mean + allowance, -sample.count, min(self.losses(point))

        return min([*self.repeated, *self.best_singles(1)], key=rank, default=None)

    def _luck(self) -> float:
        """Return how much better than its point a single result may be."""
        if not (noise := self.noise()):
            return 0.0
        # An unstable point inflates the noise, and must not win by that.
        return min(_LUCK * noise * (1 + _CAUTION / self._freedom()), self._spread())

    def _spread(self) -> float:
        """Return the gap from the best of the points' means to their third quartile."""
        means: list[float] = [self.sample(point).mean for point in self.repeated]
        quartile: int = (len(means) + len(self._singles)) * 3 // 4
        # The singles before these are below the quartile, wherever the means fall.
        first: int = max(quartile - len(means), 0)
        near = sorted(means + [single[0] for single in self._singles[first : quartile + 1]])
        best = min(means + [single[0] for single in self._singles[:1]])
        return near[quartile - first] - best

    def _freedom(self) -> int:
        return sum(self.sample(point).count - 1 for point in self.repeated)

    def _list(self, point: PointT) -> None:
        trials = self._points[point]
        trials.sample = None
        if not trials.losses:
            del self._points[point]
        elif len(trials.losses) > 1:
            self._repeated.add(point)
        elif single := self._as_single(point):
            insort(self._singles, single)

    def _unlist(self, point: PointT) -> None:
        self._repeated.discard(point)
        if single := self._as_single(point):
            del self._singles[bisect_left(self._singles, single)]

    def _as_single(self, point: PointT) -> tuple[float, TrialT, PointT] | None:
        if len(losses := self.losses(point)) != 1:
            return None
        [(trial, loss)] = losses.items()
        return None if loss is None else (loss, trial, point)
