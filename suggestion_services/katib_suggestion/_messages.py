"""Converts protobuf messages to domain objects and back. The algorithms never see protobuf."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from itertools import takewhile
from random import Random
from typing import Any, TypeVar

from katib_api.algorithms import ALGORITHMS, SearchSpec, check_features
from katib_api.algorithms.early_stopping import STOPPERS
from katib_api.algorithms.learning_curve import rungs
from katib_api.models.base import Model
from katib_api.models.experiment import Parameter
from katib_api.models.problems import Problem, choose_from, quote
from katib_api.models.tuning import Algorithm, Direction, Objective
from katib_api.models.values import as_number
from katib_api.rpc import api_pb2, search_pb2
from katib_api.validation.conditions import check_when
from katib_api.validation.parameters import check_parameters
from katib_api.validation.shape import read
from katib_suggestion._algorithms.noisy.plan import Noisy
from katib_suggestion._batch import Batch, TimeBudget
from katib_suggestion._history import Curve, Outcome, PriorTrial, Trial
from katib_suggestion._objectives import Objectives
from katib_suggestion._prior_trials import max_trials_per_source, select_prior_trials
from katib_suggestion._search import Search
from katib_suggestion._space import Space

ModelT = TypeVar("ModelT", bound=Model)

_TYPES = {
    api_pb2.INT: "int",
    api_pb2.DOUBLE: "double",
    api_pb2.DISCRETE: "discrete",
    api_pb2.CATEGORICAL: "categorical",
}
_DISTRIBUTIONS = {
    api_pb2.LOG_UNIFORM: "logUniform",
    api_pb2.NORMAL: "normal",
    api_pb2.LOG_NORMAL: "logNormal",
}
_DIRECTIONS: dict[int, Direction] = {api_pb2.MINIMIZE: "minimize", api_pb2.MAXIMIZE: "maximize"}
_OWN_LABEL = ".suggestion.katib.kubeflow.org/"
_Condition = api_pb2.TrialStatus
_OUTCOMES = {
    _Condition.SUCCEEDED: Outcome.SCORED,
    _Condition.EARLYSTOPPED: Outcome.SCORED,
    _Condition.FAILED: Outcome.FAILED,
    _Condition.METRICSUNAVAILABLE: Outcome.FAILED,
    _Condition.KILLED: Outcome.KILLED,
}


class InvalidExperiment(Exception):
    def __init__(self, problems: Iterable[Problem]) -> None:
        super().__init__("\n".join(str(problem.under("spec")) for problem in problems))


class _SearchFields(Model):
    algorithm: Algorithm
    parameters: list[Parameter]


def read_search(request: search_pb2.SuggestRequest) -> Search:
    """Return the request's algorithm, settings and space. Raises InvalidExperiment."""
    experiment = request.experiment
    spec, problems = read(_SearchFields, _as_manifest(experiment.spec, request.conditions))
    if spec:
        problems += check_parameters(spec.parameters)
        faulty = {problem.path[1] for problem in problems if problem.severity == "error"}
        problems += check_when(spec.parameters, faulty)
        problems += _check_conditions(request.conditions, spec.parameters)
        problems += ALGORITHMS.check(spec.algorithm, spec.parameters)
        objective = _compound_objective(request)
        problems += check_features(
            spec.algorithm, spec.parameters, objective, warm_start=bool(request.borrowed)
        )
        if not spec.parameters:
            problems.append(Problem(("parameters",), "is empty", "Add a parameter to tune."))
    spec = _unless_invalid(spec, problems)
    built_in = ALGORITHMS.find(spec.algorithm.algorithm_name)
    assert built_in
    parallel = max(experiment.spec.parallel_trial_count, 1)
    max_trials = max(experiment.spec.max_trial_count, 0)
    settings = built_in.read_settings(spec.algorithm)
    resource = spec.algorithm.settings["resource_name"] if built_in.has_resource else None
    space = Space(spec.parameters, resource, built_in.orders_numbers)
    seed, seconds = request.uid or experiment.name, request.deadline_seconds
    left = max(seconds - max(request.elapsed_seconds, 0), 0)
    budget = TimeBudget(seconds, left) if seconds > 0 else None
    initial = (space.read({a.name: a.value for a in p.assignments}) for p in request.initial_points)
    points = [point for point, _ in filter(None, initial)]
    noisy = _read_noisy(request, built_in) if request.HasField("noisy") else None
    return Search(built_in, settings, space, seed, parallel, max_trials, budget, points, noisy)


