"""What only a real cluster can do to a trial, and what the job, Trial and Experiment then say."""

import json

import pytest

from katib_api.kube.cache import Cache
from katib_api.kube.objects import name_of, status_of, uid_of
from katib_api.models import labels
from katib_api.models.kinds import POD
from katib_controller.pods.removal import remove_pods
from katib_controller.runtime.reconciler import system_clock
from tests.scenarios.manifests import (
    AT_THE_GATE,
    FOR_EVER,
    X,
    bare_pod,
    batch_job,
    container,
    experiment,
    replica,
    tfjob,
)
from tests.scenarios.tuning import REPORT, best
from tests.scenarios.world import outcome

SECRET_VARIABLE = [{"name": "T", "valueFrom": {"secretKeyRef": {"name": "token", "key": "k"}}}]
SECRET_VOLUME = {"volumes": [{"name": "token", "secret": {"secretName": "token"}}]}
SECRET_MOUNT = [{"name": "token", "mountPath": "/token"}]
RUN = {"fieldRef": {"fieldPath": f"metadata.annotations['{labels.TRIAL_RUN}']"}}


def job_of(kind, trainer, **pod):
    if kind == "Job":
        return batch_job(trainer, pod=pod, backoffLimit=0)
    return tfjob(Worker=replica(trainer, **pod))


@pytest.mark.parametrize("kind", ["TFJob", "Job"])
@pytest.mark.parametrize(
    ("fields", "pod", "reason", "named"),
    [
        ({"image": "localhost/bussybox:test"}, {}, "ImageError", "localhost/bussybox:test"),
        ({"env": SECRET_VARIABLE}, {}, "ConfigurationError", 'secret "token" not found'),
        ({"volumeMounts": SECRET_MOUNT}, SECRET_VOLUME, "ConfigurationError", '"token" not found'),
        ({"resources": {"limits": {"nvidia.com/gpu": 1}}}, {}, "Unschedulable", "nvidia.com/gpu"),
    ],
    ids=["image", "secret-variable", "secret-volume", "unschedulable"],
)
async def test_cause_rises_from_the_pod(world, kind, fields, pod, reason, named):
    obj = await world.create(experiment(job_of(kind, container(REPORT, X, **fields), **pod), "12"))
    trial = await world.first_trial()

    holders = [trial.object, obj]
    if kind == "TFJob":
        holders.append(await world.until("TFJob", trial.name, bool))
    for holder in holders:
        assert named in (await world.until_condition(holder, "Waiting", reason))["message"]
    await world.until(
        "Experiment", "search", lambda obj: outcome(obj)[2].startswith("2 of 2 trials: ")
    )


@pytest.mark.parametrize("kind", ["TFJob", "Job"])
async def test_exceeded_quota_is_named_and_the_trial_starts_once_there_is_room(
    world, kubectl, kind
):
    kubectl("create", "quota", "none", "--hard=pods=0")
    kubectl("wait", "--for=jsonpath={.status.hard.pods}=0", "quota/none")
    template = {"startDeadlineSeconds": 1}
    obj = await world.create(
        experiment(job_of(kind, container(REPORT, X)), ["0.5"], template=template)
    )

    waiting = await world.until_condition(obj, "Waiting", "QuotaExceeded")
    kubectl("delete", "quota", "none")

    assert "exceeded quota: none" in waiting["message"]
    assert best(await world.ended(obj)) == ("0.5", "0.5")


async def test_trial_that_cannot_start_fails_at_its_deadline(world):
    job = job_of("TFJob", container(REPORT, X, image="localhost/bussybox:test"))

    ended = await world.run(experiment(job, template={"startDeadlineSeconds": 2}))

    assert (await world.first_trial()).cause.reason == "StartDeadlineExceeded"
    assert "localhost/bussybox:test" in outcome(ended)[2]


