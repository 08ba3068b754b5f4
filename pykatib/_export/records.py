"""An Experiment's trials with their results and curves, as other tools are given them."""

import asyncio
from collections.abc import AsyncGenerator, Sequence
from dataclasses import dataclass
from datetime import datetime

from katib_api.kube.objects import uid_of
from katib_api.models.values import as_number
from katib_api.results.columns import cell, is_parameter
from katib_api.results.curves import Point
from katib_api.results.db_client import DbClient
from katib_api.results.export import Cells, optional_cells
from katib_api.results.schemas import Column, TrialRow
from katib_api.results.view import ExperimentView

Curves = dict[str, list[Point]]

# Both tools put a curve's last value in their tables. A result may be its best, so it is apart.
RESULT_PREFIX = "result/"

_READ_AT_ONCE = 8


@dataclass(frozen=True)
class TrialRecord:
    uid: str
    row: TrialRow
    # Its state, whether it is the best, and such as `partial` where an Experiment has them.
    marks: dict[str, str | bool | float]
    # The value that counts of each metric, under RESULT_PREFIX. Empty unless it has a score.
    results: dict[str, float]

    @property
    def started(self) -> datetime:
        return datetime.fromisoformat(self.row.started or self.row.created)

    @property
    def ended(self) -> datetime | None:
        return datetime.fromisoformat(self.row.ended) if self.row.ended else None

    def with_results(self, curves: Curves) -> Curves:
        """Return the curves, and each result as a curve of one point."""
        results = {name: [Point(0, value, self.ended)] for name, value in self.results.items()}
        return {f"_{name}" if name in results else name: curves[name] for name in curves} | results


def metric_columns(view: ExperimentView) -> list[Column]:
    return [column for column in view.columns if not is_parameter(column)]


def marks_of(view: ExperimentView) -> Cells:
    """Return how to read each mark from a trial's row. `best` is also set for the Pareto front."""
    best = {trial.name for trial in view.best_trials}
    optional = {name: read for name, read in optional_cells(view).items() if name != "pareto"}
    return {"state": lambda row: row.state, "best": lambda row: row.name in best, **optional}


def records_of(view: ExperimentView) -> list[TrialRecord]:
    readers, metrics = marks_of(view), metric_columns(view)
    records = []
    for trial, row in zip(view.trials.in_order, view.rows, strict=True):
        marks = {name: mark for name, read in readers.items() if (mark := read(row)) is not None}
        results = {
            RESULT_PREFIX + column.name: value
            for column in metrics
            if row.score is not None and (value := as_number(cell(row, column))) is not None
        }
        records.append(TrialRecord(uid_of(trial.object), row, marks, results))
    return records


async def read_curves(
    db: DbClient, records: Sequence[TrialRecord]
) -> AsyncGenerator[tuple[TrialRecord, Curves]]:
    """Yield each trial with its curves. Only a few trials' points are in memory at a time."""
    for first in range(0, len(records), _READ_AT_ONCE):
        batch = records[first : first + _READ_AT_ONCE]
        readings = (db.points(record.uid, record.row.score) for record in batch)
        results = await asyncio.gather(*readings, return_exceptions=True)
        for record, curves in zip(batch, results, strict=True):
            if isinstance(curves, BaseException):
                raise curves
            yield record, curves
