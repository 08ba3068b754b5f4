"""Plugins at an endpoint, well-behaved and not. Each is a real gRPC server."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, asynccontextmanager
from datetime import timedelta

import grpc
import pytest

from katib_api.config.runtime import Plugin, Runtime
from katib_api.kube.objects import labels_of, status_of
from katib_api.rpc import api_pb2 as pb
from katib_api.rpc import api_pb2_grpc as rpc
from katib_controller.runtime.reconciler import system_clock
from katib_controller.suggestion import plugin_client
from tests.local.conftest import running
from tests.scenarios.early_stopping import trainer
from tests.scenarios.manifests import experiment
from tests.scenarios.tuning import REPORT, best
from tests.scenarios.world import outcome

OURS = {"algorithmName": "ours"}


def reply(*values, name="x", **fields):
    point = pb.GetSuggestionsReply.ParameterAssignments
    points = [
        point(assignments=[pb.ParameterAssignment(name=name, value=v)], **fields) for v in values
    ]
    return pb.GetSuggestionsReply(parameter_assignments=points)


class Servicer(rpc.SuggestionServicer, rpc.EarlyStoppingServicer):
    """Whatever it is not given is unimplemented."""

    def __init__(self, **methods):
        vars(self).update(methods)


@pytest.fixture
def plugged(idle_world, new_controller):
    @asynccontextmanager
    async def start(clock=system_clock, **methods):
        with ExitStack() as stack:
            server = grpc.server(stack.enter_context(ThreadPoolExecutor(4)))
            rpc.add_SuggestionServicer_to_server(Servicer(**methods), server)
            rpc.add_EarlyStoppingServicer_to_server(Servicer(**methods), server)
            plugins = {
                "ours": Plugin("ours", f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}")
            }
            server.start()
            stack.callback(server.stop, None)
            async with running(new_controller(clock, runtime=Runtime(plugins, plugins))):
                yield idle_world

    return start


async def test_short_replies_names_labels_and_settings_are_used_as_in_katib(plugged):
    requests = []

    def one_at_a_time(request, context):
        requests.append(request)
        settings = {s.name: s.value for s in request.experiment.spec.algorithm.algorithm_settings}
        turn = str(int(settings["turn"]) + 1)
        answer = reply(turn, trial_name=f"turn-{turn}", labels={"rung": turn})
        answer.algorithm.algorithm_settings.add(name="turn", value=turn)
        return answer

    algorithm = OURS | {"algorithmSettings": [{"name": "turn", "value": "0"}]}
    objective = {"type": "minimize", "objectiveMetricName": "loss", "additionalMetricNames": ["n"]}
    async with plugged(GetSuggestions=one_at_a_time) as world:
        obj = experiment(
            f"{REPORT} n=4", "123", algorithm=algorithm, objective=objective, parallelTrialCount=2
        )
        ended = await world.run(obj)
        trials = await world.trials()

    assert best(ended) == ("1", "1")
    assert [(t.name, t.score, labels_of(t.object)["rung"]) for t in trials] == [
        (f"turn-{n}", n, str(n)) for n in (1, 2, 3)
    ]
    assert [(r.current_request_number, r.total_request_number) for r in requests] == [
        (2, 2),
        (1, 2),
        (1, 3),
    ]
    finished = next(
        t for t in requests[-1].trials if t.status.condition == pb.TrialStatus.SUCCEEDED
    )
    assert [metric.name for metric in finished.status.observation.metrics] == ["loss", "n"]
    assert finished.spec.objective.objective_metric_name == "loss"


async def test_plugin_that_has_no_more_points_ends_the_experiment(plugged):
    def only_one(request, context):
        if request.trials:
            context.abort(grpc.StatusCode.OUT_OF_RANGE, "")
        return reply("2")

    async with plugged(GetSuggestions=only_one) as world:
        ended = await world.run(experiment(REPORT, "123", algorithm=OURS))

    assert (outcome(ended)[1], best(ended)) == ("ExperimentSuggestionEndReached", ("2", "2"))


async def test_after_an_edit_a_plugin_gets_only_the_trials_in_its_space(plugged):
    def first_untried(request, context):
        (parameter,) = request.experiment.spec.parameter_specs.parameters
        left = list(parameter.feasible_space.list)
        for trial in request.trials:
            left.remove(trial.spec.parameter_assignments.assignments[0].value)
        return reply(left[0]) if left else context.abort(grpc.StatusCode.OUT_OF_RANGE, "")

    fields = {"algorithm": OURS, "maxTrialCount": 9, "resumePolicy": "LongRunning"}
    async with plugged(GetSuggestions=first_untried) as world:
        obj = await world.run(experiment(REPORT, "12", **fields))
        await world.edit(
            obj, lambda spec: spec["parameters"][0]["feasibleSpace"].update(list=[2, 3])
        )
        await world.until("Experiment", "search", lambda o: status_of(o)["trialsSucceeded"] == 3)

        assert best(await world.ended(obj)) == ("1", "1")
        assert [trial.score for trial in await world.trials()] == [1, 2, 3]


async def test_refused_settings_fail_the_experiment_at_once(plugged):
    def refuse(request, context):
        context.abort(grpc.StatusCode.INVALID_ARGUMENT, "eta is too small")

    async with plugged(ValidateAlgorithmSettings=refuse) as world:
        ended = await world.run(experiment(REPORT, algorithm=OURS))

    assert outcome(ended) == ("Failed", "ExperimentFailed", "eta is too small")


def crash(request, context):
    raise KeyError("lr")


def hang(request, context):
    given_up = threading.Event()
    if context.add_callback(given_up.set):
        given_up.wait()
    return reply()


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        (lambda *_: reply("7"), 'gave "7" for "x", which is outside its feasibleSpace'),
        (lambda *_: reply("1", name="y"), 'gave no value for "x"'),
        (lambda *_: reply(), "gave no values"),
        (lambda *_: reply("1", trial_name="No Name"), "is taken or not valid"),
        (lambda *_: reply("1", labels={"a": "b c"}), "a label that cannot be set"),
        (crash, "failed with UNKNOWN"),
        (hang, "gave no answer in"),
    ],
)
async def test_bad_plugin_is_named_and_fails_the_experiment_after_a_deadline(
    plugged, monkeypatch, answer, words
):
    if answer is hang:
        monkeypatch.setattr(plugin_client, "TIMEOUT_SECONDS", 0.5)
    skew = timedelta()
    async with plugged(lambda: system_clock() + skew, GetSuggestions=answer) as world:
        obj = await world.create(experiment(REPORT, algorithm=OURS))
        waiting = await world.until_condition(obj, "Waiting", "SuggestionUnavailable")
        skew = timedelta(minutes=10)
        ended = await world.ended(obj)

    assert words in waiting["message"]
    assert outcome(ended)[0] == "Failed" and words in outcome(ended)[2]
    assert status_of(ended)["trials"] == 0


async def test_early_stopping_plugins_rules_go_on_the_trials(plugged):
    def above_five(request, context):
        rule = pb.EarlyStoppingRule(name="loss", value="5", comparison=pb.GREATER, start_step=2)
        return pb.GetEarlyStoppingRulesReply(early_stopping_rules=[rule])

    async with plugged(GetEarlyStoppingRules=above_five) as world:
        await world.run(experiment(trainer(REPORT), "19", earlyStopping=OURS))
        trials = await world.trials()

    assert {(t.state, t.score) for t in trials} == {("Succeeded", 1), ("EarlyStopped", 9)}
    assert trials[0].object["spec"]["earlyStoppingRules"][0]["startStep"] == 2


async def test_architecture_search_passes_through_to_a_plugin(plugged):
    def describe(request, context):
        nas = request.experiment.spec.nas_config
        (operation,) = nas.operations.operation
        sizes = operation.parameter_specs.parameters[0].feasible_space.list
        return reply(f"{nas.graph_config.num_layers}.{sizes[0]}")

    size = {"name": "size", "parameterType": "categorical", "feasibleSpace": {"list": ["3"]}}
    operations = [{"operationType": "pooling", "parameters": [size]}]
    nas = {"graphConfig": {"numLayers": 8}, "operations": operations}
    async with plugged(GetSuggestions=describe) as world:
        ended = await world.run(experiment(REPORT, algorithm=OURS, parameters=None, nasConfig=nas))

    assert best(ended) == ("8.3", "8.3")


async def test_search_outlasts_a_katib_config_that_has_lost_its_plugin(plugged, new_controller):
    async with plugged(GetSuggestions=lambda *_: reply("7")) as world:
        obj = await world.create(experiment(REPORT, algorithm=OURS))
        await world.until_condition(obj, "Waiting", "SuggestionUnavailable")

    async with running(new_controller()):
        await world.until("Experiment", "search", lambda o: "not in katib-config" in outcome(o)[2])

    async with plugged(GetSuggestions=lambda *_: reply("1")):
        assert best(await world.ended(obj)) == ("1", "1")


async def test_trial_name_that_another_experiment_has_taken_is_named(plugged):
    async with plugged(GetSuggestions=lambda *_: reply("1", trial_name="first")) as world:
        await world.run(experiment(REPORT, algorithm=OURS))
        second = await world.create(experiment(REPORT, name="second", algorithm=OURS))

        waiting = await world.until_condition(second, "Waiting", "SuggestionUnavailable")

    assert "the trial name first, which another Trial has" in waiting["message"]
