"""A trial's reported points as learning curves, downsampled for plotting."""

from collections import defaultdict
from collections.abc import Sequence

from katib_api.models.values import as_number
from katib_api.results.schemas import Curve
from katib_api.rpc import results_pb2 as pb

_BUCKETS = 250


def curves_of(replies: Sequence[pb.GetPointsReply]) -> list[Curve]:
    """Return a curve for each series of each attempt. Two in one line would be a false zigzag."""
    series = defaultdict(list)
    for reply in replies:
        ref = reply.attempt
        for point in reply.points:
            series[reply.metric, ref.pod, ref.number, ref.pod_uid, point.series_id].append(point)
    curves = []
    for (metric, pod, attempt, *_), points in series.items():
        has_steps = all(point.HasField("step") for point in points)
        pairs = [
            (point.step if has_steps else position, value)
            for position, point in enumerate(points, 1)
            if (value := as_number(point.value)) is not None
        ]
        kept = _downsample(pairs)
        curves.append(
            Curve(
                metric=metric,
                pod=pod,
                attempt=attempt,
                has_steps=has_steps,
                x=[x for x, _ in kept],
                y=[y for _, y in kept],
                count=len(points),
                not_finite=len(points) - len(pairs),
            )
        )
    return curves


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
