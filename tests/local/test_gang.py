"""PodGroups in the controller's loop. The test plays the gang scheduler."""

import pytest

from katib_api.kube.interface import Key
from katib_api.kube.objects import annotations_of
from katib_api.models.kinds import Kind
from tests.local.conftest import running
from tests.scenarios.manifests import AT_THE_GATE, container, tfjob
from tests.waiting import eventually

POD_GROUP = Kind("scheduling.volcano.sh/v1beta1", "PodGroup", "podgroups")


@pytest.fixture
async def world(idle_world, new_controller):
    async with running(new_controller(gang_scheduler="volcano")):
        yield idle_world


async def test_missing_crd_is_named(world):
    job = await world.create(tfjob("j", Worker=world.gated(container("true"))))

    waiting = await world.until_condition(job, "Waiting", "ConfigurationError")

    assert "does not serve PodGroup" in waiting["message"]


async def test_pods_wait_for_admission_and_the_group_follows_the_job(world, monkeypatch):
    async def discover(api_version, kind_name):
        return POD_GROUP

    async def members():
        group = await world.cluster.get(POD_GROUP, Key("default", "j"))
        return group["spec"]["minMember"] if group else 0

    async def until_members(count):
        async def look():
            return await members() == count

        await eventually(look)

    monkeypatch.setattr(world.cluster, "discover", discover)
    job = await world.create(tfjob("j", Worker=world.gated(container(AT_THE_GATE), replicas=2)))
    await world.until_condition(job, "Waiting", "Queued")
    assert (await members(), await world.names("Pod")) == (2, [])

    group = await world.cluster.get(POD_GROUP, Key("default", "j"))
    await world.cluster.update_status(POD_GROUP, group | {"status": {"phase": "Inqueue"}})
    pod = await world.until_running("j-worker-1")
    assert annotations_of(pod)["scheduling.k8s.io/group-name"] == "j"

    await world.edit(job, lambda spec: spec["tfReplicaSpecs"]["Worker"].update(replicas=3))
    await until_members(3)
    world.open_gate()
    await until_members(0)