def _read_noisy(request: search_pb2.SuggestRequest, algorithm: SearchSpec) -> Noisy:
    if algorithm.is_scheduler or request.additional_objectives:
        message = "needs one objective, and an algorithm that can repeat a trial"
        raise InvalidExperiment([Problem(("objective", "noisy"), message, "Remove it.")])
    noisy, direction = request.noisy, read_direction(request.experiment.spec.objective)
    goal = noisy.goal if direction == "minimize" else -noisy.goal
    # The model knows nothing of constraints.
    trusts_model = algorithm.name == "auto" and not request.constraints
    return Noisy(goal if noisy.HasField("goal") else None, noisy.may_wait, trusts_model)


def _unless_invalid(value: ModelT | None, problems: Iterable[Problem]) -> ModelT:
    errors = [problem for problem in problems if problem.severity == "error"]
    if errors or not value:
        raise InvalidExperiment(errors)
    return value


def _check_conditions(
    conditions: Sequence[search_pb2.Condition], parameters: list[Parameter]
) -> Iterator[Problem]:
    free = [parameter.name for parameter in parameters]
    for name in (condition.parameter for condition in conditions):
        if name in free:
            free.remove(name)
        else:
            message = f"a condition is for {quote(name)}, which is unknown or has one already"
            yield Problem(("parameters",), message, choose_from(name, free))


def read_objectives(request: search_pb2.SuggestRequest) -> Objectives:
    """Return the request's objectives and constraints. Raises InvalidExperiment."""
    if objective := _compound_objective(request):
        return Objectives(objective.directions, objective.constraints)
    first = request.experiment.spec.objective
    return Objectives({first.objective_metric_name: read_direction(first)})


def _compound_objective(request: search_pb2.SuggestRequest) -> Objective | None:
    """Return the objective if it has additional ones or constraints, or else None."""
    if not (request.additional_objectives or request.constraints):
        return None
    specs: list[Any] = [request.experiment.spec.objective, *request.additional_objectives]
    manifest, *others = (
        {"type": _DIRECTIONS.get(s.type, "unknown"), "objectiveMetricName": s.objective_metric_name}
        for s in specs
    )
    manifest["additionalObjectives"] = others
    manifest["constraints"] = [
        {
            "metricName": constraint.metric_name,
            "min": constraint.min if constraint.HasField("min") else None,
            "max": constraint.max if constraint.HasField("max") else None,
        }
        for constraint in request.constraints
    ]
    objective, problems = read(Objective, manifest)
    return _unless_invalid(objective, [problem.under("objective") for problem in problems])


def read_early_stopping(spec: api_pb2.EarlyStoppingSpec) -> Algorithm:
    """Return the checked early-stopping algorithm. Raises InvalidExperiment."""
    algorithm, problems = read(Algorithm, _algorithm_manifest(spec))
    problems = [problem.under("earlyStopping") for problem in problems]
    if algorithm:
        problems += STOPPERS.check(algorithm)
    return _unless_invalid(algorithm, problems)


def read_direction(objective: api_pb2.ObjectiveSpec) -> Direction:
    """Return minimize or maximize. Raises InvalidExperiment for an unknown type."""
    if objective.type not in _DIRECTIONS:
        problem = Problem(("objective", "type"), "is unknown", "Use minimize or maximize.")
        raise InvalidExperiment([problem])
    return _DIRECTIONS[objective.type]


def _algorithm_manifest(spec: api_pb2.AlgorithmSpec | api_pb2.EarlyStoppingSpec) -> dict[str, Any]:
    settings = [{"name": s.name, "value": s.value} for s in spec.algorithm_settings]
    return {"algorithmName": spec.algorithm_name, "algorithmSettings": settings}


def _as_manifest(
    spec: api_pb2.ExperimentSpec, conditions: Iterable[search_pb2.Condition]
) -> dict[str, Any]:
    # Only the job uses a default, so none is sent, but validation asks for one.
    conditional = {
        c.parameter: {"when": {"parameter": c.parent, "values": list(c.values)}, "default": ""}
        for c in conditions
    }
    parameters = [
        {
            "name": parameter.name,
            "parameterType": _TYPES.get(parameter.parameter_type, "unknown"),
            "feasibleSpace": {
                "min": parameter.feasible_space.min or None,
                "max": parameter.feasible_space.max or None,
                "step": parameter.feasible_space.step or None,
                "list": list(parameter.feasible_space.list) or None,
                "distribution": _DISTRIBUTIONS.get(parameter.feasible_space.distribution),
            },
            **conditional.get(parameter.name, {}),
        }
        for parameter in spec.parameter_specs.parameters
    ]
    return {"algorithm": _algorithm_manifest(spec.algorithm), "parameters": parameters}


