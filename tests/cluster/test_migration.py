"""`katib migrate`, in the middle of an Experiment, with a real database server and real pods."""

import asyncio
import json
import os
import subprocess
import sys

import grpc
import pytest

from katib_api.kube.objects import name_of, owner_reference, status_of, uid_of
from katib_api.models import labels
from katib_api.models.kinds import EXPERIMENT, SUGGESTION, TRIAL
from katib_db_manager.urls import database_url
from scripts.build_image import IMAGE
from tests import katib_shapes as katib
from tests.cluster import katib_stand_in as stand_in
from tests.cluster.harness.forwarding import forwarded_db_manager
from tests.cluster.harness.kubectl import Kubectl
from tests.cluster.harness.node import NODE_IP
from tests.cluster.harness.sandbox import INSIDE_VARIABLE
from tests.db_manager.conftest import Client
from tests.db_manager.servers import MySQL
from tests.requirements import require
from tests.scenarios.manifests import AT_THE_GATE, X, batch_job, container, tfjob
from tests.scenarios.world import outcome
from tests.trainers import inline
from tests.waiting import eventually

pytestmark = pytest.mark.skipif(not os.environ.get(INSIDE_VARIABLE), reason="needs the node")

TEMPLATE = batch_job(container('echo "loss=$1"', X, name="main"))
QUICK = batch_job("true")


@pytest.fixture
def database():
    require(MySQL.program, MySQL.needs)
    with MySQL.running() as server:
        yield server.new_database()


@pytest.fixture
def add_webhook(namespace):
    added = []

    def add(kind, name, resources, **fields):
        added.append(stand_in.webhook(kind, namespace, name, resources, **fields))
        Kubectl().apply(added[-1])
        return added[-1]

    yield add
    remove(*added)


def remove(*objects):
    Kubectl()("delete", "--ignore-not-found", "-f-", input=json.dumps(stand_in.listing(*objects)))


def is_refused(kubectl, *arguments):
    result = kubectl(*arguments, "--dry-run=server", check=False)
    return "failed calling webhook" in result.stderr


def may_not_make_pods(kubectl):
    return is_refused(kubectl, "run", "probe", "--image=any")


