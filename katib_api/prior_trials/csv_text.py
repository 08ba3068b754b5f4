"""Reads a CSV as a table of trials, and writes selected trials as a CSV."""

import csv
import io
from collections.abc import Iterator, Sequence
from itertools import islice

from katib_api.models.experiment import ExperimentSpec
from katib_api.models.kinds import Object
from katib_api.prior_trials.columns import UnusableTable, count_known
from katib_api.prior_trials.selection import EarlierTrial
from katib_api.prior_trials.tables import MAX_ROWS, Table, too_many_rows
from katib_api.results.export import escape_formula, unescape_formula

_DELIMITERS = ",;\t|"
# How far down the headings may be, below a title or notes.
_MOST_LINES_ABOVE = 20
_MOST_COLUMNS = 10_000


def read_csv(text: str, spec: ExperimentSpec) -> Table:
    """Return the table whose headings name most of the Experiment's parameters and metrics."""
    text = text.removeprefix("\ufeff").rstrip("\r\n")
    if text.count("\n") > MAX_ROWS:
        raise too_many_rows()
    lines = io.StringIO(text, newline="").readlines()
    if any(line.count(each) >= _MOST_COLUMNS for line in lines for each in _DELIMITERS):
        raise UnusableTable(f"has more than {_MOST_COLUMNS:,} columns", "Remove those not needed.")
    candidates = [
        (number, delimiter, next(_records([line], delimiter, number))[1])
        for number, line in enumerate(islice(lines, _MOST_LINES_ABOVE))
        for delimiter in _DELIMITERS
        if line.strip() and (delimiter in line or delimiter == ",")
    ]
    if not candidates:
        raise UnusableTable("is empty", "Give a CSV with a row for each trial, under headings.")
    number, delimiter, _ = max(candidates, key=lambda found: count_known(found[2], spec))
    records = _records(lines[number:], delimiter, number)
    _, headings = next(records)
    return Table(headings, _rows(records, headings), has_decimal_commas=delimiter == ";")


def csv_in(config_map: Object) -> str:
    """Return the one file of a ConfigMap. Raises UnusableTable."""
    data = config_map.get("data")
    if not isinstance(data, dict) or len(data) != 1 or config_map.get("binaryData"):
        fix = "Create it with `kubectl create configmap NAME --from-file=trials.csv`."
        raise UnusableTable("must hold one CSV file, in UTF-8", fix)
    return str(*data.values())


def write_csv(trials: Sequence[EarlierTrial], spec: ExperimentSpec) -> str:
    """Return a CSV from which `read_csv` gives the same trials."""
    parameters = [p.name for p in spec.parameters if any(p.name in t.assignments for t in trials)]
    metrics = spec.objective.deciding_metric_names
    out = io.StringIO()
    writer = csv.writer(out, lineterminator="\n")
    writer.writerow([*(f"parameter.{n}" for n in parameters), *(f"metric.{n}" for n in metrics)])
    for trial in trials:
        assignments = (escape_formula(trial.assignments.get(name)) for name in parameters)
        writer.writerow([*assignments, *map(trial.values.get, metrics)])
    return out.getvalue()


def _records(lines: list[str], delimiter: str, above: int) -> Iterator[tuple[str, list[str]]]:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=len(lines) > 1)
    start = above + 1
    try:
        for cells in reader:
            yield f"line {start}", [unescape_formula(cell) for cell in cells]
            start = above + reader.line_num + 1
    except csv.Error as error:
        cause = f"is not valid CSV from line {start} on ({error})"
        raise UnusableTable(cause, "Check its quotes, or export it again.") from None


def _rows(
    records: Iterator[tuple[str, list[str]]], headings: list[str]
) -> Iterator[tuple[str, list[str]]]:
    width = len(headings)
    for place, cells in records:
        if any(cell.strip() for cell in cells[width:]):
            cause = f"has {len(cells)} cells in {place}, under {width} headings"
            raise UnusableTable(cause, "Put quotes around a value that holds the separator.")
        # Files that were joined repeat their headings.
        if cells != headings and any(cell.strip() for cell in cells):
            yield place, cells + [""] * (width - len(cells))
