"""Whatever is killed in the middle of an Experiment, it ends as if nothing had been."""

import json
import signal
from datetime import datetime

import pytest

from katib_api.jobs import pod_layout
from katib_api.kube.objects import name_of, status_of, true_condition
from tests.cluster.harness import faults
from tests.cluster.harness.faults import SYSTEM
from tests.db_manager.servers import PASSWORD, PostgreSQL
from tests.requirements import require
from tests.scenarios.manifests import AT_THE_GATE, X, container, experiment, tfjob
from tests.scenarios.tuning import best
from tests.scenarios.world import outcome
from tests.waiting import wait_until

pytestmark = pytest.mark.disruptive

VALUES = ("0.3", "0.1", "0.2")
# A value that is scored before the trainer's end would be 9.
TRAINER = f'echo "$1" >> /gate/starts; echo loss=9; {AT_THE_GATE}; echo "loss=$1"'


class Search:
    """Two trials are in training, and a third is still to be suggested."""

    def __init__(self, world, kubectl):
        self.world, self.kubectl = world, kubectl

    async def start(self):
        worker = self.world.gated(container(TRAINER, X), restart="OnFailure")
        obj = experiment(tfjob(Worker=worker), VALUES, parallelTrialCount=2)
        self.object = await self.world.create(obj)
        await self.world.until("Experiment", "search", lambda o: status_of(o).get("trials") == 2)
        for trial in await self.world.trials():
            await self.world.until_output(f"{trial.name}-worker-0", "loss=9")
        return self

    def pod(self):
        return self.kubectl.get("pods")[0]

    async def check_ending(self, restarts=0):
        self.world.open_gate()
        ended = await self.world.ended(self.object)

        assert outcome(ended)[:2] == ("Succeeded", "ExperimentMaxTrialsReached")
        assert best(ended) == ("0.1", "0.1")
        results = [
            (t.assignments["x"], t.state, t.objective_value) for t in await self.world.trials()
        ]
        assert sorted(results) == [(value, "Succeeded", value) for value in sorted(VALUES)]
        starts = (self.world.shared_folder / "starts").read_text().split()
        assert len(starts) == len(VALUES) + restarts


@pytest.fixture
async def search(world, kubectl):
    return await Search(world, kubectl).start()


def lease():
    return SYSTEM.get("lease", "katib-controller")["spec"]


async def test_leader_is_killed_and_another_takes_over_within_20_seconds(search):
    before = lease()
    faults.signal_container(faults.leader(), "katib-controller")
    renewed = wait_until(
        lambda: (now := lease())["holderIdentity"] == before["holderIdentity"] and now
    )

    await search.check_ending()

    after = lease()
    assert after["holderIdentity"] != before["holderIdentity"]
    assert seconds_between(renewed["renewTime"], after["acquireTime"]) < 20


async def test_leader_that_shuts_down_hands_over_before_its_lease_runs_out(search):
    before = lease()

    SYSTEM("delete", "pod", name_of(faults.leader()), "--wait=false")

    await search.check_ending()
    after = lease()
    assert after["holderIdentity"] != before["holderIdentity"]
    assert (
        seconds_between(before["renewTime"], after["acquireTime"]) < after["leaseDurationSeconds"]
    )


async def test_controllers_restart_while_katib_config_is_broken(search):
    def edit(data):
        SYSTEM("patch", "configmap/katib-config", "--patch", json.dumps({"data": data}))

    good = SYSTEM.get("configmap", "katib-config")["data"]
    edit(dict.fromkeys(good, "init: [unclosed"))
    try:
        SYSTEM("delete", "pods", *map(name_of, faults.pods_of("katib-controller")))

        await search.check_ending()

        assert not any(true_condition(pod, "Ready") for pod in faults.pods_of("katib-controller"))
    finally:
        edit(good)
        # The kubelet would take up to a minute to bring the file up to date.
        SYSTEM("delete", "pods", *map(name_of, faults.pods_of("katib-controller")))


@pytest.mark.parametrize("service", ["katib-suggestion", "katib-db-manager"])
async def test_service_is_killed(search, service):
    faults.signal_container(faults.pods_of(service)[0], service)

    await search.check_ending()


async def test_sidecar_is_killed(search):
    faults.signal_container(search.pod(), pod_layout.LOG_SIDECAR)

    await search.check_ending()


async def test_worker_is_killed(search):
    faults.signal_container(search.pod(), "tensorflow")

    await search.check_ending(restarts=1)


async def test_api_server_is_restarted(search):
    search.world.open_gate()

    faults.restart_api_server()

    await search.check_ending()


async def test_db_manager_is_down_while_trials_end_and_their_experiment_is_deleted(search):
    with faults.scaled_to_zero("katib-db-manager"):
        await search.check_ending()

        await search.world.delete(search.object)

        for kind in ("Experiment", "Suggestion", "Trial", "TFJob"):
            await search.world.until_names(kind)


class CrashingPostgreSQL(PostgreSQL):
    _STOP_SIGNAL = signal.SIGQUIT  # No checkpoint, so the next start recovers as after a crash.


@pytest.fixture
def postgres(installed):
    """The DB manager keeps its rows in a real server, which it reaches by a socket."""
    require(PostgreSQL.program, PostgreSQL.needs)
    with CrashingPostgreSQL.running() as server:
        server.folder.chmod(0o755)
        variables = server.new_database() | {"DB_PASSWORD": PASSWORD.replace("$", "$$")}
        pod = SYSTEM.get("deployment", "katib-db-manager")["spec"]["template"]["spec"]
        (manager,) = pod["containers"]
        manager["args"] = [a for a in manager["args"] if not a.startswith("--database-url")]
        manager["env"] = [
            *manager.get("env", ()),
            *({"name": k, "value": v} for k, v in variables.items()),
        ]
        manager["volumeMounts"].append({"name": "socket", "mountPath": str(server.folder)})
        pod["volumes"].append({"name": "socket", "hostPath": {"path": str(server.folder)}})
        patch = [{"op": "replace", "path": "/spec/template/spec", "value": pod}]
        SYSTEM("patch", "deployment/katib-db-manager", "--type=json", "--patch", json.dumps(patch))
        try:
            faults.settle()
            yield server
        finally:
            SYSTEM("rollout", "undo", "deployment/katib-db-manager")


async def test_database_is_killed(postgres, search):
    postgres.stop()
    search.world.open_gate()
    await search.world.until("Experiment", "search", lambda o: status_of(o)["trialsSucceeded"])
    postgres.start()

    await search.check_ending()

    # Its pods go only once their logs are stored, or after a minute.
    await search.world.until_names("Pod")


def seconds_between(earlier, later):
    return (datetime.fromisoformat(later) - datetime.fromisoformat(earlier)).total_seconds()
