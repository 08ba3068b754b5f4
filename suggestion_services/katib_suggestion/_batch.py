"""The batch of points that an algorithm is to fill, with all that it may read."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from random import Random
from typing import Generic, NamedTuple, TypeVar

from katib_api.algorithms import Settings
from katib_suggestion._history import History, Outcome
from katib_suggestion._space import Point, Space

SettingsT = TypeVar("SettingsT", bound=Settings)
Labels = Mapping[str, str]

_DRAWS_BEFORE_SCANNING = 64


class BatchStatus(NamedTuple):
    """Whether more points can follow a batch, and what they wait for."""

    exhausted: bool = False
    # Why the batch is short, if the next point depends on pending trials.
    awaiting: str = ""


class TimeBudget(NamedTuple):
    """How many seconds the Experiment may run, and how many of those are left."""

    seconds: float
    left: float


@dataclass
class Batch(Generic[SettingsT]):
    space: Space
    settings: SettingsT
    seed: str
    history: History
    # How many points the Experiment had before this batch.
    first_number: int
    wanted: int
    allow_duplicates: bool
    # How many trials the Experiment runs at once.
    parallel: int
    # How many trials the Experiment runs in all, or 0 for no limit.
    max_trials: int = 0
    time_budget: TimeBudget | None = None
    # The points that the user asked to try first.
    initial_points: Sequence[Point] = ()
    # False for a caller that cannot be told to ask again later.
    can_wait: bool = True
    points: list[Point] = field(default_factory=list, init=False)
    # For each point, the labels and the resource that a scheduler gives its trial.
    extras: list[tuple[Labels | None, str | None]] = field(default_factory=list, init=False)
    # Those of the points that the history lacks.
    _new: set[Point] = field(default_factory=set, init=False)

    def add(self, point: Point, labels: Labels | None = None, resource: str | None = None) -> None:
        self.points.append(point)
        self.extras.append((labels, resource))
        if point not in self.history.tried:
            self._new.add(point)

    def allows(self, point: Point) -> bool:
        return self.allow_duplicates or not (point in self.history.tried or point in self._new)

    @property
    def untried(self) -> float:
        """The number of points that are still allowed."""
        taken = len(self.history.tried) + len(self._new)
        return math.inf if self.allow_duplicates else self.space.size - taken

    @property
    def exhausted(self) -> bool:
        return self.untried <= 0

    @property
    def complete(self) -> bool:
        return len(self.points) >= self.wanted or self.exhausted

    @property
    def next_number(self) -> int:
        return self.first_number + len(self.points)

    def pending(self, limit: int) -> list[Point]:
        """Return the latest points with no result yet, this batch's among them."""
        waiting = [trial.point for trial in self.history.with_outcome(Outcome.PENDING)]
        return (waiting + self.points)[-limit:]

    def rng(self, purpose: str) -> Random:
        """Return a generator that depends only on the seed, the point's number and `purpose`."""
        return Random(f"{self.seed}/{self.next_number}/{purpose}")

    def random_point(self) -> Point:
        """Return a random allowed point. The batch must not be exhausted."""
        rng = self.rng("point")
        for _ in range(_DRAWS_BEFORE_SCANNING):
            if self.allows(point := self.space.draw(rng)):
                return point
        # What is left is too rare to hit by chance.
        return next(filter(self.allows, self.space.shuffled(str(rng.random()))))
