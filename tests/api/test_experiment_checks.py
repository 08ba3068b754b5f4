import copy

import pytest

from katib_api.models.experiment import Experiment
from katib_api.models.job_fields import value_at
from katib_api.validation import check_experiment
from tests.api.samples import (
    CHOICES,
    GONE,
    JOB,
    POD,
    RANGE,
    REPLICAS,
    TRAINER,
    container,
    dotted,
    experiment,
)

TEMPLATE = "spec.trialTemplate"
COLLECTOR = "spec.metricsCollectorSpec"
FILTERS = f"{COLLECTOR}.source.filter.metricsFormat"
FOLDER = f"{COLLECTOR}.source.fileSystemPath"
FILE = {f"{COLLECTOR}.collector.kind": "File"}
CUSTOM = {f"{COLLECTOR}.collector.kind": "Custom"}
OWN = f"{COLLECTOR}.collector.customCollector"
MINE = {"name": "own", "image": "a"}
SCRAPED = {f"{COLLECTOR}.collector.kind": "PrometheusMetric"}
EVENTS = {f"{COLLECTOR}.collector.kind": "TensorFlowEvent"}
MASTER = {"training.kubeflow.org/job-role": "master"}


def test_defaults_are_filled_in_and_the_input_is_left_alone():
    raw = experiment({"spec.algorithm.algorithmName": "bayesian"})
    before = copy.deepcopy(raw)
    spec = check_experiment(raw).value.spec
    template = spec.trial_template
    assert raw == before
    assert spec.algorithm.algorithm_name == "bayesianoptimization"
    assert template.primary_container_name == "tensorflow"
    assert template.primary_pod_labels == MASTER
    assert (
        template.success_condition == 'status.conditions.#(type=="Succeeded")#|#(status=="True")#'
    )
    assert template.failure_condition == 'status.conditions.#(type=="Failed")#|#(status=="True")#'


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {f"{RANGE}.min": 0.01, f"{RANGE}.max": 1, f"{RANGE}.step": 0.01},
        {f"{RANGE}.step": None, f"{RANGE}.list": None, COLLECTOR: None, f"{TRAINER}.env": None},
        {f"{RANGE}.step": "", f"{RANGE}.distribution": "", "spec.resumePolicy": ""},
        {f"{RANGE}.min": "0.5"},
        {f"{RANGE}.min": "1e-5", f"{RANGE}.distribution": "logUniform"},
        {f"{CHOICES}.list": ["only"]},
        {f"{CHOICES}.list": [16, 32], "spec.parameters.1.parameterType": "discrete"},
        {"spec.objective.goal": 0},
        {"spec.parameters.0.name": "--lr", f"{TEMPLATE}.trialParameters.0.reference": "--lr"},
        {"spec.maxTrialCount": 1},
        {"metadata.name": "1" + "a" * 62},
        {"metadata": {"generateName": "search-"}},
        {"metadata.resourceVersion": "7", "metadata.managedFields": [{}], "status": "nonsense"},
        {"spec.suspend": False, "spec.earlyStopping": None},
        {f"{TRAINER}.args.2": "$HOME ${X} $(POD_NAME) {{inputs.x}}"},
        {f"{TRAINER}.name": "trainer"},
        {f"{TRAINER}.command": GONE},
        {f"{TRAINER}.command": GONE, **EVENTS},
        {f"{JOB}.spec.runPolicy.schedulingPolicy": {"queue": "a"}},
        {FILTERS: [r"(\w+): ([\d.]+(e-\d+)?)"]},
        {
            f"{JOB}.{REPLICAS}.Worker.replicas": "${trialParameters.optimizer}",
            f"{CHOICES}.list": ["1", "4"],
        },
        {
            "spec.maxTrialCount": GONE,
            "spec.algorithm.algorithmName": "grid",
            f"{RANGE}.step": "0.1",
        },
    ],
)
def test_accepted_without_a_word(changes):
    checked = check_experiment(experiment(changes))
    assert checked.problems == []
    assert checked.value is not None


