"""Who can fetch a trial's files, curves and logs from a cluster, and what the others are told."""

import asyncio
import math
import signal
import socket
import sys
from contextlib import aclosing
from functools import partial
from unittest.mock import AsyncMock

import pytest
import yaml
from playwright.sync_api import expect

from katib_api.kube.client import KubernetesCluster
from katib_api.kube.interface import ClusterError
from katib_api.kube.objects import uid_of
from katib_api.kube.public_info import PublicInfo
from katib_api.kube.scoped import ScopedCluster
from katib_api.models import labels
from katib_api.results.db_client import DbClient
from katib_api.results.errors import Unavailable
from katib_controller.manager.temporary_pods import sweep
from pykatib._client import stored_files, temporary_pods
from pykatib._client.db_manager import reach_db_manager
from pykatib._client.stored_files import open_stored_files
from tests.cli.conftest import Katib
from tests.cli.test_fetching import held
from tests.cluster.stores import secret
from tests.cluster.test_ui import client, elsewhere, token_for, url  # noqa: F401
from tests.scenarios.manifests import bare_pod, container, experiment
from tests.seaweedfs import RIVALS_KEYS
from tests.ui.conftest import Ui, chromium, watched_page
from tests.waiting import eventually, wait_until

SAVES = """
cd "$KATIB_TRIAL_DIR"; mkdir step-1; echo weights > step-1/model.pt; ln -s "$PWD/step-1" last
echo loss=3; echo loss=2; echo the end
"""
SAVED = {"last": "step-1", "step-1/model.pt": "weights\n"}
IN_PYTHON = """
import sys, pykatib
best = pykatib.get("search", cluster=True, namespace=sys.argv[1]).best
print((best.files() / "last/model.pt").read_text().strip(), [p.value for p in best.curve()])
"""


def searched(kubectl, store):
    """Return the name of a finished trial whose pod is gone."""
    kubectl.apply(experiment(SAVES, artifacts=store))
    kubectl("wait", "--for=condition=Succeeded", "experiment/search", "--timeout=120s")
    wait_until(lambda: not kubectl.get("pods"))
    return kubectl.get("trials")[0]["metadata"]["name"]


def user(kubectl, name, role, folder):
    """Return the command, with the kubeconfig of a user who has one role in one namespace."""
    katib = Katib(folder)
    katib.token = token_for(kubectl, name, f"--clusterrole={role}")
    config = yaml.safe_load(kubectl("config", "view", "--minify", "--flatten").stdout)
    config["users"][0]["user"] = {"token": katib.token}
    config["contexts"][0]["context"]["namespace"] = kubectl.namespace
    (folder / name).write_text(yaml.safe_dump(config))
    katib.environment |= {"KUBECONFIG": str(folder / name), "XDG_CACHE_HOME": str(folder)}
    return katib


def bearer(katib):
    return {"Authorization": f"Bearer {katib.token}"}


def test_an_editor_fetches_the_best_model_and_nobody_else_does(
    store,
    kubectl,
    elsewhere,  # noqa: F811
    url,  # noqa: F811
    client,  # noqa: F811
    tmp_path,
):
    trial, here = searched(kubectl, store), ("--cluster", "-n", kubectl.namespace)
    ada, vic = user(kubectl, "ada", "edit", tmp_path), user(kubectl, "vic", "view", tmp_path)
    bob = user(elsewhere, "bob", "edit", tmp_path)
    model = f"trials/{kubectl.namespace}/{trial}/download?path=step-1/model.pt"

    ada("best", "search", "--files", "best", *here)
    assert held(tmp_path / "best") == SAVED
    assert client(url, **bearer(ada)).get(model).text == "weights\n"

    assert "edit role" in vic("files", trial, "--to", "theirs", *here, expect=2).stderr
    assert "forbidden" in bob("files", trial, "--to", "theirs", *here, expect=2).stderr
    assert not (tmp_path / "theirs").exists()
    assert [client(url, **bearer(who)).get(model).status_code for who in (vic, bob)] == [403, 403]
    wait_until(lambda: not kubectl.get("pods"))


def test_an_editor_has_files_curves_and_logs_in_python_and_in_a_ui_of_their_own(
    installed, claim_store, kubectl, tmp_path
):
    trial, ada = searched(kubectl, claim_store), user(kubectl, "ada", "edit", tmp_path)
    script = ada.start_program([sys.executable, "-c", IN_PYTHON, kubectl.namespace])
    ui = Ui(ada.start("ui", "--cluster", "--port=0"))
    path = f"trials/{kubectl.namespace}/{trial}"
    try:
        assert ui.stranger.get(f"api/v1/{path}/files").status_code == 401
        with chromium() as browser, watched_page(browser) as page:
            page.goto(ui.link)
            page.goto(ui.url + path)
            expect(page.locator(".log")).to_contain_text("the end")
            page.get_by_role("button", name="List files").click()
            with page.expect_download() as download:
                page.get_by_role("link", name="step-1/model.pt").click()
            assert download.value.path().read_text() == "weights\n"
    finally:
        ui.stop()

    assert ada.finish(script, 0).stdout == "weights [3.0, 2.0]\n"
    wait_until(lambda: not kubectl.get("pods"))


