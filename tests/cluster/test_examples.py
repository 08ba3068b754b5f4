"""The examples, as a user runs them: `kubectl apply -f`, then `kubectl wait`."""

import re

import pytest
import yaml

from katib_api.models import labels
from katib_api.models.experiment import Experiment
from katib_api.models.trial import Trial
from tests.cluster.harness.sandbox import ROOT

pytestmark = [pytest.mark.usefixtures("installed"), pytest.mark.timeout(900)]

# With few random points, six trials are enough for the last two to use their models.
SETTINGS = {
    "random": {},
    "grid": {},
    "tpe": {"n_startup_trials": "2"},
    "bayesianoptimization": {"n_initial_points": "2"},
}


def example_file(name):
    return ROOT / "examples" / name / "experiment.yaml"


def example(name, **changes):
    manifest = yaml.safe_load(example_file(name).read_text())
    manifest["spec"].update(changes)
    return manifest


def tune(kubectl, manifest):
    kubectl.apply(manifest)
    return outcome(kubectl, manifest["metadata"]["name"])


def outcome(kubectl, name):
    """Wait for an Experiment's end, and return it with its Trials, all of which succeeded."""
    # Waiting for either end first reports a failure at once.
    kubectl(
        "wait", "--for=jsonpath={.status.completionTime}", f"experiment/{name}", "--timeout=10m"
    )
    kubectl("wait", "--for=condition=Succeeded", f"experiment/{name}", "--timeout=0")
    kubectl("wait", "--for=condition=Succeeded", "trials", "--all", "--timeout=0")

    experiment = Experiment.model_validate(kubectl.get("experiment", name))
    trials = [Trial.model_validate(trial) for trial in kubectl.get("trials")]
    assert len(trials) == experiment.status.trials_succeeded == experiment.spec.max_trial_count
    assert len({tuple(sorted(point(trial).items())) for trial in trials}) == len(trials)
    return experiment, trials


def point(trial):
    return {assignment.name: assignment.value for assignment in trial.spec.parameter_assignments}


def latest(trial, metric_name):
    (metric,) = (m for m in trial.status.observation.metrics if m.name == metric_name)
    return float(metric.latest)


def assert_optimal(experiment, trials, best_value):
    optimal = experiment.status.current_optimal_trial
    (trial,) = (trial for trial in trials if trial.metadata.name == optimal.best_trial_name)
    assert float(optimal.objective_value) == float(trial.status.objective_value) == best_value
    assert optimal.parameter_assignments == trial.spec.parameter_assignments
    assert optimal.observation == trial.status.observation


def assert_bowl_was_measured(experiment, trials):
    for trial in trials:
        x, y = float(point(trial)["x"]), int(point(trial)["y"])
        assert -3 <= x <= 3 and x % 0.25 == 0 and -4 <= y <= 4
        assert latest(trial, "loss") == (x - 1) ** 2 + (y + 2) ** 2
    assert_optimal(experiment, trials, min(latest(trial, "loss") for trial in trials))


def test_stdout_example_runs_as_written(kubectl):
    kubectl("apply", "--filename", example_file("stdout"))

    assert_bowl_was_measured(*outcome(kubectl, "bowl"))


@pytest.mark.parametrize("algorithm", SETTINGS)
def test_stdout_example_is_tuned_by_each_algorithm(kubectl, algorithm):
    settings = [{"name": name, "value": value} for name, value in SETTINGS[algorithm].items()]
    choice = {"algorithmName": algorithm, "algorithmSettings": settings}

    experiment, trials = tune(kubectl, example("stdout", algorithm=choice, maxTrialCount=6))

    assert_bowl_was_measured(experiment, trials)


def test_tensorflow_example_reports_what_its_workers_print(kubectl):
    manifest = example("tensorflow", maxTrialCount=2)
    template = manifest["spec"]["trialTemplate"]
    template["retain"] = True
    template["trialSpec"]["spec"].setdefault("runPolicy", {})["cleanPodPolicy"] = "None"

    experiment, trials = tune(kubectl, manifest)

    # A TFJob succeeds with its first worker, so the second may still be on its way out.
    kubectl("wait", "--for=jsonpath={.status.phase}=Succeeded", "pods", "--all", "--timeout=2m")
    for trial in trials:
        for index in (0, 1):
            log = worker_log(kubectl, trial, index)
            assert f"Worker {index} of 2" in log
            accuracy = re.search(r"Final accuracy: (\S+)", log)[1]
            loss = re.findall(r"Epoch \d+: .* loss (\S+)", log)[-1]
            assert latest(trial, "accuracy") == pytest.approx(float(accuracy), abs=2e-6)
            assert latest(trial, "loss") == pytest.approx(float(loss), abs=2e-6)
    assert len({latest(trial, "loss") for trial in trials}) == len(trials)
    assert_optimal(experiment, trials, max(latest(trial, "accuracy") for trial in trials))


def worker_log(kubectl, trial, index):
    selector = f"{labels.JOB_NAME}={trial.metadata.name},{labels.REPLICA_INDEX}={index}"
    return kubectl("logs", "--selector", selector, "--container=tensorflow", "--tail=-1").stdout


def test_kubectl_get_shows_states_and_results(kubectl):
    manifest = example("stdout", maxTrialCount=2)
    manifest["spec"]["trialTemplate"]["retain"] = True
    experiment, trials = tune(kubectl, manifest)
    kubectl("wait", "--for=condition=Succeeded", "tfjobs", "--all", "--timeout=1m")

    listing = kubectl("get", "experiments,trials,tfjobs").stdout

    rows = {cells[0]: cells[1:] for cells in map(str.split, listing.splitlines()) if cells}
    best_value = experiment.status.current_optimal_trial.objective_value
    assert {"Succeeded", best_value} <= set(rows["experiment.kubeflow.org/bowl"]), listing
    for trial in trials:
        name, value = trial.metadata.name, trial.status.objective_value
        assert {"Succeeded", value} <= set(rows[f"trial.kubeflow.org/{name}"]), listing
        assert "Succeeded" in rows[f"tfjob.kubeflow.org/{name}"], listing
