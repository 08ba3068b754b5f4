"""Reads a table of trials for a warm start: ours, Optuna's, Ray Tune's or a plain one."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

from katib_api.jobs.shell_commands import is_switch
from katib_api.models import literals
from katib_api.models.conditional import active_parameters
from katib_api.models.experiment import ExperimentSpec, Parameter
from katib_api.models.problems import Problem, quote
from katib_api.models.values import as_number, fold
from katib_api.prior_trials.columns import Columns, UnusableTable, find_columns
from katib_api.prior_trials.selection import EarlierTrial, PriorTrials, select
from katib_api.results.ranking import FULL

MAX_ROWS = 100_000

_WITHOUT_RESULT = {
    *("failed", "fail", "crashed", "error", "killed", "metricsunavailable"),
    *("created", "pending", "queued", "waiting", "scheduled", "running", "paused", "interrupted"),
}
# The first cell of a row that a spreadsheet adds below the trials.
_SUMMARIES = {"total", "totals", "sum", "mean", "average"}
_FINISHED = {
    *("", "succeeded", "success", "complete", "completed", "finished", "terminated"),
    *("done", "ok"),
}
_STOPPED_EARLY = {"earlystopped", "stopped", "pruned"}
# Tiers are relative, so a table that has another word for success loses nothing.
_UNKNOWN_TIER, _PARTIAL_TIER = 1.0, 2.0
_MOST_STATES_NAMED = 3
_WORDS = {"true": True, "false": False, "none": None, "null": None, "": None}
_DECIMAL_COMMA = re.compile(r"[-+]?\d*,\d+([eE][-+]?\d+)?")
_DIGIT = re.compile(r"\d")


@dataclass(frozen=True)
class Table:
    headings: Sequence[str]
    # Each with where it is, such as "line 3", and a cell for each heading. Blank is no value.
    rows: Iterable[tuple[str, Sequence[str]]]
    has_decimal_commas: bool = False


def from_table(source: str, table: Table, spec: ExperimentSpec, most: int) -> PriorTrials:
    """Return at most `most` of a table's trials, and at least one. Raises UnusableTable."""
    columns = find_columns(table.headings, spec)
    unknown_states: dict[str, str] = {}
    results = list(_results(table, columns, spec, unknown_states))
    prior = select(source, results, spec, most)
    if not prior.trials:
        objectives = " or ".join(map(quote, spec.objective.directions))
        raise UnusableTable(
            f"has no finished trial with a parameter's value and a number for {objectives}",
            "Give the results of a search that has some.",
        )
    warnings = [*prior.warnings, *_explain_parameters(quote(source), prior.trials, columns, spec)]
    if any(result.tier == FULL for result in results):
        warnings += (_explain_state(quote(source), *each) for each in unknown_states.items())
    if columns.is_objective_assumed:
        warnings.insert(0, _explain_assumed(quote(source), prior.trials, spec))
    return PriorTrials(source, prior.trials, warnings)


def too_many_rows() -> UnusableTable:
    return UnusableTable(f"has more than {MAX_ROWS:,} rows", "Keep the best, and some others.")


def _results(
    table: Table, columns: Columns, spec: ExperimentSpec, unknown_states: dict[str, str]
) -> Iterator[EarlierTrial]:
    """Yield the rows' trials, and note where the first few unknown states are first seen."""
    parameters = [p for p in spec.parameters if p.name in columns.parameters]
    listed = {p.name: cache(_lookup(p, table)) for p in parameters if p.feasible_space.values}
    categorical = {p.name for p in parameters if p.parameter_type == "categorical"}
    # In a table, the choice None looks like a parameter that was inactive.
    blanks = {name: value for name, find in listed.items() if (value := find("")) is not None}
    for place, cells in table.rows:
        state, is_partial = (_word(cells, index) for index in (columns.state, columns.partial))
        is_summary = 0 not in columns.parameters.values() and _word(cells, 0) in _SUMMARIES
        if state in _WITHOUT_RESULT or is_summary:
            continue
        number_in = partial(_number_in, table, place, cells)
        values = {
            name: number
            for name, index in columns.metrics.items()
            if (number := as_number(number_in(index))) is not None
        }
        assignments = {}
        for name, index in columns.parameters.items():
            if not cells[index].strip():
                continue
            value = listed[name](cells[index]) if name in listed else None
            if value is None:
                value = cells[index] if name in categorical else number_in(index)
            if value is not None:
                assignments[name] = value
        if blanks.keys() - assignments.keys():
            active = active_parameters(spec.parameters, blanks | assignments)
            assignments = {p.name: blanks[p.name] for p in active if p.name in blanks} | assignments
        tier = _tier(state, is_partial)
        if tier == _UNKNOWN_TIER and len(unknown_states) < _MOST_STATES_NAMED:
            unknown_states.setdefault(cells[columns.state or 0], place)
        if assignments:
            yield EarlierTrial(assignments, values, tier)


