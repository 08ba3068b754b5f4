"""An Experiment's trials as a pandas DataFrame."""

from typing import TYPE_CHECKING

from katib_api.results.columns import is_inactive, is_parameter
from katib_api.results.export import Records
from katib_api.results.view import ExperimentView

if TYPE_CHECKING:
    import pandas

_FLAGS = ("partial", "feasible", "pareto")


def dataframe_of(view: ExperimentView) -> "pandas.DataFrame":
    try:
        import pandas
    except ImportError as error:
        fix = "Install it with `pip install pandas`, or use to_records()."
        raise ImportError(f"to_dataframe() needs pandas. {fix}", name="pandas") from error
    layout = Records(view)
    records = [*map(layout.of, view.rows)]
    flags = [key for key in _FLAGS if key in layout.headings and key not in layout.columns]
    table = pandas.DataFrame(records, columns=layout.headings)
    table = table.astype(dict.fromkeys(flags, "boolean"))
    for key, column in layout.columns.items():
        values = [
            pandas.NA if is_inactive(row, column) else record[key]
            for row, record in zip(view.rows, records, strict=True)
        ]
        types = {type(value) for value in values if value is not pandas.NA}
        if column.when and types in ({int}, {float}, {bool}, {str}):
            table[key] = pandas.array(values)
        elif column.when or (is_parameter(column) and len(types) > 1):
            # pandas would turn the choices None and 8 into NaN and 8.0.
            table[key] = pandas.Series(values, dtype=object)
    return table
