"""What the API server takes and refuses, given our CRDs and admission policies."""

import json
import subprocess

import pytest

from katib_api.validation import CHECKS, check_experiment
from tests.api.samples import (
    CHOICES,
    CONTAINER,
    GO_TEMPLATE,
    GONE,
    JAX,
    JOB,
    POD,
    RANGE,
    REPLICAS,
    TORCH,
    XGB,
    batch_job,
    changed,
    check_tfjob,
    container,
    experiment,
    experiment_with,
    jaxjob,
    old_experiment,
    pod,
    pytorchjob,
    replica,
    tfjob,
    trial,
    xgboostjob,
)
from tests.api.test_edits import ADDED, ALLOWED, FORBIDDEN, JOB_TEMPLATE, PARAMETER
from tests.cluster.harness.kubectl import Kubectl
from tests.waiting import wait_until

pytestmark = [pytest.mark.cluster, pytest.mark.usefixtures("policies")]

# Stored objects must start no pod if a controller is running.
INERT = {
    experiment: {"spec.suspend": True},
    tfjob: {"spec.runPolicy.suspend": True},
    pytorchjob: {"spec.runPolicy.suspend": True},
    jaxjob: {"spec.runPolicy.suspend": True},
    xgboostjob: {"spec.runPolicy.suspend": True},
    old_experiment: {"metadata.name": "old", "spec.suspend": True},
}

STORED = {"configMapName": "templates", "templatePath": "job.yaml"}


def dry_run(kubectl, obj, *options):
    arguments = ("apply", "--dry-run=server", "--output=json", "--filename=-", *options)
    return kubectl(*arguments, input=json.dumps(obj), check=False)


@pytest.fixture(scope="module")
def policies(crds):
    """A new policy takes a moment to come into force."""
    for make in (experiment, tfjob):
        too_long = make({"metadata.name": "x" * 64})
        wait_until(lambda obj=too_long: "Shorten" in dry_run(Kubectl("default"), obj).stderr)


def test_lenient_forms_are_stored_as_written(kubectl):
    forms = [
        experiment({f"{RANGE}.min": 0.0001, f"{RANGE}.max": 1, f"{CHOICES}.list": [True, 8, "a"]}),
        experiment({"spec.objective.type": "Maximize", "spec.parameters.0.parameterType": "float"}),
        experiment({f"{RANGE}.distribution": ["logUniform"], f"{RANGE}.step": ""}),
        experiment(
            {
                "spec.parameters.0.when": {"parameter": "optimizer", "values": [True, 8, 0.5]},
                "spec.parameters.0.default": 0,
                "spec.parameters.1.default": "",
                "spec.objective.constraints": [{"metricName": "size", "min": 1, "max": 2.5}],
                "spec.initialTrials": [{"parameterAssignments": [{"name": "lr", "value": 0.1}]}],
                "spec.warmStart": {"experiments": [2024]},
            }
        ),
        # As Katib's SDK sends a categorical parameter.
        experiment({CHOICES: {"distribution": ["sgd", 2, True]}}),
        experiment({CHOICES: {"distribution": ["uniform"]}}),
        experiment({f"{RANGE}.min": ".01", f"{RANGE}.max": "5.e-1", "spec.resumePolicy": ""}),
        experiment({"spec.maxTrailCount": 3, f"{RANGE}.minimum": 1, "metadata.name": "1" * 63}),
        tfjob({f"{REPLICAS}.Ps": replica(name="server"), "spec.cleanPodPolicy": "All"}),
        tfjob({f"{REPLICAS}.Worker.restartPolicy": "on-failure"}),
        pytorchjob({"spec.nprocPerNode": 2, "spec.elasticPolicy.rdzvBackend": "etcd-v2"}),
        jaxjob(),
        xgboostjob(),
        trial(),
    ]
    for obj in forms:
        result = dry_run(kubectl, obj)
        assert (result.returncode, result.stderr) == (0, "")
        defaults = {"runPolicy": {}} if obj["kind"].endswith("Job") else {}
        assert json.loads(result.stdout)["spec"] == obj["spec"] | defaults


