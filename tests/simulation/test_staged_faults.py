"""Faults that once broke a promise, each staged by hand so that no choice of seeds can miss it."""

import asyncio
from copy import deepcopy
from datetime import timedelta

import pytest

from katib_api.kube.interface import Refused
from katib_api.models import labels
from katib_controller.early_stopping import rules
from tests.scenarios.manifests import X, algorithm, bare_pod, batch_job, experiment, replica, tfjob
from tests.scenarios.schedules import RANGE
from tests.simulation.api_server import USER
from tests.simulation.connection import LATEST_LANDING, Connection
from tests.simulation.features import add_parameter, whole
from tests.simulation.objects import ending, owner, status
from tests.simulation.run import Simulation
from tests.simulation.scenario import NAMESPACE, Scenario
from tests.simulation.trainer import METRIC

TRAINER = {
    "name": "tensorflow",
    "image": "trainer",
    "command": ["train", f"--x={X}", "--role=lead", "--salt=0", "--habits=works", "--pause=20"],
}
CRASHES_ONCE = TRAINER | {"args": ["--habits=crashes_once"]}
GRACE = {"terminationGracePeriodSeconds": 30}
JOBS = {
    "TFJob": tfjob(Worker=replica(TRAINER, **GRACE)),
    "Job": batch_job(TRAINER, pod=GRACE, backoffLimit=1),
    "Job with no retries": batch_job(TRAINER, pod=GRACE, backoffLimit=0),
    "Job that crashes once": batch_job(CRASHES_ONCE, pod=GRACE, backoffLimit=2),
    "Pod": bare_pod(TRAINER, **GRACE),
}
PODS_OF_TRIALS = f"Pod {labels.TRIAL}"
SUCCEEDED = "Succeeded", "TrialSucceeded"


def play(job, script, template=None, strategy="latest", space=RANGE, **spec):
    """The Trials at the end of a run in which every invariant has held."""
    strategies = [{"name": METRIC, "value": strategy}]
    objective = {"type": "minimize", "objectiveMetricName": METRIC, "metricStrategies": strategies}
    obj = experiment(
        JOBS[job], template=template, objective=objective, **{"parallelTrialCount": 1} | spec
    )
    obj["metadata"]["namespace"] = NAMESPACE
    obj["spec"]["parameters"] = [space]
    simulation = Simulation(Scenario(0, [obj])).run(script)
    assert not simulation.violation, simulation.violation
    assert not simulation.injector.armed, "a staged fault did not strike"
    return simulation.server.all("Trial")


def outcomes(trials):
    return [(ending(trial), status(trial)["reruns"]) for trial in trials]


async def until(look):
    while not (found := look()):
        await asyncio.sleep(0.02)
    return found


async def training(simulation):
    """The first pod, once its trainer has begun."""
    await until(lambda: any(simulation.kubelet.starts.values()))
    return next(iter(simulation.kubelet.pods.values()))


def delete_job(simulation, kind):
    job = simulation.server.all(kind)[0]
    simulation.kubelet.disturbances[owner(job)] += 1
    simulation.server.delete(USER, job)


async def create_job_unseen(simulation):
    """Until the next Job's trainer runs, the controller can learn only of its pod."""
    injector, starts = simulation.injector, simulation.kubelet.starts
    earlier = sum(map(len, starts.values()))
    injector.arm("watch stalls", "Job")
    injector.arm("write lands but reports an error", "Job")
    await until(lambda: simulation.server.all("Job"))
    injector.armed += ["request fails Job"] * 99
    await until(lambda: sum(map(len, starts.values())) > earlier)
    injector.armed.clear()


@pytest.mark.parametrize("job", JOBS)
def test_trial_whose_node_is_lost_runs_again(job):
    async def script(simulation):
        (await training(simulation)).lose_node()

    assert [ending(trial) for trial in play(job, script)] == [SUCCEEDED]


def test_job_replaces_a_drained_pod_only_once_that_has_ended():
    async def script(simulation):
        (await training(simulation)).drain()

    assert [ending(trial) for trial in play("Job", script)] == [SUCCEEDED]


@pytest.mark.parametrize(("has_finished", "reruns"), [(True, 0), (False, 1)])
def test_job_that_succeeded_by_a_pod_that_is_gone_is_not_judged_by_an_earlier_one(
    has_finished, reruns
):
    async def script(simulation):
        await training(simulation)
        (starts,) = simulation.kubelet.starts.values()
        await until(lambda: len(starts) == 2)
        second = simulation.kubelet.pods[starts[1].pod]
        simulation.server.outages.begin(200)
        simulation.injector.excuse_delay(200)
        await until(lambda: starts[1].end_reason or not has_finished)
        second.delete()

    assert outcomes(play("Job that crashes once", script)) == [(SUCCEEDED, reruns)]


def test_rerun_waits_for_a_pod_that_the_watch_has_not_shown():
    async def script(simulation):
        simulation.injector.arm("watch stalls", PODS_OF_TRIALS)
        await training(simulation)
        delete_job(simulation, "Job")

    assert outcomes(play("Job", script)) == [(SUCCEEDED, 1)]


def test_job_that_came_and_went_unseen_counts_as_a_run():
    async def script(simulation):
        await create_job_unseen(simulation)
        delete_job(simulation, "Job")

    assert outcomes(play("Job", script)) == [(SUCCEEDED, 1)]


def test_pods_of_a_rerun_whose_creation_landed_unseen_are_left_to_run():
    async def script(simulation):
        await training(simulation)
        delete_job(simulation, "Job")
        await until(lambda: status(simulation.server.all("Trial")[0])["reruns"])
        await create_job_unseen(simulation)
        assert len(simulation.kubelet.pods) == 1
        assert status(simulation.server.all("Job")[0])["failed"] == 0

    assert outcomes(play("Job", script)) == [(SUCCEEDED, 1)]


