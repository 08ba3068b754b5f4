import subprocess
import sys

import numpy
import pytest

import pykatib
from katib_api.models.tuning import Objective
from katib_api.validation import check_experiment
from pykatib import Experiment, Float, Int, When
from pykatib._api.waiting import is_over
from tests.cli.conftest import ROOT
from tests.ui.odd_state import END, condition

SPACE = {"x": Float(0, 1)}
CONDITIONAL = {"x": [None, "None"], "y": When("x", ["None"], Float(0, 1))}


def test_importing_the_package_imports_nothing_else():
    script = "import sys; had = {*sys.modules}; import pykatib; print(*{*sys.modules} - had)"

    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "pykatib\n"
    assert all(getattr(pykatib, name).__name__ == name for name in pykatib.__all__)


def test_options_become_fields():
    space = {
        "lr": Float(1e-4, numpy.float32(0.5), log=True),
        "n": Int(2, 8, step=2),
        "size": list(numpy.array([32, 64])),
    }

    spec = Experiment.build(
        ["python", "t.py", "-n", "${trialParameters.n}"],
        space,
        maximize="acc",
        goal=0.9,
        max_trials=numpy.int64(5),
        seed=3,
        early_stopping="medianstop",
        resumable=True,
        artifacts={"claimName": "models", "keepBest": 3},
        image="mine",
        resources={"nvidia.com/gpu": 1},
    ).manifest["spec"]

    assert [(p["parameterType"], p["feasibleSpace"]) for p in spec["parameters"]] == [
        ("double", {"min": "0.0001", "max": "0.5", "distribution": "logUniform"}),
        ("int", {"min": "2", "max": "8", "step": "2"}),
        ("discrete", {"list": ["32", "64"]}),
    ]
    assert (spec["objective"]["type"], spec["objective"]["goal"]) == ("maximize", 0.9)
    assert spec["maxTrialCount"] == 5 and spec["earlyStopping"]["algorithmName"] == "medianstop"
    assert spec["algorithm"]["algorithmSettings"] == [{"name": "random_state", "value": "3"}]
    assert spec["artifacts"] == {"claimName": "models", "keepBest": 3}
    assert spec["trialTemplate"]["resumable"] is True
    (trainer,) = spec["trialTemplate"]["trialSpec"]["spec"]["template"]["spec"]["containers"]
    assert trainer["command"][4:] == [
        "--lr=${trialParameters.lr}",
        "--size=${trialParameters.size}",
    ]
    assert (trainer["image"], trainer["resources"]) == ("mine", {"limits": {"nvidia.com/gpu": "1"}})


@pytest.mark.parametrize(
    ("values", "listed"),
    [
        (range(9, 0, -4), [9, 5, 1]),
        (numpy.linspace(0, 1, 3), [0.0, 0.5, 1.0]),
        (numpy.array([True, False]), [True, False]),
        (numpy.array(["1", "b"]), ["1", "b"]),
        (numpy.array([[64, 32], [8, 4]]), [[64, 32], [8, 4]]),
    ],
)
def test_a_range_or_an_array_is_its_list(values, listed):
    def manifest(given):
        space = {"x": given, "y": When("x", given[:1], given)}
        return Experiment.build(lambda x, y=0: x, space, minimize="loss").manifest

    assert manifest(values) == manifest(listed)


