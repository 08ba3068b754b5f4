"""Trials, or one trial's values, as CSV or JSON."""

import csv
import io
import json
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from katib_api.models.declared import parameters_of, python_lists_of
from katib_api.models.kinds import Object
from katib_api.models.values import as_text
from katib_api.results.best import Verdicts
from katib_api.results.columns import cell, is_parameter
from katib_api.results.schemas import Column, TrialRow
from katib_api.results.table import seconds_taken

_BEFORE = ("trial", "number", "state")
_AFTER = ("started", "ended", "seconds", "message")
_NUMBER = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")
_JSON_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?")
# Also after a semicolon or a line break: some spreadsheets start a new cell there, quoted or not.
_FORMULA_START = re.compile(r"(^|[;\t\r\n])(?=[\s\"]*[-=+@\uff0d\uff1d\uff0b\uff20])")


def as_json(rows: Sequence[TrialRow], verdicts: Verdicts) -> str:
    records = [
        row.model_dump(by_alias=True) | {name: judge(row) for name, judge in verdicts.items()}
        for row in rows
    ]
    return json.dumps(records, indent=2) + "\n"


def values_as_json(experiment: Object, values: Mapping[str, str]) -> str:
    """A number is written digit for digit. A category such as 1.10 is a name, and stays text."""
    categorical = {p.name for p in parameters_of(experiment) if p.parameter_type == "categorical"}
    texts_only = categorical.difference(python_lists_of(experiment))
    texts = (
        value if name not in texts_only and _JSON_NUMBER.fullmatch(value) else json.dumps(value)
        for name, value in values.items()
    )
    return "{" + ", ".join(map("{}: {}".format, map(json.dumps, values), texts)) + "}"


def headings_of(columns: Sequence[Column], taken: Iterable[str]) -> list[str]:
    """Their names, with a prefix for any that is taken, or that two of them have."""
    uses = Counter([*taken, *(column.name for column in columns)])
    return [
        c.name if uses[c.name] == 1 else f"{'parameter' if is_parameter(c) else 'metric'}.{c.name}"
        for c in columns
    ]


def as_csv(rows: Sequence[TrialRow], columns: Sequence[Column], verdicts: Verdicts) -> str:
    names = headings_of(columns, [*_BEFORE, *verdicts, *_AFTER])
    out = io.StringIO()
    writer = csv.writer(out)
    writer.writerow(map(_inert, (*_BEFORE, *verdicts, *names, *_AFTER)))
    for row in rows:
        seconds = seconds_taken(row)
        before = (
            row.name,
            str(row.number),
            row.state,
            *(as_text(judge(row)) for judge in verdicts.values()),
        )
        after = (row.started, row.ended, "" if seconds is None else f"{seconds:.0f}", row.message)
        writer.writerow(map(_inert, (*before, *(cell(row, c) for c in columns), *after)))
    return out.getvalue()


def _inert(value: str | None) -> str:
    """With an apostrophe where a spreadsheet would see a formula. A number stays a number."""
    value = value or ""
    return value if _NUMBER.fullmatch(value) else _FORMULA_START.sub(r"\1'", value)
