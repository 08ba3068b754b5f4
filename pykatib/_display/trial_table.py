"""Trials, a row for each."""

from collections.abc import Container, Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

from katib_api.kube.conditions import SUCCEEDED
from katib_api.models.kinds import Object
from katib_api.results.columns import broken_limit, cell, columns_of, is_inactive, is_parameter
from katib_api.results.fields import objective_of
from katib_api.results.rows import count_code_versions
from katib_api.results.schemas import Column, TrialRow
from pykatib._display.status import trial_time
from pykatib._display.terminal import fitted_table, state_text, text

# Room for any float, so that only words are shortened.
_LONGEST_VALUE = 25


def trial_table(
    console: Console,
    experiment: Object,
    rows: Sequence[TrialRow],
    starred: Container[str],
    *,
    short_names: bool = False,
) -> Table:
    columns = columns_of(experiment, rows)
    results = columns[: len(objective_of(experiment).deciding_metric_names)]
    parameters = list(filter(is_parameter, columns))
    code = ["CODE"] if count_code_versions(rows) > 1 else []
    names = [column.name for column in (*results, *parameters)]
    headers = ["TRIAL", "STATE", "TIME", *code, *names]
    lines = []
    for row in rows:
        first, *others = (_result_cell(row, column) for column in results)
        if row.name in starred:
            first = text(f"{first.plain} *", "bold")
        # An EarlyStopped trial's state says so already.
        if row.why_partial and (row.name in starred or row.state == SUCCEEDED):
            first += text(" (partial)", "dim")
        elif row.value and not row.ended:
            first += text(" (so far)", "dim")
        if row.is_repeat:
            first += text(" (repeat)" if first else "(repeat)", "dim")
        lines.append(
            [
                text(f"...{row.name.rpartition('-')[2]}" if short_names else row.name),
                state_text(row.state),
                text(trial_time(row)),
                *(text(row.code_version or "") for _ in code),
                first,
                *others,
                *(
                    value_cell(console, None if is_inactive(row, c) else cell(row, c) or "")
                    for c in parameters
                ),
            ]
        )
    last_parameter_first = reversed(range(len(headers) - len(parameters), len(headers)))
    return fitted_table(console, headers, lines, [*last_parameter_first, headers.index("TIME")])


def value_cell(console: Console, value: str | None) -> Text:
    """Return a parameter's value, shortened for a terminal. None is an inactive parameter."""
    if value is None:
        return text("(inactive)", "dim")
    shown = text(value.replace("\n", r"\n"))
    if console.is_terminal and len(shown) > _LONGEST_VALUE:
        # Paths and model names often differ only at the end.
        half = (_LONGEST_VALUE - 3) // 2
        return shown[:half] + text("...", "dim") + shown[-half:]
    return shown


def _result_cell(row: TrialRow, column: Column) -> Text:
    value = cell(row, column)
    if limit := broken_limit(row, column):
        return text(f"{value} ({limit})", "yellow")
    return text("(missing)", "yellow") if row.violations and not value else text(value or "")
