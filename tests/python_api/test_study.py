"""A Study in this process: asking, telling and reading, on a real state folder."""

import math
import pickle
import shutil
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import pytest

import pykatib
from pykatib import Float, Int, Study, Switch, When
from tests.waiting import wait_until

SPACE = {"x": Float(-5, 5)}


@pytest.fixture
def new(tmp_path):
    opened = []

    def new(space=SPACE, **options):
        aim = {} if "maximize" in options else {"minimize": "loss"}
        options = {**aim, "algorithm": "random", "name": "mine", "state": tmp_path, **options}
        opened.append(Study(space, **options))
        return opened[-1]

    yield new
    for study in opened:
        study.close()


def run(study, count):
    for _ in range(count):
        trial = study.ask()
        study.tell(trial, (trial.parameters["x"] - 1) ** 2)
    return study


def xs(study):
    return [trial.parameters["x"] for trial in study.trials]


def test_it_reads_like_a_run_and_is_always_current(new, tmp_path):
    study = new(max_trials=12)
    assert study.state == "Running"
    lowest = math.inf
    for number, trial in enumerate(study, 1):
        assert study.trials[-1].state == trial.state == "Running"
        told = study.tell(trial, {"loss": np.float64(trial.parameters["x"] ** 2), "val": {"f1": 1}})
        lowest = min(lowest, trial.parameters["x"] ** 2)
        assert (told.number, told.state, study.best.value) == (number, "Succeeded", lowest)

    assert study.best.metrics == {"loss": lowest, "val/f1": 1}
    assert (study.state, len(study.to_dataframe())) == ("Succeeded", 12)
    assert list(study.importance()) == ["x"]
    assert study.plot("history").data and study.best.name in study._repr_html_()
    assert pykatib.get("mine", state=tmp_path).trials == study.trials
    with pytest.raises(pykatib.NoMoreTrials, match="maxTrialCount of 12"):
        study.ask()


def test_a_seed_repeats_also_across_a_restart_and_the_model_learns(new):
    whole = run(new(algorithm="auto", seed=3, name="whole"), 12)
    run(new(algorithm="auto", seed=3), 7).ask()
    resumed = run(new(algorithm="auto", seed=3), 5)
    assert xs(resumed) == xs(whole)
    assert whole.best.value < 1e-3


def test_each_kind_of_result(new):
    study = new()
    try:
        raise ValueError("out of memory \udcff")
    except ValueError as error:
        failed = study.tell(study.ask(), error)
    assert (failed.state, failed.message[:25]) == ("Failed", "ValueError: out of memory")
    assert "Traceback" in study.logs(failed)
    assert study.tell(study.ask(), None).state == "Failed"
    diverged = study.tell(study.ask(), math.nan)
    assert (diverged.state, diverged.value) == ("MetricsUnavailable", None)
    with pytest.warns(UserWarning, match='gave no result.*"loss"'):
        study.tell(study.ask(), {"lost": 1})

    trial = study.ask()
    for result in ("0.5", (1, 2), {"loss": [1]}):
        with pytest.raises(pykatib.Error, match="must be one number"):
            study.tell(trial, result)
    with pytest.raises(pykatib.Error, match="has reported nothing"):
        study.tell(trial)
    assert study.tell(np.int64(trial.number), 0).value == study.best.value == 0

    for wrong, why in [
        (trial, "already ended as Succeeded"),
        (new(name="other").ask(), "is no trial of mine"),
        (0, "They count from 1"),
        (6, "no trial with the number 6"),
        (0.5, "is no trial"),
    ]:
        with pytest.raises(pykatib.Error, match=why):
            study.tell(wrong, -1)
    assert study.best == study.trials[-1]


def test_a_training_loss_is_not_ranked_with_a_validation_loss(new):
    study = new()
    study.tell(study.ask(), {"train_loss": 0.01})
    study.tell(study.ask(), {"train_loss": 0.02, "val_loss": 0.5})
    assert (study.best.value, study.trials[0].value) == (0.5, None)


def test_threads_share_a_grid_and_tell_in_any_order(new):
    study = new({"x": Int(1, 20), "y": ["a", "b"]}, algorithm="grid")
    held = [study.ask(), study.ask()]

    def work(_):
        for trial in study:
            study.tell(trial, trial.parameters["x"])
            assert study.best.value <= trial.parameters["x"]

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    assert study.state == "Running"
    with pytest.raises(pykatib.NoMoreTrials, match="once all are told"):
        study.ask()
    for trial in reversed(held):
        study.tell(pickle.loads(pickle.dumps(trial)), trial.parameters["x"])
    assert len({tuple(t.parameters.values()) for t in study.trials}) == len(study.trials) == 40
    assert (study.state, study.best.value) == ("Succeeded", 1)
    assert new({"x": Int(1, 20), "y": ["a", "b"]}, algorithm="grid").message == study.message


