"""Optuna's samplers and our service behind one interface. Each is told of its pending trials.

`ask` starts trials, which are numbered from 0. `tell` ends one, as failed if a loss is not finite.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from typing import Any
from unittest.mock import patch

import grpc
import optuna
from optuna.samplers import BaseSampler, GPSampler, TPESampler

from benchmarks.search.parameters import (
    Choice,
    Conditions,
    Float,
    Int,
    Ordered,
    OrderedSpace,
    Space,
    Values,
    is_active,
)
from katib_api.rpc import api_pb2, search_pb2, search_pb2_grpc
from katib_suggestion.server import serve

_START = datetime(2024, 1, 31, 12, tzinfo=UTC)

OPTUNA_SAMPLERS: dict[str, Callable[..., BaseSampler]] = {
    "optuna-gp": GPSampler,
    "optuna-tpe": TPESampler,
}


class Optuna:
    """One of Optuna's samplers, minimising every objective."""

    def __init__(
        self,
        sampler: BaseSampler,
        parameters: Space,
        objectives: int = 1,
        conditions: Conditions | None = None,
    ) -> None:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        directions = [optuna.study.StudyDirection.MINIMIZE] * objectives
        self.study = optuna.create_study(sampler=sampler, directions=directions)
        self._parameters = parameters
        self._conditions = conditions or {}
        self._trials: dict[int, optuna.Trial] = {}

    def ask(self, count: int) -> list[Values]:
        return [self._start_trial().params for _ in range(count)]

    def _start_trial(self) -> optuna.Trial:
        trial = self._trials[len(self._trials)] = self.study.ask()
        for name, values in self._parameters.items():
            if not is_active(self._conditions, name, trial.params):
                continue
            if isinstance(values, Choice):
                trial.suggest_categorical(name, values.choices)
            elif isinstance(values, Int):
                trial.suggest_int(name, values.low, values.high, log=values.log)
            else:
                trial.suggest_float(name, values.low, values.high, log=values.log)
        return trial

    def tell(self, number: int, *losses: float, constraints: Sequence[float] = ()) -> None:
        for index, value in enumerate(constraints):
            self._trials[number].set_constraint(str(index), value)
        if all(map(math.isfinite, losses)):
            self.study.tell(number, losses)
        else:
            self.study.tell(number, state=optuna.trial.TrialState.FAIL)


@contextmanager
def suggestion_service() -> Iterator[grpc.Channel]:
    with (
        # On a busy machine the service would cut a batch short.
        patch.multiple("katib_suggestion.server", _SECONDS_PER_BATCH=3600, _CALL_SECONDS=7200),
        serve() as server,
        grpc.insecure_channel(server.address) as channel,
    ):
        yield channel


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
        readers = {api_pb2.INT: int, api_pb2.CATEGORICAL: str}
        parameters = experiment.spec.parameter_specs.parameters
        self._readers = {p.name: readers.get(p.parameter_type, float) for p in parameters}
        self.trials: list[api_pb2.Trial] = []
        self.curves: dict[int, search_pb2.Curve] = {}
        self.changed: set[int] = set()
        # The last that a reply gave.
        self.noise: float | None = None

    def ask(self, count: int) -> list[Values]:
        points: list[Values] = []
        for point in self.suggest(count):
            points.append({a.name: self._readers[a.name](a.value) for a in point.assignments})
            self.start({a.name: a.value for a in point.assignments})
            self.trials[-1].spec.labels.update(point.labels)
        return points

    def suggest(self, count: int) -> Sequence[api_pb2.GetSuggestionsReply.ParameterAssignments]:
        """Send the trials that have changed, and get points without starting them."""
        request = self._request
        request.count = count
        self._put_trials(request, sorted(self.changed))
        reply = self._stub.Suggest(request)
        request.base_revision = reply.revision
        self.noise = reply.noise if reply.HasField("noise") else self.noise
        request.ClearField("borrowed")
        self.changed.clear()
        return list(reply.points)

    def forecast(self, *, can_pause: bool, is_closing: bool) -> Sequence[search_pb2.TrialForecast]:
        request = search_pb2.ForecastRequest(
            search=self._request, can_pause=can_pause, is_closing=is_closing
        )
        request.search.ClearField("base_revision")
        self._put_trials(request.search, range(len(self.trials)))
        return list(self._stub.Forecast(request).trials)

    def _put_trials(self, request: search_pb2.SuggestRequest, numbers: Sequence[int]) -> None:
        del request.trials[:], request.curves[:]
        request.trials.extend(self.trials[number] for number in numbers)
        request.curves.extend(self.curves[number] for number in numbers if number in self.curves)

    def start(self, point: Values) -> None:
        trial = api_pb2.Trial(name=f"trial-{len(self.trials)}")
        for name, value in point.items():
            trial.spec.parameter_assignments.assignments.add(name=name, value=str(value))
        trial.status.condition = api_pb2.TrialStatus.RUNNING
        self.changed.add(len(self.trials))
        self.trials.append(trial)

    def set_elapsed(self, seconds: float) -> None:
        self._request.elapsed_seconds = seconds

    def tell(
        self, number: int, *losses: float, constraints: Sequence[float] = (), seconds: float = 60
    ) -> None:
        status, request = self.trials[number].status, self._request
        status.condition = status.SUCCEEDED if all(map(math.isfinite, losses)) else status.FAILED
        status.start_time = _START.isoformat()
        status.completion_time = (_START + timedelta(seconds=round(seconds))).isoformat()
        names = ["loss", *(other.objective_metric_name for other in request.additional_objectives)]
        names += [constraint.metric_name for constraint in request.constraints]
        for name, value in zip(names, [*losses, *constraints], strict=True):
            status.observation.metrics.add(name=name, value=repr(value))
        self.changed.add(number)


def experiment(
    algorithm: str, parameters: OrderedSpace, seed: int, parallel: int, trials: int = 0
) -> api_pb2.Experiment:
    spec: Any = {
        "parameter_specs": {"parameters": [_parameter_spec(*p) for p in parameters.items()]},
        "objective": {"type": "MINIMIZE", "objective_metric_name": "loss"},
        "algorithm": {
            "algorithm_name": algorithm,
            "algorithm_settings": [{"name": "random_state", "value": str(seed)}],
        },
        "parallel_trial_count": parallel,
        "max_trial_count": trials,
    }
    return api_pb2.Experiment(name="benchmark", spec=spec)


def _parameter_spec(name: str, values: Choice | Float | Int | Ordered) -> dict[str, Any]:
    space: dict[str, Any]
    if isinstance(values, Choice):
        kind, space = "CATEGORICAL", {"list": values.choices}
    elif isinstance(values, Ordered):
        kind, space = "DISCRETE", {"list": map(str, values.values)}
    else:
        kind = "INT" if isinstance(values, Int) else "DOUBLE"
        distribution = "LOG_UNIFORM" if values.log else "UNIFORM"
        space = {"min": str(values.low), "max": str(values.high), "distribution": distribution}
    return {"name": name, "parameter_type": kind, "feasible_space": space}
