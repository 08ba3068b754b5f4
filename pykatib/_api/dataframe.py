"""An Experiment's trials, or their curves, as a pandas DataFrame."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from katib_api.results.columns import is_inactive, is_parameter
from katib_api.results.curves import Point
from katib_api.results.export import Records
from katib_api.results.view import ExperimentView

if TYPE_CHECKING:
    import pandas

_FLAGS = ("partial", "feasible", "pareto")
_CURVE_TYPES = {"step": "int64", "value": "float64", "time": "datetime64[us, UTC]"}


def import_pandas(method: str, instead: str) -> Any:
    try:
        import pandas
    except ImportError as error:
        fix = f"Install it with `pip install pandas`, or use {instead}."
        raise ImportError(f"{method} needs pandas. {fix}", name="pandas") from error
    return pandas


def curves_frame(curves: Iterable[tuple[str, str, list[Point]]]) -> "pandas.DataFrame":
    """Return a row for each point of the curves, which come with their trial and metric."""
    import pandas

    rows = [(trial, metric, *point) for trial, metric, points in curves for point in points]
    table = pandas.DataFrame(rows, columns=["trial", "metric", *Point._fields], dtype=object)
    return table.astype({"trial": str, "metric": str, **_CURVE_TYPES})


def dataframe_of(view: ExperimentView) -> "pandas.DataFrame":
    pandas = import_pandas("to_dataframe()", instead="to_records()")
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
