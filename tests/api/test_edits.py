import pytest

from katib_api.conversion import convert
from katib_api.results.successor import Successor
from katib_api.validation import check_object
from katib_api.validation.added_placeholders import AddedPlaceholders
from katib_api.validation.edits import forbidden_edits, is_same_search
from tests.api.samples import (
    CHOICES,
    CONTAINER,
    GONE,
    JAX,
    RANGE,
    REPLICAS,
    TORCH,
    TRAINER,
    XGB,
    changed,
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

NEW = "${trialParameters.new}"
PARAMETER = {"name": "m", "parameterType": "double", "feasibleSpace": {"min": "0", "max": "1"}}
ADDED = {
    "spec.parameters.2": PARAMETER | {"default": "0.9"},
    "spec.trialTemplate.trialParameters.2": {"name": "new", "reference": "m"},
    f"{TRAINER}.args.2": f"--momentum={NEW}",
}
EPOCHS = {"parameterType": "int", "feasibleSpace": {"min": "1", "max": "9"}, "name": "lr"}
HYPERBAND = {
    "spec.parameters.0": EPOCHS,
    "spec.algorithm": {
        "algorithmName": "hyperband",
        "algorithmSettings": [
            {"name": "resource_name", "value": "lr"},
            {"name": "r_l", "value": "9"},
        ],
    },
}
STRATEGIES = "spec.objective.metricStrategies"

# The admission policy is held to these two tables too.
ALLOWED = [
    (experiment, {"spec.objective.goal": 0.9, "spec.objective.type": "max"}),
    (experiment, {"spec.algorithm.algorithmName": "tpe", "spec.allowDuplicates": True}),
    (experiment, {f"{RANGE}.max": "0.9", f"{RANGE}.step": "0.01", f"{CHOICES}.list": ["rms"]}),
    (experiment, {"spec.earlyStopping.algorithmName": "asha", "spec.trialTemplate.retain": True}),
    (
        experiment,
        {
            "spec.objective.additionalMetricNames": ["f1"],
            STRATEGIES: [{"name": "f1", "value": "min"}],
        },
    ),
    (experiment, ADDED),
    (old_experiment, {f"{RANGE}.max": "0.9"}),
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
    (experiment, {"spec.objective.type": "minimize"}),
    (experiment, {"spec.objective.objectiveMetricName": "f1"}),
    (experiment, {STRATEGIES: [{"name": "accuracy", "value": "latest"}]}),
    (experiment, {"spec.metricsCollectorSpec.collector.kind": "Push"}),
    (experiment, {f"{TRAINER}.image": "other"}),
    (tfjob, {f"{REPLICAS}.PS": replica()}),
    (tfjob, {f"{REPLICAS}.Worker.restartPolicy": "OnFailure"}),
    (tfjob, {"spec.successPolicy": "AllWorkers"}),
    (tfjob, {"spec.runPolicy.managedBy": "kueue.x-k8s.io/multikueue"}),
    (pytorchjob, {"spec.nprocPerNode": "2"}),
    (pytorchjob, {f"{TORCH}.Master.restartPolicy": "Never"}),
    (jaxjob, {f"{JAX}.Worker.restartPolicy": "OnFailure"}),
    (xgboostjob, {f"{XGB}.Master.restartPolicy": "OnFailure"}),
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
    assert check_object(make(changes)).errors == []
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


@pytest.mark.parametrize(
    ("before", "changes", "message"),
    [
        ({}, ADDED | {"spec.parameters.2": PARAMETER}, "parameters[2].default: is missing"),
        (
            {},
            ADDED | {f"{TRAINER}.image": "new"},
            'image: cannot be changed from "trainer" to "new"',
        ),
        ({}, HYPERBAND | {"spec.parameters.0": PARAMETER | {"name": "lr"}}, 'to "hyperband"'),
        ({}, {"spec.parameters.0": EPOCHS}, "values are not whole numbers"),
        ({}, {"spec.objective.constraints": [{"metricName": "size", "max": 1}]}, "constraints[0]"),
        (ADDED, {"spec.parameters.2.default": "0.5"}, 'default: cannot be changed from "0.9"'),
        (ADDED, {"spec.parameters.2.default": GONE}, '"0.9" to unset'),
        (ADDED, dict.fromkeys(ADDED, GONE), '"m" cannot be removed or renamed'),
        (HYPERBAND, {"spec.algorithm": {"algorithmName": "tpe"}}, "amounts of training"),
        (HYPERBAND, {"spec.algorithm.algorithmSettings.1.value": "27"}, "r_l cannot be changed"),
        (HYPERBAND, {f"{RANGE}.min": "3"}, "how long trials train"),
    ],
)
def test_a_refusal_names_its_cause(before, changes, message):
    (problem,) = forbidden_edits(experiment(before), changed(experiment(before), changes))

    assert message in str(problem)


@pytest.mark.parametrize(
    ("old", "new", "is_allowed"),
    [
        (["run", "--m=0.9"], ["run", f"--m={NEW}"], True),
        (["run", "--m", "9e-1"], ["run", "--m", NEW], True),
        (["run", "data"], ["run", "--m", NEW, "data"], True),
        (["run"], ["run", f"opt.m={NEW}"], True),
        ("run --a 1 | tee", f'run --a 1 \\\n --m "{NEW}" | tee', True),
        ("export A=1; run", f"export M={NEW}; export A=1; run", True),
        ("a: 1\nm: 0.90\n", f"a: 1\nm: {NEW}\n", True),
        ("a: 1\n", f"a: 1\nsgd:\n  m: {NEW}\n", True),
        ({"image": "a"}, {"image": "a", "env": [{"name": "M", "value": NEW}]}, True),
        ({"m": 0.9}, {"m": NEW}, True),
        # The default is not what the earlier trials had.
        (["run", "--m=0.5"], ["run", f"--m={NEW}"], False),
        (["run", "--m", "0.5"], ["run", "--m", NEW], False),
        ("a: 1\nm: 0.5\n", f"a: 1\nm: {NEW}\n", False),
        # Something else has changed too.
        (["run"], ["run", "--amp", f"--m={NEW}"], False),
        (["run", "--a=1"], ["run", "--a=2", f"--m={NEW}"], False),
        (["run"], ["run", f"--m={NEW} --epochs=1"], False),
        ("run a.py", f"run b.py --m={NEW}", False),
        ({}, {"env": [{"name": "M", "value": NEW}, {"name": "DEBUG", "value": "1"}]}, False),
    ],
)
def test_a_new_placeholder_must_leave_the_earlier_trials_as_they_were(old, new, is_allowed):
    differences = list(AddedPlaceholders({"new": "0.9"}).differences(old, new))

    assert (not differences) == is_allowed


def test_a_run_without_a_name_is_resumed_only_with_other_limits():
    assert is_same_search(experiment(), experiment({"spec.maxTrialCount": 99, f"{RANGE}.max": 0.5}))
    assert not is_same_search(experiment(), experiment({f"{RANGE}.max": "0.9"}))


def test_the_successor_has_a_free_name_and_an_algorithm_that_takes_a_warm_start():
    advice = Successor.of(experiment(), taken=["search-2"]).by_katib_run(["my file.yaml"])

    command = "katib run 'my file.yaml' --name search-3 --warm-start search --algorithm auto"
    assert advice.splitlines()[-1].strip() == command