@pytest.mark.parametrize(
    ("field", "written", "meant"),
    [
        ("spec.objective.type", "Maximize", "maximize"),
        ("spec.parameters.0.parameterType", "float", "double"),
        (f"{RANGE}.distribution", "log_uniform", "logUniform"),
        (f"{RANGE}.distribution", ["logNormal"], "logNormal"),
        (f"{RANGE}.distribution", "unknown", "uniform"),
        (f"{COLLECTOR}.collector.kind", "stdout", "StdOut"),
        (f"{COLLECTOR}.collector.kind", "None", "Push"),
        (f"{CHOICES}.list.0", True, "true"),
        (f"{CHOICES}.list.0", 3.1, "3.1"),
    ],
)
def test_read_as_the_obvious_thing_with_a_warning(field, written, meant):
    raw = experiment({field: written})
    path = [int(key) if key.isdigit() else key for key in field.split(".")]
    assert dotted(check_experiment(raw).warnings) == [field]
    assert value_at(Experiment.model_validate(raw).to_json(), *path) == meant


@pytest.mark.parametrize(
    ("changes", "field", "words"),
    [
        ({"spec.paralelTrialCount": 2}, None, '"parallelTrialCount"?'),
        ({"spec.parallel_trial_count": 2}, None, "read as parallelTrialCount"),
        ({"spec.maxTrialCount": "12"}, None, "no quotes"),
        ({f"{TRAINER}.workDir": "/app"}, None, '"workingDir"?'),
        ({"spec.maxTrialCount": GONE}, None, "until it is deleted"),
        ({f"{RANGE}.min": "0.0005"}, f"{RANGE}.distribution", "logUniform"),
        ({f"{RANGE}.step": "2"}, None, "only 0.01 is tried"),
        ({f"{CHOICES}.list": ["a", "a"]}, None, "2 times"),
        ({f"{TEMPLATE}.primaryPodLabels": {"role": "x"}}, None, "replica-type: worker"),
        ({f"{TEMPLATE}.primaryContainerName": "trainer"}, None, "Write tensorflow"),
        ({f"{JOB}.metadata.name": "fixed"}, None, "Trial's name"),
        ({f"{TRAINER}.args.2": 3}, None, "quotes"),
        ({f"{TRAINER}.args.2": "&&"}, None, "written for a shell"),
        ({f"{TRAINER}.command.0": "python train.py"}, None, "written for a shell"),
        ({FOLDER: {"path": "/log"}}, None, "no effect on the StdOut"),
        (
            {"spec.objective.additionalMetricNames": ["accuracy"]},
            "spec.objective.additionalMetricNames.0",
            "anyway",
        ),
        (
            {"spec.objective.metricStrategies": [{"name": "acuracy", "value": "max"}]},
            "spec.objective.metricStrategies.0.name",
            '"accuracy"?',
        ),
    ],
)
def test_warned_about(changes, field, words):
    checked = check_experiment(experiment(changes))
    assert checked.value is not None
    assert dotted(checked.problems) == [field or next(iter(changes))]
    assert words in str(checked.warnings[0])


