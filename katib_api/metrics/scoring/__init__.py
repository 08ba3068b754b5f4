"""From what the collectors read to a trial's result. docs/metrics.md states the rules."""

from katib_api.metrics.scoring._names import (
    Identity,
    identity,
    is_certain,
    kind_rank,
    selecting_name,
)
from katib_api.metrics.scoring._selection import counted_series, replica_name, select
from katib_api.metrics.scoring._verdict import (
    AMBIGUOUS,
    UNAVAILABLE,
    MetricSummary,
    Score,
    Strategy,
    score,
    score_in_full,
    score_objective,
)

__all__ = [
    "AMBIGUOUS",
    "UNAVAILABLE",
    "Identity",
    "MetricSummary",
    "Score",
    "Strategy",
    "counted_series",
    "identity",
    "is_certain",
    "kind_rank",
    "replica_name",
    "score",
    "score_in_full",
    "score_objective",
    "select",
    "selecting_name",
]
