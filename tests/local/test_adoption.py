"""Trials that Katib began. The test plays its collector's one report, and `katib migrate`."""

import grpc
import pytest

from katib_api.kube.interface import Conflict
from katib_api.kube.objects import name_of, status_of, true_condition, uid_of
from katib_api.models.kinds import TRIAL
from katib_api.results.trial_state import in_order
from katib_api.rpc.results_pb2 import TrialRef
from tests import katib_shapes as katib
from tests.db_manager.conftest import Client
from tests.local.conftest import running
from tests.scenarios.manifests import FOR_EVER, batch_job, container
from tests.scenarios.world import outcome
from tests.waiting import eventually

FILE = {
    "collector": {"kind": "File"},
    "source": {
        "fileSystemPath": {"path": "/var/log/katib/m.log", "kind": "File", "format": "TEXT"}
    },
}


def collector(script="true", **fields):
    return container(script, name=katib.COLLECTOR, **fields)


class Stage:
    def __init__(self, world, client):
        self.world, self.client = world, client

    async def trial(self, job, *collectors, status=None, has_job=True, name="t", **spec):
        trial = await self.world.create(katib.trial(name, job, **spec))
        status = status or katib.status("Trial")
        trial = await self.world.cluster.update_status(TRIAL, trial | {"status": status})
        self.job = has_job and await self.world.create(katib.job_of(trial, *collectors))
        return trial

    def report(self, *values):
        entries = (("0001-01-01T00:00:00Z", "loss", value) for value in values)
        self.client.katib_report(*entries, name="t")

    async def release(self):
        async def attempt():
            trial = await self.world.get("Trial", "t")
            trial["metadata"]["finalizers"] = []
            try:
                return await self.world.cluster.update(TRIAL, trial)
            except Conflict:
                return None

        await eventually(attempt)

    async def ended(self, trial):
        found = await self.world.until("Trial", "t", lambda t: status_of(t).get("completionTime"))
        assert not true_condition(found, "Running")
        return outcome(found)[0], status_of(found).get("objectiveValue"), status_of(found)["reruns"]


@pytest.fixture
def stage(idle_world, db_manager):
    with grpc.insecure_channel(db_manager.address) as channel:
        yield Stage(idle_world, Client(channel))


async def test_a_running_job_is_adopted_and_scored_from_its_collectors_report(
    stage, new_controller
):
    world = stage.world
    gate = world.shared_folder / "reported"
    job = batch_job("true", ttlSecondsAfterFinished=0)
    trial = await stage.trial(job, collector(f"until [ -e {gate} ]; do sleep 0.05; done; echo hi"))
    await stage.release()
    async with running(new_controller()):
        assert (
            "has not reported"
            in (await world.until_condition(trial, "Waiting", "Collecting"))["message"]
        )
        adopted = await world.get("Job", "t")
        stage.report("9", "0.5", "0.7")
        gate.touch()

        assert await stage.ended(trial) == ("Succeeded", "0.5", 0)
        await world.until_names("Job")
    assert uid_of(adopted) == uid_of(stage.job)
    assert "ttlSecondsAfterFinished" not in adopted["spec"]
    assert stage.client.values(uid=uid_of(trial)) == ["9", "0.5", "0.7"]


@pytest.mark.parametrize(
    ("staged", "rows", "expected"),
    [
        ({}, ["0.5"], ("Succeeded", "0.5", 0)),
        ({}, [], ("MetricsUnavailable", None, 0)),
        ({"has_job": False}, ["0.5"], ("Succeeded", "0.5", 0)),
        ({"has_job": False}, [], ("Succeeded", "3", 1)),
        ({"status": katib.status("Trial", "EarlyStopped")}, ["4"], ("EarlyStopped", "4", 0)),
        ({"status": katib.status("Trial", "EarlyStopped")}, [], ("EarlyStopped", None, 0)),
    ],
)
async def test_no_verdict_comes_before_katibs_rows(stage, new_controller, staged, rows, expected):
    trial = await stage.trial(batch_job("echo loss=3"), collector(), **staged)
    async with running(new_controller()):
        waiting = await stage.world.until_condition(trial, "Waiting", "AwaitingMigration")
        assert "katib migrate" in waiting["message"]
        stage.report(*rows)
        await stage.release()

        assert await stage.ended(trial) == expected


