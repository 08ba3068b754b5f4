"""Fixtures that give a test's namespace an artifact store. Each yields a `spec.artifacts`."""

import os

import pytest

from tests.cluster.harness.kubectl import Kubectl
from tests.cluster.harness.node import NODE_IP
from tests.cluster.harness.sandbox import INSIDE_VARIABLE
from tests.requirements import require
from tests.seaweedfs import BUCKET, running_seaweedfs


@pytest.fixture(scope="session")
def seaweedfs(tmp_path_factory):
    require(os.environ.get(INSIDE_VARIABLE), "the test cluster, whose pods can reach this process")
    with running_seaweedfs(tmp_path_factory.mktemp("seaweedfs"), NODE_IP) as store:
        yield store


@pytest.fixture
def s3_store(seaweedfs, kubectl):
    kubectl.apply(secret("store", seaweedfs.secret))
    return {"url": f"s3://{BUCKET}/katib", "secretName": "store"}


@pytest.fixture
def claim_store(namespace, tmp_path):
    """A claim on the folder `tmp_path / "claim"`."""
    (tmp_path / "claim").mkdir()
    yield bind_claim(namespace, "models", tmp_path / "claim")
    Kubectl()("delete", "persistentvolume", f"{namespace}-models", "--wait=false")


@pytest.fixture(params=["claim_store", "s3_store"])
def store(request):
    return request.getfixturevalue(request.param)


def secret(name, contents):
    return {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": name},
        "stringData": contents,
    }


def bind_claim(namespace, name, folder):
    common = {"accessModes": ["ReadWriteMany"], "storageClassName": ""}
    volume = {
        **common,
        "capacity": {"storage": "1Gi"},
        "hostPath": {"path": str(folder)},
        "claimRef": {"namespace": namespace, "name": name},
    }
    claim = {**common, "resources": {"requests": {"storage": "1Gi"}}}
    for kind, own_name, spec in (
        ("PersistentVolume", f"{namespace}-{name}", volume),
        ("PersistentVolumeClaim", name, claim),
    ):
        obj = {"apiVersion": "v1", "kind": kind, "metadata": {"name": own_name}, "spec": spec}
        Kubectl(namespace).apply(obj)
    return {"claimName": name}
