"""A kind that pykatib knows nothing about as a trial. The test plays its operator."""

import pytest

from katib_api.kube.interface import Key
from katib_api.kube.objects import name_of, owner_reference
from katib_api.models.kinds import Kind
from tests.cluster.harness.kubectl import Kubectl
from tests.scenarios.manifests import X, bare_pod, container, experiment
from tests.scenarios.tuning import REPORT, best
from tests.scenarios.world import outcome
from tests.waiting import eventually

# It is in the stock trialResources, and has no pod template that we could add a sidecar to.
TRAINJOB = Kind("trainer.kubeflow.org/v1alpha1", "TrainJob", "trainjobs")
RULES = {
    "primaryContainerName": "main",
    "primaryPodLabels": {"step": "train"},
    "successCondition": 'status.[@this].#(phase=="Succeeded")#',
    "failureCondition": 'status.conditions.#(type=="Succeeded")#|#(status=="False")#',
}


@pytest.fixture(scope="module", autouse=True)
def custom_kind():
    schema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    version = {"name": "v1alpha1", "served": True, "storage": True, "subresources": {"status": {}}}
    name = "trainjobs.trainer.kubeflow.org"
    crd = {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": name},
        "spec": {
            "group": "trainer.kubeflow.org",
            "scope": "Namespaced",
            "names": {"kind": TRAINJOB.name, "plural": TRAINJOB.plural},
            "versions": [version | {"schema": {"openAPIV3Schema": schema}}],
        },
    }
    Kubectl().apply(crd, check=False)  # Another worker may be creating it too.
    Kubectl()("wait", "--for=condition=Established", f"crd/{name}")


async def start(world):
    job = {"apiVersion": TRAINJOB.api_version, "kind": TRAINJOB.name, "spec": {"rate": X}}
    obj = await world.create(experiment(job, ["0.5"], template=RULES))
    key = Key(world.namespace, (await world.first_trial()).name)
    return obj, await eventually(lambda: world.cluster.get(TRAINJOB, key), interval=0.1)


async def run_step(world, owner, step, script, labels=None):
    """Run one pod to its end, with a helper container before the main one as Argo has."""
    pod = bare_pod(container("echo loss=0", name="wait"), container(script, "0.5", name="main"))
    pod["metadata"] = {
        "name": f"{name_of(owner)}-{step}",
        "labels": {"step": step, **(labels or {})},
        "ownerReferences": [owner_reference(owner)],
    }
    await world.create(pod)
    await world.until(
        "Pod", name_of(pod), lambda pod: pod["status"]["phase"] in ("Succeeded", "Failed")
    )


async def set_status(world, job, status):
    await world.cluster.update_status(TRAINJOB, job | {"status": status})


async def test_value_comes_from_the_primary_pod_that_the_job_owns(world):
    obj, job = await start(world)
    assert job["spec"] == {"rate": "0.5"}
    waiting = await world.until_condition(obj, "Waiting", "NotPickedUp")
    assert "Check that its operator is running" in waiting["message"]

    await run_step(world, job, "prepare", "echo loss=0")
    await run_step(world, job, "train", REPORT)
    await set_status(world, job, {"phase": "Succeeded"})

    assert best(await world.ended(obj)) == ("0.5", "0.5")
    await world.until_names("Pod")


async def test_pod_of_something_in_between_explains_the_failure(world):
    obj, job = await start(world)
    service = {"apiVersion": "v1", "kind": "Service", "spec": {"clusterIP": "None"}}
    metadata = {"name": f"{name_of(job)}-task", "ownerReferences": [owner_reference(job)]}
    between = await world.create(service | {"metadata": metadata})

    await run_step(world, between, "train", "echo 'ValueError: no'; exit 4", {"run": name_of(job)})
    condition = {"type": "Succeeded", "status": "False", "message": "Tasks failed: 1"}
    await set_status(world, job, {"conditions": [condition]})

    cause = "Tasks failed: 1: the pod exited with code 4. Last output: ValueError: no"
    assert outcome(await world.ended(obj))[2].endswith(cause)
