"""A node that is past its pace reports starts late."""

import pytest

from katib_api.kube.objects import name_of, status_of, version_of
from katib_api.kube.pod_state import exit_code, has_final_phase
from katib_controller.local import node, pod_run
from tests.scenarios.manifests import FOR_EVER, bare_pod, container

NAMED = {"metadata": {"name": "short"}}


@pytest.fixture(autouse=True)
def busy(monkeypatch):
    monkeypatch.setattr(node, "_PROMPT_STARTS_BURST", 0)


async def test_a_pod_that_goes_on_is_shown_running(idle_world):
    pod = await idle_world.create(bare_pod(container(FOR_EVER)) | NAMED)

    running = await idle_world.until_running(name_of(pod))

    assert "running" in status_of(running)["containerStatuses"][0]["state"]


async def test_a_pod_that_ends_first_has_its_status_written_once(idle_world, monkeypatch):
    monkeypatch.setattr(pod_run, "_LATE_START_SECONDS", 3600)
    pod = await idle_world.create(bare_pod(container("exit 3")) | NAMED)

    ended = await idle_world.until("Pod", name_of(pod), has_final_phase)

    assert (status_of(ended)["phase"], exit_code(ended, "tensorflow")) == ("Failed", 3)
    assert version_of(ended) == version_of(pod) + 1
