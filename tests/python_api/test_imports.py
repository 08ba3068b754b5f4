"""A warm start from an Optuna study, a DataFrame, a CSV file or another place's Run."""

import warnings

import optuna
import pandas
import pytest
import yaml
from optuna.trial import TrialState

import pykatib
from katib_api.prior_trials.csv_text import read_csv
from katib_api.prior_trials.tables import MAX_ROWS, from_table
from katib_api.validation import check_experiment
from pykatib import Float, Int, When

TRAIN = ["train"]
SPACE = {"x": Float(0, 100)}
MIXED = {
    "opt": ["adam", "-sgd"],
    "momentum": When("opt", ["-sgd"], Float(0, 1), default=0),
    "depth": [None, 8],
    "amp": [True, False],
}


def imported(source, space=SPACE, **options):
    """Return the trials that the controller reads from `to_yaml()`, and the warnings."""
    options = options or {"minimize": "loss"}
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        text = pykatib.Experiment.build(TRAIN, space, warm_start=source, **options).to_yaml()
    config_map, manifest = yaml.safe_load_all(text)
    spec = check_experiment(manifest).value.spec
    assert spec.warm_start.imports[0].config_map_name == config_map["metadata"]["name"]
    prior = from_table("", read_csv(config_map["data"]["trials.csv"], spec), spec, 1000)
    trials = [{**trial.assignments, **trial.values} for trial in prior.trials]
    return trials, " ".join(str(w.message) for w in caught if "warm_start" in str(w.message))


def study_of(*values, directions=("minimize",), names=None):
    """A study whose trial number N has x = N."""
    study = optuna.create_study(directions=directions)
    if names:
        with warnings.catch_warnings(action="ignore"):
            study.set_metric_names(names)
    for x, value in enumerate(values):
        study.enqueue_trial({"x": x})
        trial = study.ask()
        trial.suggest_int("x", 0, 100)
        trial.set_user_attr("size", 10 * x)
        study.tell(trial, value)
    return study


@pytest.fixture(scope="module")
def mixed_study():
    study = optuna.create_study()
    points = [
        ({"opt": "adam", "depth": None, "amp": True}, 2, TrialState.COMPLETE),
        ({"opt": "-sgd", "momentum": 0.5, "depth": 8, "amp": False}, 3, TrialState.COMPLETE),
        ({"opt": "adam", "depth": 8, "amp": True}, 1, TrialState.PRUNED),
        ({"opt": "adam", "depth": 8, "amp": False}, 0, TrialState.FAIL),
    ]
    for point, loss, state in points:
        study.enqueue_trial(point)
        trial = study.ask()
        for name in ("opt", "depth", "amp"):
            trial.suggest_categorical(name, MIXED[name])
        if "momentum" in point:
            trial.suggest_float("momentum", 0, 1)
        trial.report(loss, 0)
        study.tell(trial, loss if state is TrialState.COMPLETE else None, state)
    study.ask()
    return study


EXPORTED = """\
trial,number,state,partial,loss,opt,momentum,depth,amp,message
a,1,Succeeded,false,2,adam,,None,True,
b,2,Succeeded,false,3,'-sgd,0.5,8,False,"Two
lines, and a comma"
c,3,EarlyStopped,true,1,adam,,8,True,
d,4,Failed,,0,adam,,8,False,
e,5,Running,,0,adam,,8,False,
"""
FROM_A_SPREADSHEET = """\
Results of March
State ;Loss;Opt;Momentum;Depth;AMP;;

Succeeded;2,0;Adam ;;;TRUE;;
Succeeded;3,00E+00;-sgd;0,5;8,0;FALSE;;
EarlyStopped;1;adam;N/A;8;TRUE;;
;;;;;;;
Total;6;;0,5;16;;;
"""


