"""The series by which a running trial is judged, and the trials that it may be held against.

A trainer may print its training loss long before its first validation loss. Until it is plain
which series counts, a trial must neither be stopped by the first nor set cut-offs with it.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from katib_api.metrics import scoring
from katib_api.metrics.scoring import Identity, identity, kind_rank, replica_name
from katib_api.rpc.results_pb2 import Attempt, Series


@dataclass(frozen=True)
class LiveSeries:
    series: list[Series]
    rule: int

    @classmethod
    def of(cls, attempts: Sequence[Attempt], run: int) -> "LiveSeries":
        """Return a running trial's series, or none if a trainer has ended: its exit decides."""
        selection = scoring.select(attempts)
        counted = [(attempt, series) for attempt, series in selection.curves if series.count]
        newest = {replica_name(attempt): attempt for attempt, _ in counted}
        if any(attempt.closed or attempt.ref.run != run for attempt in newest.values()):
            return cls([], selection.rule)
        live = []
        for attempt, series in counted:
            live.append(copy := Series())
            copy.CopyFrom(series)
            if attempt is not newest[replica_name(attempt)]:
                # The trainer may have started over, so only its new steps are sure to be steps.
                copy.count = copy.latest_micros = 0
        return cls(live, selection.rule)

    def identities(self, metrics: Sequence[str]) -> frozenset[Identity]:
        return frozenset(identity(one, self.rule) for one in self.series if one.metric in metrics)

    def is_certain(self, metrics: Sequence[str]) -> bool:
        return all(scoring.is_certain(s, self.rule) for s in self.series if s.metric in metrics)


def curve_identities(attempts: Sequence[Attempt]) -> frozenset[Identity]:
    """Return the identities of the curves of a trial that has ended."""
    selection = scoring.select(attempts)
    return frozenset(identity(one, selection.rule) for _, one in selection.curves if one.count)


def is_outranked(own: frozenset[Identity], others: frozenset[Identity]) -> bool:
    """Return whether another trial reports a more trusted kind of series."""
    best = min((kind_rank(series.kind) for series in own), default=0)
    return any(kind_rank(series.kind) < best for series in others)