def _tier(state: str, is_partial: str) -> float:
    if state in _STOPPED_EARLY or is_partial in ("true", "1", "yes"):
        return _PARTIAL_TIER
    return FULL if state in _FINISHED else _UNKNOWN_TIER


def _word(cells: Sequence[str], index: int | None) -> str:
    # Optuna's states can be written as TrialState.COMPLETE.
    return "" if index is None else fold(cells[index].strip()).removeprefix("trialstate.")


def _number_in(table: Table, place: str, cells: Sequence[str], index: int) -> str | None:
    """Return a cell's number as text, or None for a blank or a word such as N/A or log2."""
    text = _with_decimal_point(cells[index].strip(), table)
    if as_number(text) is not None:
        return text
    if _DIGIT.search(text) and not text.isidentifier():
        raise UnusableTable(
            f"has {quote(text)} under {quote(table.headings[index])} in {place}, which is not a "
            "number",
            "Write numbers such as 0.85 or 1e-4, with no unit or thousands separator.",
        )
    return None


def _with_decimal_point(text: str, table: Table) -> str:
    is_number = table.has_decimal_commas and _DECIMAL_COMMA.fullmatch(text)
    return text.replace(",", ".") if is_number else text


def _lookup(parameter: Parameter, table: Table) -> Callable[[str], str | None]:
    """Return a function that finds the listed value that a cell means, however it is spelt."""
    choices = parameter.feasible_space.values or []
    exact, by_meaning = set(choices), {_meaning(choice): choice for choice in reversed(choices)}
    if is_switch(choices):
        by_meaning = {_meaning("true"): max(choices), _meaning("false"): ""} | by_meaning

    def find(text: str) -> str | None:
        meaning = _meaning(_with_decimal_point(text.strip(), table))
        return text if text in exact else by_meaning.get(meaning)

    return find


def _meaning(text: str) -> Any:
    """Return a key under which TRUE equals True, 32.0 equals 32, and (8, 8) equals [8,8]."""
    value: Any = text.strip()
    with suppress(MemoryError):  # As the parser reports deep nesting.
        value = literals.read(value, literals.LITERAL)
    if isinstance(value, str):
        value = _WORDS.get(value.casefold(), value.casefold())
    if isinstance(value, tuple):
        value = list(value)
    return value if type(value) in (int, float) else repr(value)


def _explain_parameters(
    name: str, trials: Sequence[EarlierTrial], columns: Columns, spec: ExperimentSpec
) -> Iterator[Problem]:
    if absent := [p.name for p in spec.parameters if p.name not in columns.parameters]:
        message = (
            f"{name} has no column for {quote(absent)[1:].rstrip(']')}, and teaches nothing there"
        )
        yield Problem((), message, "If it has one under another name, rename that.")
    for parameter in spec.parameters:
        seen = {trial.assignments.get(parameter.name) for trial in trials} - {None}
        choices = parameter.feasible_space.values or []
        if parameter.parameter_type == "categorical" and seen and seen.isdisjoint(choices):
            example = quote(min(map(str, seen)))
            message = f"no value of {quote(parameter.name)} in {name}, such as {example}, is listed"
            yield Problem((), message, "Spell like choices alike in both.")


def _explain_state(name: str, state: str, place: str) -> Problem:
    return Problem(
        (),
        f"{name} has the unknown state {quote(state)}, first in {place}, and such rows count as "
        "worse than most full results",
        'If they ran to their end, write "Succeeded".',
    )


def _explain_assumed(name: str, trials: Sequence[EarlierTrial], spec: ExperimentSpec) -> Problem:
    metric, direction = spec.objective.objective_metric_name, spec.objective.type
    best = (min if direction == "minimize" else max)(trial.values[metric] for trial in trials)
    return Problem(
        (),
        f'the column "value" of {name} is taken as {quote(metric)}, to {direction}, so its best '
        f"is {best:.6g}",
        "If that search had the other direction, give the study itself, or negate the column. "
        f"If not, rename the column to {quote(metric)}.",
    )
