"""The UI as a cluster runs it: each user sees and changes only what Kubernetes allows them."""

import os
import re
import secrets
import signal
import subprocess
import sys
from contextlib import ExitStack, contextmanager

import httpx
import pytest
import yaml
from playwright.sync_api import expect

from tests.cli.conftest import Katib
from tests.cluster.conftest import MANIFESTS
from tests.cluster.harness.kubectl import Kubectl
from tests.scenarios.manifests import FOR_EVER, experiment
from tests.ui.conftest import Ui, chromium, watched_page
from tests.waiting import wait_until

QUICK = experiment('echo "loss=$1"; echo the end')


def draft(obj, namespace):
    return {
        "yaml": yaml.safe_dump({**obj, "metadata": {**obj["metadata"], "namespace": namespace}})
    }


@contextmanager
def served(command, stream, **options):
    """The port that a command names in its output, until it is told to stop."""
    with subprocess.Popen(command, text=True, **{stream: subprocess.PIPE}, **options) as process:
        try:
            lines = (re.search(r"127\.0\.0\.1:(\d+)", line) for line in getattr(process, stream))
            yield next(filter(None, lines))[1]
        finally:
            process.send_signal(signal.SIGTERM)


@pytest.fixture
def url(installed):
    forward = ["kubectl", "-n", "kubeflow", "port-forward", "service/katib-ui", ":80"]
    with served(forward, "stdout") as port:
        yield f"http://localhost:{port}/katib/"


@pytest.fixture
def client():
    with ExitStack() as stack:
        yield lambda url, **headers: stack.enter_context(
            httpx.Client(base_url=f"{url}api/v1/", headers=headers, trust_env=False, timeout=60)
        )


@pytest.fixture
def elsewhere(installed):
    """Another namespace, with an Experiment that no controller needs to run."""
    kubectl = Kubectl(f"test-{secrets.token_hex(4)}")
    kubectl("create", "namespace", kubectl.namespace)
    kubectl.apply(experiment(FOR_EVER, name="secret", suspend=True))
    yield kubectl
    kubectl("delete", "namespace", kubectl.namespace, "--wait=false")


def token_for(kubectl, account, role):
    kubectl("create", "serviceaccount", account)
    subject = f"--serviceaccount={kubectl.namespace}:{account}"
    kubectl("create", "rolebinding", account, role, subject)
    user = f"system:serviceaccount:{kubectl.namespace}:{account}"
    question = ("auth", "can-i", "--as", user, "list", "experiments.kubeflow.org")
    wait_until(lambda: kubectl(*question, check=False).returncode == 0)
    return kubectl("create", "token", account).stdout.strip()


def test_a_user_sees_and_changes_nothing_in_another_namespace(url, client, kubectl, elsewhere):
    ours, theirs = kubectl.namespace, elsewhere.namespace
    token = token_for(kubectl, "ada", "--clusterrole=edit")
    ada = client(url, Authorization=f"Bearer {token}")
    bob = client(url, Authorization=f"Bearer {token_for(elsewhere, 'bob', '--clusterrole=edit')}")
    assert ada.post("experiments", json=draft(QUICK, ours)).status_code == 201
    path = f"experiments/{ours}/search"
    best = wait_until(lambda: ada.get(path).json()["best"])
    trial = f"trials/{ours}/{best['trial']}"
    assert "the end" in ada.get(f"{trial}/logs").json()[0]["text"]
    assert ada.get(f"{trial}/curves").json()[0]["y"] == [1]

    assert [found["namespace"] for found in bob.get("experiments").json()] == [theirs]
    # Every route that names an object, so that a new one cannot be forgotten.
    routes = bob.get("openapi.json").json()["paths"]
    named = [(m, route) for route, methods in routes.items() if "{name}" in route for m in methods]
    assert len(named) >= 14
    for method, route in named:
        for name in (best["trial"] if route.startswith("/api/v1/trials") else "search", "none"):
            target = route.removeprefix("/api/v1/").format(namespace=ours, name=name)
            body = {"yaml": ""} if method == "put" else {}
            assert bob.request(method, target, json=body).status_code == 403, (method, target)
    for page in (path, f"{path}/compare", trial, f"{trial}/log", f"new?origin={ours}/search"):
        assert bob.get(url + page).status_code == 403, page
    assert bob.get("experiments", params={"namespace": ours}).status_code == 403
    assert bob.post("experiments", json=draft(QUICK, ours)).status_code == 403
    for headers in ({}, {"Authorization": "Bearer wrong"}, {"kubeflow-userid": "ada"}):
        assert client(url, **headers).get("experiments").status_code == 401

    # Rights on Experiments give neither logs nor, through the UI's own rights, jobs.
    rule = ("--verb=get,list,create", "--resource=experiments.kubeflow.org,trials.kubeflow.org")
    kubectl("create", "role", "tuner", *rule)
    eve = client(url, Authorization=f"Bearer {token_for(kubectl, 'eve', '--role=tuner')}")
    assert eve.get(url + trial).status_code == 200
    assert "may not get pods/log" in eve.get(f"{trial}/logs").json()["message"]
    refused = eve.post("experiments", json=draft(experiment("true", name="lent"), ours))
    assert f"{ours}:eve may not do" in refused.json()["message"]

    with chromium() as browser, watched_page(browser) as page:
        page.goto(f"{url}sign-in")
        page.get_by_label("Token").fill(token)
        page.get_by_role("button", name="Sign in").click()
        expect(page.locator("tbody tr")).to_have_count(1)
        assert token not in str(page.context.cookies())
        page.get_by_role("link", name="search").click()
        expect(page.locator("#history .scatterlayer .point")).to_have_count(2)
        page.get_by_role("button", name="Delete", exact=True).click()
        page.get_by_role("button", name="Delete it").click()
        expect(page.get_by_text("No Experiments yet")).to_be_visible()
        page.get_by_role("button", name="Sign out").click()
        expect(page.get_by_label("Token")).to_be_visible()
        assert page.request.get(f"{url}api/v1/experiments").status == 401
    assert kubectl.get("experiments") == []


