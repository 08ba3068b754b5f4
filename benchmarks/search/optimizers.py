"""Optuna's samplers and our service behind one interface. Each is told of its pending trials."""

import math
from collections.abc import Sequence
from typing import Any, Protocol

import grpc
import optuna

from benchmarks.search.parameters import Choice, Parameter, Values
from katib_api.rpc import api_pb2, search_pb2, search_pb2_grpc

OPTUNA_SAMPLERS = {"optuna-gp": "GPSampler", "optuna-tpe": "TPESampler"}


class Optimizer(Protocol):
    def ask(self, count: int) -> list[Values]:
        """Start trials, which are numbered from 0 in the order of asking."""

    def tell(self, number: int, loss: float) -> None:
        """End a trial, as failed if the loss is not finite."""


class Optuna:
    """One of Optuna's samplers, with its defaults."""

    def __init__(self, name: str, parameters: Sequence[Parameter], seed: int) -> None:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        sampler = getattr(optuna.samplers, OPTUNA_SAMPLERS[name])(seed=seed)
        self.study = optuna.create_study(sampler=sampler)
        self.distributions = {p.name: distribution(p) for p in parameters}

    def ask(self, count: int) -> list[Values]:
        return [self.study.ask(self.distributions).params for _ in range(count)]

    def tell(self, number: int, loss: float) -> None:
        if math.isfinite(loss):
            self.study.tell(number, loss)
        else:
            self.study.tell(number, state=optuna.trial.TrialState.FAIL)


def distribution(parameter: Parameter) -> optuna.distributions.BaseDistribution:
    if isinstance(parameter, Choice):
        return optuna.distributions.CategoricalDistribution(parameter.options)
    low, high, log = parameter.low, parameter.high, parameter.log
    if parameter.whole:
        return optuna.distributions.IntDistribution(int(low), int(high), log)
    return optuna.distributions.FloatDistribution(low, high, log)


class Service:
    """A built-in algorithm, called over gRPC as the controller calls it."""

    def __init__(
        self,
        channel: grpc.Channel,
        experiment: api_pb2.Experiment,
        uid: str = "benchmark",
        **features: Any,
    ) -> None:
        """`features` are more fields of the request."""
        self._stub = search_pb2_grpc.SearchStub(channel)
        self._request = search_pb2.SuggestRequest(uid=uid, experiment=experiment, **features)
        readers = {api_pb2.INT: int, api_pb2.DOUBLE: float, api_pb2.CATEGORICAL: str}
        parameters = experiment.spec.parameter_specs.parameters
        self._readers = {p.name: readers[p.parameter_type] for p in parameters}
        self.trials: list[api_pb2.Trial] = []
        self.changed: set[int] = set()

    def ask(self, count: int) -> list[Values]:
        points: list[Values] = []
        for point in self.suggest(count):
            points.append({a.name: self._readers[a.name](a.value) for a in point.assignments})
            self.start(points[-1])
            self.trials[-1].spec.labels.update(point.labels)
        return points

    def suggest(self, count: int) -> Sequence[api_pb2.GetSuggestionsReply.ParameterAssignments]:
        """Send the trials that have changed, and get points without starting them."""
        request = self._request
        request.count = count
        request.ClearField("trials")
        request.trials.extend(self.trials[number] for number in sorted(self.changed))
        reply = self._stub.Suggest(request)
        request.base_revision = reply.revision
        request.ClearField("borrowed")
        self.changed.clear()
        return list(reply.points)

    def start(self, point: Values) -> None:
        trial = api_pb2.Trial(name=f"trial-{len(self.trials)}")
        for name, value in point.items():
            trial.spec.parameter_assignments.assignments.add(name=name, value=str(value))
        trial.status.condition = api_pb2.TrialStatus.RUNNING
        self.changed.add(len(self.trials))
        self.trials.append(trial)

    def tell(self, number: int, loss: float, **other_metrics: float) -> None:
        status = self.trials[number].status
        status.condition = status.SUCCEEDED if math.isfinite(loss) else status.FAILED
        status.start_time, status.completion_time = "2024-01-31T12:00:00Z", "2024-01-31T12:01:00Z"
        for name, value in {"loss": loss, **other_metrics}.items():
            status.observation.metrics.add(name=name, value=repr(value))
        self.changed.add(number)


def experiment(
    algorithm: str, parameters: Sequence[Parameter], seed: int, parallel: int, trials: int = 0
) -> api_pb2.Experiment:
    spec: Any = {
        "parameter_specs": {"parameters": [_parameter_spec(p) for p in parameters]},
        "objective": {"type": "MINIMIZE", "objective_metric_name": "loss"},
        "algorithm": {
            "algorithm_name": algorithm,
            "algorithm_settings": [{"name": "random_state", "value": str(seed)}],
        },
        "parallel_trial_count": parallel,
        "max_trial_count": trials,
    }
    return api_pb2.Experiment(name="benchmark", spec=spec)


def _parameter_spec(parameter: Parameter) -> dict[str, Any]:
    space: dict[str, Any]
    if isinstance(parameter, Choice):
        kind, space = "CATEGORICAL", {"list": parameter.options}
    else:
        kind, number = ("INT", int) if parameter.whole else ("DOUBLE", float)
        space = {"min": str(number(parameter.low)), "max": str(number(parameter.high))}
        space["distribution"] = "LOG_UNIFORM" if parameter.log else "UNIFORM"
    return {"name": parameter.name, "parameter_type": kind, "feasible_space": space}
