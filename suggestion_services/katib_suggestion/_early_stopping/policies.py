"""Where to cut, given the other trials' curves.

A curve is a trial's reports of the objective, as losses: lower is better. A report that is no
finite number is a step all the same, and its loss is infinity. A policy's strategy is in terms of
losses too, so `min` is the best so far.
"""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from katib_api.algorithms.early_stopping import AshaSettings, MedianSettings, Settings, value_after
from katib_api.models.tuning import Strategy
from katib_api.rpc.api_pb2 import TrialStatus

# The little that a policy keeps of a curve.
Digest = tuple[float, ...]


class Policy(Protocol):
    """Hashable, and equal to another that digests a curve alike."""

    def weighs(self, condition: int) -> bool: ...

    def digest(self, curve: Sequence[float]) -> Digest: ...

    def cut_offs(self, digests: Sequence[Digest]) -> dict[int, float]:
        """From each of these steps on, a trial whose loss is above the value is stopped."""


def policy_for(settings: Settings, strategy: Strategy = "min") -> Policy:
    if isinstance(settings, AshaSettings):
        return _Asha(settings, strategy)
    assert isinstance(settings, MedianSettings)
    return _MedianStop(settings, strategy)


def _loss_after(curve: Sequence[float], steps: int, strategy: Strategy) -> float:
    loss = value_after(curve, steps, strategy)
    return math.inf if math.isnan(loss) else loss


@dataclass(frozen=True)
class _MedianStop:
    settings: MedianSettings
    strategy: Strategy

    def weighs(self, condition: int) -> bool:
        return condition == TrialStatus.SUCCEEDED

    def digest(self, curve: Sequence[float]) -> Digest:
        losses = curve[: self.settings.start_step]
        # A mean is a lenient limit for the best so far. For any other it could stop every trial.
        if self.strategy != "min":
            losses = [_loss_after(losses, len(losses), self.strategy)]
        finite = list(filter(math.isfinite, losses))
        # This mean is exact, so it neither overflows nor breaks a tie.
        return (statistics.mean(finite),) if finite else ()

    def cut_offs(self, digests: Sequence[Digest]) -> dict[int, float]:
        means = [mean for digest in digests for mean in digest]
        if len(means) < self.settings.min_trials_required:
            return {}
        middle = statistics.median_low(means), statistics.median_high(means)
        return {self.settings.start_step: statistics.mean(middle)}


@dataclass(frozen=True)
class _Asha:
    settings: AshaSettings
    strategy: Strategy

    def weighs(self, condition: int) -> bool:
        return condition in (TrialStatus.RUNNING, TrialStatus.EARLYSTOPPED, TrialStatus.SUCCEEDED)

    def digest(self, curve: Sequence[float]) -> Digest:
        """The loss under the strategy at each rung reached."""
        reached: list[float] = []
        while (step := self._step(len(reached))) <= len(curve):
            reached.append(_loss_after(curve, step, self.strategy))
        return tuple(reached)

    def cut_offs(self, digests: Sequence[Digest]) -> dict[int, float]:
        cut_offs = {}
        for rung in range(max(map(len, digests), default=0)):
            losses = sorted(digest[rung] for digest in digests if len(digest) > rung)
            last_kept = losses[(len(losses) - 1) // self.settings.reduction_factor]
            if len(losses) >= self.settings.min_trials_required and math.isfinite(last_kept):
                cut_offs[self._step(rung)] = last_kept
        return cut_offs

    def _step(self, rung: int) -> int:
        return int(self.settings.first_rung * self.settings.reduction_factor**rung)
