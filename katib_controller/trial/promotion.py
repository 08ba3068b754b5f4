"""Scores a promoted trial on all of its training, of which the first part ran in its parent.

Otherwise a best value in those first epochs would count for a trial that trained from scratch,
and not for one that went on from a checkpoint. This holds only for a curve: a trainer that reports
one value, at its end, would never have reported its parent's.
"""

from dataclasses import replace

from katib_api.metrics.scoring import UNAVAILABLE, MetricSummary, Score
from katib_api.models.trial import ParentTrial, TrialSpec
from katib_api.models.tuning import Metric
from katib_api.models.values import as_number


def with_parent(spec: TrialSpec, own: Score) -> Score:
    """Return the result that the trial would have if its log began with its parent's."""
    parent, name = spec.parent, spec.objective.objective_metric_name
    if parent and parent.skipped:
        warning = f"It trained from scratch, and did not continue {parent.name}: {parent.skipped}"
        return replace(own, warnings=[warning, *own.warnings])
    earlier = _on_same_series(parent, own) if parent else {}
    if parent is None or name not in earlier or own.objective_value is None:
        return own
    if own.metrics[0].min == own.metrics[0].max:
        return own
    strategy = next((o.strategy for o in own.origins), None) or spec.objective.strategy(name)
    best = _extreme(strategy, own.objective_value, parent.objective_value)
    is_parents = best != own.objective_value
    metrics = [
        _joined(earlier[metric.name], metric, is_parents=is_parents)
        if metric.name in earlier
        else metric
        for metric in own.metrics
    ]
    if not is_parents:
        return replace(own, metrics=metrics)
    warning = (
        f"Its best {name}, {best}, was reached in {parent.name}, which it continues. Since then "
        f"its best is {own.objective_value}."
    )
    return replace(own, metrics=metrics, objective_value=best, warnings=[warning, *own.warnings])


def _on_same_series(parent: ParentTrial, own: Score) -> dict[str, Metric]:
    """Return the parent's metrics, less those that this trial measures on other data."""
    theirs = {series.metric: (series.kind, series.unit) for series in parent.series or ()}
    differing = {o.metric for o in own.origins if theirs.get(o.metric) != (o.kind, o.unit)}
    metrics = parent.observation.metrics if parent.observation else []
    return {metric.name: metric for metric in metrics if metric.name not in differing}


def _joined(earlier: Metric, own: MetricSummary, *, is_parents: bool) -> MetricSummary:
    """`is_parents` says that the step which gave the objective's value is the parent's."""
    is_missing = own.latest == UNAVAILABLE
    return MetricSummary(
        own.name,
        _extreme("min", own.min, earlier.min),
        _extreme("max", own.max, earlier.max),
        earlier.latest if is_missing else own.latest,
        earlier.value if is_parents else own.value,
    )


def _extreme(strategy: str, own: str, earlier: str | None) -> str:
    """Return the value that a strategy takes of two, as it was written."""
    ours, theirs = as_number(own), as_number(earlier)
    if strategy == "latest" or earlier is None or theirs is None:
        return own
    if ours is None:
        return earlier if own == UNAVAILABLE else own
    return earlier if (theirs < ours if strategy == "min" else theirs > ours) else own
