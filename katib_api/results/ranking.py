"""Sorts results into full and partial ones, which decides those that compete to be the best.

A result is partial if its trial was stopped early, or ran on a lower rung of Hyperband. Its value
comes from less training, and its model may never have been saved. So results are sorted into tiers
by how complete they are, and only those of the first tier that has any are compared by value.
"""

import math
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from katib_api.algorithms import ALGORITHMS
from katib_api.models.job_fields import value_at
from katib_api.models.kinds import Object
from katib_api.models.lenient import parse_lenient
from katib_api.models.tuning import Algorithm
from katib_api.models.values import as_number

WAS_STOPPED = "It was stopped early."
ONLY_PARTIAL = "No trial has a full result, so the best is a partial one."

FULL = 0.0
# Lower rungs lie between FULL and 1.
_STOPPED = 2.0


@dataclass(frozen=True)
class Ranking:
    """How an Experiment tells a full result from a partial one."""

    # Under Hyperband: the parameter that sets how long a trial trains, and its value in full.
    resource: str | None = None
    full_resource: float = 0.0
    # False for a status from before there were tiers, whose best must stay the best.
    has_tiers: bool = True

    @classmethod
    def for_algorithm(cls, algorithm: Algorithm | None, *, has_tiers: bool = True) -> Self:
        spec = ALGORITHMS.find(algorithm.algorithm_name) if algorithm else None
        settings = algorithm.settings if algorithm and spec and spec.has_resource else {}
        full = as_number(settings.get("r_l")) or 0.0
        return cls(settings.get("resource_name") if full > 0 else None, full, has_tiers)

    @classmethod
    def of(cls, experiment: Object, *, has_tiers: bool | None = None) -> Self:
        """Return the ranking that a stored Experiment's status follows."""
        if has_tiers is None:
            status = experiment.get("status") or {}
            has_tiers = "trialsPartial" in status or not status.get("currentOptimalTrial")
        algorithm = parse_lenient(Algorithm, value_at(experiment, "spec", "algorithm"))
        return cls.for_algorithm(algorithm, has_tiers=has_tiers)

    def tier(self, assignments: Mapping[str, str], *, is_stopped: bool) -> float:
        """Return FULL, or a number that is higher the less complete the result is."""
        if not self.has_tiers:
            return FULL
        return self._missing_share(assignments) + (_STOPPED if is_stopped else 0)

    def why_partial(self, assignments: Mapping[str, str], *, is_stopped: bool) -> str:
        """Return a sentence about a partial result, and nothing for a full one."""
        if is_stopped:
            return WAS_STOPPED
        if self.resource and self._missing_share(assignments):
            given = f"{self.resource}={assignments[self.resource]}"
            return f"It ran with {given}, of the full {self.full_resource:.10g}."
        return ""

    def _missing_share(self, assignments: Mapping[str, str]) -> float:
        given = as_number(assignments.get(self.resource)) if self.resource else None
        # The top rung's value may have been rounded down, and the next has at most half of it.
        if given is None or given > self.full_resource / 2:
            return FULL
        return 1 - max(given, 0) / self.full_resource


def best_partial_loss(full_losses: Sequence[float]) -> float:
    """Return the lowest loss that a search algorithm may be told for a partial result.

    That is just behind three quarters of the full results. Behind all of them, one run that blew
    up would make every partial result look the same.
    """
    if not full_losses:
        return -math.inf
    loss = sorted(full_losses)[math.ceil(len(full_losses) * 0.75) - 1]
    return min(loss + (abs(loss) or 1) * 1e-6, sys.float_info.max)