async def test_pushed_values_wait_for_those_in_katibs_database(stage, new_controller):
    push = {"collector": {"kind": "Push"}}
    trial = await stage.trial(batch_job("true"), container("true"), metricsCollector=push)
    stage.report("0.7")
    async with running(new_controller()):
        await stage.world.until_condition(trial, "Waiting", "AwaitingMigration")
        stage.report("0.2")
        await stage.release()

        assert await stage.ended(trial) == ("Succeeded", "0.2", 0)


async def test_a_stopped_trial_keeps_its_values_and_stops_running(stage, new_controller):
    status = katib.status("Trial", "EarlyStopped", observation=katib.observation("4"))
    trial = await stage.trial(batch_job("true"), status=status, has_job=False)
    async with running(new_controller()):
        assert (await stage.ended(trial))[0] == "EarlyStopped"
    [state] = await stage.world.trials()
    assert (state.score, status_of(state.object)["completionTime"]) == (4, katib.THEN)


async def test_a_stop_that_reached_no_service_is_not_taken_for_success(stage, new_controller):
    job = batch_job("echo Training Container was Early Stopped", backoffLimit=0)
    trial = await stage.trial(job, collector("exit 1", args=["-stop-rule", "loss;3;greater;2"]))
    stage.report("5", "4")
    async with running(new_controller()):
        assert await stage.ended(trial) == ("EarlyStopped", "4", 0)


async def test_a_trial_whose_collector_could_not_report_runs_again(stage, new_controller):
    trial = await stage.trial(batch_job("echo loss=3", backoffLimit=0), collector("exit 1"))
    await stage.release()
    async with running(new_controller()):
        assert await stage.ended(trial) == ("Succeeded", "3", 1)


async def test_values_from_half_a_log_are_not_taken_for_katibs_report(stage, new_controller):
    trial = await stage.trial(batch_job("true"))
    await stage.world.until("Job", "t", lambda job: true_condition(job, "Complete"))
    [pod] = await stage.world.list("Pod")
    await stage.world.delete(pod)
    await stage.world.until_names("Pod")
    stage.client.report("9", trial=TrialRef(namespace="default", name="t", uid=uid_of(trial)))
    await stage.release()
    async with running(new_controller()):
        waiting = await stage.world.until_condition(trial, "Waiting", "Collecting")
    assert "was deleted before its end" in waiting["message"]


async def test_a_pod_whose_file_nobody_reads_is_replaced_at_once(stage, new_controller):
    script = f'[ "$KATIB_METRICS_FILE" ] || {{ {FOR_EVER}; }}; echo loss=3 > "$KATIB_METRICS_FILE"'
    trial = await stage.trial(batch_job(script), metricsCollector=FILE)
    async with running(new_controller()):
        assert await stage.ended(trial) == ("Succeeded", "3", 1)


async def test_a_job_that_we_would_not_have_started_is_seen_to_its_end(stage, new_controller):
    genotype = {
        "collector": {"kind": "StdOut"},
        "source": {"filter": {"metricsFormat": ["(a)(b)"]}},
    }
    trial = await stage.trial(batch_job("true"), collector(), metricsCollector=genotype)
    stage.report("Genotype(x)")
    async with running(new_controller(trial_resources=())):
        assert await stage.ended(trial) == ("Succeeded", "Genotype(x)", 0)


def test_katibs_trials_come_first_in_order_of_creation():
    def made(name, time, **annotations):
        return {"metadata": {"name": name, "creationTimestamp": time, "annotations": annotations}}

    ours = made("a", "2024", **{"katib.kubeflow.org/trial-number": "1"})
    ordered = in_order([ours, made("b", "2026"), made("c", "2025")])
    assert [name_of(trial.object) for trial in ordered] == ["c", "b", "a"]