@pytest.mark.parametrize("form", ["study", "frame", "levels", "optuna", "ours", "spreadsheet"])
def test_every_form_gives_the_same_trials(mixed_study, tmp_path, form):
    path = tmp_path / "trials.csv"
    texts = {"ours": EXPORTED, "spreadsheet": FROM_A_SPREADSHEET}
    text = texts.get(form) or mixed_study.trials_dataframe().to_csv()
    path.write_text(text, encoding="utf-8-sig", newline="\r\n")
    given = {
        "study": mixed_study,
        "frame": mixed_study.trials_dataframe(),
        "levels": mixed_study.trials_dataframe(multi_index=True),
    }

    (first, second, pruned), said = imported(given.get(form, str(path)), MIXED)

    assert first == {"opt": "adam", "depth": "None", "amp": "True", "loss": 2}
    assert second == {"opt": "-sgd", "momentum": "0.5", "depth": "8", "amp": "False", "loss": 3}
    assert pruned["loss"] > 3, "a partial result never looks best"
    # Only a table of Optuna's has lost its direction.
    assert ("to minimize, so its best is 2" in said) == (form in ("frame", "levels", "optuna"))
    assert bool(said) == (form in ("frame", "levels", "optuna"))


def test_ray_tunes_columns_and_nested_names():
    columns = {"loss": [1.0], "x": [99], "config/x": [5], "config/net/sizes": [(8, 8)]}
    space = SPACE | {"net": {"sizes": [[8, 8], [4]]}, "new": Int(1, 2)}

    trials, said = imported(pandas.DataFrame(columns), space)

    assert trials == [{"x": "5", "net.sizes": "[8, 8]", "loss": 1}]
    assert 'no column for "new"' in said


@pytest.mark.parametrize(
    "columns",
    [
        {"config/x": [5], "value_loss": [30], "Loss": [2]},
        {"params_x": [5], "value_loss": [2], "user_attrs_loss": [30]},
    ],
)
def test_value_loss_is_the_loss_only_in_a_table_of_optunas(columns):
    assert imported(pandas.DataFrame(columns)) == ([{"x": "5", "loss": 2}], "")


@pytest.mark.parametrize(
    ("whole", "cut_short"),
    [("finished", "stopped"), ("finished", "cancelled"), ("fertig", "pruned")],
)
def test_a_run_that_was_cut_short_never_looks_best(whole, cut_short):
    frame = pandas.DataFrame(
        {"x": [1, 2, 3], "loss": [2, 3, 1], "state": [whole, whole, cut_short]}
    )

    trials, said = imported(frame)

    first, second, third = (trial["loss"] for trial in trials)
    assert (first, second) == (2, 3) and third > 2
    assert ('unknown state "cancelled", first in row 2' in said) == (cut_short == "cancelled")


def test_a_choice_that_has_become_a_range_keeps_its_numbers():
    frame = pandas.DataFrame({"x": ["log2", 0.5], "loss": [1, 2]})

    assert imported(frame)[0] == [{"x": "0.5", "loss": 2}]


TWO = {"minimize": "time", "maximize": "acc"}


@pytest.mark.parametrize(
    ("study", "options", "values", "said"),
    [
        ({}, {"minimize": "loss"}, {"loss": 2}, ""),
        ({}, {"maximize": "acc"}, {"acc": -2}, "negated, and its best stay the best"),
        ({"names": ["err"]}, {"minimize": "loss"}, {"loss": 2}, '"err" as "loss"'),
        ({"names": ["acc"]}, {"maximize": "acc"}, {"acc": 2}, "worst trials count as its best"),
        ({}, {"minimize": "t", "constraints": {"size": (0, 5)}}, {"t": 2, "size": 0}, ""),
        ({"directions": ["maximize", "minimize"]}, TWO, {"acc": 2, "time": 3}, '[1] as "time"'),
        (
            {"directions": ["minimize"] * 2, "names": ["time", "loss"]},
            {"minimize": ["loss", "time"]},
            {"time": 2, "loss": 3},
            "",
        ),
    ],
)
def test_a_studys_objectives_are_matched_with_ours(study, options, values, said):
    result = [2, 3][: len(study.get("directions", "1"))]

    trials, warned = imported(study_of(result, **study), **options)

    assert trials == [{"x": "0", **values}]
    assert said in warned and bool(said) == bool(warned)


