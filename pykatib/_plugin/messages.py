"""Converts Katib's messages to a plugin's objects, and its answers back."""

import math
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any

from katib_api.metrics.values import number_or_nan
from katib_api.models.values import as_number, format_float
from katib_api.rpc import api_pb2 as pb
from pykatib._plugin.types import (
    Choice,
    Double,
    Experiment,
    Int,
    InvalidSettings,
    Parameter,
    Rule,
    Trial,
    Value,
    _Distribution,
    _State,
)

_DISTRIBUTIONS: dict[int, _Distribution] = {
    pb.LOG_UNIFORM: "logUniform",
    pb.NORMAL: "normal",
    pb.LOG_NORMAL: "logNormal",
}
_STATES: dict[int, _State] = {
    pb.TrialStatus.RUNNING: "running",
    pb.TrialStatus.SUCCEEDED: "succeeded",
    pb.TrialStatus.EARLYSTOPPED: "stopped",
    pb.TrialStatus.FAILED: "failed",
    pb.TrialStatus.METRICSUNAVAILABLE: "failed",
    pb.TrialStatus.KILLED: "killed",
}


def read_settings(spec: pb.AlgorithmSpec | pb.EarlyStoppingSpec) -> dict[str, str]:
    return {setting.name: setting.value for setting in spec.algorithm_settings}


def read_experiment(
    request: pb.GetSuggestionsRequest | pb.GetEarlyStoppingRulesRequest, settings: Mapping[str, str]
) -> Experiment:
    spec = request.experiment.spec
    parameters = tuple(map(_read_parameter, spec.parameter_specs.parameters))
    by_name = {parameter.name: parameter for parameter in parameters}
    metric = spec.objective.objective_metric_name
    return Experiment(
        name=request.experiment.name,
        parameters=parameters,
        metric=metric,
        maximize=spec.objective.type == pb.MAXIMIZE,
        settings=settings,
        trials=tuple(_read_trial(trial, by_name, metric) for trial in request.trials),
        parallel_trials=max(spec.parallel_trial_count, 1),
        max_trials=spec.max_trial_count or None,
    )


def _read_parameter(message: pb.ParameterSpec) -> Parameter:
    name, space = message.name, message.feasible_space
    if message.parameter_type not in (pb.INT, pb.DOUBLE):
        return Choice(name, tuple(space.list))
    low, high, step = map(number_or_nan, (space.min, space.max, space.step or "1"))
    if not (math.isfinite(low + high + step) and step > 0):
        raise InvalidSettings(f"{name} needs numbers for min and max, and any step above 0.")
    distribution = _DISTRIBUTIONS.get(space.distribution, "uniform")
    if message.parameter_type == pb.INT:
        return Int(name, int(low), int(high), math.ceil(step), distribution)
    return Double(name, low, high, step if space.step else None, distribution)


def _read_trial(message: pb.Trial, parameters: Mapping[str, Parameter], metric: str) -> Trial:
    values = {
        item.name: _read_value(item.value, parameters.get(item.name))
        for item in message.spec.parameter_assignments.assignments
    }
    state = _STATES.get(message.status.condition, "pending")
    metrics = {item.name: item.value for item in message.status.observation.metrics}
    result = as_number(metrics.get(metric)) if state in ("succeeded", "stopped") else None
    return Trial(name=message.name, values=values, state=state, result=result)


def _read_value(text: str, parameter: Parameter | None) -> Value:
    number = as_number(text)
    if not isinstance(parameter, Int | Double) or number is None:
        return text
    return int(number) if isinstance(parameter, Int) and number.is_integer() else number


def write_point(
    point: object, parameters: Sequence[Parameter]
) -> pb.GetSuggestionsReply.ParameterAssignments:
    """Return a point's message. Raises ValueError, so that a mistake shows in the plugin's log."""
    names = [parameter.name for parameter in parameters]
    if not isinstance(point, Mapping) or set(point) != set(names):
        raise ValueError(f"suggest must give dicts with the keys {names}, and gave {point!r}")
    message = pb.GetSuggestionsReply.ParameterAssignments()
    for parameter in parameters:
        value = point[parameter.name]
        text = _format_value(value, parameter)
        if text is None:
            raise ValueError(f"suggest gave {value!r}, which is outside {parameter}")
        message.assignments.add(name=parameter.name, value=text)
    return message


def _format_value(value: Any, parameter: Parameter) -> str | None:
    number = number_or_nan(str(value))
    if isinstance(parameter, Choice):
        same_number = (text for text in parameter.values if number_or_nan(text) == number)
        return str(value) if str(value) in parameter.values else next(same_number, None)
    # Arithmetic in doubles may miss a bound, as in exp(log(max)).
    for bound in (parameter.min, parameter.max):
        if isinstance(parameter, Double) and math.isclose(number, bound, rel_tol=1e-14):
            number = bound
    if not parameter.min <= number <= parameter.max:
        return None
    if parameter.step is None:
        return format_float(number)
    low, high, step, given = (
        Decimal(repr(part)) for part in (parameter.min, parameter.max, parameter.step, number)
    )
    nearest = low + step * min(round((given - low) / step), int((high - low) / step))
    return str(int(nearest)) if isinstance(parameter, Int) else format_float(float(nearest))


def write_rule(rule: object, experiment: Experiment) -> pb.EarlyStoppingRule:
    if not (isinstance(rule, Rule) and math.isfinite(rule.cut_off) and rule.start_step >= 1):
        raise ValueError(
            f"rules gave {rule!r}, not a Rule with a finite cut_off and a start_step from 1"
        )
    return pb.EarlyStoppingRule(
        name=experiment.metric,
        value=repr(float(rule.cut_off)),
        comparison=pb.LESS if experiment.maximize else pb.GREATER,
        start_step=rule.start_step,
    )