def test_nulls_are_taken(kubectl):
    unset = (f"{RANGE}.step", f"{RANGE}.list", f"{RANGE}.distribution", "spec.objective.goal")
    objects = [
        experiment(dict.fromkeys([*unset, f"{CHOICES}.min", "spec.metricsCollectorSpec"])),
        tfjob(dict.fromkeys(["spec.runPolicy.managedBy", f"{REPLICAS}.Worker.replicas"])),
        tfjob({"spec.runPolicy": None}),
    ]
    for obj in objects:
        assert dry_run(kubectl, obj, "--server-side").stderr == ""
        assert dry_run(kubectl, obj).stderr == ""


def test_mistakes_are_refused_at_once_with_their_fixes(kubectl):
    twin = experiment()["spec"]["parameters"][0]
    cases = [
        (
            experiment({"spec.objective.type": "up", "spec.maxTrialCount": 0}),
            "minimize|maximize",
            "maxTrialCount",
        ),
        (experiment({"spec.objective": GONE}), "spec.objective: Required"),
        (experiment({"spec.parameters": GONE, JOB: GONE}), "List the parameters", "Write the job"),
        (
            experiment({f"{RANGE}.min": 0.9, f"{CHOICES}.list": []}),
            "0.9 is above max",
            "Give a list",
        ),
        (experiment({CHOICES: {"distribution": []}}), "Give a list"),
        (experiment({CHOICES: {"distribution": "uniform"}}), "Give a list"),
        (experiment({f"{RANGE}.distribution": ["uniform", "normal"]}), "Use uniform"),
        (experiment({f"{RANGE}.min": 0, f"{RANGE}.distribution": "logUniform"}), "min above 0"),
        (
            experiment({f"{RANGE}.min": "0,1", f"{RANGE}.distribution": "bell"}),
            "Give numbers",
            "Use uniform",
        ),
        (
            experiment({f"{RANGE}.step": -1, f"{JOB}.apiVersion": "batch/v1"}),
            "positive step",
            "Write kubeflow.org/v1",
        ),
        (
            experiment({"spec.parameters.2": twin, "spec.parameters.1.name": True}),
            "Rename it",
            "quotes",
        ),
        (
            tfjob({f"{CONTAINER}.name": "WORKER", f"{CONTAINER}.image": GONE}),
            "container tensorflow",
            "no image",
        ),
        (tfjob({f"{POD}.containers": [container("a"), container("b")]}), "container tensorflow"),
        (tfjob({POD: GONE, "spec.runPolicy.managedBy": "me"}), "Add a container", "managedBy"),
        (tfjob({REPLICAS: {"Workers": replica()}}), "not a replica type", "Add a Worker"),
        (
            tfjob({f"{REPLICAS}.chief": replica(), f"{REPLICAS}.Master": replica()}),
            "Keep the Chief",
        ),
        (
            pytorchjob({TORCH: {"PS": replica(name="A")}, "spec.elasticPolicy": {}}),
            "Master, Worker",
            "container pytorch",
            "needs workers",
        ),
        (jaxjob({JAX: {"Master": replica(name="jax")}}), "Use one of: Worker.", "Add a Worker"),
        (xgboostjob({f"{XGB}.Master": GONE}), "Add a Master"),
        (old_experiment({f"{RANGE}.min": 0.9}), "0.9 is above max"),
        (tfjob({"apiVersion": "kubeflow.org/v1alpha2", f"{CONTAINER}.image": GONE}), "no image"),
    ]
    for obj, *fixes in cases:
        refusal = dry_run(kubectl, obj).stderr
        assert all(fix in refusal for fix in fixes), refusal
        assert CHECKS[obj["kind"]](obj).errors


