"""Fixtures for tests on a real cluster. docs/development.md says how to run them."""

import fcntl
import os
import secrets
from pathlib import Path

import pytest

from katib_api.jobs.registry import TRAINING_KINDS
from katib_api.kube.client import KubernetesCluster
from tests.cluster.harness.kubectl import Kubectl
from tests.cluster.harness.sandbox import INSIDE_VARIABLE, ROOT, STATE_VARIABLE, opted_in
from tests.cluster.stores import claim_store, s3_store, seaweedfs, store  # noqa: F401
from tests.requirements import require
from tests.scenarios.world import World

MANIFESTS = ROOT / "manifests"
SYSTEM = Kubectl("kubeflow")
SERVICE_UID = 65532
RESOURCES = ("experiments", "suggestions", "trials", *(kind.plural for kind in TRAINING_KINDS))


def pytest_itemcollected(item):
    item.add_marker(pytest.mark.cluster)


@pytest.fixture(scope="session", autouse=True)
def permission_to_use_cluster():
    require(opted_in(), "a cluster to test on: run `make test-cluster`")


@pytest.fixture(scope="session")
def apply_manifests(tmp_path_factory):
    """Return a function that runs `kubectl apply -k`, in one xdist worker at a time."""

    def apply(folder):
        with (tmp_path_factory.getbasetemp().parent / "manifests.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            return Kubectl()("apply", "--kustomize", MANIFESTS / folder)

    return apply


@pytest.fixture(scope="session")
def crds(apply_manifests):
    """Install the CRDs. The controller may be running too, if another test has installed it."""
    apply_manifests("crds")
    names = [f"crd/{resource}.kubeflow.org" for resource in RESOURCES]
    Kubectl()("wait", "--for=condition=Established", "--timeout=60s", *names)


@pytest.fixture(scope="session")
def installed(crds, apply_manifests):
    """Install pykatib as its users do, and wait until it is ready."""
    if os.environ.get(INSIDE_VARIABLE):
        provide_volume(Path(os.environ[STATE_VARIABLE]) / "metrics-volume")
    apply_manifests("standalone")
    rollout = SYSTEM("rollout", "status", "deployments", "--timeout=180s", check=False)
    if rollout.returncode:
        pytest.fail(f"{rollout.stderr}\n{describe(SYSTEM)}\n{service_logs()}", pytrace=False)


@pytest.fixture
def namespace():
    """Yield the name of a new namespace for this test."""
    name = f"test-{secrets.token_hex(4)}"
    Kubectl()("create", "namespace", name)
    # Pods are refused until the namespace has its service account.
    Kubectl(name)("wait", "--for=create", "serviceaccount/default", "--timeout=60s")
    yield name
    Kubectl()("delete", "namespace", name, "--wait=false")


@pytest.fixture
def kubectl(namespace):
    return Kubectl(namespace)


@pytest.fixture
async def world(installed, namespace, tmp_path):
    async with KubernetesCluster.connect() as cluster:
        yield World(cluster, namespace, tmp_path, patience=120)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """Add what the cluster looked like to the report of a failed test."""
    report = yield
    if report.when == "call" and report.failed and (name := item.funcargs.get("namespace")):
        report.sections.append((f"Namespace {name}", describe(Kubectl(name))))
        report.sections.append(("pykatib's logs", service_logs()))
    return report


def provide_volume(folder):
    """Create the DB manager's PersistentVolume, since the sandbox has no provisioner."""
    folder.mkdir(exist_ok=True)
    # A hostPath volume ignores `fsGroup`.
    os.chown(folder, SERVICE_UID, SERVICE_UID)
    volume = {
        "apiVersion": "v1",
        "kind": "PersistentVolume",
        "metadata": {"name": "katib-metrics"},
        "spec": {
            "capacity": {"storage": "10Gi"},
            "accessModes": ["ReadWriteOnce"],
            "hostPath": {"path": str(folder)},
        },
    }
    result = Kubectl().apply(volume, check=False)
    assert result.returncode == 0 or "AlreadyExists" in result.stderr, result.stderr


def describe(kubectl):
    ours = ",".join(RESOURCES)
    statuses = r"jsonpath={range .items[*]}{.kind}/{.metadata.name}: {.status}{'\n'}{end}"
    sections = [
        output(kubectl, "get", ours),
        output(kubectl, "get", ours, "--output", statuses),
        output(kubectl, "get", "pods,services,persistentvolumeclaims"),
        output(kubectl, "get", "events", "--sort-by=.metadata.creationTimestamp"),
    ]
    return "\n".join([*sections, pod_logs(kubectl, lines=10)])


def service_logs():
    return pod_logs(SYSTEM, lines=60)


def pod_logs(kubectl, lines):
    pods = kubectl("get", "pods", "--output=name", check=False).stdout.split()
    options = ("--all-containers", "--ignore-errors", f"--tail={lines}")
    return "\n".join(f"==> {pod} <==\n{output(kubectl, 'logs', pod, *options)}" for pod in pods)


def output(kubectl, *args):
    result = kubectl(*args, check=False)
    return result.stdout + result.stderr