async def test_missing_crd_is_named(world):
    job = tfjob() | {"kind": "MPIJob"}
    job["spec"] = {"mpiReplicaSpecs": {"Launcher": replica(container(REPORT, X, name="mpi"))}}

    obj = await world.create(experiment(job))

    waiting = await world.until_condition(obj, "Waiting", "ConfigurationError")
    assert "does not serve MPIJob (kubeflow.org/v1)" in waiting["message"]


async def test_kind_outside_trial_resources_is_refused(world):
    job = {"apiVersion": "v1", "kind": "Secret", "stringData": {"x": X}}
    conditions = {"successCondition": "status", "failureCondition": "status"}

    ended = await world.run(experiment(job, template=conditions | {"primaryContainerName": "main"}))

    assert outcome(ended)[:2] == ("Failed", "InvalidSpec")
    assert "trialResources" in outcome(ended)[2]


async def test_pod_that_the_api_server_refuses_fails_its_job_with_the_reason(world):
    trainer = container("true", resources={"requests": {"cpu": "2"}, "limits": {"cpu": "1"}})

    ended = await world.run(tfjob("j", Worker=replica(trainer)))

    assert outcome(ended)[:2] == ("Failed", "InvalidSpec")
    assert "must be less than or equal to cpu limit" in outcome(ended)[2]


def evict(kubectl, pod_name):
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod_name}}
    path = f"/api/v1/namespaces/{kubectl.namespace}/pods/{pod_name}/eviction"
    kubectl("create", "--raw", path, "--filename", "-", input=json.dumps(eviction))


async def test_evicted_pod_is_made_again_under_a_restarting_policy(world, kubectl):
    worker = world.gated(
        container(f"trap 'exit 143' TERM; echo up; {AT_THE_GATE}"), restart="ExitCode"
    )
    job = await world.create(tfjob("j", {"runPolicy": {"backoffLimit": 0}}, Worker=worker))
    await world.until_output("j-worker-0", "up")
    first = await world.get("Pod", "j-worker-0")

    evict(kubectl, "j-worker-0")

    await world.until("Pod", "j-worker-0", lambda pod: uid_of(pod) != uid_of(first))
    world.open_gate()
    assert outcome(await world.ended(job))[0] == "Succeeded"


async def test_trial_that_fails_by_eviction_runs_again_outside_the_failure_budget(world, kubectl):
    script = f'[ "$RUN" = 1 ] || {{ echo loss=0; {FOR_EVER}; }}; {REPORT}'
    job = job_of("Job", container(script, X, env=[{"name": "RUN", "valueFrom": RUN}]))
    obj = await world.create(experiment(job, ["0.5"], maxFailedTrialCount=1))
    trial = await world.first_trial()
    await world.until("Trial", trial.name, lambda trial: "runStartTime" in status_of(trial))
    (pod,) = await world.list("Pod")
    await world.until_output(name_of(pod), "loss=0")

    evict(kubectl, name_of(pod))

    assert best(await world.ended(obj)) == ("0.5", "0.0"), "the evicted attempt counts"
    assert status_of((await world.first_trial()).object)["reruns"] == 1


@pytest.fixture
def lost_node(kubectl, namespace):
    node = {"apiVersion": "v1", "kind": "Node", "metadata": {"name": namespace}}
    kubectl.apply(node | {"spec": {"unschedulable": True}})
    yield namespace
    kubectl("delete", "node", namespace)


async def test_pod_on_a_node_that_does_not_answer_is_deleted_by_force_in_the_end(world, lost_node):
    raw = bare_pod(FOR_EVER, nodeName=lost_node) | {"metadata": {"name": "stranded"}}
    pods = Cache(world.cluster, POD)
    await world.delete(await world.create(raw))
    pod = await world.get("Pod", "stranded")

    due = await remove_pods(pods, [pod], system_clock())
    assert await world.names("Pod") == ["stranded"]

    await remove_pods(pods, [pod], due)
    assert await world.names("Pod") == []
