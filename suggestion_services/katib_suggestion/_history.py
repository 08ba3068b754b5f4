"""An Experiment's trials so far, with their results."""

import math
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import cached_property
from operator import attrgetter
from typing import NamedTuple

from katib_api.results.ranking import best_partial_loss
from katib_suggestion._space import INACTIVE, Point

# Under `auto`, a space that fails in part hardly ever gives this many failures in a row.
_OUTAGE = 10


class Outcome(Enum):
    PENDING = auto()
    SCORED = auto()
    # Crashed, diverged or reported no number: the point is taken to be a bad one.
    FAILED = auto()
    # Ended from outside, or failed outside the space, which says nothing about the point.
    KILLED = auto()


class Trial(NamedTuple):
    point: Point
    outcome: Outcome
    # Finite for a scored trial, and lower is better whatever the objective's direction.
    loss: float = float("inf")
    seconds: float | None = None
    # False when the trial ran off the space's steps or bounds, and `point` is only the nearest.
    exact: bool = True
    # Those of its labels that an algorithm gave it.
    labels: Mapping[str, str] | None = None
    # The value of the space's resource parameter, if it has one.
    resource: float | None = None
    # Of a scored trial: the additional objectives' losses, and how far it is past each bound of
    # the constraints, which is 0 or less within it.
    other_losses: tuple[float, ...] = ()
    constraint_values: tuple[float, ...] = ()
    # Stopped early, so its loss is from less training than the others'.
    is_stopped: bool = False
    name: str = ""
    # If it is not exact, where it did run, as `Space.locate` gives it.
    quantiles: tuple[float, ...] | None = None

    @property
    def is_outside(self) -> bool:
        """Whether it ran outside a range, or with a value that is not a choice any more."""
        pairs = zip(self.point, self.quantiles or (), strict=False)
        return any(index != INACTIVE and not 0 <= quantile <= 1 for index, quantile in pairs)

    @property
    def is_complete(self) -> bool:
        """Whether it trained to its end, and has a result."""
        return self.outcome is Outcome.SCORED and not self.is_stopped

    @property
    def is_feasible(self) -> bool:
        return max(self.constraint_values, default=0) <= 0

    @property
    def rank(self) -> tuple[bool, float]:
        """The key that sorts scored trials, the best first."""
        return self.is_stopped, self.loss

    def int_label(self, label: str) -> int | None:
        text = (self.labels or {}).get(label, "")
        return int(text) if text.isdecimal() and len(text) < 19 else None


class Curve(NamedTuple):
    """A trial's learning curve."""

    # Its loss so far at each rung that it has reached, with infinity for no number.
    losses: tuple[float, ...]
    steps: int
    is_paused: bool = False
    # The step at which it was last paused.
    paused_at: int = 0


class PriorTrial(NamedTuple):
    """A trial of an earlier Experiment, mapped to this one's space and objectives."""

    # The nearest values. It may have none for an active parameter too, marked as INACTIVE.
    point: Point
    # Past 0 or 1 out of range, and NaN for no value.
    quantiles: tuple[float, ...]
    # Of all the objectives and bounds, with NaN for what it did not report.
    losses: tuple[float, ...]
    constraint_values: tuple[float, ...]


@dataclass(frozen=True)
class History:
    # By name, in order of creation.
    trials: Mapping[str, Trial] = field(default_factory=dict)
    tried: Set[Point] = frozenset()
    # Of each earlier Experiment that has any of use, the best first. They do not count as tried.
    prior_trials: Sequence[Sequence[PriorTrial]] = ()
    # By the trial's name. Some trials have none.
    curves: Mapping[str, Curve] = field(default_factory=dict)

    def updated(self, changes: Mapping[str, Trial]) -> "History":
        trials = {**self.trials, **changes}
        if any(_moved(self.trials.get(name), trial) for name, trial in changes.items()):
            return replace(self, trials={}, tried=frozenset()).updated(trials)
        tried = self.tried | {t.point for t in changes.values() if t.exact}
        return replace(self, trials=trials, tried=tried)

    def with_curves(self, changes: Mapping[str, Curve]) -> "History":
        return replace(self, curves={**self.curves, **changes}) if changes else self

    @cached_property
    def usable_curves(self) -> list[str]:
        """The names of the running and scored trials that have a curve, in order."""
        return [
            name
            for name, trial in (self.trials.items() if self.curves else ())
            if trial.outcome in (Outcome.PENDING, Outcome.SCORED)
            and name in self.curves
            and self.curves[name].losses
        ]

    @property
    def has_partial_curves(self) -> bool:
        """Whether there is a result to predict, and a number to predict it from."""
        names = self.usable_curves
        return not all(self.trials[name].is_complete for name in names) and any(
            min(self.curves[name].losses) < math.inf for name in names
        )

    def is_unfinished(self, name: str) -> bool:
        """Whether a trial with a curve is running or paused."""
        return self.trials[name].outcome is Outcome.PENDING or self.curves[name].is_paused

    def with_stopped_penalized(self) -> "History":
        """Return the history with stopped trials' losses raised, so that none looks best."""
        if not any(map(attrgetter("is_stopped"), self.trials.values())):
            return self
        full = [trial for trial in self.with_outcome(Outcome.SCORED) if not trial.is_stopped]
        feasible = [trial for trial in full if trial.is_feasible]
        limit = best_partial_loss([trial.loss for trial in feasible or full])
        penalized = {
            name: trial._replace(loss=limit)
            for name, trial in self.trials.items()
            if trial.is_stopped and trial.loss < limit
        }
        return replace(self, trials={**self.trials, **penalized})

    def without_outages(self) -> "History":
        """Return the history with each long row of failures that a result follows as killed.

        The trainer was broken and has been mended, so these say nothing about their points.
        """
        row: list[str] = []
        excused: list[str] = []
        for name, trial in self.trials.items():
            if trial.outcome is Outcome.FAILED:
                row.append(name)
            elif trial.outcome is Outcome.SCORED:
                excused += row if len(row) >= _OUTAGE else ()
                row = []
        killed = {name: self.trials[name]._replace(outcome=Outcome.KILLED) for name in excused}
        return replace(self, trials={**self.trials, **killed}) if killed else self

    def with_outcome(self, *outcomes: Outcome) -> list[Trial]:
        return [trial for trial in self.trials.values() if trial.outcome in outcomes]

    @cached_property
    def can_fit(self) -> bool:
        """Whether a model can be fitted: there is a result, and another result or a failure."""
        scored = len(self.with_outcome(Outcome.SCORED))
        return scored > 1 or (scored == 1 and bool(self.with_outcome(Outcome.FAILED)))

    def observations(self, limit: int) -> list[Trial]:
        """Return at most `limit` scored and failed trials, in order: the best and the latest."""
        finished = self.with_outcome(Outcome.SCORED, Outcome.FAILED)
        by_loss = sorted(range(len(finished)), key=lambda index: finished[index].loss)
        best, others = by_loss[: limit // 2], by_loss[limit // 2 :]
        latest = sorted(others, reverse=True)[: limit - len(best)]
        return [finished[index] for index in sorted(best + latest)]


def _moved(before: Trial | None, after: Trial) -> bool:
    return before is not None and (before.point, before.exact) != (after.point, after.exact)
