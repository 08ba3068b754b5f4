"""Asynchronous successive halving: at each rung, only the best share of the trials goes on."""

import math
from collections.abc import Sequence

from katib_api.algorithms.early_stopping import AshaSettings
from katib_api.rpc.api_pb2 import TrialStatus
from katib_suggestion._early_stopping.policy import BasePolicy, Digest


class Policy(BasePolicy[AshaSettings]):
    counted = (TrialStatus.RUNNING, TrialStatus.EARLYSTOPPED, TrialStatus.SUCCEEDED)

    def digest(self, curve: Sequence[float]) -> Digest:
        """Return the loss under the strategy at each rung reached."""
        reached: list[float] = []
        while (step := self._step(len(reached))) <= len(curve):
            reached.append(self.loss_after(curve, step))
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
