"""Turns a trial's attempts into its result. docs/metrics.md states the rules.

_choice, _rule1    which of a metric's series counts
_selection         which attempts count
_result            the values of those series, or the reason why there is none
_explanations      the message for a missing or ambiguous metric
_names             a series' name, and which series of different trials are the same
"""

from katib_api.metrics.scoring._names import (
    Identity,
    identity,
    is_certain,
    kind_rank,
    selecting_name,
)
from katib_api.metrics.scoring._result import (
    AMBIGUOUS,
    UNAVAILABLE,
    MetricSummary,
    Score,
    Strategy,
    score,
    score_in_full,
    score_objective,
)
from katib_api.metrics.scoring._selection import (
    counted_series,
    recorded_series,
    replica_name,
    select,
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
    "recorded_series",
    "replica_name",
    "score",
    "score_in_full",
    "score_objective",
    "select",
    "selecting_name",
]
