"""The interface of an early-stopping algorithm: it turns trials' curves into cut-offs.

A curve is a trial's reports of the objective, as losses: lower is better. A report that is no
finite number is a step all the same, and its loss is infinity. A policy's strategy is in terms of
losses too, so `min` is the best so far.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import Any, ClassVar, Generic, TypeVar

from katib_api.algorithms.early_stopping import STOPPERS, Settings, value_after
from katib_api.models.tuning import Algorithm, Strategy

SettingsT = TypeVar("SettingsT", bound=Settings)

# The few numbers that a policy keeps of a curve.
Digest = tuple[float, ...]


@dataclass(frozen=True)
class BasePolicy(ABC, Generic[SettingsT]):
    """Its fields decide how a curve is digested, and so are part of a cached digest's key."""

    # The `TrialStatus` conditions of the trials that count towards the cut-offs.
    counted: ClassVar[tuple[int, ...]]
    name: str
    settings: SettingsT
    strategy: Strategy

    @abstractmethod
    def digest(self, curve: Sequence[float]) -> Digest:
        """Return what `cut_offs` needs to know of a curve."""

    @abstractmethod
    def cut_offs(self, digests: Sequence[Digest]) -> dict[int, float]:
        """Return, by the step from which it holds, the loss above which a trial is stopped."""

    def loss_after(self, curve: Sequence[float], steps: int) -> float:
        loss = value_after(curve, steps, self.strategy)
        return math.inf if math.isnan(loss) else loss


def policy_for(algorithm: Algorithm, strategy: Strategy = "min") -> BasePolicy[Any]:
    """Return the `Policy` in the module of a valid algorithm."""
    spec = STOPPERS.find(algorithm.algorithm_name)
    assert spec
    policy: type[BasePolicy[Any]] = import_module(f"{__package__}.{spec.module}").Policy
    return policy(spec.name, spec.read_settings(algorithm), strategy)


def strategy_for_losses(strategy: object, *, maximize: bool) -> Strategy:
    """Return an objective's strategy in terms of losses. An unknown one gets `min`."""
    if strategy == "latest":
        return "latest"
    return "max" if strategy == ("min" if maximize else "max") else "min"


def as_losses(values: Sequence[float], *, maximize: bool) -> list[float]:
    sign = -1 if maximize else 1
    return [sign * value if math.isfinite(value) else math.inf for value in values]
