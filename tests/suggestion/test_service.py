"""The wire contracts: Katib's, and ours with its deltas."""

import math

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from katib_api.algorithms import ALGORITHMS
from katib_api.rpc import api_pb2, api_pb2_grpc
from katib_suggestion._history import History, Outcome, Trial
from katib_suggestion._history_cache import HistoryCache
from katib_suggestion._workers import Deadline
from katib_suggestion.server import serve
from tests.suggestion.study import (
    SAMPLERS,
    Study,
    as_dict,
    double,
    experiment,
    finish,
    integer,
    parameter,
    required_settings,
)

SPACE = [double("x", "0", "1", step="0.0001")]


def failure(call, request):
    with pytest.raises(grpc.RpcError) as raised:
        call(request)
    return raised.value.code(), raised.value.details()


def ask_as_katib(channel, study, count, total):
    request = api_pb2.GetSuggestionsRequest(
        experiment=study.experiment,
        trials=study.trials,
        current_request_number=count,
        total_request_number=total,
    )
    reply = api_pb2_grpc.SuggestionStub(channel).GetSuggestions(request)
    return [as_dict(point) for point in reply.parameter_assignments]


@pytest.mark.parametrize(
    "name",
    [
        "",
        "manager.v1beta1.Suggestion",
        "api.v1.beta1.Suggestion",
        "api.v1.beta1.EarlyStopping",
        "pykatib.v1.Search",
    ],
)
def test_health(channel, name):
    reply = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest(service=name))

    assert reply.status == reply.SERVING


@pytest.mark.parametrize("algorithm", SAMPLERS)
def test_katibs_controller_gets_the_number_it_asks_for(channel, new_study, algorithm):
    study = new_study(algorithm, SPACE, **required_settings(ALGORITHMS[algorithm]))
    for count in (11, 3):
        for point in ask_as_katib(channel, study, count, total=len(study.trials) + count):
            study.record(point, score=point["x"])

    assert len({point["x"] for point in study.points}) == 14


@pytest.mark.parametrize("algorithm", ["random", "grid", "sobol"])
def test_trials_that_katibs_controller_leaves_out_are_not_repeated(channel, new_study, algorithm):
    study = new_study(algorithm, SPACE)
    points = ask_as_katib(channel, study, 3, total=3) + ask_as_katib(channel, study, 3, total=6)

    assert len({point["x"] for point in points}) == 6


def test_katibs_controller_is_told_which_points_are_random_fallbacks(
    channel, new_study, monkeypatch
):
    one_point_only = Deadline(working_seconds=0, kill_at=math.inf, is_caller_waiting=lambda: True)
    monkeypatch.setattr("katib_suggestion.server._deadline", lambda *_: one_point_only)
    request = api_pb2.GetSuggestionsRequest(
        experiment=new_study("sobol", SPACE).experiment, current_request_number=3
    )
    reply = api_pb2_grpc.SuggestionStub(channel).GetSuggestions(request)

    labels = [dict(point.labels) for point in reply.parameter_assignments]
    assert labels == [{}, *[{"katib.kubeflow.org/random-stand-in": "true"}] * 2]


def test_a_missed_deadline_reaches_the_caller(monkeypatch):
    spent = Deadline(working_seconds=0, kill_at=-math.inf, is_caller_waiting=lambda: True)
    monkeypatch.setattr("katib_suggestion.server._deadline", lambda *_: spent)
    with serve() as server, grpc.insecure_channel(server.address) as channel:
        study = Study(channel, "sobol", SPACE)
        code, details = failure(study.stub.Suggest, study.request(1))

    assert code == grpc.StatusCode.RESOURCE_EXHAUSTED
    assert details.startswith("sobol had no point ready in time")


def test_validation_gives_every_error_at_once(channel):
    validate = api_pb2_grpc.SuggestionStub(channel).ValidateAlgorithmSettings
    request = api_pb2.ValidateAlgorithmSettingsRequest

    assert validate(request(experiment=experiment("TPE", SPACE))).ByteSize() == 0
    wrong = experiment("tpe", [integer("n", "5", "1")], gamma=2)
    code, details = failure(validate, request(experiment=wrong))
    assert code == grpc.StatusCode.INVALID_ARGUMENT
    assert [line.split(":")[0] for line in details.splitlines()] == [
        "spec.parameters[0].feasibleSpace.min",
        "spec.algorithm.algorithmSettings[0].value",
    ]


@pytest.mark.parametrize(
    ("space", "options", "field"),
    [
        ([], {}, "spec.parameters"),
        ([parameter("x", "UNKNOWN_TYPE")], {}, "spec.parameters[0].parameterType"),
        ([double("", "0", "1")], {}, "spec.parameters[0].name"),
        (SPACE, {"direction": "UNKNOWN"}, "spec.objective.type"),
        ([double("x", "é" * 70, "1")] * 500, {}, "spec.parameters[0].feasibleSpace.min"),
    ],
)
def test_a_wrong_experiment_is_an_invalid_argument(new_study, space, options, field):
    study = new_study("random", space, **options)
    code, details = failure(study.stub.Suggest, study.request(1))

    assert (code, details.split(":")[0]) == (grpc.StatusCode.INVALID_ARGUMENT, field)


def test_a_delta_gets_the_answer_of_the_whole_history(new_study):
    study = new_study("tpe", SPACE)
    study.run(lambda point: point["x"], trials=10, parallel=10)
    study.record({"x": "0.5"}, condition="RUNNING")
    revision = study.stub.Suggest(study.request(2)).revision

    finish(study.trials[-1], score=-1)
    study.record({"x": "0.6"}, condition="CREATED")
    delta = study.request(2, trials=study.trials[-2:], base_revision=revision)
    reply = study.stub.Suggest(delta)

    assert study.stub.Suggest(delta) == reply
    assert [as_dict(point) for point in reply.points] == study.ask(2)


@pytest.mark.parametrize(
    "other", [{"uid": "other"}, {"direction": "MAXIMIZE"}, {"parameters": [integer("x", "0", "9")]}]
)
def test_a_revision_is_good_for_one_experiment_only(new_study, other):
    study = new_study("random", SPACE)
    revision = study.stub.Suggest(study.request(1)).revision
    stranger = new_study("random", **{"parameters": SPACE, **other})
    code, _ = failure(study.stub.Suggest, stranger.request(1, base_revision=revision))

    assert code == grpc.StatusCode.FAILED_PRECONDITION


def test_the_cache_forgets_the_least_recently_used_experiment():
    history = History().updated({str(n): Trial((n,), Outcome.PENDING) for n in range(400)})
    cache = HistoryCache(most_trials=1000)
    for name, revision, base in ("a10", "b10", "a21", "a32", "c10"):
        cache.put(name, revision, history, base)

    kept = [key for key in ("a1", "a2", "a3", "b1", "c1") if cache.get(*key)]
    assert kept == ["a2", "a3", "c1"]