async def test_a_tenants_relay_reads_no_other_tenants_trial(world, kubectl, elsewhere, tmp_path):  # noqa: F811
    await world.run(experiment(SAVES))
    trial = await world.first_trial()
    # Its log is stored by the time its pod goes.
    await world.until_names("Pod")

    async def read_as(home):
        katib = user(home, f"user-{home.namespace}", "edit", tmp_path)
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("KUBECONFIG", katib.environment["KUBECONFIG"])
            async with (
                KubernetesCluster.connect() as cluster,
                aclosing(DbClient(partial(reach_db_manager, cluster, home.namespace))) as db,
            ):
                assert not cluster.has_client_certificate
                uid = uid_of(trial.object)
                return [len(await read(uid)) for read in (db.points, db.logs, db.attempts)]

    assert await read_as(kubectl) == [1, 1, 1]
    assert await read_as(elsewhere) == [0, 0, 0]
    told = Katib(tmp_path)("files", trial.name, "--cluster", "-n", world.namespace, expect=2)
    assert "spec.artifacts" in told.stderr


def stored_trial(namespace, store):
    spec = {"artifacts": store | {"path": "a/b/c"}, "runSpec": bare_pod(container("true"))}
    return {"kind": "Trial", "metadata": {"namespace": namespace, "name": "c"}, "spec": spec}


async def why_unreadable(world, store):
    with pytest.raises((ClusterError, Unavailable)) as failure:
        async with (
            asyncio.timeout(world.patience),
            open_stored_files(world.cluster, stored_trial(world.namespace, store)) as source,
        ):
            await source.files()
    return str(failure.value)


@pytest.fixture
def dead_endpoint(seaweedfs):
    """A port of ours on which nothing listens."""
    with socket.socket() as unused:
        unused.bind((seaweedfs.host, 0))
        yield {"AWS_ENDPOINT_URL": "http://{}:{}".format(*unused.getsockname())}


async def test_what_keeps_the_pod_from_the_store_is_named(
    world, kubectl, s3_store, seaweedfs, dead_endpoint, monkeypatch
):
    # None of these causes may be waited out.
    monkeypatch.setattr(temporary_pods, "_OBSTACLE_SECONDS", math.inf)
    kubectl.apply(secret("rivals", seaweedfs.secret | RIVALS_KEYS))
    kubectl.apply(secret("dead", seaweedfs.secret | dead_endpoint))
    causes = {
        "there is no claim none": {"claimName": "none"},
        'secret "none" not found': s3_store | {"secretName": "none"},
        "AccessDenied": s3_store | {"secretName": "rivals"},
        "cannot be reached": s3_store | {"secretName": "dead"},
    }

    told = await asyncio.gather(*(why_unreadable(world, store) for store in causes.values()))

    for cause, message in zip(causes, told, strict=True):
        assert cause in message
    without_image = AsyncMock(return_value=PublicInfo("localhost/absent:1", "Never", ""))
    monkeypatch.setattr(stored_files, "read_info", without_image)
    assert "cannot get the image localhost/absent:1" in await why_unreadable(world, s3_store)
    await world.until_names("Pod")

    kubectl("label", "namespace", world.namespace, "pod-security.kubernetes.io/enforce=restricted")
    assert "PodSecurity" in await why_unreadable(world, {"claimName": "none"})
    kubectl("create", "quota", "full", "--hard=pods=0")
    kubectl("wait", "--for=jsonpath={.status.hard.pods}=0", "quota/full")
    assert "exceeded quota" in await why_unreadable(world, s3_store)


async def test_the_pod_of_a_killed_client_ends_and_is_swept(world, kubectl, tmp_path):
    await world.run(experiment(SAVES))
    path = f"trials/{world.namespace}/{(await world.first_trial()).name}/curves"
    ui = Ui(user(kubectl, "ada", "edit", tmp_path).start("ui", "--cluster", "--port=0"))
    assert ui.get(path)
    scoped = ScopedCluster(world.cluster, world.namespace, lambda: True)

    async def relays_after_a_sweep():
        await sweep(scoped)
        return [p for p in await world.list("Pod") if labels.TEMPORARY in p["metadata"]["labels"]]

    async def is_swept():
        return not await relays_after_a_sweep()

    assert len(await relays_after_a_sweep()) == 1
    ui.process.send_signal(signal.SIGKILL)
    ui.process.communicate()
    ui.stop()

    await eventually(is_swept, interval=0.2)
