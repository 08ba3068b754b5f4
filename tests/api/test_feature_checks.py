"""The checks of conditions, objectives, constraints, initial trials and warm starts."""

import pytest

from katib_api.jobs.template import render_job
from katib_api.models.conditional import active_parameters, parents_first
from katib_api.models.experiment import Parameter
from katib_api.models.tuning import ParameterAssignment
from katib_api.validation import PluginNames, check_experiment
from katib_api.validation.edits import forbidden_edits
from tests.api.samples import GONE, JOB, changed, dotted, experiment

WHEN = "spec.parameters.0.when"
DEFAULT = "spec.parameters.0.default"
PARENT = "spec.parameters.1"
ONLY_FOR_SGD = {WHEN: {"parameter": "optimizer", "values": ["sgd"]}, DEFAULT: "0.1"}
OTHERS = "spec.objective.additionalObjectives"
BOUNDS = "spec.objective.constraints"
FIRST = "spec.initialTrials"
VALUES = f"{FIRST}.0.parameterAssignments"
SOURCES = "spec.warmStart.experiments"
SPEED = {OTHERS: [{"type": "maximize", "objectiveMetricName": "speed"}]}
SIZE = {BOUNDS: [{"metricName": "size", "max": 5}]}
HYPERBAND = {
    "spec.algorithm.algorithmSettings": [
        {"name": "resource_name", "value": "lr"},
        {"name": "r_l", "value": "9"},
    ]
}
STOPPING = {"spec.earlyStopping": {"algorithmName": "asha"}}
FORECASTS = {"spec.earlyStopping": {"algorithmName": "auto"}}


def point(**values):
    return {"parameterAssignments": [{"name": k, "value": v} for k, v in values.items()]}


def parent(kind, **space):
    return {f"{PARENT}.parameterType": kind, f"{PARENT}.feasibleSpace": space}


def when(*values):
    return ONLY_FOR_SGD | {f"{WHEN}.values": list(values)}


def algorithm(name):
    return {"spec.algorithm.algorithmName": name}


SGD = point(lr="0.1", optimizer="sgd")
CYCLE = {f"{PARENT}.when": {"parameter": "lr", "values": ["0.1"]}, f"{PARENT}.default": "sgd"}


