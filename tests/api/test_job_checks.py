import pytest

from katib_api.models.job_fields import value_at
from katib_api.validation import (
    CHECKS,
    check_job,
    check_pod,
    check_trial,
)
from tests.api.samples import (
    CONTAINER,
    GONE,
    POD,
    REPLICAS,
    TORCH,
    batch_job,
    check_pytorchjob,
    check_tfjob,
    container,
    dotted,
    pod,
    pytorchjob,
    replica,
    tfjob,
    trial,
)

WORKER = f"{REPLICAS}.Worker"


@pytest.mark.parametrize(
    ("changes", "field", "expected"),
    [
        ({f"{REPLICAS}.Ps": replica(3)}, f"{REPLICAS}.PS.replicas", 3),
        ({f"{REPLICAS}.CHIEF": replica()}, f"{REPLICAS}.Chief.replicas", 1),
        ({f"{WORKER}.replicas": None}, f"{WORKER}.replicas", 1),
        ({"spec.cleanPodPolicy": "All"}, "spec.runPolicy.cleanPodPolicy", "All"),
        ({"spec.backoffLimit": 0, "spec.runPolicy": {}}, "spec.runPolicy.backoffLimit", 0),
        (
            {"spec.backoffLimit": 1, "spec.runPolicy.backoffLimit": 2},
            "spec.runPolicy.backoffLimit",
            2,
        ),
        ({f"{POD}.restartPolicy": "OnFailure"}, f"{WORKER}.restartPolicy", "OnFailure"),
        (
            {f"{POD}.restartPolicy": "OnFailure", f"{WORKER}.restartPolicy": "Never"},
            f"{WORKER}.restartPolicy",
            "Never",
        ),
        (
            {f"{CONTAINER}.args": ["--epochs", 3], f"{CONTAINER}.env": None},
            f"{POD}.containers",
            [container() | {"args": ["--epochs", "3"]}],
        ),
        ({"metadata": {"generateName": "digits-"}}, "metadata.generateName", "digits-"),
    ],
)
def test_honoured(changes, field, expected):
    raw = tfjob(changes)
    assert value_at(check_tfjob(raw).value.to_json(), *field.split(".")) == expected


@pytest.mark.parametrize(
    ("changes", "field", "words"),
    [
        ({f"{CONTAINER}.name": "WORKER"}, None, "name the main container tensorflow"),
        ({f"{POD}.containers": [container("a"), container("b")]}, None, "none is named tensorflow"),
        ({f"{POD}.containers.1": container()}, f"{POD}.containers.1.name", "twice"),
        ({f"{POD}.containers": []}, None, "is missing"),
        ({f"{CONTAINER}.image": GONE}, None, "is missing"),
        ({f"{CONTAINER}.command": "python train.py"}, None, "must be a list"),
        ({f"{CONTAINER}.args": [{"a": "b"}]}, f"{CONTAINER}.args.0", "must be text"),
        ({f"{CONTAINER}.env": [{"value": "1"}]}, f"{CONTAINER}.env.0.name", "is missing"),
        (
            {f"{CONTAINER}.volumeMounts": [{"name": "data", "mountPath": "/d"}]},
            f"{CONTAINER}.volumeMounts.0.name",
            "no volume",
        ),
        ({f"{POD}.terminationGracePeriodSeconds": "soon"}, None, "whole number"),
        ({f"{POD}.restartPolicy": "Sometimes"}, None, "Always, OnFailure, Never"),
        ({f"{WORKER}.template": GONE}, None, "is missing"),
        ({f"{WORKER}.replicas": -1}, None, "Use 0 or more"),
        ({f"{WORKER}.replicas": 10**9}, None, "Use 10000 or less"),
        ({f"{WORKER}.replicas": 0}, REPLICAS, "never succeed"),
        ({REPLICAS: {"PS": replica()}}, None, "never succeed"),
        ({REPLICAS: {"Workers": replica()}}, f"{REPLICAS}.Workers", '"Worker"?'),
        ({f"{REPLICAS}.worker": replica()}, None, "a second Worker"),
        ({f"{REPLICAS}.Chief": replica(2)}, f"{REPLICAS}.Chief.replicas", "at most one"),
        (
            {f"{REPLICAS}.chief": replica(), f"{REPLICAS}.master": replica()},
            f"{REPLICAS}.master",
            "both",
        ),
        ({"spec.cleanPodPolicy": "Some"}, None, "cannot be"),
        ({"spec.runPolicy.managedBy": "me"}, None, "kueue.x-k8s.io/multikueue"),
        ({"apiVersion": "kubeflow.org/v2"}, None, "Write kubeflow.org/v1"),
        ({f"{POD}.volumes": [{"name": "../up"}]}, f"{POD}.volumes.0.name", "valid volume name"),
        ({f"{POD}.volumes": [{"name": "a"}] * 2}, f"{POD}.volumes.1.name", "twice"),
        *(
            (
                {
                    f"{POD}.volumes": [{"name": "a"}],
                    f"{CONTAINER}.volumeMounts": [{"name": "a", "mountPath": "/a", key: path}],
                },
                f"{CONTAINER}.volumeMounts.0.{key}",
                "leads out",
            )
            for key, path in [("subPath", "/etc"), ("subPath", "a/../.."), ("subPathExpr", "..")]
        ),
    ],
)
def test_refused_once_with_field_and_fix(changes, field, words):
    checked = check_tfjob(tfjob(changes))
    assert checked.value is None
    assert dotted(checked.errors) == [field or next(iter(changes))]
    assert words in str(checked.errors[0])


