"""Plugins as processes, spoken to as Katib's controller does."""

import os
import re
import runpy
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)

from katib_api.rpc import api_pb2, api_pb2_grpc
from pykatib import plugin
from pykatib._plugin.server import address_for
from tests.signals import signal_without_waking
from tests.suggestion.study import Study, categorical, discrete, double, experiment, integer
from tests.suggestion.test_early_stopping import database, spec, trials  # noqa: F401
from tests.suggestion.test_service import ask_as_katib, failure

ROOT = Path(__file__).resolve().parents[2]
EXAMPLE = ROOT / "examples/plugin/plugin.py"
SNIPPETS = re.findall(r"```python\n(.*?)```", (ROOT / "docs/plugins.md").read_text(), re.DOTALL)

# The setting `do` is the body of its method.
SCRIPTED = """
import math, multiprocessing, threading
from pykatib.plugin import *

def fail(error):
    raise error

def last(*points):
    yield from points
    raise Exhausted

def hang():
    print("hanging", flush=True)
    threading.Event().wait()

def ended_worker():
    forking = multiprocessing.get_context("fork")
    started = forking.Event()
    worker = forking.Process(target=lambda: started.set() or threading.Event().wait(60))
    worker.start()
    started.wait()
    worker.terminate()
    worker.join()
    return worker

class Scripted(Suggester):
    def check_settings(self, settings):
        if "do" not in settings:
            raise InvalidSettings("Set do.")

    def suggest(self, experiment, count):
        return eval(experiment.settings["do"])

serve(Scripted())
"""


@contextmanager
def running(*arguments, port=0):
    environment = {**os.environ, "KATIB_PLUGIN_PORT": str(port), "KUBERNETES_SERVICE_HOST": ""}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, *arguments], env=environment, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def serving(*arguments):
    with running(*arguments) as process:
        process.address = process.stderr.readline().split("listening on ")[1].strip()
        with grpc.insecure_channel(process.address) as process.channel:
            yield process


@pytest.fixture(scope="module")
def scripted():
    with serving("-c", SCRIPTED) as process:
        yield process


def ask(process, do, *space, count=5):
    return ask_as_katib(process.channel, Study(process.channel, "mine", space, do=do), count, count)


def refusal(process, do, *space):
    return failure(lambda _: ask(process, do, *space), None)


def test_a_plugin_sees_typed_parameters_and_trials(scripted):
    space = [
        integer("n", "1", "9", step="2"),
        double("x", "1e-3", "1", distribution="LOG_UNIFORM"),
        discrete("d", "08", "16"),
    ]
    do = "print(experiment, flush=True) or []"
    study = Study(scripted.channel, "mine", space, direction="MAXIMIZE", do=do)
    endings = [
        ("SUCCEEDED", "0.5", "succeeded", 0.5),
        ("SUCCEEDED", "inf", "succeeded", None),
        ("EARLYSTOPPED", "2", "stopped", 2.0),
        ("METRICSUNAVAILABLE", "unavailable", "failed", None),
        ("RUNNING", "1", "running", None),
        ("CREATED", None, "pending", None),
    ]
    for condition, score, *_ in endings:
        study.record({"n": "3", "x": "1", "d": "08"}, score, condition)
    ask_as_katib(scripted.channel, study, 1, 1)

    expected = plugin.Experiment(
        name="tuning",
        parameters=(
            plugin.Int("n", 1, 9, 2),
            plugin.Double("x", 0.001, 1.0, None, "logUniform"),
            plugin.Choice("d", ("08", "16")),
        ),
        metric="score",
        maximize=True,
        settings={"do": do},
        trials=tuple(
            plugin.Trial(name=f"trial-{n}", values={"n": 3, "x": 1.0, "d": "08"}, state=s, result=r)
            for n, (_, _, s, r) in enumerate(endings)
        ),
    )
    assert scripted.stdout.readline() == f"{expected}\n"