@pytest.mark.parametrize(
    ("changes", "field", "words"),
    [
        (ONLY_FOR_SGD | {f"{WHEN}.parameter": "optimiser"}, f"{WHEN}.parameter", '"optimizer"?'),
        (ONLY_FOR_SGD | {f"{WHEN}.parameter": "lr"}, f"{WHEN}.parameter", "itself"),
        (ONLY_FOR_SGD | CYCLE, f"{WHEN}.parameter", "lr -> optimizer -> lr"),
        (CYCLE, f"{PARENT}.when.parameter", "continuous"),
        (ONLY_FOR_SGD | {f"{WHEN}.values": GONE}, f"{WHEN}.values", "is missing"),
        (ONLY_FOR_SGD | {f"{PARENT}.parameterType": "word"}, f"{PARENT}.parameterType", "word"),
        (when(), f"{WHEN}.values", "is empty"),
        (when("sgd", "Adam"), f"{WHEN}.values.1", 'Did you mean "adam"?'),
        (when("1.0") | parent("categorical", list=["1", "2"]), f"{WHEN}.values.0", "not a value"),
        (when(3) | parent("int", min=0, max=8, step=2), f"{WHEN}.values.0", "in steps of 2"),
        (when(9) | parent("int", min=0, max=8), f"{WHEN}.values.0", "from 0 to 8"),
        (when(1) | parent("int", min=0, max="many"), f"{PARENT}.feasibleSpace.max", "number"),
        ({WHEN: ONLY_FOR_SGD[WHEN]}, DEFAULT, "while it is inactive"),
        (
            {OTHERS: [{"type": "minimize", "objectiveMetricName": "accuracy"}]},
            f"{OTHERS}.0.objectiveMetricName",
            "already",
        ),
        (SPEED | STOPPING, "spec.earlyStopping", '"accuracy" alone'),
        ({BOUNDS: [{"metricName": "size"}]}, f"{BOUNDS}.0", "no bound"),
        ({BOUNDS: [{"metricName": "size", "min": 2, "max": 1}]}, f"{BOUNDS}.0.min", "above max"),
        ({BOUNDS: [{"metricName": "size", "max": "1GB"}]}, f"{BOUNDS}.0.max", "finite number"),
        ({BOUNDS: SIZE[BOUNDS] * 2}, f"{BOUNDS}.1.metricName", "one entry"),
        ({FIRST: [point(lr="0.1", optimiser="sgd")]}, f"{VALUES}.1.name", '"optimizer"?'),
        ({FIRST: [point(lr="0.1")]}, VALUES, 'no value for "optimizer"'),
        ({FIRST: [point(lr="0.6", optimizer="sgd")]}, f"{VALUES}.0.value", "0.01 to 0.5"),
        ({FIRST: [point(lr="nan", optimizer="sgd")]}, f"{VALUES}.0.value", "0.01 to 0.5"),
        ({FIRST: [SGD], f"{VALUES}.2": {"name": "lr", "value": 1}}, f"{VALUES}.2.name", "already"),
        (ONLY_FOR_SGD | {FIRST: [point(lr=0.1, optimizer="adam")]}, f"{VALUES}.0.name", "inactive"),
        (ONLY_FOR_SGD | {FIRST: [point(lr=0.1, optimizer="SGD")]}, f"{VALUES}.1.value", '"sgd"?'),
        ({FIRST: [SGD, point(optimizer="sgd", lr="1e-1")]}, f"{FIRST}.1", "initialTrials[0]"),
        (algorithm("cmaes") | ONLY_FOR_SGD, WHEN, "cmaes cannot honour conditional parameters"),
        (algorithm("tpe") | SIZE, BOUNDS, "auto, random, grid, sobol"),
        ({SOURCES: ["a"]}, "spec.warmStart", "random cannot honour a warm start"),
        (algorithm("hyperband") | HYPERBAND | {FIRST: [SGD]}, FIRST, "no place in its schedule"),
        (
            algorithm("hyperband") | HYPERBAND | FORECASTS,
            "spec.earlyStopping.algorithmName",
            "so does hyperband",
        ),
        (algorithm("auto") | {SOURCES: ["search"]}, f"{SOURCES}.0", "itself"),
        (algorithm("auto") | {SOURCES: ["a", "a"]}, f"{SOURCES}.1", "twice"),
        (algorithm("auto") | {SOURCES: ["other/a"]}, f"{SOURCES}.0", "this namespace"),
        (algorithm("auto") | {SOURCES: list("abcdefghijk")}, SOURCES, "the limit is 10"),
    ],
)
def test_a_mistake_gets_one_error_with_its_cause(changes, field, words):
    errors = check_experiment(experiment(changes)).errors

    assert dotted(errors) == [field]
    assert words in str(errors[0])


@pytest.mark.parametrize(
    ("changes", "warned"),
    [
        (ONLY_FOR_SGD | SPEED | SIZE | {FIRST: [SGD, point(optimizer="adam")]}, []),
        ({"spec.maxTrialCount": GONE, "spec.activeDeadlineSeconds": 60}, []),
        ({DEFAULT: "0.1"}, []),
        ({FIRST: [SGD] * 13, "spec.allowDuplicates": True}, [FIRST]),
        (SPEED | {"spec.objective.goal": 0.9}, ["spec.objective.goal"]),
        (SIZE | STOPPING, []),
        (SIZE | FORECASTS, []),
        (when(True) | parent("categorical", list=["true", "false"]), [f"{WHEN}.values.0"]),
    ],
)
def test_what_can_run_gets_at_most_a_warning(changes, warned):
    checked = check_experiment(experiment(changes))

    assert checked.value
    assert dotted(checked.problems) == warned