def read_trials(
    messages: Iterable[api_pb2.Trial], space: Space, objectives: Objectives
) -> dict[str, Trial]:
    """Return the trials by name, leaving out those that lack a parameter.

    One from before an edit, with values that the space no longer has, is put at the nearest point.
    """
    trials = {}
    for index, message in enumerate(messages):
        spec, status, values = message.spec, message.status, _values(message)
        point, exact = space.read(values) or ((), False)
        quantiles = None
        if not exact:
            if (found := space.locate(values, Random(message.name))) is None:
                continue
            point, quantiles = found
        outcome, losses, constraint_values = _read_result(status, objectives)
        labels = {key: spec.labels[key] for key in spec.labels if _OWN_LABEL in key}
        trial = Trial(
            point,
            outcome,
            losses[0],
            _seconds(status),
            exact,
            labels or None,
            as_number(values.get(space.resource.name)) if space.resource else None,
            losses[1:],
            constraint_values,
            status.condition == _Condition.EARLYSTOPPED,
            message.name,
            quantiles,
        )
        # A range is often narrowed because trials crash beyond it. Its new edge is not to blame.
        if outcome is Outcome.FAILED and trial.is_outside:
            trial = trial._replace(outcome=Outcome.KILLED)
        trials[message.name or f"#{index}"] = trial
    return trials


def read_curves(messages: Iterable[search_pb2.Curve], direction: Direction) -> dict[str, Curve]:
    """Return the curves by their trials' names, each up to the first rung that it lacks."""
    sign, curves = 1 if direction == "minimize" else -1, {}
    for message in messages:
        scores = dict(zip(message.steps, message.scores, strict=False))
        steps = max(scores, default=0)
        reached = (scores[rung] for rung in takewhile(scores.__contains__, rungs(steps)))
        losses = tuple(sign * score if math.isfinite(score) else math.inf for score in reached)
        curves[message.trial] = Curve(losses, steps, message.is_paused, message.paused_at)
    return curves


def read_prior_trials(
    experiments: Sequence[search_pb2.BorrowedTrials], space: Space, objectives: Objectives
) -> list[list[PriorTrial]]:
    """Return the usable trials of each earlier Experiment that has any."""
    by_source = []
    for experiment in experiments:
        results = (
            (_values(trial), objectives.read(_metrics(trial.status)))
            for trial in experiment.trials
            if _OUTCOMES.get(trial.status.condition) is Outcome.SCORED
        )
        most = max_trials_per_source(len(experiments))
        by_source.append(select_prior_trials(results, space, most))
    return [trials for trials in by_source if trials]


def _values(trial: api_pb2.Trial) -> dict[str, str]:
    return {item.name: item.value for item in trial.spec.parameter_assignments.assignments}


def _metrics(status: api_pb2.TrialStatus) -> dict[str, str]:
    return {metric.name: metric.value for metric in status.observation.metrics}


def _read_result(
    status: api_pb2.TrialStatus, objectives: Objectives
) -> tuple[Outcome, tuple[float, ...], tuple[float, ...]]:
    outcome = _OUTCOMES.get(status.condition, Outcome.PENDING)
    if outcome is not Outcome.SCORED:
        return outcome, (math.inf,), ()
    losses, constraint_values = objectives.read(_metrics(status))
    if any(map(math.isnan, losses + constraint_values)):
        return Outcome.FAILED, (math.inf,), ()
    return Outcome.SCORED, losses, constraint_values


def _seconds(status: api_pb2.TrialStatus) -> float | None:
    try:
        start, end = map(datetime.fromisoformat, (status.start_time, status.completion_time))
        return max((end - start).total_seconds(), 0)
    except (ValueError, TypeError):
        return None


def write_points(batch: Batch[Any]) -> list[api_pb2.GetSuggestionsReply.ParameterAssignments]:
    messages = []
    for point, (labels, resource) in zip(batch.points, batch.extras, strict=True):
        message = api_pb2.GetSuggestionsReply.ParameterAssignments(labels=labels)
        for name, value in batch.space.format(point).items():
            message.assignments.add(name=name, value=value)
        if batch.space.resource and resource:
            message.assignments.add(name=batch.space.resource.name, value=resource)
        messages.append(message)
    return messages


def write_rules(
    metric: str, cut_offs: Mapping[int, float], *, maximize: bool
) -> api_pb2.GetEarlyStoppingRulesReply:
    rules = [
        api_pb2.EarlyStoppingRule(
            name=metric,
            value=repr(0.0 - loss if maximize else loss),
            comparison=api_pb2.LESS if maximize else api_pb2.GREATER,
            start_step=step,
        )
        for step, loss in cut_offs.items()
    ]
    return api_pb2.GetEarlyStoppingRulesReply(early_stopping_rules=rules)
