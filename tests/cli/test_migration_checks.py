"""What `katib migrate` refuses before it changes anything."""

from contextlib import closing
from dataclasses import replace

import pytest

from katib_controller.local.store import LocalCluster
from pykatib._admin.migration import checks
from pykatib._admin.migration.inventory import OUR_LABELS, WEBHOOK_KINDS, Inventory
from tests import katib_shapes as katib
from tests.scenarios.manifests import X, batch_job, container

JOB = batch_job(container("true", X, name="main"))


def stored(obj, namespace="team", status=None):
    return obj | {"metadata": obj["metadata"] | {"namespace": namespace}, "status": status or {}}


def deployment(name, labels=None, **main):
    template = {"metadata": {"labels": labels}, "spec": {"containers": [main]}}
    return stored({"metadata": {"name": name}, "spec": {"template": template}}, "kubeflow")


def webhooks(namespace):
    client = {"service": {"namespace": namespace}}
    hook = {"name": "mutator.pod.katib.kubeflow.org", "clientConfig": client}
    return [(WEBHOOK_KINDS[0], {"webhooks": [hook]})]


def ours(*arguments):
    return {"katib-controller": deployment("katib-controller", OUR_LABELS, args=arguments)}


def experiment(*ends, values=("1",), **spec):
    return stored(
        katib.experiment("e", JOB, values, **spec), status=katib.status("Experiment", *ends)
    )


def same_named_trials(*ends):
    return [stored(katib.trial("t", JOB), ns, katib.status("Trial", *ends)) for ns in "ab"]


KATIB = Inventory(
    namespace={"metadata": {"name": "kubeflow"}},
    deployments={"katib-controller": deployment("katib-controller")},
    webhooks=webhooks("kubeflow"),
    katibs_db_manager=None,
    db_service=None,
    config={"data": {"katib-config.yaml": "kind: KatibConfig"}},
    experiments=[experiment()],
    trials=[],
    training_operators=[deployment("training-operator")],
)


@pytest.mark.parametrize(
    ("changes", "fix"),
    [
        ({}, None),
        ({"webhooks": webhooks("tuning")}, "Set KATIB_CORE_NAMESPACE=tuning"),
        ({"config": {"data": {"katib-config.yaml": "init: 3"}}}, "katib-config.yaml:1"),
        ({"experiments": [experiment(values=())]}, "Let it finish under Katib"),
        ({"experiments": [experiment("Failed", values=())]}, None),
        ({"experiments": [experiment(algorithm={"algorithmName": "a-plugin"})]}, None),
        ({"trials": same_named_trials()}, "Delete one of the two"),
        ({"trials": same_named_trials("Succeeded")}, None),
        ({"deployments": ours()}, "Apply manifests/external-training-operator"),
        ({"deployments": ours("--no-training-operator")}, None),
    ],
)
async def test_a_blocker_comes_with_its_fix(tmp_path, changes, fix):
    with closing(LocalCluster(tmp_path)) as cluster:
        found = await checks.blockers(cluster, replace(KATIB, **changes))
    assert bool(found) == bool(fix)
    assert all(fix in obstacle for obstacle in found)


def test_ours_with_katibs_command_left_in_it_is_replaced():
    hybrid = deployment("katib-controller", OUR_LABELS, command=["./katib-controller"])
    assert replace(KATIB, deployments={"katib-controller": hybrid}).katib_deployment(
        "katib-controller"
    )