@pytest.mark.parametrize(
    ("changes", "field", "words"),
    [
        ({"apiVersion": GONE}, None, "Write apiVersion: kubeflow.org/v1beta1"),
        ({"apiVersion": "v1"}, None, "Write kubeflow.org/v1beta1"),
        ({"kind": "Deployment"}, None, "Write kind: Experiment"),
        ({"metadata.name": "My_Search"}, None, '"my-search"'),
        ({"metadata.name": "a" * 64}, None, "Shorten it to 63"),
        ({"metadata.labels.team": "a b"}, None, "label value"),
        ({"spec": GONE}, None, "is missing"),
        ({"spec.objective.type": "maximum"}, None, '"maximize"?'),
        ({"spec.objective.type": GONE}, None, "one of: minimize, maximize"),
        ({"spec.objective.goal": "high"}, None, "a finite number"),
        ({"spec.objective.objectiveMetricName": ""}, None, "is empty"),
        ({"spec.maxTrialCount": 0}, None, "Use 1 or more"),
        ({"spec.maxTrialCount": True}, None, "a whole number"),
        ({"spec.parallelTrialCount": 2.5}, None, "a whole number"),
        ({"spec.algorithm.algorithmName": "gird"}, None, "grid"),
        ({"spec.parameters": {"lr": 1}}, None, "must be a list"),
        ({f"{RANGE}.min": "0.9"}, None, "0.9 is above max, 0.5"),
        ({f"{RANGE}.min": "0,01"}, None, "no comma"),
        ({f"{RANGE}.max": "inf"}, None, "not a finite number"),
        ({f"{RANGE}.max": GONE}, None, "both min and max"),
        ({f"{RANGE}.step": "0"}, None, "positive step"),
        ({f"{RANGE}.min": "0", f"{RANGE}.distribution": "logUniform"}, None, "cannot start at 0"),
        ({f"{RANGE}.distribution": ["normal", "uniform"]}, None, "cannot be"),
        (
            {f"{RANGE}.min": "0.5", f"{RANGE}.max": "3", "spec.parameters.0.parameterType": "int"},
            None,
            "whole",
        ),
        ({f"{RANGE}.list": ["1"]}, None, "does not apply"),
        ({f"{CHOICES}.min": "1"}, None, "does not apply"),
        ({f"{CHOICES}.list": []}, None, "at least one value"),
        ({f"{CHOICES}.list.1": {"a": 1}}, None, "must be text"),
        (
            {"spec.parameters.2": experiment()["spec"]["parameters"][0]},
            "spec.parameters.2.name",
            "earlier",
        ),
        (
            {f"{TRAINER}.args.0": "--lr={{trialParameters.rate}}"},
            None,
            "Write ${trialParameters.rate}",
        ),
        ({f"{TRAINER}.args.0": "$(trialParameters.rate)"}, None, "Write ${trialParameters.rate}"),
        ({f"{TRAINER}.args.2": "${trialParameters.rates}"}, None, "mean ${trialParameters.rate}?"),
        ({f"{TRAINER}.args.2": "${trialSpec.Name}"}, None, "only as a reference"),
        ({f"{TRAINER}.args.1": GONE}, f"{TEMPLATE}.trialParameters.1.name", "never uses"),
        (
            {f"{TRAINER}.args.1": GONE, f"{TEMPLATE}.trialParameters.1": GONE},
            "spec.parameters.1.name",
            "nothing refers",
        ),
        (
            {f"{TEMPLATE}.trialParameters.2": {"name": "rate", "reference": "lr"}},
            f"{TEMPLATE}.trialParameters.2.name",
            "twice",
        ),
        ({f"{JOB}.apiVersion": "batch/v1"}, None, "Write apiVersion: kubeflow.org/v1"),
        ({f"{JOB}.kind": "TfJob"}, None, "Write TFJob"),
        ({f"{JOB}.{REPLICAS}.Worker.replicas": "${trialParameters.rate}"}, None, "whole number"),
        (
            {
                f"{JOB}.{REPLICAS}.Worker.replicas": "${trialParameters.optimizer}",
                f"{CHOICES}.list": ["1", "two"],
            },
            None,
            '"two"',
        ),
        ({f"{TRAINER}.name": "WORKER"}, None, "tensorflow"),
        (
            {
                f"{TEMPLATE}.primaryContainerName": "tensorflw",
                f"{JOB}.{POD}.containers.1": container("proxy"),
            },
            None,
            '"tensorflow"?',
        ),
        ({f"{TEMPLATE}.successCondition": "status.phase == Done"}, None, "cannot be evaluated"),
        ({FILTERS: [r"loss=(\S+)"]}, f"{FILTERS}.0", "two groups"),
        ({FILTERS: [r"(?<=x)(a)(b)"]}, f"{FILTERS}.0", "RE2"),
        ({f"{FOLDER}.path": "logs", **EVENTS}, None, "absolute"),
        ({f"{FOLDER}.kind": "File", **EVENTS}, None, "Directory"),
        ({f"{COLLECTOR}.source.httpGet.host": "example.invalid", **SCRAPED}, None, "pod itself"),
        ({f"{COLLECTOR}.source.httpGet.port": 70000, **SCRAPED}, None, "65535"),
        ({f"{COLLECTOR}.source.httpGet.path": "metrics", **SCRAPED}, None, "/metrics"),
        ({f"{COLLECTOR}.source.httpGet.scheme": "HTTPS", **SCRAPED}, None, "plain HTTP"),
        ({f"{JOB}.{POD}.hostNetwork": True, **SCRAPED}, None, "another trial"),
        (CUSTOM, OWN, "is missing"),
        ({OWN: {"name": "own"}, **CUSTOM}, f"{OWN}.image", "is missing"),
        (
            {OWN: {"name": "tensorflow", "image": "a"}, **CUSTOM},
            f"{JOB}.{POD}.containers.0.name",
            "Rename",
        ),
        (
            {
                f"{JOB}.{POD}.containers.0.name": "main",
                OWN: MINE,
                **CUSTOM,
            },
            None,
            "Write tensorflow",
        ),
        (
            {
                OWN: {
                    **MINE,
                    "volumeMounts": [{"name": "b", "mountPath": "/b"}],
                },
                **CUSTOM,
            },
            f"{JOB}.{POD}.volumes",
            'lacks "b"',
        ),
        ({f"{FOLDER}.kind": "Directory", **FILE}, None, "reads a file"),
        ({f"{FOLDER}.path": "metrics.log", **FILE}, None, "absolute"),
        ({f"{FOLDER}.path": "/metrics.log", **FILE}, None, "cannot be shared"),
        ({FILTERS: ["(a)(b)"], f"{FOLDER}.format": "JSON", **FILE}, None, "JSON"),
        (
            {
                f"{JOB}.{POD}.containers.0.command": GONE,
                f"{JOB}.{POD}.containers.0.args": ["${trialParameters.lr}"],
                f"{JOB}.{POD}.containers.0.volumeMounts": [{"name": "a", "mountPath": "/var/log"}],
                f"{JOB}.{POD}.volumes": [{"name": "a", "hostPath": {"path": "/logs"}}],
                f"{TEMPLATE}.trialParameters": [{"name": "lr", "reference": "lr"}],
                "spec.parameters.1": GONE,
                **FILE,
            },
            None,
            "an earlier one left",
        ),
    ],
)
def test_refused_once_with_field_and_fix(changes, field, words):
    checked = check_experiment(experiment(changes))
    assert checked.value is None
    assert dotted(checked.errors) == [field or next(iter(changes))]
    assert words in str(checked.errors[0])


