"""Converts Experiments and Trials to the suggestion services' messages, and reads the replies."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, timedelta

from katib_api.kube.conditions import PAUSED
from katib_api.kube.objects import labels_of, status_of, timestamp
from katib_api.models.conditional import Defaults
from katib_api.models.experiment import Experiment, ExperimentSpec, NasConfig, Parameter
from katib_api.models.suggestion import TrialAssignment
from katib_api.models.trial import continued_trial
from katib_api.models.tuning import Objective, ParameterAssignment, StoppingRule
from katib_api.prior_trials.selection import EarlierTrial
from katib_api.results import pareto
from katib_api.results.trial_state import PENDING, TrialState
from katib_api.rpc import api_pb2 as pb
from katib_api.rpc.search_pb2 import ForecastRequest, Noisy, SuggestReply, SuggestRequest
from katib_controller.curves.curve import TrialCurve
from katib_controller.suggestion.calls import Proposal

_DISTRIBUTIONS = {
    "uniform": pb.UNIFORM,
    "logUniform": pb.LOG_UNIFORM,
    "normal": pb.NORMAL,
    "logNormal": pb.LOG_NORMAL,
}
# Katib has no such conditions.
_CONDITIONS = {PENDING: "CREATED", PAUSED: "EARLYSTOPPED"}
# A longer list is a design, and no longer a guess at the optimum.
_MOST_INITIAL_POINTS = 10
_COMPARISONS = {pb.EQUAL: "equal", pb.LESS: "less", pb.GREATER: "greater"}


def experiment_message(
    experiment: Experiment, own_settings: Mapping[str, str] | None = None
) -> pb.Experiment:
    """Return Katib's message, with `own_settings`, such as a plugin's, over the written ones."""
    spec, stopping = experiment.spec, experiment.spec.early_stopping
    settings = {**spec.algorithm.settings, **(own_settings or {})}
    message = pb.ExperimentSpec(
        parameter_specs=pb.ExperimentSpec.ParameterSpecs(parameters=_parameters(spec.parameters)),
        objective=_objective(spec.objective),
        algorithm=pb.AlgorithmSpec(
            algorithm_name=spec.algorithm.algorithm_name,
            algorithm_settings=[pb.AlgorithmSetting(name=n, value=v) for n, v in settings.items()],
        ),
        parallel_trial_count=spec.parallel_trial_count,
        max_trial_count=spec.max_trial_count or 0,
        nas_config=_nas_config(spec.nas_config) if spec.nas_config else None,
    )
    if stopping:
        message.early_stopping.algorithm_name = stopping.algorithm_name
        for name, value in stopping.settings.items():
            message.early_stopping.algorithm_settings.add(name=name, value=value)
    return pb.Experiment(name=experiment.metadata.name, spec=message)


def add_extensions(request: SuggestRequest, spec: ExperimentSpec) -> None:
    """Add the parts of the spec that Katib's message has no field for."""
    for parameter in spec.parameters:
        if when := parameter.when:
            request.conditions.add(
                parameter=parameter.name, parent=when.parameter, values=when.values
            )
    for other in spec.objective.additional_objectives:
        request.additional_objectives.add(
            type=pb.ObjectiveType.Value(other.type.upper()),
            objective_metric_name=other.objective_metric_name,
        )
    for bound in spec.objective.constraints:
        request.constraints.add(metric_name=bound.metric_name, min=bound.min, max=bound.max)
    if spec.objective.noisy:
        request.noisy.CopyFrom(Noisy(goal=spec.objective.goal, may_wait=True))
    request.deadline_seconds = spec.active_deadline_seconds or 0
    request.wants_noise = not (spec.objective.noisy or spec.objective.additional_objectives)
    for initial in spec.initial_trials[:_MOST_INITIAL_POINTS]:
        values = {each.name: each.value for each in initial.parameter_assignments}
        request.initial_points.append(_trial_spec(values, None).parameter_assignments)


def forecast_request(
    experiment: Experiment,
    trials: Iterable[TrialState],
    curves: Mapping[str, TrialCurve],
    elapsed: timedelta,
) -> ForecastRequest:
    """Return a request with the whole history. The caller sets its flags."""
    objective = experiment.spec.objective.objective_metric_name
    search = SuggestRequest(
        namespace=experiment.metadata.namespace or "",
        uid=experiment.metadata.uid or "",
        experiment=experiment_message(experiment),
        trials=[trial_message(trial, objective) for trial in trials],
        curves=[curve.message(name) for name, curve in curves.items()],
        elapsed_seconds=elapsed.total_seconds(),
    )
    # The service need not know the search's algorithm, which may be a plugin.
    search.experiment.spec.algorithm.CopyFrom(pb.AlgorithmSpec(algorithm_name="random"))
    add_extensions(search, experiment.spec)
    return ForecastRequest(search=search)


