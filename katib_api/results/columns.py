"""The columns of an Experiment's results, read leniently: an invalid one has a page too."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from pydantic import ValidationError

from katib_api.conversion import convert
from katib_api.models.declared import parameters_of
from katib_api.models.experiment import Parameter
from katib_api.models.job_fields import value_at
from katib_api.models.kinds import Object
from katib_api.models.tuning import Objective
from katib_api.results.schemas import Column, TrialRow

OBJECTIVE = "objective"
_PARAMETER, _METRIC = "p.", "m."

_UNKNOWN_OBJECTIVE = Objective(type="minimize", objective_metric_name="objective")
_EDGE = 0.1
_RESULTS_FOR_A_HINT = 10
# Among fewer values, the best is at an end more often than not.
_FEWEST_CHOICES = 4


def finite(text: Any) -> float | None:
    try:
        number = float(text)
    except (TypeError, ValueError, OverflowError):
        return None
    return number if math.isfinite(number) else None


def objective_of(obj: Object) -> Objective:
    """Of an Experiment or a Trial."""
    try:
        return Objective.model_validate(value_at(obj, "spec", "objective"))
    except ValidationError:
        return _UNKNOWN_OBJECTIVE


def columns_of(experiment: Object, rows: Sequence[TrialRow]) -> list[Column]:
    """The objectives, the constrained metrics, the parameters, and the other metrics."""
    experiment = convert(experiment).content or experiment
    declared = parameters_of(experiment)
    parameters = {parameter.name: _declared_column(parameter) for parameter in declared}
    # Architecture search assigns values that no parameter declares.
    for name in rows[0].parameters if rows else ():
        parameters.setdefault(name, Column(id=_PARAMETER + name, name=name, scale="category"))
    objective = objective_of(experiment)
    metrics = [_metric_column(objective, name) for name in objective.metric_names]
    if (value_at(experiment, "status", "scoringRule") or 1) > 1:
        named = {strategy.name for strategy in objective.metric_strategies}
        for column in metrics[1:]:
            column.strategy = column.strategy if column.name in named else None
    deciding = len(objective.deciding_metric_names)
    return [*metrics[:deciding], *parameters.values(), *metrics[deciding:]]


def is_parameter(column: Column) -> bool:
    return column.id.startswith(_PARAMETER)


def is_inactive(row: TrialRow, column: Column) -> bool:
    return column.when is not None and column.name not in row.parameters


def broken_limit(row: TrialRow, column: Column) -> str | None:
    """Such as "> 10"."""
    value = finite(cell(row, column)) if row.shortfalls else None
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
    numbers = [number for text in written if (number := finite(text)) is not None]
    if parameter.parameter_type == "categorical" or not numbers or len(numbers) < len(written):
        column.scale, column.values = "category", list(dict.fromkeys(space.values or []))
        return column
    column.low, column.high = min(numbers), max(numbers)
    column.is_integer = parameter.parameter_type == "int"
    column.values = [] if is_range else list(dict.fromkeys(space.values or []))
    if column.low > 0 and (space.distribution.startswith("log") or _grows_by_factors(numbers)):
        column.scale = "log"
    return column


def _grows_by_factors(numbers: list[float]) -> bool:
    """Whether these lie further apart on a log axis, as 32, 64 and 128 do."""
    ordered = sorted(set(numbers))
    if len(ordered) < 3:
        return False

    def least_gap(scale: str) -> float:
        places = [_place(number, ordered[0], ordered[-1], scale) or 0 for number in ordered]
        return min(after - before for before, after in pairwise(places))

    return least_gap("log") > least_gap("linear")


def edge_hints(columns: Sequence[Column], best_first: Sequence[TrialRow]) -> list[str]:
    """Where the best result, and most of those close to it, lie at one end of a range."""
    if len(best_first) < _RESULTS_FOR_A_HINT or best_first[0].score == best_first[-1].score:
        return []
    leaders = best_first[: min(max(len(best_first) // 10, 3), 10)]
    hints = []
    for column in columns:
        low, high = column.low, column.high
        if low is None or high is None or low == high:
            continue
        choices = len(column.values) or (high - low + 1 if column.is_integer else math.inf)
        if choices < _FEWEST_CHOICES:
            continue
        places = [_place(finite(cell(row, column)), low, high, column.scale) for row in leaders]
        for end, bound, advice in ((0, low, "lower"), (1, high, "higher")):
            near = [place is not None and abs(place - end) <= _EDGE for place in places]
            # A rate or a weight of 0 cannot be lowered.
            if bound != 0 and near[0] and sum(near) * 3 >= len(near) * 2:
                hints.append(
                    f"{sum(near)} of the {len(near)} best trials have {column.name} at or near "
                    f"its limit of {bound:.10g}. A {advice} value may do better still."
                )
    return hints


def _place(value: float | None, low: float, high: float, scale: str) -> float | None:
    """From 0 at `low` to 1 at `high`."""
    if value is None or (scale == "log" and value <= 0):
        return None
    if scale == "log":
        value, low, high = map(math.log, (value, low, high))
    return (value - low) / (high - low) if high > low else None