@pytest.mark.parametrize(
    ("given", "said"),
    [
        (lambda: "y,loss\n1,2", r'no column for any parameter \("x"\).*which are: "y", "loss"'),
        (lambda: "x,val_loss\n1,2", 'no column for the objective "loss". If that is "val_loss"'),
        (lambda: "x,values_0,values_1\n1,2,3", "give the study itself"),
        (lambda: "x,loss,loss\n1,2,3", '2 columns called "loss"'),
        (lambda: "x,loss\n1,nan\n2,", "no finished trial"),
        (lambda: "x,loss\n1,2\n1,85%", '"85%" under "loss" in line 3'),
        (lambda: "x,loss\n1,0,5", "3 cells in line 2"),
        (lambda: 'x,loss,note\n1,2,"open\n3,4,', "not valid CSV from line 2"),
        (lambda: "\n", "is empty"),
        (lambda: "x,loss\n" + " " * 2**25, "larger than 32 MiB"),
        (lambda: pandas.DataFrame({"x": range(MAX_ROWS + 1), "loss": 1}), "more than 100,000"),
        (lambda: study_of([1, 2], directions=["minimize"] * 2), "set_metric_names"),
        (lambda: "x,loss\n" + "1,2\n" * (MAX_ROWS + 1), "more than 100,000 rows"),
        (lambda: "x,loss" + "," * 10_000, "more than 10,000 columns"),
        (study_of, "no completed trial"),
    ],
)
def test_a_history_that_teaches_nothing_is_refused_before_anything_starts(tmp_path, given, said):
    source = given()
    if isinstance(source, str):
        (tmp_path / "t.csv").write_text(source)
        source = tmp_path / "t.csv"

    with pytest.raises(pykatib.Error, match=said):
        pykatib.tune(TRAIN, SPACE, minimize="loss", warm_start=source, state=tmp_path / "state")
    assert not (tmp_path / "state").exists()


def test_a_big_table_is_cut_to_fit_and_keeps_its_best():
    texts = [f"{n}-{'long' * 500}" for n in range(3)]
    frame = pandas.DataFrame({"x": 1, "text": texts * 500, "loss": range(1500, 0, -1)})

    trials, _ = imported(frame, SPACE | {"text": texts})

    assert 300 < len(trials) < 450 and trials[-1]["loss"] == 1


def test_an_import_steers_the_search(tmp_path):
    def search(name, state, max_trials=3, **options):
        options |= {"minimize": "loss", "parallel_trials": 1, "seed": 1, "progress": False}
        command = ["sh", "-c", "echo loss=$(( ($0 - 730) * ($0 - 730) ))", "${trialParameters.x}"]
        space = {"x": Int(0, 1000)}
        return pykatib.tune(
            command, space, name=name, state=tmp_path / state, max_trials=max_trials, **options
        )

    def distances(run):
        return sorted(abs(trial.parameters["x"] - 730) for trial in run.trials)

    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.RandomSampler(0))
    study.optimize(lambda trial: -abs(trial.suggest_int("x", 0, 1000) - 730), 100)

    cold = search("cold", "a")
    with pytest.warns(UserWarning, match="negated"):
        warm = search("warm", "a", warm_start=study)
    # Under the same name, in another state folder.
    moved = search("warm", "b", max_trials=1, warm_start=warm)

    assert warm.trials[0].parameters == study.best_params
    assert distances(warm)[0] <= 10 < distances(cold)[0]
    assert moved.best.parameters == warm.best.parameters
    assert imported(warm.to_dataframe(), {"x": Int(0, 1000)})[0] == [
        {"x": str(trial.parameters["x"]), "loss": trial.value} for trial in warm.trials
    ]


def test_a_study_learns_from_a_table_and_teaches_another(tmp_path):
    frame = pandas.DataFrame({"x": [10, 42, 90], "loss": [3, 1, 2]})

    with pykatib.Study(SPACE, minimize="loss", warm_start=frame, state=tmp_path) as study:
        study.tell(study.ask(), 0.5)

        assert imported(study)[0] == [{"x": "42.0", "loss": 0.5}]