def test_several_objectives_in_a_nested_and_conditional_space(new):
    space = {
        "optimizer": ["adam", "sgd"],
        "momentum": When("optimizer", ["sgd"], Float(0.5, 1), default=0),
        "model": {"sizes": [[8], [8, 4]], "bias": Switch(), "classes": 10},
    }
    first = {"optimizer": "adam", "model": {"sizes": [8, 4], "bias": True, "classes": 10}}
    options = {"maximize": "accuracy", "minimize": "ms", "constraints": {"gb": (None, 16)}}
    study = new(space, initial_trials=[first], **options)
    trial = study.ask()
    assert trial.parameters == {**first, "momentum": 0}
    study.tell(trial, {"accuracy": 0.9, "ms": 5, "gb": 1})
    for accuracy, ms, gb in [(0.8, 2, 1), (0.7, 3, 1), (0.99, 1, 17)]:
        study.tell(study.ask(), {"accuracy": accuracy, "ms": ms, "gb": gb})
    assert [trial.number for trial in study.front] == [1, 2]
    with pytest.raises(pykatib.Error, match="classes cannot be changed from 10 to 100"):
        new({**space, "model": {**space["model"], "classes": 100}}, **options)
    widened = new({**space, "model": {**space["model"], "classes": [5, 20]}}, **options)
    assert widened.trials[0].parameters == first


def test_each_limit_ends_it_and_raising_it_goes_on(new):
    study = new(goal=1, max_failed_trials=1)
    study.tell(study.ask(), RuntimeError("bug"))
    with pytest.raises(pykatib.ExperimentFailed, match="bug"):
        list(study)

    study = new(goal=1)
    late, good = study.ask(), study.ask()
    study.tell(good, 0.5)
    assert (list(study), study.state) == ([], "Succeeded")
    assert study.tell(late, 0.25) == study.best

    study = new()
    given_up = study.ask()
    assert study.stop().trials[-1].state == "Killed"
    assert list(study) == []
    assert new().state == "Running"
    with pytest.raises(pykatib.Error, match="taken over"):
        study.tell(given_up, 0)


def test_a_result_still_counts_after_the_time_is_up(new, monkeypatch):
    study = new(max_seconds=3600)
    trial = study.ask()
    later = datetime.now(UTC) + timedelta(hours=2)
    monkeypatch.setattr("pykatib._local.study.session._now", lambda: later)
    assert list(study) == [] and "is up" in study.message
    assert (study.tell(trial, 1).state, study.state) == ("Succeeded", "Succeeded")


def test_an_untold_trial_is_given_again_but_not_for_ever(new):
    first = new().ask()
    for _ in range(3):
        assert new().ask().name == first.name
    study = new()
    assert study.ask().number == 2
    assert study.trials[0].state == "Failed" and "never told" in study.trials[0].message


def test_an_edited_space_keeps_the_history(new):
    earlier = run(new({"x": Int(0, 3)}, algorithm="grid"), 4)
    assert earlier.state == "Succeeded"
    space = {"x": Int(0, 4), "amp": Switch(default=False)}
    study = new(space, algorithm="grid", initial_trials=[{"x": 4, "amp": True}])
    assert study.best.parameters == {"x": 1, "amp": False}
    assert study.ask().parameters == {"x": 4, "amp": True}

    study = new({**space, "x": Int(0, 3)}, algorithm="grid")
    assert study.trials[-1].state == "Killed"
    assert sorted((t.parameters["x"], t.parameters["amp"]) for t in study) == [
        (x, True) for x in range(4)
    ]
    with pytest.raises(pykatib.Error, match=r"(?s)cannot go on.*objective"):
        new(space, maximize="loss")


def test_a_warm_start_tries_the_earlier_best_first(new):
    earlier = run(new(name="earlier"), 10)
    study = new(algorithm="auto", warm_start=earlier)
    assert study.ask().parameters == earlier.best.parameters
    table = pd.DataFrame({"x": [-3, 2, 4], "loss": [9, 0.1, 5]})
    assert new(algorithm="auto", warm_start=table, name="next").ask().parameters == {"x": 2}