@pytest.mark.parametrize(
    ("parameter", "given", "formatted"),
    [
        (integer("v", "1", "8", step="2"), "[1, 3.0, 4.2, 8]", ["1", "3", "5", "7"]),
        (double("v", "0.1", "0.3", step="0.1"), "[0.1 + 0.2, 0.17]", ["0.3", "0.2"]),
        (double("v", "0", "10"), "[math.exp(math.log(10)), 0, 1e-5]", ["10.0", "0.0", "1.0e-05"]),
        (discrete("v", "0.10", "016"), "[0.1, 16, '016']", ["0.10", "016", "016"]),
        (categorical("v", "True", "$(x)"), "[True, '$(x)']", ["True", "$(x)"]),
        (integer("v", "0", "9"), "range(10**12)", list("01234")),
    ],
)
def test_values_are_formatted_for_their_parameter(scripted, parameter, given, formatted):
    points = ask(scripted, f"({{'v': v}} for v in {given})", parameter)

    assert [point["v"] for point in points] == formatted


@pytest.mark.parametrize(
    ("do", "message"),
    [
        ("1 / 0", "ZeroDivisionError: division by zero"),
        ("[{'v': 10}]", "ValueError: suggest gave 10, which is outside Int(name='v', min=0, max=9"),
        ("[{'v': math.nan}]", "ValueError: suggest gave nan, which is outside"),
        ("[{'w': 1}]", "ValueError: suggest must give dicts with the keys ['v'], and gave {'w'"),
        ("{'v': 1}", "ValueError: suggest must give dicts"),
        ("fail(OSError('é' * 9000))", "OSError: éé"),
    ],
)
def test_a_mistake_is_returned_and_logged_with_its_traceback(scripted, do, message):
    code, details = refusal(scripted, do, integer("v", "0", "9"))

    assert (code, details[: len(message)]) == (grpc.StatusCode.INTERNAL, message)
    logged = iter(scripted.stderr.readline, "")
    assert any(line.startswith("Traceback") for line in logged)
    assert any(line.startswith(message) for line in logged)


def test_settings_can_be_refused(scripted):
    stub = api_pb2_grpc.SuggestionStub(scripted.channel)
    validate, request = stub.ValidateAlgorithmSettings, api_pb2.ValidateAlgorithmSettingsRequest
    wrong, refused = experiment("mine", []), (grpc.StatusCode.INVALID_ARGUMENT, "Set do.")

    assert validate(request(experiment=experiment("mine", [], do=""))).ByteSize() == 0
    assert failure(validate, request(experiment=wrong)) == refused
    assert failure(stub.GetSuggestions, api_pb2.GetSuggestionsRequest(experiment=wrong)) == refused
    assert refusal(scripted, "fail(InvalidSettings('Set do.'))") == refused


def test_the_last_points_come_before_the_end(scripted):
    assert ask(scripted, "last({'v': 1})", integer("v", "0", "9")) == [{"v": "1"}]
    assert refusal(scripted, "last()")[0] == grpc.StatusCode.OUT_OF_RANGE


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_plugin_that_hangs_still_answers_probes_and_ends_cleanly(number):
    with serving("-c", SCRIPTED) as process:
        request = api_pb2.GetSuggestionsRequest(experiment=experiment("mine", [], do="hang()"))
        stub = api_pb2_grpc.SuggestionStub(process.channel)
        calls = [stub.GetSuggestions.future(request) for _ in range(2)]
        assert process.stdout.readline() == "hanging\n"

        probe = health_pb2.HealthCheckRequest(service="manager.v1beta1.Suggestion")
        reply = health_pb2_grpc.HealthStub(process.channel).Check(probe)
        assert reply.status == reply.SERVING
        services = ProtoReflectionDescriptorDatabase(process.channel).get_services()
        assert [name for name in services if "grpc." not in name] == ["api.v1.beta1.Suggestion"]

        signal_without_waking(process, number)
        assert process.wait(60) == 0
        assert "Traceback" not in process.stderr.read()
        assert all(call.exception() for call in calls)