def test_errors_of_shape_hide_no_others():
    mistakes = {
        "metadata.name": "Search",
        "spec.objective.type": "up",
        "spec.parallelTrialCount": "many",
        "spec.parameters.0.parameterType": "real",
        f"{CHOICES}.distribution": "bell",
        f"{CHOICES}.list": [],
        f"{TEMPLATE}.retain": "maybe",
        f"{TEMPLATE}.failureCondition": "status.#(",
        f"{JOB}.{REPLICAS}.Worker.restartPolicy": "Sometimes",
        f"{TRAINER}.name": "WORKER",
        f"{TRAINER}.env": "A=1",
        f"{TRAINER}.args.2": "${trialParameters.epochs}",
    }
    assert sorted(dotted(check_experiment(experiment(mistakes)).errors)) == sorted(mistakes)


def test_labels_that_match_no_pod_fall_back_to_the_default():
    def labels_in_effect(labels):
        checked = check_experiment(experiment({f"{TEMPLATE}.primaryPodLabels": labels}))
        return checked.value.spec.trial_template.primary_pod_labels

    workers = {"training.kubeflow.org/replica-type": "worker"}
    assert labels_in_effect(workers) == workers
    assert labels_in_effect({"training.kubeflow.org/replica-type": "chief"}) == MASTER


def test_a_readable_status_is_kept():
    checked = check_experiment(experiment({"status": {"trials": 4, "currentOptimalTrial": {}}}))
    assert checked.value.status.trials == 4


@pytest.mark.parametrize("values", [["sgd", 2], ["uniform"]])
def test_list_that_katibs_sdk_puts_in_distribution_is_read(values):
    checked = check_experiment(experiment({CHOICES: {"distribution": values}}))

    assert checked.value.spec.parameters[1].feasible_space.values == list(map(str, values))


@pytest.mark.parametrize(
    ("changes", "field"),
    [
        ({"spec.earlyStopping": {"algorithmName": "medium"}}, "spec.earlyStopping.algorithmName"),
        ({"spec.nasConfig": {"operations": []}}, "spec.nasConfig"),
        ({"spec.nasConfig": {"operations": []}, "spec.parameters": GONE}, "spec.nasConfig"),
        (
            {f"{TEMPLATE}.configMap": {"configMapName": "a", "templatePath": "b"}},
            f"{TEMPLATE}.configMap",
        ),
    ],
)
def test_parts_that_do_not_fit_together_are_refused(changes, field):
    assert dotted(check_experiment(experiment(changes)).errors) == [field]


def test_more_parameters_than_the_limit_get_one_error():
    space = {"parameterType": "int", "feasibleSpace": {"min": 0, "max": 1}}
    parameters = [{"name": f"p{number}", **space} for number in range(1001)]

    (error,) = check_experiment(experiment({"spec.parameters": parameters})).errors

    assert error.message == "has 1,001 entries, and the limit is 1,000"