def test_objectives_keep_their_order_and_values_their_spelling():
    spec = Experiment.build(
        lambda x, y=0: x,
        CONDITIONAL,
        maximize="acc",
        minimize=["size", "time"],
        constraints={"memory": (None, 8), "acc": (0.5, None)},
        initial_trials=[{"x": None}, {"x": "None", "y": numpy.float64(0.5)}],
        warm_start="earlier",
    ).manifest["spec"]

    objective = Objective.model_validate(spec["objective"])
    assert [*objective.directions.items()] == [
        ("acc", "maximize"),
        ("size", "minimize"),
        ("time", "minimize"),
    ]
    assert [(c.min, c.max) for c in objective.constraints] == [(None, 8), (0.5, None)]
    assert set(map(objective.strategy, objective.metric_names)) == {"latest"}
    assert spec["parameters"][1]["when"] == {"parameter": "x", "values": ["'None'"]}
    points = [[a["value"] for a in t["parameterAssignments"]] for t in spec["initialTrials"]]
    assert points == [["None"], ["'None'", "0.5"]]
    assert spec["warmStart"] == {"experiments": ["earlier"]}


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"minimize": None}, "name the metric"),
        ({"maximize": 3}, "maximize must be a name or"),
        ({"constraints": {"size": 3}}, r"each metric's \(min, max\)"),
        ({"initial_trials": {"x": 1}}, "a list of dicts"),
        ({"warm_start": 3}, "earlier Runs or their names"),
        ({"space": {"x": When("y", "a", [1])}}, "a list of its values"),
        ({"space": CONDITIONAL, "trainer": lambda x, y: x}, "Give that argument a default"),
        ({"space": {"x": When("y", [1], When("z", [1], [1]))}}, "a When in a When"),
        (
            {"space": {"x": [1], "y": When("x", [1], [2])}, "trainer": ["train"]},
            "y: give When a default=",
        ),
        ({"space": {"x": ["3.10", None]}, "trainer": ["train"]}, "'3.10' would come back .* 3.1"),
        ({"n_trials": 3}, 'no option n_trials. Did you mean "max_trials"'),
        ({"space": {"x": (0, 1)}}, "Give Float"),
        ({"space": {"x": Float(2, 1)}}, "x: .* 2 is above max"),
        ({"space": {"x": Int(0, "9")}}, "'9' in .* is not a number"),
        ({"space": {"x": range(0, 10**30, 10)}}, r"10,000 values. Give Int\(0, 9+0, step=10\)"),
        ({"space": {"x": numpy.broadcast_to(1, 10**12)}}, "10,000 values. Give Float"),
        ({"space": {"x": numpy.array([1], "M8[ns]")}}, "not a plain value"),
        ({"artifacts": {"claim_name": "models"}}, 'Did you mean "claimName"'),
        ({"resumable": "no"}, "resumable must be True or False"),
        ({"space": {"x": []}}, "at least one value"),
        ({"space": {"x": [min, max]}}, "not a plain value"),
        ({"space": {"y": [1, 2]}}, "cannot be called with the space's parameters"),
        ({"trainer": 0.25}, "without calling it"),
        ({"algorithm": "randon"}, 'Did you mean "random"'),
        ({"max_trials": 0}, "maxTrialCount"),
        ({"name": "My Search"}, "my-search"),
        ({"name": 3}, "name must be text"),
        ({"metrics": 3}, "a list of names"),
        ({"env": {"TOKEN": None}}, "env holds None"),
        ({"trainer": ["python", None]}, "the command holds None"),
        ({"state": None}, "state must be a path"),
        ({"cluster": ""}, "context's name"),
        ({"cluster": "absent"}, "cannot load the Kubernetes configuration"),
    ],
)
def test_bad_input_starts_nothing(tmp_path, monkeypatch, changes, said):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "none"))

    with pytest.raises(pykatib.Error, match=said):
        pykatib.tune(**{"trainer": lambda x: x, "space": SPACE, "minimize": "loss"} | changes)
    assert list(tmp_path.iterdir()) == []


def test_advice_names_arguments_and_not_flags(tmp_path):
    search = Experiment.build(["true"], SPACE, minimize="loss")
    (tmp_path / "file").touch()
    with pytest.raises(pykatib.Error, match=r"Choose another with state=\.$"):
        search.run(state=tmp_path / "file")
    with pytest.raises(pykatib.Error, match=r"no runs.* with state=, .* with cluster=True\.$"):
        pykatib.get("search", state=tmp_path)

    pod = search.manifest["spec"]["trialTemplate"]["trialSpec"]["spec"]["template"]["spec"]
    pod["volumes"] = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
    pod["containers"][0]["volumeMounts"] = [{"name": "data", "mountPath": "/data"}]
    with pytest.raises(pykatib.Error, match=r'with mounts=\{"data": DIR\}'):
        search.run(state=tmp_path)


def test_mistake_in_a_file_has_its_line(tmp_path):
    path = tmp_path / "bowl.yaml"
    text = (ROOT / "examples/stdout/experiment.yaml").read_text()
    path.write_text(text.replace("type: minimize", "type: smallest"))

    with pytest.raises(pykatib.Error, match=r"bowl.yaml:13: error: spec.objective.type"):
        Experiment.load(path)


def test_copy_of_a_manifest_without_its_function_is_refused():
    built = Experiment.build(lambda x: x, SPACE, minimize="loss")

    with pytest.raises(pykatib.Error, match="calls a function, which is not in it"):
        Experiment(built.manifest).to_yaml()


def test_an_infinite_bound_is_no_limit():
    limits = {"a": (-numpy.inf, 0), "b": (0, numpy.inf)}

    spec = Experiment.build(["true"], SPACE, minimize="loss", constraints=limits).manifest["spec"]

    assert spec["objective"]["constraints"] == [
        {"metricName": "a", "max": 0},
        {"metricName": "b", "min": 0},
    ]


def test_advice_on_a_log_scale_names_the_argument():
    wide = Experiment.build(["true"], {"x": Float(1e-4, 1)}, minimize="loss")

    (warning,) = wide._check()

    assert "log=True" in str(warning)
    assert "log=True" not in str(check_experiment(wide.manifest).warnings[0])


@pytest.mark.parametrize(("generation", "expected"), [(1, True), (2, False)])
def test_waiting_is_over_if_room_in_the_budget_comes_only_from_deleted_trials(generation, expected):
    obj = Experiment.build(["true"], SPACE, minimize="loss", max_trials=3).manifest
    obj["metadata"]["generation"] = generation
    obj["status"] = {
        "conditions": condition("Succeeded", "ExperimentMaxTrialsReached"),
        "completionTime": END,
        "observedGeneration": 1,
        "trials": 2,
    }

    assert is_over(obj) == expected
