"""The columns of an Experiment's table of trials. An invalid Experiment has them too."""

import math
from collections.abc import Iterable, Sequence
from itertools import chain, islice, pairwise

from katib_api.conversion import convert
from katib_api.models.declared import parameters_of
from katib_api.models.experiment import Parameter
from katib_api.models.job_fields import value_at
from katib_api.models.kinds import Object
from katib_api.models.tuning import Objective
from katib_api.models.values import as_number
from katib_api.results.fields import objective_of
from katib_api.results.schemas import Column, TrialRow

OBJECTIVE = "objective"
_PARAMETER, _METRIC = "p.", "m."
# Each trial may report other names.
_MOST_UNLISTED = 200


def columns_of(experiment: Object, rows: Sequence[TrialRow]) -> list[Column]:
    """Return the objectives, the constrained metrics, the parameters, and the other metrics."""
    experiment = convert(experiment).content or experiment
    declared = parameters_of(experiment)
    parameters = {parameter.name: _declared_column(parameter) for parameter in declared}
    if value_at(experiment, "metadata", "generation") != 1:
        for name, column in parameters.items():
            _widen(column, dict.fromkeys(row.parameters.get(name) for row in rows))
    # Architecture search assigns values that no parameter declares.
    for name in rows[0].parameters if rows else ():
        parameters.setdefault(name, Column(id=_PARAMETER + name, name=name, scale="category"))
    objective = objective_of(experiment)
    metrics = [_metric_column(objective, name) for name in objective.metric_names]
    if (value_at(experiment, "status", "scoringRule") or 1) > 1:
        named = {strategy.name for strategy in objective.metric_strategies}
        for column in metrics[1:]:
            column.strategy = column.strategy if column.name in named else None
    for series in value_at(experiment, "status", "series") or ():
        metrics[0].strategy = series.get("strategy") or metrics[0].strategy
    reported = dict.fromkeys(chain.from_iterable(row.metrics for row in rows))
    listed = set(objective.metric_names)
    unlisted = [
        Column(id=_METRIC + name, name=name, strategy="latest", is_unlisted=True)
        for name in islice((name for name in reported if name not in listed), _MOST_UNLISTED)
    ]
    deciding = len(objective.deciding_metric_names)
    return [*metrics[:deciding], *parameters.values(), *metrics[deciding:], *unlisted]


def is_parameter(column: Column) -> bool:
    return column.id.startswith(_PARAMETER)


def is_inactive(row: TrialRow, column: Column) -> bool:
    return column.when is not None and column.name not in row.parameters


def broken_limit(row: TrialRow, column: Column) -> str | None:
    """Return the bound that the trial's value in this column breaks, such as "> 10"."""
    value = as_number(cell(row, column)) if row.violations else None
    if value is not None and column.least_allowed is not None and value < column.least_allowed:
        return f"< {column.least_allowed:.15g}"
    if value is not None and column.most_allowed is not None and value > column.most_allowed:
        return f"> {column.most_allowed:.15g}"
    return None


def cell(row: TrialRow, column: Column) -> str | None:
    if column.id == OBJECTIVE:
        return row.value
    return (row.parameters if is_parameter(column) else row.metrics).get(column.name)


def _metric_column(objective: Objective, name: str) -> Column:
    bounds = [bound for bound in objective.constraints if bound.metric_name == name]
    return Column(
        id=OBJECTIVE if name == objective.objective_metric_name else _METRIC + name,
        name=name,
        strategy=objective.strategy(name),
        direction=objective.directions.get(name),
        least_allowed=max((b.min for b in bounds if b.min is not None), default=None),
        most_allowed=min((b.max for b in bounds if b.max is not None), default=None),
    )


def _declared_column(parameter: Parameter) -> Column:
    space = parameter.feasible_space
    column = Column(id=_PARAMETER + parameter.name, name=parameter.name)
    if when := parameter.when:
        column.when = f"{when.parameter} is {' or '.join(when.values)}"
    is_range = parameter.parameter_type in ("int", "double")
    written = [space.min, space.max] if is_range else space.values or []
    numbers = [number for text in written if (number := as_number(text)) is not None]
    if parameter.parameter_type == "categorical" or not numbers or len(numbers) < len(written):
        column.scale, column.values = "category", list(dict.fromkeys(space.values or []))
        return column
    column.low, column.high = min(numbers), max(numbers)
    column.is_integer = parameter.parameter_type == "int"
    column.values = [] if is_range else list(dict.fromkeys(space.values or []))
    if column.low > 0 and (space.distribution.startswith("log") or _grows_by_factors(numbers)):
        column.scale = "log"
    return column


def _widen(column: Column, tried: Iterable[str | None]) -> None:
    """Make a column's axis hold the values of trials from before an edit."""
    texts = [text for text in tried if text is not None]
    if column.low is None or column.high is None:
        column.values = list(dict.fromkeys([*column.values, *texts]))
        return
    numbers = {number: text for text in texts if (number := as_number(text)) is not None}
    column.low, column.high = min([column.low, *numbers]), max([column.high, *numbers])
    if column.low <= 0:
        column.scale = "linear"
    if listed := set(map(as_number, column.values)):
        column.values += [text for number, text in numbers.items() if number not in listed]


def _grows_by_factors(numbers: list[float]) -> bool:
    """Tell whether the numbers lie further apart on a log axis, as 32, 64 and 128 do."""
    ordered = sorted(set(numbers))
    if len(ordered) < 3:
        return False

    def least_gap(scale: str) -> float:
        positions = [position(number, ordered[0], ordered[-1], scale) or 0 for number in ordered]
        return min(after - before for before, after in pairwise(positions))

    return least_gap("log") > least_gap("linear")


def position(value: float | None, low: float, high: float, scale: str) -> float | None:
    """Return where a value lies on an axis, from 0 at `low` to 1 at `high`."""
    if value is None or (scale == "log" and value <= 0):
        return None
    if scale == "log":
        value, low, high = map(math.log, (value, low, high))
    return (value - low) / (high - low) if high > low else None