def test_job_that_lands_between_two_live_reads_is_not_taken_for_deleted(monkeypatch):
    list_now = Connection.list

    async def list_once_it_has_landed(self, kind, selector):
        if selector.labels.get(labels.TRIAL):
            await asyncio.sleep(LATEST_LANDING)
        return await list_now(self, kind, selector)

    async def script(simulation):
        simulation.injector.arm("write lands after its error", "Pod")

    monkeypatch.setattr(Connection, "list", list_once_it_has_landed)

    assert outcomes(play("Pod", script)) == [(SUCCEEDED, 0)]


def test_a_killed_pod_that_the_watch_of_pods_has_not_shown_is_not_retained():
    async def script(simulation):
        simulation.injector.arm("watch stalls", PODS_OF_TRIALS)
        await training(simulation)
        (obj,) = simulation.server.all("Experiment")
        simulation.server.update(USER, obj | {"spec": obj["spec"] | {"stop": True}})
        await asyncio.sleep(5)
        assert all("deletionTimestamp" in pod["metadata"] for pod in simulation.server.all("Pod"))

    assert outcomes(play("Pod", script, {"retain": True})) == [(("Killed", "TrialKilled"), 0)]


def test_stalled_pod_watch_does_not_make_a_crash_look_like_a_disruption():
    async def script(simulation):
        simulation.injector.arm("watch stalls", PODS_OF_TRIALS)
        await training(simulation)
        simulation.injector.arm("sidecar is killed", "")

    trials = play("Job that crashes once", script, strategy="min", maxTrialCount=1)

    assert outcomes(trials) == [(SUCCEEDED, 0)]


def test_stalled_pod_watch_does_not_make_a_finished_trainer_look_lost():
    async def script(simulation):
        simulation.injector.arm("watch stalls", PODS_OF_TRIALS)
        await training(simulation)
        simulation.injector.arm("slow sidecar", "closing")

    assert outcomes(play("TFJob", script)) == [(SUCCEEDED, 0)]


@pytest.mark.parametrize("job", ["Pod", "TFJob"])
def test_stalled_watches_do_not_fail_a_trial_that_ended_in_time(job):
    async def script(simulation):
        await training(simulation)
        await asyncio.sleep(2)
        for _ in range(2):  # The trial's pods, and its bare Pod or its operator's pods.
            simulation.injector.arm("watch stalls", "Pod")

    trials = play(job, script, template={"activeDeadlineSeconds": 200})

    assert outcomes(trials) == [(SUCCEEDED, 0)]


def test_pod_that_is_evicted_before_it_runs_does_not_start_the_trials_clock():
    async def script(simulation):
        runs = simulation.kubelet.pods.values()
        (await until(lambda: [run for run in runs if run.is_placed]))[0].evict()

    (trial,) = play("Job", script)

    assert status(trial)["runStartTime"] >= "2030-01-01T00:00:10Z"


def test_trial_that_landed_unseen_keeps_its_place_when_its_record_is_gone():
    async def script(simulation):
        server, injector = simulation.server, simulation.injector
        injector.arm("write lands after its error", "Trial")
        await until(lambda: not injector.armed)
        injector.arm("request fails", "Trial")
        (suggestion,) = server.all("Suggestion")
        emptied = status(suggestion) | {"suggestions": []}
        server.update_status(USER, suggestion | {"status": emptied})

    assert len(play("Pod", script)) == 1


def test_values_that_wait_for_the_first_trial_count_with_an_added_default():
    async def script(simulation):
        server = simulation.server
        await until(lambda: server.all("Suggestion"))
        for _ in range(6):
            simulation.injector.arm("request fails", "Trial")
        await until(lambda: any(status(s).get("suggestions") for s in server.all("Suggestion")))
        obj = deepcopy(server.all("Experiment")[0])
        add_parameter(obj["spec"], whole("z", 1, default="1"))
        server.update(USER, obj)

    trials = play("Pod", script, space=whole("x", 1), parallelTrialCount=3, maxTrialCount=3)

    assert len(trials) == 1


def test_ending_that_landed_unseen_is_followed_by_no_new_trial():
    async def script(simulation):
        (trial,) = await until(lambda: simulation.server.all("Trial"))
        await training(simulation)
        await asyncio.sleep(2)
        simulation.injector.arm("write lands but reports an error", "Experiment")
        simulation.injector.arm("watch stalls", "Experiment")
        await until(lambda: ending(simulation.server.all("Experiment")[0]))
        simulation.server.delete(USER, trial)

    assert play("Pod", script) == []


def test_the_controllers_downtime_does_not_count_against_a_start_deadline():
    async def script(simulation):
        server, create = simulation.server, simulation.server.create

        def refuse_pods(actor, obj, sent=None):
            if obj["kind"] == "Pod":
                raise Refused("an admission webhook denied the request")
            return create(actor, obj, sent)

        server.create = refuse_pods
        await until(lambda: any("webhook" in str(status(t)) for t in server.all("Trial")))
        server.create = create
        simulation.crash(downtime=1000)

    trials = play("TFJob", script, template={"startDeadlineSeconds": 600})

    assert outcomes(trials) == [(SUCCEEDED, 0)]


def test_a_trial_is_not_stopped_by_the_cut_off_that_its_crashed_attempt_has_set(monkeypatch):
    # As after a slow reply, the cut-offs outlive the attempt.
    monkeypatch.setattr(rules, "_FRESH_FOR", timedelta(minutes=5))
    stopping = algorithm("asha", min_trials_required=1, start_step=1)

    trials = play("Job that crashes once", None, strategy="min", earlyStopping=stopping)

    assert outcomes(trials) == [(SUCCEEDED, 0)]