def test_a_trial_that_falls_behind_is_stopped_also_after_a_restart(new):
    settings = {"min_trials_required": 2, "start_step": 2}
    options = {"early_stopping": "medianstop", "early_stopping_settings": settings}

    def train(study, losses):
        trial = study.ask()
        for step, loss in enumerate(losses):
            study.report(trial, loss, step=10 * step)
            if study.should_stop(trial):
                break
        return study.tell(trial)

    study = new(**options)
    assert [train(study, [5, 3, 2 + n]).value for n in range(2)] == [2, 3]
    study = new(**options)
    stopped = train(study, [9, 8, 0])
    assert (stopped.state, stopped.partial) == ("EarlyStopped", True)
    assert [point[:2] for point in stopped.curve()] == [(0, 9), (10, 8)]
    assert train(study, [5, 2, 1]) == study.best


def test_auto_stops_a_hopeless_trial_and_not_a_leading_one_also_after_a_restart(new):
    def train(study, level):
        trial = study.ask()
        for epoch in range(1, 17):
            study.report(trial, level + 1 / epoch)
            if study.should_stop(trial):
                break
        return study.tell(trial)

    options = {"algorithm": "auto", "early_stopping": "auto", "seed": 0}
    study = new(**options)
    assert [train(study, level).state for level in (3, 2, 1)] == ["Succeeded"] * 3
    study = new(**options)

    stopped = train(study, 50)

    assert (stopped.state, stopped.partial) == ("EarlyStopped", True)
    assert len(stopped.curve()) <= 8
    assert train(study, 0) == study.best


def test_a_best_that_may_be_luck_still_equals_its_trial(new):
    study = new({"x": [1, 2]}, initial_trials=[{"x": 1}, {"x": 1}, {"x": 2}], allow_duplicates=True)

    told = [study.tell(study.ask(), loss) for loss in (2, 1.1, 1)]

    assert "matter of luck" in study.best.message
    assert study.best == told[-1]


def test_hyperband_says_when_it_waits_for_open_trials(new):
    settings = {"resource_name": "epochs", "r_l": 3}
    study = new({**SPACE, "epochs": Int(1, 3)}, algorithm="hyperband", algorithm_settings=settings)
    opened = [study.ask() for _ in range(5)]
    with pytest.raises(pykatib.Error, match="Tell those first"):
        study.ask()
    for trial in opened:
        study.tell(trial, trial.number)
    assert study.ask().parameters == {**opened[0].parameters, "epochs": 3}


@pytest.mark.parametrize(
    ("options", "why"),
    [
        ({"parallel_trials": 2}, "an option of tune"),
        ({"max_trails": 2}, "max_trials"),
        ({"algorithm": "pbt"}, "copies checkpoints"),
        ({"algorithm": "tep"}, "tpe"),
        ({"name": "My Study"}, "metadata.name"),
    ],
)
def test_bad_options_are_refused_before_anything_is_stored(new, tmp_path, options, why):
    with pytest.raises(pykatib.Error, match=why):
        new(**options)
    assert not list(tmp_path.iterdir())


def test_it_ends_when_it_is_closed_or_dropped(new, tmp_path):
    with run(new(), 1) as study:
        pass
    assert (study.state, len(study.refresh().trials)) == ("Succeeded", 1)
    with pytest.raises(pykatib.Error, match="is closed"):
        study.ask()
    name = run(Study(SPACE, minimize="loss", max_trials=2, state=tmp_path), 1).name
    wait_until(lambda: pykatib.get(name, state=tmp_path).state == "Interrupted")


def test_a_tell_is_not_lost_after_this_process_has_copied_the_folder(new, tmp_path):
    def count_elsewhere():
        query = "SELECT count(*) FROM objects WHERE kind = 'Trial'"
        program = f"""import sqlite3, sys
db = sqlite3.connect(sys.argv[1]); print(*db.execute({query!r}).fetchone()); db.close()"""
        return int(subprocess.check_output([sys.executable, "-c", program, state / "objects.db"]))

    study = run(new(state=(state := tmp_path / "state")), 1)
    shutil.copytree(state, tmp_path / "backup")
    assert count_elsewhere() == 1
    run(study, 2)
    assert count_elsewhere() == 3


def test_models_in_several_threads_leave_the_warning_filters_alone(new):
    studies, filters = [new(algorithm="tpe", name=name) for name in "ab"], [*warnings.filters]
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(run, studies, [20, 20]))
    assert warnings.filters == filters


def test_a_tell_is_not_lost_in_a_deleted_folder(new, tmp_path):
    study = new(state=tmp_path / "state")
    trial = study.ask()
    shutil.rmtree(tmp_path / "state")
    with pytest.raises(pykatib.Error, match="moved or deleted"):
        study.tell(trial, 1)
