"""An Experiment's trials or their points as a table: CSV, JSON, or records of Python values."""

import csv
import io
import json
import math
import re
from collections import Counter
from collections.abc import (
    AsyncIterable,
    AsyncIterator,
    Callable,
    Iterable,
    Iterator,
    Mapping,
    Sequence,
)
from datetime import datetime
from typing import Any

from katib_api.kube.conditions import PAUSED
from katib_api.metrics.values import number_or_none
from katib_api.models.declared import parameters_of
from katib_api.models.job_fields import value_at
from katib_api.models.repeats import trial_seed
from katib_api.models.values import as_text
from katib_api.results.columns import cell, is_parameter
from katib_api.results.curves import Point
from katib_api.results.rows import count_code_versions
from katib_api.results.schemas import Column, TrialRow
from katib_api.results.values import typed_values, value_kinds
from katib_api.results.view import ExperimentView

# By its heading, what a column says of a trial.
Cells = dict[str, Callable[[TrialRow], Any]]
# Each trial's name, with its curve of each metric.
TrialCurves = AsyncIterable[tuple[str, Mapping[str, Sequence[Point]]]]

# The optional columns that hold numbers.
NUMBER_CELLS = ("trial_seed", "point_mean", "point_error", "point_count")

_POINT_HEADINGS = ("trial", "metric", "step", "value", "time")
_NUMBER = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")
# Also after a semicolon or a line break: some spreadsheets start a new cell there, quoted or not.
_FORMULA_START = re.compile(r"(^|[;\t\r\n])(?=[\s\"]*[-=+@\uff0d\uff1d\uff0b\uff20])")
_ESCAPED_START = re.compile(_FORMULA_START.pattern.replace("(?=", "'(?="))


def as_json(view: ExperimentView, rows: Sequence[TrialRow]) -> str:
    extra = optional_cells(view)
    records = [row.model_dump(by_alias=True) | _record(extra, row) for row in rows]
    return json.dumps(records, indent=2) + "\n"


def as_csv(view: ExperimentView, rows: Sequence[TrialRow]) -> str:
    """Return the trials with each value as it is stored."""
    before = _leading_cells(view)
    after: Cells = {
        "started": lambda row: row.started,
        "ended": lambda row: row.ended,
        "seconds": lambda row: None if row.seconds is None else round(row.seconds),
        "message": lambda row: row.message,
    }
    columns = _by_heading(view.columns, taken=[*before, *after])
    out = io.StringIO()
    writer = csv.writer(out)
    writer.writerow(map(escape_formula, (*before, *columns, *after)))
    for row in rows:
        values = {heading: cell(row, column) for heading, column in columns.items()}
        record = _record(before, row) | values | _record(after, row)
        writer.writerow(map(escape_formula, map(as_text, record.values())))
    return out.getvalue()


async def curves_as_csv(trials: TrialCurves) -> AsyncIterator[str]:
    """Yield a row for each point, a trial at a time. Nothing comes before the first is read."""
    heading = ",".join(_POINT_HEADINGS) + "\r\n"
    async for trial, curves in trials:
        out = io.StringIO()
        safe = {metric: escape_formula(metric) for metric in curves}
        csv.writer(out).writerows((trial, safe[name], *rest) for name, *rest in _points(curves))
        yield heading + out.getvalue()
        heading = ""
    yield heading


async def curves_as_json(trials: TrialCurves) -> AsyncIterator[str]:
    """Yield a list with a point on each line, a trial at a time."""
    before = "[\n"
    async for trial, curves in trials:
        records = (dict(zip(_POINT_HEADINGS, (trial, *p), strict=True)) for p in _points(curves))
        if lines := ",\n".join(f"  {json.dumps(record)}" for record in records):
            yield before + lines
            before = ",\n"
    yield "[]\n" if before == "[\n" else "\n]\n"