def trial_message(trial: TrialState, objective_name: str) -> pb.Trial:
    """Return a trial's message, with all that a built-in algorithm reads."""
    status = status_of(trial.object)
    state = _CONDITIONS.get(trial.state, trial.state.upper())
    start = status.get("runStartTime") or status.get("startTime") or ""
    if start and (earlier := status.get("earlierRunSeconds")):
        # As if it had run without a break, since an algorithm takes the run time from this.
        start = timestamp(datetime.fromisoformat(start) - timedelta(seconds=earlier))
    message = pb.Trial(
        name=trial.name,
        spec=_trial_spec(trial.assignments, labels_of(trial.object)),
        status=pb.TrialStatus(
            start_time=start,
            completion_time=status.get("completionTime") or "",
            condition=pb.TrialStatus.TrialConditionType.Value(state),
        ),
    )
    if trial.objective_value is not None:
        message.status.observation.metrics.add(name=objective_name, value=trial.objective_value)
    for name, number in trial.evaluation.values.items() if trial.evaluation else ():
        if name != objective_name:
            message.status.observation.metrics.add(name=name, value=repr(number))
    return message


def prior_trial_message(trial: EarlierTrial) -> pb.Trial:
    """Return the message of a trial that a warm start learns from."""
    metrics = [pb.Metric(name=name, value=repr(number)) for name, number in trial.values.items()]
    observation = pb.Observation(metrics=metrics)
    status = pb.TrialStatus(condition=pb.TrialStatus.SUCCEEDED, observation=observation)
    return pb.Trial(spec=_trial_spec(trial.assignments, None), status=status)


def full_trial_message(trial: TrialState, objective: Objective) -> pb.Trial:
    """Return a trial's message as Katib sends it to a plugin, with all its metrics."""
    message = trial_message(trial, objective.objective_metric_name)
    message.spec.objective.CopyFrom(_objective(objective))
    others = set(objective.metric_names).difference(objective.deciding_metric_names)
    for metric in trial.metrics:
        if metric.get("name") in others and (value := pareto.metric_value(objective, metric)):
            message.status.observation.metrics.add(name=metric["name"], value=value)
    return message


def peers(trials: Sequence[TrialState], objective: Objective) -> Sequence[TrialState]:
    """Return the trials that early stopping may hold another against.

    One that breaks a constraint, or that runs and may yet, must not stop one that could be best.
    Nor must one that continues another, as its first steps have more training behind them.
    """
    trials = [trial for trial in trials if not continued_trial(trial.object)]
    if all(c.metric_name == objective.objective_metric_name for c in objective.constraints):
        return trials
    return [trial for trial in trials if trial.evaluation and not trial.evaluation.broken]


def recorded_trial_message(record: TrialAssignment, defaults: Defaults) -> pb.Trial:
    """Return the message of a trial that has its values and has not been created yet."""
    values = {assignment.name: assignment.value for assignment in record.parameter_assignments}
    return pb.Trial(name=record.name, spec=_trial_spec(defaults.fill(values), record.labels))


def read_proposal(reply: SuggestReply) -> Proposal:
    noise = reply.noise if reply.HasField("noise") else None
    return Proposal([*map(read_point, reply.points)], reply.exhausted, reply.awaiting, noise=noise)


def read_point(point: pb.GetSuggestionsReply.ParameterAssignments) -> TrialAssignment:
    values = [ParameterAssignment(name=a.name, value=a.value) for a in point.assignments]
    return TrialAssignment(
        name=point.trial_name, parameter_assignments=values, labels=dict(point.labels) or None
    )


def read_rules(reply: pb.GetEarlyStoppingRulesReply) -> list[StoppingRule]:
    """Return the reply's rules. Raises ValueError for one that is not complete."""
    return [
        StoppingRule.model_validate(
            {
                "name": rule.name,
                "value": rule.value,
                "comparison": _COMPARISONS.get(rule.comparison),
                "startStep": rule.start_step,
            }
        )
        for rule in reply.early_stopping_rules
    ]


def _trial_spec(values: dict[str, str], labels: dict[str, str] | None) -> pb.TrialSpec:
    assignments = [pb.ParameterAssignment(name=name, value=value) for name, value in values.items()]
    return pb.TrialSpec(
        parameter_assignments=pb.TrialSpec.ParameterAssignments(assignments=assignments),
        labels=labels,
    )


def _objective(objective: Objective) -> pb.ObjectiveSpec:
    return pb.ObjectiveSpec(
        type=pb.ObjectiveType.Value(objective.type.upper()),
        goal=objective.goal or 0,
        objective_metric_name=objective.objective_metric_name,
        additional_metric_names=objective.additional_metric_names,
    )


def _nas_config(nas: NasConfig) -> pb.NasConfig:
    operations = [
        pb.Operation(
            operation_type=operation.operation_type,
            parameter_specs=pb.Operation.ParameterSpecs(
                parameters=_parameters(operation.parameters)
            ),
        )
        for operation in nas.operations
    ]
    return pb.NasConfig(
        graph_config=pb.GraphConfig(**nas.graph_config.model_dump()),
        operations=pb.NasConfig.Operations(operation=operations),
    )


def _parameters(parameters: Iterable[Parameter]) -> list[pb.ParameterSpec]:
    return [
        pb.ParameterSpec(
            name=parameter.name,
            parameter_type=pb.ParameterType.Value(parameter.parameter_type.upper()),
            feasible_space=pb.FeasibleSpace(
                min=(space := parameter.feasible_space).min or "",
                max=space.max or "",
                step=space.step or "",
                list=space.values,
                distribution=_DISTRIBUTIONS[space.distribution],
            ),
        )
        for parameter in parameters
    ]
