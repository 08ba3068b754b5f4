"""Computes a trial's result from the series that count, or the reason why it has none."""

import math
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Literal, NamedTuple

from katib_api.metrics.scoring._explanations import explain_ambiguity, explain_missing
from katib_api.metrics.scoring._names import kind_of, selecting_name
from katib_api.metrics.scoring._selection import (
    Counted,
    Selection,
    replica_name,
    select,
    unlisted_series,
)
from katib_api.metrics.unlisted import MOST_NAMES
from katib_api.metrics.values import number_or_none
from katib_api.models.problems import quote
from katib_api.rpc.results_pb2 import Attempt, Series

# The sidecar imports this module, and starts faster without the models.
if TYPE_CHECKING:
    from katib_api.models.tuning import Objective

UNAVAILABLE = "unavailable"
AMBIGUOUS: Literal["AmbiguousMetric"] = "AmbiguousMetric"

Strategy = Literal["min", "max", "latest"]
Reason = Literal["", "MetricsUnavailable", "Diverged", "AmbiguousMetric"]


@dataclass(frozen=True)
class MetricSummary:
    """A metric's values. `min` and `max` are finite or UNAVAILABLE; `latest` may be any text."""

    name: str
    min: str = UNAVAILABLE
    max: str = UNAVAILABLE
    latest: str = UNAVAILABLE
    # At the step that gave the objective's value, if the metric has no strategy of its own.
    # Of an unlisted metric, and of an objective that is scored by the kept model, the latest.
    value: str | None = None


class Origin(NamedTuple):
    """The series that counts for a metric. `CountedSeries` explains the fields."""

    metric: str
    name: str
    line: str | None
    kind: str
    unit: str | None
    strategy: Strategy | None = None


@dataclass(frozen=True)
class Score:
    """A trial's result."""

    metrics: list[MetricSummary]
    # A finite number, or text that the user's filter caught. None makes the trial
    # MetricsUnavailable, and only then are there a reason and a message.
    objective_value: str | None
    reason: Reason
    message: str
    warnings: list[str]
    origins: list[Origin] = field(default_factory=list)
    # The length of the objective's curve.
    steps: int = 0


def score(
    attempts: Sequence[Attempt],
    metrics: Sequence[str],
    strategy: Strategy,
    with_strategy: Collection[str] = (),
) -> Score:
    """Score a trial. `metrics[0]` is the objective, and `strategy` is the objective's.

    `with_strategy` names the metrics for which the user has written one.
    """
    return _score(select(attempts), metrics, strategy, with_strategy)


def score_objective(attempts: Sequence[Attempt], objective: "Objective") -> Score:
    """Score a trial with the metrics and strategies of an Experiment's objective."""
    return _score_objective(select(attempts), objective)


def score_in_full(attempts: Sequence[Attempt], objective: "Objective") -> Score:
    """Score a trial, requiring a number for each of several objectives and constraints too."""
    selection = select(attempts)
    result = _score_objective(selection, objective)
    if result.objective_value is None or not objective.is_compound:
        return result
    for summary in result.metrics[: len(objective.deciding_metric_names)]:
        name = summary.name
        if summary.value is None:
            own = _score(selection, [name], objective.strategy(name), with_strategy=[name])
            value, reason, message = own.objective_value, own.reason, own.message
        else:
            value, reason, message = _check_value_at_step(summary)
        if value is not None and number_or_none(value) is None:
            message = f'The metric "{name}" is {quote(value)}, which is no number.'
            value, reason = None, "MetricsUnavailable"
        if value is None:
            warnings = [warning for warning in result.warnings if warning != message]
            return replace(
                result, objective_value=None, reason=reason, message=message, warnings=warnings
            )
    return result


def _score_objective(selection: Selection, objective: "Objective") -> Score:
    strategy = objective.strategy(objective.objective_metric_name)
    written = [entry.name for entry in objective.metric_strategies]
    result = _score(selection, objective.metric_names, strategy, written)
    unlisted = unlisted_series(selection)
    names = list(dict.fromkeys(series.metric for _, series in unlisted))[:MOST_NAMES]
    others = (_summarize(name, unlisted) for name in names)
    return replace(result, metrics=result.metrics + [replace(s, value=s.latest) for s in others])


def _check_value_at_step(summary: MetricSummary) -> tuple[str | None, Reason, str]:
    subject = f'The metric "{summary.name}"'
    if summary.value == UNAVAILABLE:
        return None, "MetricsUnavailable", f"{subject} has no value at the objective's step."
    if _has_diverged(summary.value or ""):
        return None, "Diverged", f"{subject} is {summary.value} at the objective's step."
    return summary.value, "", ""


def _score(
    selection: Selection, metrics: Sequence[str], strategy: Strategy, with_strategy: Collection[str]
) -> Score:
    objective, *additional = (_summarize(metric, selection.counted) for metric in metrics)
    missing = [explain_missing(s.name, selection) for s in additional if s.latest == UNAVAILABLE]
    warnings = list(dict.fromkeys([*selection.warnings, *_hints(metrics, selection), *missing]))
    origins = [origin for metric in metrics if (origin := _origin(metric, selection))]
    counted, has_strategy = _with_values(selection.counted, metrics[0]), metrics[0] in with_strategy
    if selection.rule > 1 and not has_strategy and any(s.keeps_latest for _, s in counted):
        # A better value would be of a model that nobody can fetch.
        strategy = "latest"
        objective = replace(objective, value=objective.latest)
        origins[0] = origins[0]._replace(strategy=strategy)
    value, reason, message = _objective_value(objective, selection, strategy, has_strategy)
    if selection.rule > 1 and value is not None:
        step = _step_of(counted, strategy)
        additional = [
            summary
            if summary.name in with_strategy or summary.latest == UNAVAILABLE
            else replace(summary, value=_value_at(step, summary, selection))
            for summary in additional
        ]
    steps = _steps(_with_values(selection.curves, metrics[0]))
    return Score([objective, *additional], value, reason, message, warnings, origins, steps)


