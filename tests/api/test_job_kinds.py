import pytest

from katib_api.jobs.registry import main_container, pod_templates
from tests.api.samples import REPLICAS, container, replica, tfjob


def test_templates_are_the_jobs_own_under_canonical_types():
    job = tfjob({f"{REPLICAS}.Ps": replica(), f"{REPLICAS}.Ps.template.metadata.labels.a": "b"})
    worker, server = pod_templates(job)
    assert (worker.replica_type, server.replica_type) == ("Worker", "PS")
    assert server.path == ("spec", "tfReplicaSpecs", "Ps", "template")
    assert server.template is job["spec"]["tfReplicaSpecs"]["Ps"]["template"]
    assert server.pod_labels() == [
        {
            "a": "b",
            "training.kubeflow.org/operator-name": "tfjob-controller",
            "training.kubeflow.org/job-name": "digits",
            "training.kubeflow.org/replica-type": "ps",
            "training.kubeflow.org/replica-index": "0",
        }
    ]


@pytest.mark.parametrize(
    ("other", "count", "master"),
    [("PS", 1, "Worker"), ("chief", 1, "Chief"), ("Master", 1, "Master"), ("Chief", 0, "Worker")],
)
def test_one_pod_is_the_master(other, count, master):
    assert [
        (template.replica_type, index)
        for template in pod_templates(tfjob({f"{REPLICAS}.{other}": replica(count)}))
        for index, labels in enumerate(template.pod_labels())
        if labels.get("training.kubeflow.org/job-role") == "master"
    ] == [(master, 0)]


def test_an_unknown_kind_has_no_templates():
    assert pod_templates(tfjob({"kind": "Workflow"})) == []


@pytest.mark.parametrize(
    ("names", "wanted", "found"),
    [(["a", "b"], "b", "b"), (["a"], "b", "a"), (["a"], None, "a"), (["a", "b"], "c", None)],
)
def test_main_container(names, wanted, found):
    template = {"spec": {"containers": [container(name) for name in names]}}
    assert main_container(template, wanted) == (container(found) if found else None)
