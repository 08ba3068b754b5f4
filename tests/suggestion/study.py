"""An Experiment as the controller drives it, over gRPC."""

from datetime import UTC, datetime, timedelta
from itertools import count
from random import Random

import grpc
import pytest

from katib_api.algorithms import ALGORITHMS
from katib_api.rpc import api_pb2, search_pb2, search_pb2_grpc


def required_settings(spec):
    fields = spec.settings.model_fields
    return {key: field.examples[0] for key, field in fields.items() if field.is_required()}


def quick_settings(spec):
    """Return the required settings, and any that cuts the initial design to four trials."""

    def design_size(**settings):
        return spec.initial_design(spec.settings.model_construct(**settings), 100, False)

    quick = {key: 4 for key in spec.settings.model_fields if design_size(**{key: 4}) == 4}
    return required_settings(spec) | quick


SETTINGS = {name: quick_settings(spec) for name, spec in ALGORITHMS.items()}
SCHEDULERS = ALGORITHMS.names(lambda spec: spec.is_scheduler)
SAMPLERS = ALGORITHMS.names(lambda spec: not spec.is_scheduler)
# Those that learn from results, and so begin with an initial design.
LEARNERS = ALGORITHMS.names(
    lambda spec: spec.initial_design(spec.settings.model_construct(), 1, False) is not None
)

START = datetime(2024, 1, 31, 12, tzinfo=UTC)


def honouring(feature):
    return ALGORITHMS.names(lambda spec: feature in spec.features)


def parameter(name, kind, **space):
    return api_pb2.ParameterSpec(
        name=name, parameter_type=kind, feasible_space=api_pb2.FeasibleSpace(**space)
    )


def double(name, low, high, **space):
    return parameter(name, "DOUBLE", min=low, max=high, **space)


def integer(name, low, high, **space):
    return parameter(name, "INT", min=low, max=high, **space)


def discrete(name, *values):
    return parameter(name, "DISCRETE", list=values)


def categorical(name, *values):
    return parameter(name, "CATEGORICAL", list=values)


def when(parameter, parent, *values):
    return {"parameter": parameter, "parent": parent, "values": values}


def experiment(algorithm, parameters, direction="MINIMIZE", **settings):
    return api_pb2.Experiment(
        name="tuning",
        spec={
            "parameter_specs": {"parameters": parameters},
            "objective": {"type": direction, "objective_metric_name": "score"},
            "algorithm": {
                "algorithm_name": algorithm,
                "algorithm_settings": [{"name": k, "value": str(v)} for k, v in settings.items()],
            },
        },
    )


def as_dict(point):
    return {assignment.name: assignment.value for assignment in point.assignments}


class Point(dict):
    """A suggested point's values, which also carries its labels."""

    def __init__(self, message):
        super().__init__(as_dict(message))
        self.labels = dict(message.labels)


def label(trial, name):
    """By the part of its key after the slash."""
    return next((text for key, text in trial.spec.labels.items() if key.endswith(f"/{name}")), None)


class Study:
    def __init__(self, channel, algorithm, parameters, *, uid="uid", **settings):
        self.stub = search_pb2_grpc.SearchStub(channel)
        self.experiment = experiment(algorithm, parameters, **settings)
        self.uid = uid
        self.trials = []
        # More fields for every request: conditions, objectives, constraints, borrowed trials.
        self.features = {}
        self.exhausted = False
        self.awaiting = ""
        self._numbers = count()

    @property
    def points(self):
        return [as_dict(trial.spec.parameter_assignments) for trial in self.trials]

    def request(self, count, **fields):
        fields = {"trials": self.trials, **self.features, **fields}
        return search_pb2.SuggestRequest(
            uid=self.uid, experiment=self.experiment, count=count, **fields
        )

    def ask(self, count, **fields):
        """The next points, which are not recorded."""
        reply = self.stub.Suggest(self.request(count, **fields))
        self.exhausted, self.awaiting = reply.exhausted, reply.awaiting
        return [Point(point) for point in reply.points]

    def refusal(self):
        with pytest.raises(grpc.RpcError) as raised:
            self.ask(1)
        assert raised.value.code() == grpc.StatusCode.INVALID_ARGUMENT
        return raised.value.details()

    def record(self, point, score=None, condition="SUCCEEDED", seconds=1):
        """`score` may be a dict of several metrics."""
        named = score if isinstance(score, dict) else {"score": score}
        metrics = [{"name": k, "value": str(v)} for k, v in named.items() if v is not None]
        assignments = [{"name": name, "value": str(value)} for name, value in point.items()]
        trial = api_pb2.Trial(
            name=f"trial-{next(self._numbers)}",
            spec={
                "parameter_assignments": {"assignments": assignments},
                "labels": getattr(point, "labels", None),
            },
            status={
                "condition": condition,
                "observation": {"metrics": metrics},
                "start_time": START.isoformat(),
                "completion_time": (START + timedelta(seconds=seconds)).isoformat(),
            },
        )
        self.trials.append(trial)

    def run(self, objective, trials, parallel):
        """Run up to `trials` more, in rounds, and return their scores."""
        self.experiment.spec.parallel_trial_count = parallel
        scores = []
        while len(scores) < trials and not self.exhausted:
            for point in self.ask(min(parallel, trials - len(scores))):
                scores.append(objective(point))
                self.record(point, scores[-1])
        return scores

    def run_to_end(self, objective, parallel, max_trials=0):
        """Run to the end as the controller does, with trials that end one by one in any order.

        `objective` takes the trial, and fails it by giving None. Returns the most run at once.
        """
        self.experiment.spec.parallel_trial_count = parallel
        self.experiment.spec.max_trial_count = max_trials
        order, most = Random(0), 0
        while True:
            room = parallel - len(self.running)
            room = min(room, max_trials - len(self.trials)) if max_trials else room
            if room and not self.exhausted:
                points = self.ask(room)
                assert len(points) == room or self.exhausted != bool(self.awaiting)
                for point in points:
                    self.record(point, condition="RUNNING")
            if not self.running:
                assert self.exhausted or len(self.trials) == max_trials, "stalled"
                return most
            most = max(most, len(self.running))
            trial = order.choice(self.running)
            finish(trial, objective(trial))

    @property
    def running(self):
        return [trial for trial in self.trials if trial.status.condition == trial.status.RUNNING]


def values(trial):
    return as_dict(trial.spec.parameter_assignments)


def finish(trial, score):
    trial.status.condition = trial.status.FAILED if score is None else trial.status.SUCCEEDED
    if score is not None:
        trial.status.observation.metrics.add(name="score", value=str(score))