def _steps(curves: Counted) -> int:
    """Count the reports of the replica that has the most, since replicas train side by side."""
    by_replica: Counter[str] = Counter()
    for attempt, series in curves:
        by_replica[replica_name(attempt)] += series.count
    return max(by_replica.values(), default=0)


def _objective_value(
    summary: MetricSummary, selection: Selection, strategy: Strategy, has_strategy: bool
) -> tuple[str | None, Reason, str]:
    name = summary.name
    if summary.latest == UNAVAILABLE and summary.min == UNAVAILABLE:
        reason: Reason = AMBIGUOUS if explain_ambiguity(name, selection) else "MetricsUnavailable"
        return None, reason, explain_missing(name, selection)
    if gap := next((s for _, s in selection.counted if s.metric == name and s.has_gap), None):
        message = f'A value of the metric "{name}" cannot be read, and may be the one that counts.'
        return None, "MetricsUnavailable", " ".join([message, *gap.warnings[:1]])

    value: str = getattr(summary, strategy)
    keeps_its_best = selection.rule == 1 or has_strategy
    if value == UNAVAILABLE or (_has_diverged(summary.latest) and not keeps_its_best):
        value = summary.latest
    if not _has_diverged(value):
        return value, "", ""
    if summary.min == UNAVAILABLE:
        message = f'The metric "{name}" never had a finite value; the last was {value}.'
    elif strategy == "latest":
        message = f'The last value of the metric "{name}" is {value}, and its strategy is latest.'
    else:
        message = (
            f'The metric "{name}" ended on {value}. If the trainer keeps its best model, give the '
            f"metric the strategy {strategy} in objective.metricStrategies."
        )
    return None, "Diverged", message


def _with_values(counted: Counted, metric: str) -> Counted:
    return [(attempt, s) for attempt, s in counted if s.metric == metric and s.count]


def _summarize(metric: str, among: Counted) -> MetricSummary:
    counted = _with_values(among, metric)
    if not counted:
        return MetricSummary(metric)
    latest = _latest(counted)[1].latest or "nan"
    lowest = min((s.min for _, s in counted if s.HasField("min")), default=math.nan)
    highest = max((s.max for _, s in counted if s.HasField("max")), default=math.nan)
    return MetricSummary(metric, _format(lowest, latest), _format(highest, latest), latest)


def _latest(counted: Counted) -> tuple[Attempt, Series]:
    # A node's clock may be behind, so within a replica the order of its attempts decides.
    last = {replica_name(attempt): attempt for attempt, _ in counted}
    newest = [(attempt, s) for attempt, s in counted if any(attempt is a for a in last.values())]
    # Reversed, so that the newer attempt wins a tie.
    return max(
        reversed(newest),
        key=lambda pair: (
            pair[1].latest_micros,
            pair[1].folder,
            pair[1].last_position if len(last) == 1 else 0,
        ),
    )


def _step_of(counted: Counted, strategy: Strategy) -> tuple[Attempt, Series, Strategy]:
    """Return the series that gave the objective's value, and which of its values that is."""
    finite = [pair for pair in counted if pair[1].HasField("min")]
    if strategy == "latest" or not finite:
        return *_latest(counted), "latest"
    if strategy == "min":
        return *min(finite, key=lambda pair: pair[1].min), strategy
    return *max(finite, key=lambda pair: pair[1].max), strategy


def _value_at(
    step: tuple[Attempt, Series, Strategy], summary: MetricSummary, selection: Selection
) -> str:
    attempt, objective, which = step
    own = [s for a, s in _with_values(selection.curves, summary.name) if a is attempt]
    if not own or summary.min == UNAVAILABLE:
        return summary.latest  # It is text, or was measured in another pod or attempt.
    # Of a curve and its final value, the one that is printed as the objective's is.
    series = max(own, key=lambda s: (_print_style(s) == _print_style(objective), s.count))
    if series.count == 1:
        return series.latest
    entries = (e for e in series.same_step if e.offset == objective.id - series.id)
    value: str = next((getattr(entry, which) for entry in entries), "")
    return _format(float(value), series.latest, or_else=value) if value else UNAVAILABLE


def _print_style(series: Series) -> tuple[int, int, bool]:
    return series.notation, series.statistic, series.by_step


def _origin(metric: str, selection: Selection) -> Origin | None:
    counted = _with_values(selection.counted, metric)
    if not counted or selection.rule == 1:
        return None
    _, series = counted[0]
    line = series.line or None
    return Origin(metric, selecting_name(series), line, kind_of(series), series.unit or None)


def _hints(metrics: Sequence[str], selection: Selection) -> list[str]:
    choice = selection.choices.get(metrics[0])
    names = [selecting_name(c.series[0]) for c in choice.unused_validation] if choice else []
    return [
        f'The objective is "{metrics[0]}", as named. The trainer also reports "{name}": to tune '
        "for the validation data, name that."
        for name in names[:1]
        if name not in metrics
    ]


def _format(number: float, latest: str, or_else: str = UNAVAILABLE) -> str:
    if not math.isfinite(number):
        return or_else
    # One number should not show in two formats side by side.
    return latest if number_or_none(latest) == number else repr(number)


def _has_diverged(value: str) -> bool:
    number = number_or_none(value)
    return number is not None and not math.isfinite(number)
