"""The counts of reports at which a curve is sent and read at once, since a trial may be judged.

They are 1 to 16, and then eight for each doubling, so a long trial has few. Every rung of
`katib_api.algorithms.learning_curve` is one.
"""

from collections import Counter

from katib_api.rpc.results_pb2 import ReportRequest

_SIGNIFICANT_BITS = 4


def passes_milestone(before: int, after: int) -> bool:
    """Return whether a count passes a milestone on its way from `before` to `after`."""
    return _last_milestone(before) != _last_milestone(after)


def has_milestone(batch: ReportRequest) -> bool:
    """Return whether a batch takes one of a running attempt's series past a milestone."""
    if batch.attempt.closed:
        return False
    new = Counter(point.series_id for point in batch.points)
    return any(passes_milestone(s.count - new[s.id], s.count) for s in batch.attempt.series)


def _last_milestone(count: int) -> int:
    shift = max(count.bit_length() - _SIGNIFICANT_BITS, 0)
    return count >> shift << shift