async def migrate(namespace, *arguments):
    result = await asyncio.to_thread(
        subprocess.run,
        [sys.executable, "-m", "pykatib", "migrate", *arguments],
        env=os.environ | {"KATIB_CORE_NAMESPACE": namespace},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout + result.stderr


class KatibObjects:
    """Creates objects and rows as Katib would. Each Trial of `mid` is named after its x."""

    def __init__(self, world, url):
        self.world, self.url, self.jobs = world, url, {}

    async def with_status(self, kind, obj, status):
        created = await self.world.create(obj)
        return await self.world.cluster.update_status(kind, created | {"status": status})

    def name(self, x):
        # Katib's rows, and ours from Katib's API, know no namespace.
        return f"{self.world.namespace}-{x}"

    async def trial(self, owner, x, status, job=QUICK, rows=()):
        trial = katib.trial(self.name(x), job, x, owner)
        if rows:
            katib.add_rows(self.url, self.name(x), *rows)
        return await self.with_status(TRIAL, trial, status)

    async def running_trial(self, owner, x, job, *collectors):
        trial = await self.trial(owner, x, katib.status("Trial"), job)
        self.jobs[x] = await self.world.create(katib.job_of(trial, *collectors))

    async def finished_experiment(self):
        best = {"bestTrialName": self.name("8"), "observation": katib.observation("8")}
        reason = "ExperimentMaxTrialsReached"
        status = katib.status("Experiment", "Succeeded", reason=reason, currentOptimalTrial=best)
        done = await self.with_status(EXPERIMENT, katib.experiment("done", TEMPLATE, ["8"]), status)
        status = katib.status("Trial", "Succeeded", observation=katib.observation("8"))
        await self.trial(done, "8", status, rows=["9", "8"])
        await self.world.delete(await self.trial(None, "deleted", status, rows=["1"]))

    async def running_experiment(self):
        values = [str(x) for x in range(1, 8)]
        status = katib.status("Experiment", currentOptimalTrial={"observation": {}})
        mid = await self.with_status(EXPERIMENT, katib.experiment("mid", TEMPLATE, values), status)
        await self.suggestion(mid, values[:6])

        status = katib.status("Trial", "Succeeded", observation=katib.observation("2"))
        await self.trial(mid, "2", status, rows=["9", "2"])
        await self.trial(mid, "3", katib.status("Trial", "EarlyStopped"), rows=["9", "3"])
        await self.running_trial(mid, "4", QUICK, container("true", name=katib.COLLECTOR))
        # Its pod was made with no webhook to give it a collector.
        await self.running_trial(mid, "5", batch_job("echo loss=9; echo loss=5; sleep 1"))
        await self.running_tfjob(mid, "1")

    async def suggestion(self, owner, values):
        """Create a Suggestion whose last value has no Trial yet."""
        spec = {"algorithm": {"algorithmName": "grid"}, "requests": 6, "resumePolicy": "Never"}
        suggestion = stand_in.named("Suggestion", "mid", SUGGESTION.api_version, spec=spec)
        suggestion["metadata"]["ownerReferences"] = [owner_reference(owner)]
        given = [
            {"name": self.name(x), "parameterAssignments": katib.assignments(x)} for x in values
        ]
        status = katib.status("Suggestion", suggestionCount=6, suggestions=given)
        await self.with_status(SUGGESTION, suggestion, status)

    async def running_tfjob(self, owner, x):
        """Create a running TFJob, with the pod that Kubeflow's training operator would make."""
        worker, name = self.world.gated(container(AT_THE_GATE)), self.name(x)
        address = f"katib-db-manager.{self.world.namespace}:6789"
        collector = worker["template"]["spec"]["containers"][0] | {
            "name": katib.COLLECTOR,
            "image": IMAGE,
            "securityContext": {"runAsUser": 0},  # The gate is in a private folder.
            "command": ["python3", *inline("katib_collector.py"), address, name, "9", x],
        }
        job = tfjob(spec={"runPolicy": {"cleanPodPolicy": "All"}}, Worker=worker)
        await self.running_trial(owner, x, job)
        pod = stand_in.named("Pod", f"{name}-worker-0", spec=worker["template"]["spec"])
        pod["spec"] |= {"restartPolicy": "Never"}
        pod["spec"]["containers"].append(collector)
        pod["metadata"]["ownerReferences"] = [owner_reference(self.jobs[x])]
        pod["metadata"]["labels"] = {
            labels.TRIAL: name,
            labels.OPERATOR_NAME: "tfjob-controller",
            labels.JOB_NAME: name,
            labels.JOB_ROLE: "master",
            labels.REPLICA_TYPE: "worker",
            labels.REPLICA_INDEX: "0",
        }
        await self.world.create(pod)


@pytest.fixture
def real(installed):
    """Return the address of the real DB manager, for which the test's own stands in."""
    with forwarded_db_manager(NODE_IP) as address:
        yield address


async def test_nothing_is_lost(world, kubectl, namespace, database, add_webhook, real):
    url = database_url(None, database)
    katib.create_table(url)
    kubectl.apply(stand_in.katib(database))
    # Our controller serves other tests too. This keeps it away from objects that are half made.
    only_controller = f"request.userInfo.username == '{stand_in.CONTROLLER_ACCOUNT}'"
    conditions = [{"name": "controller", "expression": only_controller}]
    curtain = add_webhook("Validating", "curtain.test.invalid", ["*/*"], matchConditions=conditions)
    as_controller = ("create", "job", "probe", "--image=any", f"--as={stand_in.CONTROLLER_ACCOUNT}")
    await eventually(lambda: is_refused(kubectl, *as_controller))
    existing = KatibObjects(world, url)
    await existing.finished_experiment()
    await existing.running_experiment()

    # Our controller has been started too early. It waits, and says for what.
    remove(curtain)
    stuck = await world.get("Trial", existing.name("4"))
    await world.until_condition(stuck, "Waiting", "AwaitingMigration")
    await world.until_condition(await world.get("Trial", existing.name("5")), "Succeeded")
    kubectl("rollout", "status", "deployments", "--timeout=120s")
    add_webhook("Mutating", "mutator.pod.katib.kubeflow.org", ["pods"], operations=["CREATE"])
    await eventually(lambda: may_not_make_pods(kubectl))

    installation = "deployments,replicasets,configmaps"
    before = kubectl("get", installation, "-oname").stdout
    rehearsal = await migrate(namespace, "--dry-run")
    assert f"would delete the Deployment {namespace}/katib-controller" in rehearsal
    assert "belong to a Trial: 6" in rehearsal
    assert kubectl("get", installation, "-oname").stdout == before
    assert may_not_make_pods(kubectl)

    [serving] = kubectl("get", "pods", f"-l{labels.COMPONENT}=db-manager", "-oname").stdout.split()
    assert "Now install pykatib" in await migrate(namespace)
    await eventually(lambda: not may_not_make_pods(kubectl))
    katib.add_rows(url, existing.name("4"), "9", "4")
    rows = katib.all_rows(url)
    kubectl.apply(stand_in.pykatib(real))
    kubectl("rollout", "status", "deployment/katib-db-manager", "--timeout=120s")
    [endpoint] = kubectl.get("endpoints", "katib-db-manager")["subsets"][0]["addresses"]
    assert f"pod/{endpoint['targetRef']['name']}" == serving

    assert "rows copied: 8" in await migrate(namespace)
    world.open_gate()
    mid = await world.until("Experiment", "mid", lambda e: status_of(e).get("completionTime"))
    assert "rows copied" not in await migrate(namespace)

    assert outcome(mid)[0] == "Succeeded"
    assert status_of(mid)["currentOptimalTrial"]["bestTrialName"] == existing.name("1")
    done = await world.get("Experiment", "done")
    assert status_of(done)["completionTime"] == katib.THEN
    assert status_of(done)["currentOptimalTrial"]["bestTrialName"] == existing.name("8")
    trials = {trial.assignments["x"]: trial for trial in await world.trials()}
    assert len(await world.trials()) == 8
    assert {x: trial.objective_value for x, trial in trials.items()} == {x: x for x in "12345678"}
    assert (trials["3"].state, trials["6"].name) == ("EarlyStopped", existing.name("6"))
    for x, job in existing.jobs.items():
        assert status_of(trials[x].object)["jobUid"] == uid_of(job)
    with grpc.insecure_channel(real) as channel:
        ours = Client(channel)
        for x in "123458":
            trial = trials[x].object
            assert ours.values(uid=uid_of(trial)) == ours.katib_values(name_of(trial)) == ["9", x]
    assert not any(obj["metadata"].get("finalizers") for obj in kubectl.get("experiments,trials"))
    assert katib.all_rows(url) == rows
