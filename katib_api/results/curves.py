"""A trial's reported points as learning curves: in full, or downsampled for plotting.

The DB manager sends only the series and the attempts that count. Those of one replica are joined
into one curve, and replicas are kept apart, since two in one line would be a false zigzag.
"""

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import pairwise
from typing import NamedTuple

from katib_api.metrics.values import is_number, number_or_nan
from katib_api.results.schemas import Curve
from katib_api.rpc import results_pb2 as pb

_BUCKETS = 250
# Values of this many characters in all are not the same twice by chance.
_TELLING_LENGTH = 8


class Point(NamedTuple):
    """One value of a learning curve."""

    step: int
    """As the trainer gave it. Where it gave none, the reports are counted from 1."""
    value: float
    """It may be NaN or infinite."""
    time: datetime | None
    """When it was reported, in UTC."""


@dataclass
class _Line:
    """One metric's points in one replica, across its attempts."""

    metric: str
    last_attempt: pb.AttemptRef
    points: list[pb.Point] = field(default_factory=list)

    @property
    def replica(self) -> str:
        return self.last_attempt.replica or self.last_attempt.pod

    def go_on_with(self, attempt: pb.AttemptRef, points: list[pb.Point]) -> None:
        """Add a later attempt's points. Those that it did again give way to them."""
        self.points[_kept(self.points, points) :], self.last_attempt = points, attempt


def steps_of(given: Sequence[int | None]) -> tuple[Sequence[int], bool]:
    """Return the trainer's steps and True if they tell its reports apart, or else their counts."""
    steps = _own_steps(given)
    distinct = len(set(steps))
    if not steps or len(steps) > 2 * distinct:
        return range(1, len(given) + 1), False
    if len(steps) == distinct + 1 and steps[-1] == steps[-2]:
        steps[-1] += 1  # It is the result, given after the last epoch.
    return steps, True


def points_of(
    replies: Sequence[pb.GetPointsReply], result: float | None = None
) -> dict[str, list[Point]]:
    """Return one curve for each metric, with every number.

    Of several replicas that report a metric, it is that of the one which gave the trial's `result`,
    or else of the first by name.
    """
    lines = sorted(_lines(replies), key=lambda line: line.replica)
    scoring = [line for line in lines if result in {number_or_nan(p.value) for p in line.points}]
    replicas = {line.replica for line in scoring[:1]}
    chosen: dict[str, _Line] = {}
    for line in [*scoring[:1], *sorted(lines, key=lambda line: line.replica not in replicas)]:
        chosen.setdefault(line.metric, line)
    curves = {
        metric: [
            Point(step, float(point.value), time_of(point.time_micros))
            for step, point in zip(steps_of(_given(line.points))[0], line.points, strict=True)
            if is_number(point.value)
        ]
        for metric, line in chosen.items()
    }
    return {metric: points for metric, points in curves.items() if points}


def curves_of(replies: Sequence[pb.GetPointsReply]) -> list[Curve]:
    """Return a curve for each metric and replica, short enough to plot."""
    curves = []
    for line in _lines(replies):
        steps, has_steps = steps_of(_given(line.points))
        pairs = [
            (step, value)
            for step, point in zip(steps, line.points, strict=True)
            if math.isfinite(value := number_or_nan(point.value))
        ]
        kept = _downsample(pairs)
        curves.append(
            Curve(
                metric=line.metric,
                pod=line.last_attempt.pod,
                attempt=line.last_attempt.number,
                has_steps=has_steps,
                x=[x for x, _ in kept],
                y=[y for _, y in kept],
                count=len(line.points),
                not_finite=len(line.points) - len(pairs),
            )
        )
    return curves


def longest_curve(replies: Sequence[pb.GetPointsReply]) -> list[pb.Point]:
    """Return one metric's points in the replica that has the most, with each step once."""
    return max((line.points for line in _lines(replies)), key=len, default=[])


def time_of(micros: int) -> datetime | None:
    """Return None for what is no time: a collector may send any number."""
    return datetime.fromtimestamp(micros / 1e6, UTC) if 0 < micros < 1e17 else None


def _lines(replies: Sequence[pb.GetPointsReply]) -> Iterable[_Line]:
    attempts: dict[tuple[str, int, str, int], tuple[pb.AttemptRef, list[pb.Point]]] = {}
    for reply in replies:
        ref = reply.attempt
        _, points = attempts.setdefault((reply.metric, ref.run, ref.pod_uid, ref.number), (ref, []))
        points += reply.points
    lines: dict[tuple[str, str, int], _Line] = {}
    for (metric, *_), (ref, points) in attempts.items():
        for index, part in enumerate(_side_by_side(points)):
            line = _Line(metric, ref)
            lines.setdefault((metric, line.replica, index), line).go_on_with(ref, part)
    return lines.values()


def _side_by_side(points: list[pb.Point]) -> list[list[pb.Point]]:
    """Split series that each have steps of their own, as event folders that rule 1 pools."""
    series = defaultdict(list)
    for point in points:
        series[point.series_id].append(point)
    parts = list(series.values())
    return parts if all(len(p) > 1 and p[0].HasField("step") for p in parts) else [points]


def _given(points: list[pb.Point]) -> list[int | None]:
    return [point.step if point.HasField("step") else None for point in points]


def _own_steps(given: Sequence[int | None]) -> list[int]:
    """Return the trainer's steps, or none if they are missing or start over, as in each epoch.

    A value without one, such as the one that a function returns, is a step after the one before. So
    is a last value that goes back, as when it is returned with the best epoch.
    """
    if len(given) > 1 and (given[-1] or 0) < (given[-2] or 0):
        given = [*given[:-1], None]
    known = [step for step in given if step is not None]
    if not known:
        return []
    steps = []
    step = known[0] - given.index(known[0]) - 1
    for own in given:
        step = step + 1 if own is None else own
        steps.append(step)
    return steps if all(before <= after for before, after in pairwise(steps)) else []


def _kept(earlier: list[pb.Point], later: list[pb.Point]) -> int:
    """Return how many of an attempt's points the next one has not done again."""
    if not earlier:
        return 0
    before, after = _own_steps(_given(earlier)), _own_steps(_given(later))
    # A number that never changes may be a setting.
    if before and after and (len(before) == 1 or before[0] < before[-1]):
        return bisect_left(before, after[0])
    return len(earlier) - _overlap(earlier, later)


def _overlap(earlier: list[pb.Point], later: list[pb.Point]) -> int:
    """Return how many last values of `earlier` are the first of `later`, as after a checkpoint."""
    before, after = ([point.value for point in points] for points in (earlier, later))
    if before.count(after[0]) != 1:
        return 0
    again = before[before.index(after[0]) :]
    is_telling = sum(map(len, set(again))) >= _TELLING_LENGTH
    # The later attempt may still be on its way through them.
    return len(again) if is_telling and again[: len(after)] == after[: len(again)] else 0


def _downsample(pairs: list[tuple[int, float]]) -> list[tuple[int, float]]:
    """Keep both ends and each bucket's lowest and highest point, so that no spike is hidden."""
    if len(pairs) <= 2 * _BUCKETS:
        return pairs
    values = [value for _, value in pairs]
    kept = {0, len(pairs) - 1}
    for number in range(_BUCKETS):
        bucket = range(number * len(pairs) // _BUCKETS, (number + 1) * len(pairs) // _BUCKETS)
        kept |= {min(bucket, key=values.__getitem__), max(bucket, key=values.__getitem__)}
    return [pairs[index] for index in sorted(kept)]