@pytest.mark.parametrize(
    ("space", "written", "meant"),
    [
        (parent("int", min=0, max=20), "1e1", "10"),
        (parent("discrete", list=["0.50", "1"]), 0.5, "0.50"),
        (parent("double", min=0, max=1, step=0.1), ".30", "0.3"),
    ],
)
def test_numbers_are_compared_by_value_and_spelt_as_the_space_has_them(space, written, meant):
    raw = experiment(when(written) | space | {FIRST: [point(optimizer=written, lr="1e-1")]})

    spec = check_experiment(raw).value.spec

    assert spec.parameters[0].when.values == [meant]
    assert spec.initial_trials[0].to_json() == point(lr="0.1", optimizer=meant)


@pytest.mark.parametrize(("default", "argument"), [("", "--lr="), (0, "--lr=0")])
def test_an_inactive_parameters_placeholder_gets_its_default(default, argument):
    checked = check_experiment(experiment(ONLY_FOR_SGD | {DEFAULT: default})).value

    job = render_job(checked, "t", [ParameterAssignment(name="optimizer", value="adam")])

    (trainer,) = job["spec"]["tfReplicaSpecs"]["Worker"]["template"]["spec"]["containers"]
    assert trainer["args"] == [argument, "adam"]


def test_a_default_that_would_break_the_job_is_found_before_any_trial():
    replicas = f"{JOB}.spec.tfReplicaSpecs.Worker.replicas"
    counts = {"spec.parameters.0.parameterType": "discrete"}
    counts |= {"spec.parameters.0.feasibleSpace": {"list": ["1", "2"]}}
    raw = experiment(ONLY_FOR_SGD | counts | {replicas: "${trialParameters.rate}"})

    assert check_experiment(changed(raw, {DEFAULT: "1"})).errors == []
    assert dotted(check_experiment(changed(raw, {DEFAULT: "none"})).errors) == [replicas]


def test_a_plugin_is_refused_what_katibs_protocol_cannot_carry():
    plugins = PluginNames(suggestions=["tpe"])
    raw = experiment(algorithm("tpe") | ONLY_FOR_SGD | SPEED | {FIRST: [SGD], SOURCES: ["a"]})
    layer = {"operationType": "convolution", "parameters": raw["spec"]["parameters"]}
    nas = {"spec.parameters": GONE, "spec.nasConfig.operations": [layer]}

    refused = dotted(check_experiment(raw, plugins).errors)
    refused_in_nas = dotted(check_experiment(experiment(algorithm("tpe") | nas), plugins).errors)

    assert refused == [WHEN, OTHERS, "spec.warmStart", FIRST]
    assert refused_in_nas == ["spec.nasConfig.operations.0.parameters.0.when"]


def test_a_child_is_inactive_whenever_its_parent_is():
    def listed(name, **fields):
        return Parameter(name=name, parameter_type="discrete", feasible_space={}, **fields)

    parameters = [
        listed("c", when={"parameter": "b", "values": ["1"]}),
        listed("b", when={"parameter": "a", "values": ["1"]}),
        listed("a"),
    ]

    def active(**values):
        return "".join(parameter.name for parameter in active_parameters(parameters, values))

    assert (active(a="1.0", b="1"), active(a="1", b="2"), active(a="2", b="1")) == (
        "abc",
        "ab",
        "a",
    )
    with pytest.raises(ValueError, match="b depends on a, which is no parameter"):
        parents_first(parameters[:2])


def test_defaults_and_constraints_cannot_be_edited_but_a_number_can_be_respelt():
    old = experiment(algorithm("auto") | ONLY_FOR_SGD | SIZE | {FIRST: [SGD], SOURCES: ["a"]})

    assert forbidden_edits(old, changed(old, {f"{VALUES}.0.value": "1e-1"})) == []
    for field, value in {DEFAULT: "1", f"{BOUNDS}.0.max": 6}.items():
        assert dotted(forbidden_edits(old, changed(old, {field: value}))) == [field]
