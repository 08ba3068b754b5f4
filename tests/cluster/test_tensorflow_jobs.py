"""TFJobs whose TF_CONFIG is read by TensorFlow itself."""

import pytest

from katib_api.kube.objects import status_of, uid_of
from tests.scenarios.manifests import X, experiment, replica, tfjob
from tests.scenarios.tuning import best
from tests.scenarios.world import outcome
from tests.trainers import TENSORFLOW_IMAGE, inline

pytestmark = pytest.mark.timeout(600)

# Python as PID 1 ignores SIGTERM, and would sit out the default grace period.
SHORT_GRACE = {"terminationGracePeriodSeconds": 1}


def trainer(script, *arguments):
    command = ["python3", *inline(script), *arguments]
    return {"name": "tensorflow", "image": TENSORFLOW_IMAGE, "command": command}


def parameter_server_job(target, **spec):
    def replicas(count):
        return replica(trainer("parameter_server.py", target), replicas=count, **SHORT_GRACE)

    return tfjob(Chief=replicas(1), PS=replicas(1), Worker=replicas(2), spec=spec)


async def train_with_parameter_server(world, job, **template):
    ended = await world.run(experiment(job, ["768"], template=template))

    assert outcome(ended)[0] == "Succeeded", outcome(ended)
    # Eight steps halve the distance from 768 to 3.
    assert best(ended) == ("768", "9.0")
    return (await world.first_trial()).name


async def test_parameter_server_trial_gives_its_value_and_leaves_nothing(world):
    await train_with_parameter_server(world, parameter_server_job(X))

    for kind in ("TFJob", "Pod", "Service"):
        await world.until_names(kind)


async def test_retained_parameter_server_trial_keeps_only_its_chief(world):
    name = await train_with_parameter_server(world, parameter_server_job(X), retain=True)

    for kind in ("Pod", "Service"):
        await world.until_names(kind, f"{name}-chief-0")
    assert outcome(await world.get("TFJob", name))[0] == "Succeeded"
    assert "2 workers trained /job:ps/" in await world.output(f"{name}-chief-0")


async def test_worker_joins_and_leaves_a_running_dynamic_job(world):
    def scale_to(count):
        return lambda spec: spec["tfReplicaSpecs"]["Worker"].update(replicas=count)

    # The image's user is not root, and has to see the gate.
    world.shared_folder.chmod(0o755)
    container = trainer("dynamic_workers.py")
    job = await world.create(
        tfjob(
            "job",
            {"enableDynamicWorker": True, "runPolicy": {"cleanPodPolicy": "Running"}},
            PS=replica(container, replicas=2, **SHORT_GRACE),
            Worker=world.gated(container, **SHORT_GRACE),
        )
    )
    await world.until_output("job-worker-0", "First total: 1.")
    first_pods = {pod["metadata"]["name"]: uid_of(pod) for pod in await world.list("Pod")}

    await world.edit(job, scale_to(2))
    await world.until_output("job-worker-1", "First total: 11.")

    await world.edit(job, scale_to(1))
    for kind in ("Pod", "Service"):
        await world.until_names(kind, *first_pods)
    assert [uid_of(pod) for pod in await world.list("Pod")] == list(first_pods.values())

    world.open_gate()
    ended = await world.ended(job)
    assert outcome(ended)[0] == "Succeeded", outcome(ended)
    assert status_of(ended)["replicaStatuses"]["Worker"] == {"succeeded": 1}
    assert "Last total: 12." in await world.output("job-worker-0")
    await world.until_names("Pod", "job-worker-0")


async def test_chief_of_a_dynamic_job_can_coordinate_its_workers(world):
    await train_with_parameter_server(world, parameter_server_job(X, enableDynamicWorker=True))
