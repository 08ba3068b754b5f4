"""Calls a plugin as Katib's controller does, and checks everything in its reply."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace

import grpc

from katib_api.kube.conditions import PAUSED, RUNNING
from katib_api.models.conditional import Defaults
from katib_api.models.experiment import Experiment
from katib_api.models.problems import quote
from katib_api.models.suggestion import SuggestionStatus, TrialAssignment
from katib_api.models.tuning import AlgorithmSetting, Objective, StoppingRule
from katib_api.models.values import as_number
from katib_api.results.ranking import best_partial_loss
from katib_api.results.trial_state import METRICS_UNAVAILABLE, TrialState
from katib_api.rpc import api_pb2 as pb
from katib_api.rpc.api_pb2_grpc import EarlyStoppingStub, SuggestionStub
from katib_api.rpc.tokens import Grant
from katib_api.validation.metadata import check_labels, is_dns_label
from katib_api.validation.metrics import check_rule
from katib_api.validation.parameters import is_within
from katib_controller.pods.collector_injection import CollectorSettings
from katib_controller.suggestion import wire
from katib_controller.suggestion.calls import (
    CHANNEL_OPTIONS,
    TIMEOUT_SECONDS,
    Proposal,
    SearchUnavailable,
    search_error,
)
from katib_controller.suggestion.edited_search import is_in_space

# What comes back goes into objects, and into this process's memory.
_REPLY_LIMIT = ("grpc.max_receive_message_length", 1 << 20)
_OPTIONS = tuple(dict([*CHANNEL_OPTIONS, _REPLY_LIMIT]).items())


async def ask_for_points(
    address: str,
    experiment: Experiment,
    trials: Sequence[TrialState],
    status: SuggestionStatus,
    count: int,
) -> Proposal:
    plugin = f"The plugin {experiment.spec.algorithm.algorithm_name} at {address}"
    settings = {s.name: s.value for s in status.algorithm_settings or ()}
    # A plugin may fail on values from before an edit, such as a choice that it does not know.
    edited, defaults = status.suggested_before_edit or 0, Defaults.of(experiment.spec.parameters)
    inside = [
        trial
        for trial in trials
        if not edited or trial.number > edited or is_in_space(experiment.spec, trial.assignments)
    ]
    request = pb.GetSuggestionsRequest(
        experiment=wire.experiment_message(experiment, settings),
        trials=[
            *_with_stopped_penalized(_history(experiment, inside), experiment.spec.objective),
            *(wire.recorded_trial_message(record, defaults) for record in status.suggestions),
        ],
        current_request_number=count,
        total_request_number=status.suggestion_count + count,
    )
    async with _channel_to(address, plugin) as channel:
        stub = SuggestionStub(channel)
        if status.suggestion_count <= edited:
            first = pb.ValidateAlgorithmSettingsRequest(experiment=request.experiment)
            await _call_if_implemented(stub.ValidateAlgorithmSettings, first)
        try:
            reply = await stub.GetSuggestions(request, timeout=TIMEOUT_SECONDS)
        except grpc.aio.AioRpcError as error:
            if error.code() is grpc.StatusCode.OUT_OF_RANGE:
                return Proposal([], exhausted=True)
            raise
    points = list(map(wire.read_point, reply.parameter_assignments[:count]))
    taken = {trial.name for trial in trials} | {record.name for record in status.suggestions}
    if fault := next(_invalid_parts(points, experiment, taken), None):
        raise SearchUnavailable(f"{plugin} gave {fault}.")
    settings |= {s.name: s.value for s in reply.algorithm.algorithm_settings if s.name}
    kept = [AlgorithmSetting(name=name, value=value) for name, value in settings.items()]
    if points:
        return Proposal(points, settings=kept or None)
    if status.suggestions or not all(trial.is_finished for trial in trials):
        awaiting = f"{plugin} has no values until more trials have ended."
        return Proposal([], awaiting=awaiting, settings=kept or None)
    raise SearchUnavailable(f"{plugin} gave no values.")


async def ask_for_rules(
    address: str,
    experiment: Experiment,
    trials: Sequence[TrialState],
    db_manager: CollectorSettings,
) -> list[StoppingRule]:
    assert experiment.spec.early_stopping
    plugin = f"The plugin {experiment.spec.early_stopping.algorithm_name} at {address}"
    request = pb.GetEarlyStoppingRulesRequest(
        experiment=wire.experiment_message(experiment),
        trials=_history(experiment, wire.peers(trials, experiment.spec.objective)),
        db_manager_address=db_manager.db_manager,
    )
    reader = db_manager.signer.metadata(Grant("read", experiment.metadata.namespace or ""))
    async with _channel_to(address, plugin) as channel:
        stub = EarlyStoppingStub(channel)
        if not trials:
            settings = request.experiment.spec.early_stopping
            first = pb.ValidateEarlyStoppingSettingsRequest(early_stopping=settings)
            await _call_if_implemented(stub.ValidateEarlyStoppingSettings, first)
        reply = await stub.GetEarlyStoppingRules(request, timeout=TIMEOUT_SECONDS, metadata=reader)
    try:
        rules = wire.read_rules(reply)
    except ValueError as error:
        message = f"{plugin} gave a rule with no name, no comparison or a negative start_step."
        raise SearchUnavailable(message) from error
    for rule in rules:
        for problem in check_rule(rule, experiment.spec.objective):
            raise SearchUnavailable(f"{plugin} gave a rule in which {problem.message}.")
    return rules


@asynccontextmanager
async def _channel_to(address: str, plugin: str) -> AsyncIterator[grpc.aio.Channel]:
    try:
        async with grpc.aio.insecure_channel(address, _OPTIONS) as channel:
            yield channel
    except grpc.aio.AioRpcError as error:
        raise search_error(error, plugin) from error


async def _call_if_implemented(method: Callable[..., Awaitable[object]], request: object) -> None:
    try:
        await method(request, timeout=TIMEOUT_SECONDS)
    except grpc.aio.AioRpcError as error:
        if error.code() is not grpc.StatusCode.UNIMPLEMENTED:
            raise


def _history(experiment: Experiment, trials: Sequence[TrialState]) -> Iterator[pb.Trial]:
    """Yield the trials but those with no metrics, as Katib does: some plugins fail on one."""
    for trial in trials:
        if trial.state == PAUSED:
            # Katib's plugins take a trial's first result for its last.
            trial = replace(trial, state=RUNNING, objective_value=None, evaluation=None)
        if trial.state != METRICS_UNAVAILABLE:
            yield wire.full_trial_message(trial, experiment.spec.objective)


def _with_stopped_penalized(history: Iterable[pb.Trial], objective: Objective) -> list[pb.Trial]:
    """Worsen the values of stopped trials, which Katib's plugins take for full results."""
    trials, sign = list(history), 1 if objective.type == "minimize" else -1
    losses = [
        (trial.status.condition, metric, sign * value)
        for trial in trials
        for metric in trial.status.observation.metrics
        if metric.name == objective.objective_metric_name
        and (value := as_number(metric.value)) is not None
    ]
    limit = best_partial_loss([loss for end, _, loss in losses if end == pb.TrialStatus.SUCCEEDED])
    for end, metric, loss in losses:
        if end == pb.TrialStatus.EARLYSTOPPED and loss < limit:
            metric.value = repr(sign * limit)
    return trials


def _invalid_parts(
    points: Sequence[TrialAssignment], experiment: Experiment, taken: set[str]
) -> Iterator[str]:
    # Hyperband sets how long to train by its own schedule.
    resource = experiment.spec.algorithm.settings.get("resource_name")
    for point in points:
        values = {a.name: a.value for a in point.parameter_assignments}
        for parameter in experiment.spec.parameters:
            if parameter.name not in values:
                yield f"no value for {quote(parameter.name)}"
            elif parameter.name != resource and not is_within(parameter, values[parameter.name]):
                value = quote(values[parameter.name])
                yield f"{value} for {quote(parameter.name)}, which is outside its feasibleSpace"
        if point.name and (point.name in taken or not is_dns_label(point.name)):
            yield f"the trial name {quote(point.name)}, which is taken or not valid"
        taken.add(point.name)
        for problem in check_labels(point.labels or {}, ()):
            yield f"a label that cannot be set: {problem}".removesuffix(".")
