"""From what the collectors read to a trial's result. docs/metrics.md states the rules."""

from katib_api.scoring._names import (
    KINDS_BY_TRUST,
    Identity,
    identity,
    is_certain,
    kind_of,
    selecting_name,
)
from katib_api.scoring._selection import counted_series, replica_name, select
from katib_api.scoring._verdict import (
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
    "KINDS_BY_TRUST",
    "UNAVAILABLE",
    "Identity",
    "MetricSummary",
    "Score",
    "Strategy",
    "counted_series",
    "identity",
    "is_certain",
    "kind_of",
    "replica_name",
    "score",
    "score_in_full",
    "score_objective",
    "select",
    "selecting_name",
]
