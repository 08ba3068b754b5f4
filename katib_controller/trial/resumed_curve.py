"""A trial's curve over all its runs, and what it shows of the last resume."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise

from katib_api.metrics.values import number_or_nan
from katib_api.models.trial import Pause, TrialStatus
from katib_api.results.curves import longest_curve
from katib_api.rpc.results_pb2 import AttemptRef, GetPointsReply, Point

# Fewer steps are done again by any trainer whose last checkpoint was cut off.
_TELLING_STEPS = 3
# A callback reports its history again in less time than this for each step.
_REPLAY_MICROS = 20_000
# The share of the way from the first value to the last within which a value is the same again.
_NEAR = 0.15


@dataclass(frozen=True)
class ResumedCurve:
    _pause: Pause | None
    _replies: Sequence[GetPointsReply]

    @classmethod
    def of(cls, status: TrialStatus, replies: Sequence[GetPointsReply]) -> "ResumedCurve":
        """`replies` hold the objective's points that count."""
        return cls(status.pause, [part for reply in replies for part in _by_run(status, reply)])

    @property
    def values(self) -> list[float]:
        """A value for each step, or NaN. Steps that were done again count once."""
        return _values(longest_curve(self._replies))

    def has_gone_further(self) -> bool:
        """Return whether it has reported a new step since its latest pause."""
        assert self._pause
        return len(self.values) > max(len(self._up_to(self._pause.run)), self._pause.step)

    def has_started_over(self) -> bool:
        """Return whether a run after its first took time over the first steps again."""
        runs = sorted({reply.attempt.run for reply in self._replies})
        assert self._pause
        if self._pause.step < _TELLING_STEPS or not runs or not runs[-1]:
            return False
        again = longest_curve([reply for reply in self._replies if reply.attempt.run == runs[-1]])
        first = again[:_TELLING_STEPS]
        gaps = (later.time_micros - point.time_micros for point, later in pairwise(first))
        if len(first) < _TELLING_STEPS or min(gaps) < _REPLAY_MICROS:
            return False
        if len(again) == len(self.values):
            return True  # By their steps, or as equal values, they have replaced all before them.
        earlier = _values(self._up_to(runs[-1] - 1))
        near = _NEAR * abs(earlier[-1] - earlier[0])
        return len(earlier) >= len(first) and all(
            abs(new - old) < near for new, old in zip(_values(first), earlier, strict=False)
        )

    def _up_to(self, run: int) -> list[Point]:
        return longest_curve([reply for reply in self._replies if reply.attempt.run <= run])


def _by_run(status: TrialStatus, reply: GetPointsReply) -> list[GetPointsReply]:
    """Split reports through Katib's API, which name no run, at the times of the resumes."""
    if reply.HasField("attempt") or not status.resume_times:
        return [reply]
    resumes = [time.timestamp() * 1e6 for time in status.resume_times]
    first = status.reruns - len(resumes)
    parts = groupby(reply.points, lambda point: first + bisect_right(resumes, point.time_micros))
    return [
        GetPointsReply(attempt=AttemptRef(run=run), metric=reply.metric, points=points)
        for run, points in parts
    ]


def _values(points: Sequence[Point]) -> list[float]:
    return [number_or_nan(point.value) for point in points]
