"""The median stopping rule: stop a trial that is behind the median of the succeeded ones."""

import math
import statistics
from collections.abc import Sequence

from katib_api.algorithms.early_stopping import MedianSettings
from katib_api.rpc.api_pb2 import TrialStatus
from katib_suggestion._early_stopping.policy import BasePolicy, Digest


class Policy(BasePolicy[MedianSettings]):
    counted = (TrialStatus.SUCCEEDED,)

    def digest(self, curve: Sequence[float]) -> Digest:
        losses = curve[: self.settings.start_step]
        # A mean is a lenient limit for the best so far. For any other it could stop every trial.
        if self.strategy != "min":
            losses = [self.loss_after(losses, len(losses))]
        finite = list(filter(math.isfinite, losses))
        # This mean is exact, so it neither overflows nor breaks a tie.
        return (statistics.mean(finite),) if finite else ()

    def cut_offs(self, digests: Sequence[Digest]) -> dict[int, float]:
        means = [mean for digest in digests for mean in digest]
        if len(means) < self.settings.min_trials_required:
            return {}
        middle = statistics.median_low(means), statistics.median_high(means)
        return {self.settings.start_step: statistics.mean(middle)}