def test_a_plugin_forks_a_worker_and_ends_it_alone(scripted):
    do = "last({'v': -ended_worker().exitcode})"

    for _ in range(2):
        assert ask(scripted, do, integer("v", "0", "99")) == [{"v": str(signal.SIGTERM.value)}]


def test_a_taken_port_is_one_line(scripted):
    with running("-c", SCRIPTED, port=scripted.address.split(":")[1]) as process:
        assert process.wait(60) == 1
        [line] = process.stderr.read().splitlines()

    assert line.startswith(f"Cannot listen on {scripted.address}: address already in use")


def test_the_address_suits_the_kind_and_the_place():
    class Lenient(plugin.Stopper):
        def rules(self, experiment, curve):
            return []

    suggester, in_pod = runpy.run_path(EXAMPLE)["Compass"](), {"KUBERNETES_SERVICE_HOST": "set"}

    assert address_for(suggester, {}) == ("127.0.0.1", 6789)
    assert address_for(Lenient(), in_pod) == ("0.0.0.0", 6788)
    assert address_for(suggester, {"KATIB_PLUGIN_PORT": "7000"}) == ("127.0.0.1", 7000)
    assert address_for(suggester, {"KATIB_PLUGIN_PORT": "tcp://service:80"})[1] == 6789
    with pytest.raises(SystemExit, match="KATIB_PLUGIN_PORT is 'high'"):
        address_for(suggester, {"KATIB_PLUGIN_PORT": "high"})
    with pytest.raises(TypeError, match="an instance of"):
        plugin.serve(Lenient)


def test_the_documented_suggester_works():
    with serving("-c", SNIPPETS[0]) as process:
        points = ask(process, "", integer("n", "1", "3"), double("x", "0", "1"))

    assert len(points) == 5
    assert all(point["n"] in "123" and 0 <= float(point["x"]) <= 1 for point in points)


def test_the_documented_stopper_reads_curves_with_the_callers_token(trials):  # noqa: F811
    for curve in ([9, 9, 9, 9, 3, 1], [9, 9, 9, 9, 4], [9]):
        trials.add(curve)
        trials.messages[-1].status.observation.metrics.add(name="score", value="1")
    with serving("-c", SNIPPETS[1]) as process:
        trials.stub = api_pb2_grpc.EarlyStoppingStub(process.channel)

        assert trials.rules("mine", token="Bearer a") == {5: "score > 4.0"}
        assert trials.relay.tokens == ["Bearer a"] * 3
        assert trials.rules("mine", direction="MAXIMIZE") == {5: "score < 3.0"}
        validation = api_pb2.ValidateEarlyStoppingSettingsRequest(early_stopping=spec("mine"))
        assert trials.stub.ValidateEarlyStoppingSettings(validation).ByteSize() == 0

        trials.server.stop()
        code, details = failure(trials.stub.GetEarlyStoppingRules, trials.request("mine"))
    assert (code, trials.server.address in details) == (grpc.StatusCode.UNAVAILABLE, True)


def test_the_example_finds_the_bottom_of_its_bowl_and_ends():
    space = [double("x", "-3", "3", step="0.25"), integer("y", "-4", "4")]
    with serving(EXAMPLE) as process:
        study = Study(process.channel, "compass", space, halvings=2)
        with pytest.raises(grpc.RpcError) as end:
            for _ in range(13):
                for point in ask_as_katib(process.channel, study, 3, 0):
                    study.record(point, (float(point["x"]) - 1) ** 2 + (int(point["y"]) + 2) ** 2)

    assert end.value.code() == grpc.StatusCode.OUT_OF_RANGE
    assert {"x": "1.0", "y": "-2"} in study.points
    assert len({tuple(point.values()) for point in study.points}) == len(study.points)
