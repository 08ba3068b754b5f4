"""Filters, sorts and pages trials."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence, Set
from typing import Any, Literal

from pydantic import BaseModel, Field

from katib_api.models.problems import choose_from, quote
from katib_api.models.values import as_number
from katib_api.results.columns import OBJECTIVE, cell
from katib_api.results.errors import Rejected
from katib_api.results.schemas import Column, TrialPage, TrialRow
from katib_api.results.view import ExperimentView


class TrialFilter(BaseModel):
    q: str = Field(default="", description="Text in the name, a value or the message.")
    state: list[str] = Field(default=[], description="Any of these states.")
    only: Literal["", "front", "feasible", "infeasible"] = Field(
        default="", description="Results on the Pareto front, within the constraints, or not."
    )
    where: list[str] = Field(
        default=[],
        description="`COLUMN:LOW..HIGH` for numbers, where an end may be left out, and "
        "`COLUMN:VALUE` for a category. Several for one column are alternatives.",
    )
    sort: str = Field(
        default="best",
        description="`best`, `number`, `name`, `state`, `duration` or a column. `-` reverses.",
    )


class TrialQuery(TrialFilter):
    page: int = Field(default=1, ge=1)
    size: int = Field(default=25, ge=1, le=1000)


def select(view: ExperimentView, wanted: TrialFilter) -> list[TrialRow]:
    """Return the trials that pass the filter, in its order."""
    columns, front = view.columns, set(view.front)
    chosen = [row for row in view.rows if not wanted.state or row.state in wanted.state]
    if wanted.only == "front":
        chosen = [row for row in chosen if row.name in front]
    elif wanted.only:
        chosen = [row for row in chosen if row.is_feasible is (wanted.only == "feasible")]
    if text := wanted.q.strip().lower():
        chosen = [row for row in chosen if text in _words(row)]
    tests = defaultdict(list)
    for clause in wanted.where:
        column, test = _parse(clause, columns)
        tests[column.id].append((column, test))
    for alternatives in tests.values():
        chosen = [row for row in chosen if any(test(cell(row, c)) for c, test in alternatives)]
    # Under a noisy objective the best need not have the best result.
    best = {trial.name for trial in view.best_trials} if view.objective.noisy else front
    return _sorted(chosen, columns, best, wanted.sort)


def page_of(chosen: list[TrialRow], total: int, query: TrialQuery) -> TrialPage:
    pages = max(math.ceil(len(chosen) / query.size), 1)
    page = min(query.page, pages)
    shown = chosen[(page - 1) * query.size : page * query.size]
    return TrialPage(trials=shown, matching=len(chosen), total=total, page=page, pages=pages)


def split_clause(clause: str, columns: Sequence[Column]) -> tuple[Column, str]:
    """Split COLUMN:VALUE. Both may hold colons, so the longest column that fits is meant."""
    fitting = [column for column in columns if clause.startswith(f"{column.id}:")]
    if not fitting:
        fix = choose_from(clause.partition(":")[0], [column.id for column in columns])
        raise Rejected(
            f"The filter {quote(clause)} does not start with a column and a colon. {fix}"
        )
    column = max(fitting, key=lambda column: len(column.id))
    return column, clause[len(column.id) + 1 :]


def _parse(clause: str, columns: Sequence[Column]) -> tuple[Column, Callable[[str | None], bool]]:
    column, wanted = split_clause(clause, columns)
    if column.scale == "category":
        return column, lambda value: value == wanted
    start, dots, end = wanted.partition("..")
    low = as_number(start) if start else -math.inf
    high = (as_number(end) if end else math.inf) if dots else low
    if low is None or high is None:
        raise Rejected(f"The filter {quote(clause)} needs numbers. Write {column.id}:LOW..HIGH.")
    return column, lambda value: (number := as_number(value)) is not None and low <= number <= high


def _words(row: TrialRow) -> str:
    return "\n".join([row.name, row.message, *row.parameters.values()]).lower()


def _sorted(
    rows: list[TrialRow], columns: Sequence[Column], best: Set[str], sort: str
) -> list[TrialRow]:
    """Sort rows that are in order of creation. Those with no value come last either way."""
    name, is_reversed = sort.removeprefix("-"), sort.startswith("-")
    if name == "number":
        return rows[::-1] if is_reversed else rows
    sign = -1 if columns[0].direction == "maximize" else 1

    def rank(row: TrialRow) -> tuple[float, bool, bool, float] | None:
        if row.score is None:
            return None
        return row.tier, bool(row.violations), row.name not in best, sign * row.score

    keys: dict[str, Callable[[TrialRow], Any]] = {
        "best": rank,
        **{column.id: _key_of(column) for column in columns},
        OBJECTIVE: lambda row: row.score,
        "name": lambda row: row.name,
        "state": lambda row: row.state,
        "duration": lambda row: row.seconds,
    }
    if name not in keys:
        fix = choose_from(name, ["number", *keys])
        raise Rejected(f"Trials cannot be sorted by {quote(name)}. {fix}")
    keyed = [(keys[name](row), row) for row in rows]
    with_value = [(key, row) for key, row in keyed if key is not None]
    with_value.sort(key=lambda pair: pair[0], reverse=is_reversed)
    return [*(row for _, row in with_value), *(row for key, row in keyed[::-1] if key is None)]


def _key_of(column: Column) -> Callable[[TrialRow], float | str | None]:
    if column.scale == "category":
        return lambda row: cell(row, column)
    return lambda row: as_number(cell(row, column))