class Records:
    """The trials as flat dicts of Python values, under the headings of the CSV."""

    def __init__(self, view: ExperimentView) -> None:
        self._kinds = value_kinds(view.experiment)
        self._before = _leading_cells(view)
        self._after: Cells = {
            "started": lambda row: as_time(row.started),
            "ended": lambda row: as_time(row.ended),
            "message": lambda row: row.remarks,
        }
        self.columns = _by_heading(view.columns, taken=[*self._before, *self._after])
        self.headings = [*self._before, *self.columns, *self._after]

    def of(self, row: TrialRow) -> dict[str, Any]:
        parameters = typed_values(row.parameters, self._kinds)
        values = {
            heading: parameters.get(c.name)
            if is_parameter(c)
            else (text := cell(row, c)) and as_metric(text)
            for heading, c in self.columns.items()
        }
        return _record(self._before, row) | values | _record(self._after, row)


def as_time(timestamp: str | None) -> datetime | None:
    return datetime.fromisoformat(timestamp) if timestamp else None


def as_metric(text: str) -> float | str:
    """Return a metric's value as a number, unless a collector's filter has caught other text."""
    number = number_or_none(text)
    return text if number is None else number


def _points(
    curves: Mapping[str, Sequence[Point]],
) -> Iterator[tuple[str, int, float | str, str | None]]:
    """Yield each point's cells. NaN and infinity, which JSON lacks, become text."""
    for metric, points in curves.items():
        for step, value, time in points:
            stamp = f"{time:%Y-%m-%dT%H:%M:%S.%fZ}" if time else None
            yield metric, step, value if math.isfinite(value) else str(value), stamp


def _record(cells: Cells, row: TrialRow) -> dict[str, Any]:
    return {heading: read(row) for heading, read in cells.items()}


def _leading_cells(view: ExperimentView) -> Cells:
    return {
        "trial": lambda row: row.name,
        "number": lambda row: row.number,
        "state": lambda row: row.state,
        **optional_cells(view),
    }


def optional_cells(view: ExperimentView) -> Cells:
    """Return the columns that only some Experiments have."""
    cells: Cells = {}
    if value_at(view.experiment, "spec", "earlyStopping") or view.trials.ranking.resource:
        cells["partial"] = _is_partial
    if view.objective.constraints:
        cells["feasible"] = lambda row: row.is_feasible
    if view.objective.additional_objectives:
        front = set(view.front)
        cells["pareto"] = lambda row: row.name in front
    if view.objective.noisy:
        cells |= _estimate_cells(view)
    if count_code_versions(view.rows) > 1:
        cells["code"] = lambda row: row.code_version
    return cells


def _estimate_cells(view: ExperimentView) -> Cells:
    """Return the columns of a noisy objective. Trials with the same values share an estimate."""
    best = {trial.name for trial in view.best_trials}
    lowest = view.objective.type == "minimize"
    estimates = view.trials.points(parameters_of(view.experiment), lowest=lowest).estimates()

    def of_point(field: str) -> Callable[[TrialRow], Any]:
        return lambda row: getattr(estimates.get(row.name), field, None)

    return {
        "best": lambda row: row.name in best,
        "repeat": lambda row: row.is_repeat,
        "trial_seed": lambda row: trial_seed(row.number),
        "point_mean": of_point("mean"),
        "point_error": of_point("standard_error"),
        "point_count": of_point("count"),
    }


def _is_partial(row: TrialRow) -> bool | None:
    if row.state == PAUSED:
        return True  # Its value is in the table, and must not pass for a full result.
    return None if row.score is None else bool(row.why_partial)


def _by_heading(columns: Sequence[Column], taken: Iterable[str]) -> dict[str, Column]:
    """Head each column with its name, and add a prefix if another column has that name too."""
    uses = Counter([*taken, *(column.name for column in columns if not column.is_unlisted)])

    def heading(column: Column) -> str:
        prefix = "parameter" if is_parameter(column) else "metric"
        # A metric that nobody listed gives way, so that it renames no column that scripts read.
        is_alone = uses[column.name] == (0 if column.is_unlisted else 1)
        return column.name if is_alone else f"{prefix}.{column.name}"

    return {heading(column): column for column in columns}


def escape_formula(value: str | None) -> str:
    """Put an apostrophe where a spreadsheet would see a formula. A number stays a number."""
    value = value or ""
    return value if _NUMBER.fullmatch(value) else _FORMULA_START.sub(r"\1'", value)


def unescape_formula(text: str) -> str:
    """Remove the apostrophes that `escape_formula` has put in."""
    return _ESCAPED_START.sub(r"\1", text) if "'" in text else text
