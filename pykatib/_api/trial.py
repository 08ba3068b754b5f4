"""A trial, as the Python API returns it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from katib_api.models.tuning import CountedSeries
from katib_api.results.export import as_metric, as_time
from katib_api.results.schemas import TrialRow
from katib_api.results.values import typed_values, value_kinds
from katib_api.results.view import ExperimentView


@dataclass(frozen=True, kw_only=True)
class Trial:
    """One run of the trainer. Only pykatib makes one: later versions may add fields."""

    # A user's pickle of it must open in later versions, wherever the class is defined by then.
    __module__ = "pykatib"

    name: str
    number: int
    """Its place in the order of creation, from 1. A best trial that has been deleted has 0."""
    state: str
    """Pending, Running, Interrupted, Succeeded, EarlyStopped, Failed, MetricsUnavailable, Killed"""
    parameters: dict[str, Any]
    """Only those that are active."""
    value: float | None
    """The first objective, if the trial has a result."""
    feasible: bool | None
    """Whether that result is within the constraints, and has every objective. None without one."""
    metrics: dict[str, float | str]
    """The objectives and the other metrics. A collector's filter may also catch text."""
    message: str
    """Why it waits, why it did not succeed, or why its result is partial or not feasible."""
    started: datetime | None
    ended: datetime | None
    partial: bool = False
    """Whether its result is from a run that was stopped early, or on a lower rung of hyperband."""
    series: Sequence[Mapping[str, str]] = ()
    """For each metric read, the objective first: `metric`, the series' `name`, a sample `line`."""
    code_version: str | None = None
    """On this machine, a digest of the code that it ran."""


def series_records(series: Iterable[CountedSeries]) -> list[dict[str, str]]:
    return [{"metric": one.metric, "name": one.name, "line": one.line or ""} for one in series]


def trials_of(view: ExperimentView, rows: Iterable[TrialRow]) -> list[Trial]:
    objective, kinds = view.objective.objective_metric_name, value_kinds(view.experiment)
    return [_trial(row, objective, kinds) for row in rows]


def _trial(row: TrialRow, objective: str, kinds: Mapping[str, str]) -> Trial:
    reported = {objective: row.value, **row.metrics}
    return Trial(
        name=row.name,
        number=row.number,
        state=row.state,
        parameters=typed_values(row.parameters, kinds),
        value=row.score,
        feasible=row.is_feasible,
        metrics={name: as_metric(text) for name, text in reported.items() if text},
        message=row.remarks,
        started=as_time(row.started),
        ended=as_time(row.ended),
        partial=bool(row.why_partial),
        series=series_records(row.series),
        code_version=row.code_version,
    )
