import pytest

from katib_api.conversion import convert
from katib_api.validation.edits import forbidden_edits
from tests.api.samples import (
    CHOICES,
    CONTAINER,
    JAX,
    RANGE,
    REPLICAS,
    TORCH,
    TRAINER,
    XGB,
    dotted,
    experiment,
    jaxjob,
    old_experiment,
    pod,
    pytorchjob,
    replica,
    tfjob,
    xgboostjob,
)

# The admission policy is held to these two tables too.
ALLOWED = [
    (experiment, {"spec.maxTrialCount": 20, "spec.parallelTrialCount": 1}),
    (experiment, {"spec.maxFailedTrialCount": 2, "spec.resumePolicy": "LongRunning"}),
    (experiment, {"metadata.labels.team": "vision"}),
    (experiment, {"spec.suspend": True, "spec.stop": True, "spec.activeDeadlineSeconds": 60}),
    (tfjob, {f"{REPLICAS}.Worker.replicas": 5}),
    (tfjob, {"spec.runPolicy.backoffLimit": 4, "spec.cleanPodPolicy": "All"}),
    (tfjob, {"spec.enableDynamicWorker": False}),
    (pytorchjob, {f"{TORCH}.Worker.replicas": 5, "spec.nprocPerNode": "auto"}),
    (jaxjob, {f"{JAX}.Worker.replicas": 5}),
    (xgboostjob, {f"{XGB}.Worker.replicas": 5}),
    (old_experiment, {"spec.maxTrialCount": 20}),
]
FORBIDDEN = [
    (experiment, {"spec.objective.goal": 0.9}),
    (experiment, {"spec.algorithm.algorithmName": "tpe"}),
    (experiment, {f"{RANGE}.max": "0.9"}),
    (experiment, {f"{CHOICES}.list.2": "rmsprop"}),
    (experiment, {f"{TRAINER}.image": "other"}),
    (experiment, {"spec.allowDuplicates": True}),
    (tfjob, {f"{REPLICAS}.PS": replica()}),
    (tfjob, {f"{REPLICAS}.Worker.restartPolicy": "OnFailure"}),
    (tfjob, {"spec.successPolicy": "AllWorkers"}),
    (tfjob, {"spec.runPolicy.managedBy": "kueue.x-k8s.io/multikueue"}),
    (pytorchjob, {"spec.nprocPerNode": "2"}),
    (pytorchjob, {f"{TORCH}.Master.restartPolicy": "Never"}),
    (jaxjob, {f"{JAX}.Worker.restartPolicy": "OnFailure"}),
    (xgboostjob, {f"{XGB}.Master.restartPolicy": "OnFailure"}),
    (old_experiment, {f"{RANGE}.max": "0.9"}),
]
# On a cluster this reaches later pods. A file that is run again must not pass for the old job.
JOB_TEMPLATE = (tfjob, {f"{CONTAINER}.image": "other"})
RESPELT = [
    (experiment, {"spec.objective.type": "Maximize", f"{RANGE}.min": "1e-2", f"{RANGE}.max": 0.5}),
    (experiment, {"spec.trialTemplate.primaryContainerName": "tensorflow"}),
    (tfjob, {REPLICAS: {"worker": replica(2) | {"restartPolicy": "Never"}}}),
]


@pytest.mark.parametrize(("make", "changes"), ALLOWED + RESPELT)
def test_allowed(make, changes):
    assert forbidden_edits(make(), make(changes)) == []


@pytest.mark.parametrize(("make", "changes"), [*FORBIDDEN, JOB_TEMPLATE])
def test_forbidden_either_way(make, changes):
    assert dotted(forbidden_edits(make(), make(changes))) == list(changes)
    assert dotted(forbidden_edits(make(changes), make())) == list(changes)


def test_converting_a_file_changes_nothing():
    assert forbidden_edits(old_experiment(), convert(old_experiment()).content) == []


def test_a_pod_cannot_be_edited():
    edited = pod({"spec.containers.0.image": "other"})
    assert dotted(forbidden_edits(pod(), edited)) == ["spec.containers.0.image"]


def test_each_difference_shows_both_values():
    edits = forbidden_edits(experiment(), experiment({"spec.objective.goal": 1, f"{RANGE}.max": 2}))
    assert [edit.message for edit in edits] == [
        "cannot be changed from unset to 1.0",
        'cannot be changed from "0.5" to "2"',
    ]


def test_an_invalid_version_is_compared_as_written():
    assert dotted(forbidden_edits(experiment(), experiment({f"{RANGE}.min": "x"}))) == [
        f"{RANGE}.min"
    ]


def test_stop_cannot_be_taken_back():
    (problem,) = forbidden_edits(experiment({"spec.stop": True}), experiment())

    assert (problem.field, problem.message) == ("spec.stop", "cannot be taken back")