@pytest.mark.parametrize(
    ("raw", "field", "words"),
    [
        (pytorchjob({f"{TORCH}.PS": replica()}), f"{TORCH}.PS", "Master, Worker"),
        (pytorchjob({f"{TORCH}.Master.replicas": 2}), f"{TORCH}.Master.replicas", "at most one"),
        (pytorchjob({TORCH: {}}), TORCH, "no Master or Worker"),
        (pytorchjob({"spec.nprocPerNode": 0}), "spec.nprocPerNode", "above 0"),
        (
            pytorchjob({"spec.elasticPolicy": {}, f"{TORCH}.Worker": GONE}),
            "spec.elasticPolicy",
            "needs workers",
        ),
        (
            pytorchjob({"spec.elasticPolicy": {"minReplicas": 3, "maxReplicas": 2}}),
            "spec.elasticPolicy.minReplicas",
            "Swap",
        ),
        (
            pytorchjob({"spec.elasticPolicy.nProcPerNode": 2, "spec.nprocPerNode": "4"}),
            "spec.elasticPolicy.nProcPerNode",
            "differs",
        ),
        (batch_job({"spec.template": GONE}), "spec.template", "is missing"),
        (batch_job({"spec.backoffLimit": "2"}), "spec.backoffLimit", "whole number"),
        (batch_job({"spec.completionMode": "Indexed"}), "spec.completions", "is missing"),
        (
            batch_job({"spec.template.spec.restartPolicy": "Always"}),
            "spec.template.spec.restartPolicy",
            "never end",
        ),
        (pod({"spec.restartPolicy": "Always"}), "spec.restartPolicy", "never end"),
        (pod({"spec.containers.0.name": "a/b"}), "spec.containers.0.name", "valid container"),
    ],
)
def test_other_kinds_are_refused_once(raw, field, words):
    checked = CHECKS[raw["kind"]](raw)
    assert dotted(checked.problems) == [field]
    assert words in str(checked.errors[0])


def test_pytorch_defaults():
    checked = check_pytorchjob(pytorchjob({f"{TORCH}.Master.template.spec.restartPolicy": "Never"}))
    spec = checked.value.spec
    policies = {name: r.restart_policy for name, r in spec.pytorch_replica_specs.items()}
    assert checked.problems == []
    assert policies == {"Master": "Never", "Worker": "OnFailure"}
    assert (spec.nproc_per_node, spec.elastic_policy) == ("auto", None)


@pytest.mark.parametrize("field", ["spec.nprocPerNode", "spec.elasticPolicy.nProcPerNode"])
def test_processes_can_be_counted_in_either_place(field):
    assert check_pytorchjob(pytorchjob({field: 4})).value.spec.nproc_per_node == "4"


def test_a_job_or_a_pod_comes_back_tidy():
    untidy = {"args": [3], "env": None} | container("a")
    containers = [container("a") | {"args": ["3"]}, container("b")]
    for check, make, field in [
        (check_job, batch_job, "spec.template.spec.containers"),
        (check_pod, pod, "spec.containers"),
    ]:
        assert check(make({field: [untidy, container("b")]})).value == make({field: containers})


@pytest.mark.parametrize(
    ("changes", "warned"),
    [
        ({}, [f"{WORKER}.restartPolicy"]),
        ({f"{REPLICAS}.Chief": replica()}, []),
    ],
)
def test_always_is_a_mistake_only_on_the_replica_that_decides(changes, warned):
    raw = tfjob({f"{WORKER}.restartPolicy": "Always", **changes})
    assert dotted(check_tfjob(raw).problems) == warned


def test_a_hand_made_trial_gets_defaults_and_names_its_job():
    checked = check_trial(
        trial({"metadata.namespace": "team", f"spec.runSpec.{CONTAINER}.name": "trainer"})
    )
    spec = checked.value.spec
    assert checked.problems == []
    assert spec.run_spec["metadata"] == {"name": "by-hand", "namespace": "team"}
    assert spec.primary_container_name == "trainer"
    assert spec.primary_pod_labels == {"training.kubeflow.org/job-role": "master"}
    assert "Succeeded" in spec.success_condition


@pytest.mark.parametrize(
    "changes",
    [
        {"spec.runSpec.metadata.namespace": "other", "metadata.namespace": "team"},
        {"spec.runSpec.kind": "tfjob"},
        {"spec.runSpec": "kind: TFJob"},
        {"spec.metricsCollector.collector.kind": "Pull"},
        {"spec.successCondition": "status.@reverse"},
    ],
)
def test_trial_is_refused(changes):
    assert dotted(check_trial(trial(changes)).errors) == [next(iter(changes))]


def test_stopping_rule_that_could_never_be_met_is_refused():
    rule = {"name": "los", "value": "high", "comparison": "less"}

    errors = check_trial(trial({"spec.earlyStoppingRules": [rule]})).errors

    assert dotted(errors) == ["spec.earlyStoppingRules.0.name", "spec.earlyStoppingRules.0.value"]