def test_behind_a_proxy_the_ui_acts_as_the_named_user(installed, client, kubectl, tmp_path):
    """With the rights of the overlay, but as a process here, where the proxy's address is ours."""
    overlay = Kubectl()("kustomize", MANIFESTS / "ui-behind-proxy").stdout
    documents = {(obj["kind"], obj["metadata"]["name"]): obj for obj in yaml.safe_load_all(overlay)}
    name = kubectl.namespace
    owner = {"apiVersion": "v1", "kind": "Namespace", "name": name}
    owner["uid"] = kubectl.get("namespace", name)["metadata"]["uid"]
    metadata = {"name": name, "ownerReferences": [owner]}
    kubectl("create", "serviceaccount", "ui")
    binding = documents["ClusterRoleBinding", "katib-ui"] | {"metadata": metadata}
    binding["roleRef"]["name"] = name
    binding["subjects"][0] |= {"name": "ui", "namespace": name}
    kubectl.apply(documents["ClusterRole", "katib-ui"] | {"metadata": metadata})
    kubectl.apply(binding)
    kubectl("create", "rolebinding", "ada", "--clusterrole=edit", "--user=ada@example.org")
    config = yaml.safe_load(kubectl("config", "view", "--minify", "--flatten").stdout)
    config["users"][0]["user"] = {"token": kubectl("create", "token", "ui").stdout.strip()}
    (tmp_path / "config").write_text(yaml.safe_dump(config))
    command = [sys.executable, "-m", "pykatib", "ui", "--in-cluster", "--port=0"]
    environment = {**os.environ, "KUBECONFIG": str(tmp_path / "config")}

    with served([*command, "--trusted-proxy=127.0.0.1"], "stderr", env=environment) as port:
        url, idle = f"http://127.0.0.1:{port}/", draft(experiment("true", suspend=True), name)

        def create_as(user):
            public = {"Host": "kubeflow.example", "Origin": "https://kubeflow.example"}
            return client(url, **public, **{"kubeflow-userid": user}).post("experiments", json=idle)

        assert create_as("bob@example.org").status_code == 403
        assert create_as("system:kube-controller-manager").status_code == 403
        assert create_as("ada@example.org").status_code == 201


def test_commands_and_a_ui_of_ones_own_use_the_kubeconfig(installed, kubectl, elsewhere, tmp_path):
    katib, here = Katib(tmp_path), ("--cluster", "-n", kubectl.namespace)
    kubectl.apply(experiment(f"echo loss=1; {FOR_EVER}", suspend=True))
    ui = Ui(katib.start("ui", "--port=0", *here))
    try:
        path = f"experiments/{kubectl.namespace}/search"
        ui.wait_for(path, state="Suspended")
        assert ui.api.get(f"experiments/{elsewhere.namespace}/secret").status_code == 403
        assert ui.stranger.post(f"api/v1/{path}/resume").status_code == 401
        katib("resume", "search", *here)
        (trial,) = wait_until(lambda: ui.get(f"{path}/trials")["trials"])
        wait_until(lambda: ui.get(f"trials/{kubectl.namespace}/{trial['name']}/curves"))
        ui.api.post(f"{path}/stop").raise_for_status()
        ui.wait_for(path, reason="ExperimentStopped", counts={"Killed": 1})
        katib("delete", "search", *here)
        assert ui.get("experiments") == []
    finally:
        ui.stop()
