"""The values of the series that count, or the reason why there is no objective value."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from katib_api.problems import quote
from katib_api.rpc.results_pb2 import Attempt, Series
from katib_api.scoring._selection import Selection, listing, select
from katib_api.tally import likeness

# The sidecar imports this module, and starts faster without the models.
if TYPE_CHECKING:
    from katib_api.models.tuning import Objective

UNAVAILABLE = "unavailable"

Strategy = Literal["min", "max", "latest"]


@dataclass(frozen=True)
class MetricSummary:
    """`min` and `max` are finite or UNAVAILABLE. `latest` may also be nan, inf or text."""

    name: str
    min: str = UNAVAILABLE
    max: str = UNAVAILABLE
    latest: str = UNAVAILABLE


@dataclass(frozen=True)
class Score:
    metrics: list[MetricSummary]
    # A finite number, or text that the user's filter caught. None makes the trial
    # MetricsUnavailable, and only then are there a reason and a message.
    objective_value: str | None
    reason: Literal["", "MetricsUnavailable", "Diverged"]
    message: str
    warnings: list[str]


def score(attempts: Sequence[Attempt], metrics: Sequence[str], strategy: Strategy) -> Score:
    """Score a trial. `metrics[0]` is the objective, and `strategy` is the objective's."""
    return _score(select(attempts), metrics, strategy)


def score_in_full(attempts: Sequence[Attempt], objective: "Objective") -> Score:
    """With several objectives or constraints, a result needs a number for each of their metrics."""
    selection, first = select(attempts), objective.objective_metric_name
    result = _score(selection, objective.metric_names, objective.strategy(first))
    if result.objective_value is None or not objective.is_compound:
        return result
    for name in objective.deciding_metric_names:
        own = _score(selection, [name], objective.strategy(name))
        if own.objective_value is None:
            warnings = [warning for warning in result.warnings if warning != own.message]
            return Score(result.metrics, None, own.reason, own.message, warnings)
        if _as_number(own.objective_value) is None:
            message = f'The metric "{name}" is {quote(own.objective_value)}, which is no number.'
            return Score(result.metrics, None, "MetricsUnavailable", message, result.warnings)
    return result


def _score(selection: Selection, metrics: Sequence[str], strategy: Strategy) -> Score:
    summaries = [_summarize(metric, selection) for metric in metrics]
    objective, *additional = summaries
    gaps = [_explain_gap(s.name, selection) for s in additional if s.latest == UNAVAILABLE]
    warnings = list(dict.fromkeys(selection.warnings + gaps))

    if objective.latest == UNAVAILABLE and objective.min == UNAVAILABLE:
        message = _explain_gap(objective.name, selection)
        return Score(summaries, None, "MetricsUnavailable", message, warnings)

    value: str = getattr(objective, strategy)
    if value == UNAVAILABLE:
        value = objective.latest
    if not _has_diverged(value):
        return Score(summaries, value, "", "", warnings)
    message = (
        f'The metric "{objective.name}" never had a finite value; the last was {value}.'
        if objective.min == UNAVAILABLE
        else f'The last value of the metric "{objective.name}" is {value}, and its strategy is '
        "latest."
    )
    return Score(summaries, None, "Diverged", message, warnings)


def _summarize(metric: str, selection: Selection) -> MetricSummary:
    pooled = [s for _, s in selection.counted if s.metric == metric and s.count]
    if not pooled:
        return MetricSummary(metric)
    # Reversed, so that the newer attempt wins a tie.
    latest = max(reversed(pooled), key=lambda s: (s.latest_micros, s.folder)).latest or "nan"
    lowest = min((s.min for s in pooled if s.HasField("min")), default=math.nan)
    highest = max((s.max for s in pooled if s.HasField("max")), default=math.nan)
    return MetricSummary(metric, _spell(lowest, latest), _spell(highest, latest), latest)


def _spell(number: float, latest: str) -> str:
    if not math.isfinite(number):
        return UNAVAILABLE
    # One number should not show in two spellings side by side.
    return latest if _as_number(latest) == number else repr(number)


def _as_number(value: str) -> float | None:
    try:
        return float(value)
    except ValueError:
        return None


def _has_diverged(value: str) -> bool:
    number = _as_number(value)
    return number is not None and not math.isfinite(number)


def _explain_gap(metric: str, selection: Selection) -> str:
    sources = sorted({attempt.source for attempt in selection.attempts if attempt.source})
    gap = f'The metric "{metric}" was not found in {" or ".join(sources) or "the trial"}.'
    if unreadable := [s for _, s in selection.counted if s.metric == metric]:
        reasons = [warning for series in unreadable for warning in series.warnings]
        return " ".join([f'The metric "{metric}" has no value that can be read.', *reasons[:1]])
    if rivals := selection.rivals.get(metric):
        return f"{gap} Several names fit it: {listing(rivals)}. Name one of them in full."
    if any(s.metric == metric for attempt in selection.attempts for s in attempt.series):
        return f"{gap} Only an earlier attempt reported it, and a later one reported other metrics."

    seen = {name for attempt in selection.attempts for name in attempt.names_seen}
    seen.update(_full_name(s) for attempt in selection.attempts for s in attempt.series)
    if not seen:
        return f"{gap} No other metric was seen there either."
    names = sorted(seen, key=lambda name: (-likeness((metric,), name), name))
    # A name that counts for another metric is no misspelling of this one.
    taken = {name for _, s in selection.counted for name in (s.name, _full_name(s))}
    hint = next((f' The nearest is "{name}".' for name in names if name not in taken), "")
    return f"{gap} Names seen: {listing(names)}.{hint}"


def _full_name(series: Series) -> str:
    return f"{series.folder}/{series.name}" if series.folder not in ("", ".") else series.name
