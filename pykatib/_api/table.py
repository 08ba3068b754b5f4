"""Trials as flat records, under the headings of `katib export`."""

from typing import TYPE_CHECKING, Any

from katib_api.models.kinds import Object
from katib_api.results.best import CODE, verdicts
from katib_api.results.columns import columns_of, is_inactive, is_parameter
from katib_api.results.export import headings_of
from katib_api.results.schemas import TrialRow
from pykatib._api.trial import trials_of

if TYPE_CHECKING:
    import pandas

_BEFORE = ("trial", "number", "state")
_AFTER = ("started", "ended", "message")


class Table:
    def __init__(self, experiment: Object, rows: list[TrialRow]) -> None:
        self._rows, self._trials = rows, trials_of(experiment, rows)
        self._verdicts = verdicts(experiment, rows)
        columns = columns_of(experiment, rows)
        headings = headings_of(columns, [*_BEFORE, *self._verdicts, *_AFTER])
        self._columns = dict(zip(headings, columns, strict=True))

    def records(self) -> list[dict[str, Any]]:
        records = []
        for row, trial in zip(self._rows, self._trials, strict=True):
            record: dict[str, Any] = {"trial": row.name, "number": row.number, "state": row.state}
            record |= {key: judge(row) for key, judge in self._verdicts.items()}
            for key, column in self._columns.items():
                values = trial.parameters if is_parameter(column) else trial.metrics
                record[key] = values.get(column.name)
            records.append(record | {key: getattr(trial, key) for key in _AFTER})
        return records

    def dataframe(self) -> "pandas.DataFrame":
        try:
            import pandas
        except ImportError as error:
            fix = "Install it with `pip install pandas`, or use to_records()."
            raise ImportError(f"to_dataframe() needs pandas. {fix}", name="pandas") from error
        records = self.records()
        keys = [*_BEFORE, *self._verdicts, *self._columns, *_AFTER]
        table = pandas.DataFrame(records, columns=keys).astype(
            dict.fromkeys(self._verdicts.keys() - {CODE}, "boolean")
        )
        for key, column in self._columns.items():
            values = [
                pandas.NA if is_inactive(row, column) else record[key]
                for row, record in zip(self._rows, records, strict=True)
            ]
            types = {type(value) for value in values if value is not pandas.NA}
            if column.when and types in ({int}, {float}, {bool}, {str}):
                table[key] = pandas.array(values)
            elif column.when or (is_parameter(column) and len(types) > 1):
                # pandas would turn the choices None and 8 into NaN and 8.0.
                table[key] = pandas.Series(values, dtype=object)
        return table
