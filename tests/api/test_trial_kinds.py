"""Each kind of job as a trial: its defaults, and what it must be told."""

import pytest

from katib_api.jobs.end_conditions import compile_condition
from katib_api.validation import check_experiment
from tests.api.samples import (
    GONE,
    JOB,
    REPLICAS,
    TORCH,
    batch_job,
    container,
    dotted,
    experiment,
    experiment_with,
    pod,
    pytorchjob,
    replica,
    tfjob,
)

TEMPLATE = "spec.trialTemplate"
ROLE = "training.kubeflow.org/job-role"
TYPE = "training.kubeflow.org/replica-type"
FIRST_WORKER = {TYPE: "worker", "training.kubeflow.org/replica-index": "0"}
TRAIN_JOB = {"apiVersion": "trainer.kubeflow.org/v1alpha1", "kind": "TrainJob"}
WORKFLOW = {"apiVersion": "argoproj.io/v1alpha1", "kind": "Workflow"}
RULES = {
    f"{TEMPLATE}.successCondition": 'status.[@this].#(phase=="Succeeded")#',
    f"{TEMPLATE}.failureCondition": 'status.[@this].#(phase=="Failed")#',
    f"{TEMPLATE}.primaryContainerName": "main",
}


def kubeflow_job(kind, key, *types, version="v1"):
    specs = {name: replica(name=name.lower()) for name in types}
    return {"apiVersion": f"kubeflow.org/{version}", "kind": kind, "spec": {key: specs}}


def rules_for(job, changes=None):
    checked = check_experiment(experiment_with(job, changes))
    assert checked.problems == []
    return checked.value.spec.trial_template


@pytest.mark.parametrize(
    ("job", "labels", "container_name"),
    [
        (batch_job(), {}, "trainer"),
        (pod(), {}, "trainer"),
        (pytorchjob(), {ROLE: "master"}, "pytorch"),
        (pytorchjob({f"{TORCH}.Master": GONE}), FIRST_WORKER, "pytorch"),
        (
            kubeflow_job("XGBoostJob", "xgbReplicaSpecs", "Worker", "Master"),
            {ROLE: "master"},
            "master",
        ),
        (kubeflow_job("PaddleJob", "paddleReplicaSpecs", "Worker"), FIRST_WORKER, "worker"),
        (kubeflow_job("JAXJob", "jaxReplicaSpecs", "Worker"), {ROLE: "master"}, "worker"),
        (
            kubeflow_job("MPIJob", "mpiReplicaSpecs", "Worker", "Launcher"),
            {ROLE: "master"},
            "launcher",
        ),
        (
            kubeflow_job("MPIJob", "mpiReplicaSpecs", "Worker", "Launcher", version="v2beta1"),
            {ROLE: "launcher"},
            "launcher",
        ),
        (
            TRAIN_JOB,
            {
                "jobset.sigs.k8s.io/replicatedjob-name": "node",
                "batch.kubernetes.io/job-completion-index": "0",
            },
            "node",
        ),
    ],
)
def test_the_default_primary_pod(job, labels, container_name):
    rules = rules_for(job)
    assert (rules.primary_pod_labels, rules.primary_container_name) == (labels, container_name)


@pytest.mark.parametrize(
    ("job", "status"),
    [
        (pod(), {"phase": "Succeeded"}),
        (batch_job(), {"conditions": [{"type": "Complete", "status": "True"}]}),
        (TRAIN_JOB, {"conditions": [{"type": "Complete", "status": "True"}]}),
        (pytorchjob(), {"conditions": [{"type": "Succeeded", "status": "True"}]}),
    ],
)
def test_the_default_conditions_tell_success_from_failure(job, status):
    rules = rules_for(job)
    assert compile_condition(rules.success_condition).match({"status": status})
    assert compile_condition(rules.failure_condition).match({"status": status}) is None


@pytest.mark.parametrize(
    "job",
    [
        WORKFLOW,
        {"apiVersion": "batch.volcano.sh/v1alpha1", "kind": "Job"},
        {"apiVersion": "kubeflow.org/v1alpha2", "kind": "MPIJob"},
    ],
)
def test_any_other_kind_needs_its_rules_and_then_reads_every_pod(job):
    assert dotted(check_experiment(experiment_with(job)).problems) == list(RULES)
    assert rules_for(job, RULES).primary_pod_labels == {}


@pytest.mark.parametrize(
    ("job", "changes", "field", "words"),
    [
        (
            TRAIN_JOB,
            {"spec.metricsCollectorSpec.collector.kind": "TensorFlowEvent"},
            f"{JOB}.kind",
            "Use the StdOut collector",
        ),
        (TRAIN_JOB, {f"{TEMPLATE}.commandMode": "shell"}, f"{TEMPLATE}.commandMode", "not known"),
        (
            pod({"spec.containers.1": container("proxy")}),
            {},
            f"{TEMPLATE}.primaryContainerName",
            "trainer or proxy",
        ),
        (pod({"spec.restartPolicy": "Always"}), {}, f"{JOB}.spec.restartPolicy", "never end"),
        (batch_job({"apiVersion": "kubeflow.org/v1"}), {}, f"{JOB}.apiVersion", "batch/v1"),
        (pod({"apiVersion": "apps/v1"}), {}, f"{JOB}.apiVersion", "Write apiVersion: v1"),
        ({"kind": "Workflow"}, RULES, f"{JOB}.apiVersion", "is missing"),
        (
            kubeflow_job("MPIJob", "mpiReplicaSpecs", "Worker"),
            {},
            f"{JOB}.spec.mpiReplicaSpecs",
            "leads",
        ),
        (WORKFLOW | {"kind": "${trialParameters.optimizer}"}, RULES, f"{JOB}.kind", "one kind"),
        (
            WORKFLOW | {"${trialParameters.optimizer}": "Pod"},
            RULES,
            f"{JOB}.${{trialParameters.optimizer}}",
            "one kind",
        ),
    ],
)
def test_refused(job, changes, field, words):
    checked = check_experiment(experiment_with(job, changes))
    assert dotted(checked.problems) == [field]
    assert words in str(checked.errors[0])


def test_a_job_cannot_hide_from_the_checks_under_its_python_name():
    raw = experiment({JOB: None, f"{TEMPLATE}.trial_spec": pod()})
    assert dotted(check_experiment(raw).errors) == [f"{TEMPLATE}.trial_spec"]


def test_old_label_names_still_pick_their_replica():
    job = tfjob({f"{REPLICAS}.Evaluator": replica()})
    changes = {f"{TEMPLATE}.primaryPodLabels": {"tf-replica-type": "evaluator"}}
    checked = check_experiment(experiment_with(job, changes))
    assert checked.value.spec.trial_template.primary_pod_labels == {TYPE: "evaluator"}
    assert checked.warnings[0].fix == f"Write {TYPE}: evaluator."