def test_only_editable_fields_can_be_edited(kubectl):
    def edit(make, changes):
        return dry_run(kubectl, make(INERT[make] | changes))

    for make, changes in INERT.items():
        kubectl.apply(make(changes))
    for make, changes in FORBIDDEN:
        assert "cannot be changed" in edit(make, changes).stderr, changes
    for make, changes in [*ALLOWED, JOB_TEMPLATE]:
        assert edit(make, changes).returncode == 0, changes


def test_noisy_can_be_turned_on_and_not_off(kubectl):
    kubectl.apply(plain := experiment(INERT[experiment]))

    kubectl.apply(changed(plain, {"spec.objective.noisy": True}))

    assert "objective.noisy: cannot be changed" in dry_run(kubectl, plain).stderr


def test_a_refused_edit_gives_a_command_that_starts_a_warm_experiment(kubectl, tmp_path):
    kubectl.apply(base := experiment(INERT[experiment] | ADDED))
    for changes, cause in [
        ({"spec.parameters.2.default": "0.5"}, "default of m cannot be changed"),
        ({"spec.parameters.3": PARAMETER | {"name": "n"}}, "n is new, and needs a default"),
        ({"spec.algorithm.algorithmName": "pbt"}, "algorithmName: cannot be changed"),
        ({f"{RANGE}.min": "7"}, "7 is above max"),
        (dict.fromkeys(ADDED, GONE), "m cannot be removed"),
    ]:
        edited = changed(base, changes)
        refusal = dry_run(kubectl, edited).stderr
        assert cause in refusal
    respelt = changed(base, {"spec.parameters.2.default": "9e-1", "spec.stop": True})
    assert dry_run(kubectl, respelt).stderr == ""

    (tmp_path / "FILE").write_text(json.dumps(edited))
    subprocess.run(["sh", "-c", refusal.rpartition("as FILE: ")[2]], cwd=tmp_path, check=True)

    old, new = kubectl.get("experiments")
    assert new["spec"]["warmStart"] == {"experiments": [old["metadata"]["name"]]}
    assert check_experiment(new).errors == []


def test_a_misspelt_key_can_be_corrected(kubectl):
    kubectl.apply(experiment(INERT[experiment] | {"spec.paralelTrialCount": 2}))
    corrected = experiment(INERT[experiment] | {"spec.parallelTrialCount": 2})
    assert dry_run(kubectl, corrected).stderr == ""


def test_a_status_is_stored_whatever_it_holds(kubectl):
    kubectl.apply(experiment(INERT[experiment]))
    status = {"conditions": [{"type": "Odd"}], "currentOptimalTrial": {}, "unknown": 1}
    patch = ("--subresource=status", "--type=merge", "--patch", json.dumps({"status": status}))
    stored = kubectl("patch", "experiment/search", *patch, "--dry-run=server", "--output=json")
    assert status.items() <= json.loads(stored.stdout)["status"].items()


def test_old_objects_read_back_under_the_new_version_with_their_old_meaning(kubectl):
    for make, check, changes, current in [
        (old_experiment, check_experiment, {}, "kubeflow.org/v1beta1"),
        (tfjob, check_tfjob, {"apiVersion": "kubeflow.org/v1alpha2"}, "kubeflow.org/v1"),
    ]:
        obj = make(INERT[make] | changes)
        assert "katib convert" in kubectl.apply(obj).stderr
        (stored,) = kubectl.get(f"{obj['kind'].lower()}s")
        assert stored["apiVersion"] == current
        assert check(stored).value.spec.to_json() == check(obj).value.spec.to_json()


def test_pytorch_workers_can_be_scaled(kubectl):
    kubectl.apply(pytorchjob(INERT[pytorchjob]))
    kubectl("scale", "pytorchjob/digits", "--replicas=5")
    (job,) = kubectl.get("pytorchjobs")
    assert job["spec"]["pytorchReplicaSpecs"]["Worker"]["replicas"] == 5


