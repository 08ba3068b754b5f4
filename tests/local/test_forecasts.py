"""Curves reach the suggestion service, and its verdicts are carried out, with real processes."""

from dataclasses import replace

import grpc
import pytest

from katib_api.kube.cache import Cache
from katib_api.kube.objects import status_of, uid_of
from katib_api.models.kinds import EXPERIMENT, TRIAL
from katib_api.results.trial_index import TrialIndexes
from katib_api.rpc.search_pb2 import ForecastReply
from katib_controller.curves.store import CurveStore
from katib_controller.runtime.reconciler import system_clock
from katib_controller.trial.results_client import ResultsClient, ResultsUnavailable
from katib_suggestion import server
from tests.local.conftest import running
from tests.scenarios.manifests import FOR_EVER, X, algorithm, bare_pod, container, experiment
from tests.scenarios.world import outcome
from tests.waiting import eventually


@pytest.fixture
def sent():
    """The requests for suggestions."""
    return []


@pytest.fixture
def suggestions(monkeypatch, sent):
    """The real service, whose verdicts a trial's value decides. Its first forecast fails."""
    suggest, forecasts = server._Search.Suggest, []

    def record(self, request, context):
        sent.append(request)
        return suggest(self, request, context)

    def forecast(self, request, context):
        forecasts.append(request)
        if len(forecasts) == 1:
            context.abort(grpc.StatusCode.INTERNAL, "It is out of memory.")
        specs = {trial.name: trial.spec for trial in request.search.trials}
        reply = ForecastReply()
        for curve in request.search.curves:
            habit = specs[curve.trial].parameter_assignments.assignments[0].value
            verdict = _verdict(habit, curve, request)
            reply.trials.add(trial=curve.trial, verdict=verdict, reason=f"It is {habit}.")
        return reply

    monkeypatch.setattr(server._Search, "Suggest", record)
    monkeypatch.setattr(server._Search, "Forecast", forecast)
    with server.serve() as serving:
        yield serving


def _verdict(habit, curve, request):
    if habit == "good" or curve.steps[-1] < 2:
        return "CONTINUE"
    if habit in ("poor", "diverged"):
        return "STOP"
    if not curve.paused_at or (curve.is_paused and not request.is_closing):
        return "PAUSE"
    return "CONTINUE" if habit == "late" else "STOP"


@pytest.fixture
def settings(settings):
    return replace(settings, collector=replace(settings.collector, shared_volumes=frozenset()))


async def test_verdicts_pause_promote_and_stop_and_an_outage_only_delays_them(world):
    script = f"""
    if [ $1 = good ]; then echo loss=4; echo loss=3; echo loss=2; exit; fi
    if ! mkdir "$KATIB_TRIAL_DIR/began"; then echo loss=7; echo loss=1; exit; fi
    echo loss=9; if [ $1 = diverged ]; then echo loss=nan; else echo loss=8; fi; {FOR_EVER}
    """
    habits = ["good", "late", "middling", "poor", "diverged"]
    fields = {"earlyStopping": algorithm("auto"), "template": {"resumable": True}}

    ended = await world.run(experiment(bare_pod(container(script, X)), habits, **fields))

    trials = await world.trials_with(*habits)
    assert [(t.state, t.score, t.paused_at, status_of(t.object)["steps"]) for t in trials] == [
        ("Succeeded", 2, 0, 3),
        ("Succeeded", 1, 2, 4),
        ("EarlyStopped", 8, 2, 2),
        ("EarlyStopped", 8, 0, 2),
        ("MetricsUnavailable", None, 0, 2),
    ]
    assert [trial.cause.message for trial in trials[2:4]] == ["It is middling.", "It is poor."]
    assert trials[4].cause.reason == "Diverged"
    assert outcome(ended)[0] == "Succeeded"
    events = {event["reason"]: event["message"] for event in await world.list("Event")}
    assert "It is out of memory." in events["EarlyStoppingUnavailable"]


async def test_the_search_gets_each_curve_once_and_a_restart_or_an_outage_holds_nothing_up(
    world, sent, db_manager, settings
):
    # Its last value comes as it dies.
    script = "trap 'echo loss=0; exit' TERM; echo loss=9; echo loss=8; sleep 3600 & wait"
    fields = {"algorithm": algorithm("auto"), "earlyStopping": algorithm("auto")}
    job = bare_pod(container(script, X))
    obj = experiment(job, ["poor"], parallelTrialCount=1, allowDuplicates=True, **fields)
    obj["spec"]["maxTrialCount"] = 3

    ended = await world.run(obj)

    names = [trial.name for trial in await world.trials()]
    assert [(c.trial, c.steps, c.scores) for request in sent for c in request.curves] == [
        (name, [1, 2], [9, 8]) for name in names[:2]
    ]

    experiments, trials = Cache(world.cluster, EXPERIMENT), Cache(world.cluster, TRIAL)
    await experiments.load()
    await trials.load()
    async with grpc.aio.insecure_channel(db_manager.address) as channel:
        results = ResultsClient(channel, db_manager.address, settings.collector.signer)

        async def have_all_died():
            stored = [await results.attempts(uid_of(trial)) for trial in trials.all()]
            return all(attempt.closed and attempt.series[0].count == 3 for [attempt] in stored)

        await eventually(have_all_died)
        restarted, cut_off = (
            CurveStore(experiments, TrialIndexes(trials), results, system_clock) for _ in range(2)
        )
        curves = (await restarted.history(ended)).curves
        assert [curves[name].scores for name in names] == [{1: 9, 2: 8}] * 3

        db_manager.stop(0)
        async with running(cut_off.queue):
            assert await cut_off.for_search(ended) == {}
        assert await restarted.for_search(ended) == curves
        with pytest.raises(ResultsUnavailable):
            await cut_off.history(ended)


async def test_repeats_wait_for_paused_trials_under_any_algorithm(world):
    script = f"""
    if [ $1 = good ]; then echo loss=4; echo loss=3; echo loss=2; exit; fi
    if ! mkdir {world.shared_folder}/began; then echo loss=7; echo loss=1; exit; fi
    echo loss=9; echo loss=8; {FOR_EVER}
    """
    fields = {"earlyStopping": algorithm("auto"), "template": {"resumable": True}}
    obj = experiment(bare_pod(container(script, X)), ["good", "late"], **fields)
    obj["spec"] |= {"maxTrialCount": 3, "parallelTrialCount": 1}
    obj["spec"]["objective"]["noisy"] = True

    ended = await world.run(obj)

    best = status_of(ended)["currentOptimalTrial"]
    assert (best["estimate"]["mean"], best["estimate"]["count"]) == (1, 2)