def grant(kubectl, group, *resources):
    name = resources[0]
    rule = {"apiGroups": [group], "resources": resources, "verbs": ["get", "create"]}
    role = {"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "Role", "rules": [rule]}
    kubectl.apply(role | {"metadata": {"name": name}})
    kubectl("create", "rolebinding", name, f"--role={name}", "--user=author")


def as_author(kubectl, obj):
    return dry_run(kubectl, obj, "--as=author")


def custom(kind):
    return experiment_with({"apiVersion": "example.com/v1", "kind": kind})


def test_an_author_must_be_allowed_to_create_the_job(kubectl):
    grant(kubectl, "kubeflow.org", "experiments", "trials")
    for group, resource, objects in [
        ("kubeflow.org", "tfjobs", [experiment(), trial()]),
        ("batch", "jobs", [experiment_with(batch_job()), old_experiment()]),
        ("", "pods", [experiment_with(pod())]),
        ("example.com", "studies", [custom("Study")]),
        ("example.com", "batches", [custom("Batch")]),
    ]:
        refusal = f"would create {resource}"
        for obj in objects:
            wait_until(lambda obj=obj, refusal=refusal: refusal in as_author(kubectl, obj).stderr)
        grant(kubectl, group, resource)
        for obj in objects:
            wait_until(lambda obj=obj: as_author(kubectl, obj).returncode == 0)


def test_a_stored_template_takes_the_rights_to_create_pods_and_read_config_maps(kubectl):
    grant(kubectl, "kubeflow.org", "experiments", "tfjobs")
    objects = [
        experiment({"spec.trialTemplate.configMap": STORED, JOB: GONE}),
        old_experiment({"spec.trialTemplate.goTemplate": {"templateSpec": STORED}}),
        old_experiment({"spec.trialTemplate.goTemplate": {}}),
    ]
    for refusal, resource in [("would create pods", "pods"), ("may not read those", "configmaps")]:
        for obj in objects:
            wait_until(lambda obj=obj, refusal=refusal: refusal in as_author(kubectl, obj).stderr)
        grant(kubectl, "", resource)
    for obj in objects:
        wait_until(lambda obj=obj: as_author(kubectl, obj).returncode == 0)


def test_an_import_takes_the_right_to_read_config_maps(kubectl):
    grant(kubectl, "kubeflow.org", "experiments", "tfjobs")
    obj = experiment({"spec.warmStart": {"imports": [{"name": "trials.csv"}]}})
    wait_until(lambda: "may not read those" in as_author(kubectl, obj).stderr)
    grant(kubectl, "", "configmaps")
    wait_until(lambda: as_author(kubectl, obj).returncode == 0)


def test_an_irregular_plural_is_refused(kubectl):
    grant(kubectl, "example.com", "analyses")
    grant(kubectl, "kubeflow.org", "experiments")
    wait_until(lambda: "would create analysises" in as_author(kubectl, custom("Analysis")).stderr)


def test_a_kind_that_cannot_be_told_is_refused(kubectl):
    grant(kubectl, "kubeflow.org", "experiments", "tfjobs")
    wait_until(lambda: as_author(kubectl, experiment()).returncode == 0)
    slot = "${trialParameters.optimizer}"
    unclear = [
        experiment({f"{JOB}.kind": slot}),
        changed(custom("Run"), {f"{JOB}.apiVersion": slot}),
        experiment({JOB: tfjob() | {slot: "Pod"}}),
        experiment({"spec.trialTemplate.configMap": STORED}),
        experiment({"spec.trialTemplate.goTemplate": {"rawTemplate": GO_TEMPLATE}}),
        old_experiment(text=GO_TEMPLATE.replace("kind: Job", 'kind: {{"Job"}}')),
    ]
    for obj in unclear:
        assert "cannot be told" in as_author(kubectl, obj).stderr, obj

    # The policy sees only the comment here, so the controller has to refuse.
    disguised = old_experiment(
        text=GO_TEMPLATE.replace("kind: Job", 'kind: J{{""}}ob # kind: TFJob')
    )
    assert as_author(kubectl, disguised).returncode == 0
    assert "must be written out" in check_experiment(disguised).errors[0].message
