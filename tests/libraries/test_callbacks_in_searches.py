"""The callbacks as a user meets them: in a search, in an image, and outside any trial."""

import itertools
import json
import pickle
import re
import shutil
import subprocess
import sys
import sysconfig
from types import SimpleNamespace

import lightgbm as lgb
import pytest

import pykatib
from katib_api.jobs.pod_layout import CHECKPOINT_GRACE_VARIABLE
from katib_api.results.columns import columns_of
from pykatib._in_trial.callbacks import fit as fits
from pykatib._in_trial.callbacks.fit import is_first_replica
from tests.cli.conftest import katib  # noqa: F401
from tests.libraries.conftest import TRAINERS
from tests.libraries.trainers.noisy_data import log_loss, x_train, x_valid, y_train, y_valid
from tests.python_api import conftest as python_api
from tests.python_api.conftest import defined, trial  # noqa: F401
from tests.scenarios.manifests import experiment

TRAIN = """
import lightgbm as lgb, pykatib
from noisy_data import *

def train(rate, rounds):
    params = {"objective": "binary", "learning_rate": rate, "num_threads": 1, "verbose": -1}
    data = [lgb.Dataset(x_train, y_train), lgb.Dataset(x_valid, y_valid)]
    callbacks = [lgb.log_evaluation(), lgb.early_stopping(3)]
    callbacks.append(pykatib.callbacks.LightGBM(checkpoint=True))
    lgb.train(params, data[0], rounds, data, callbacks=callbacks)
"""


@pytest.mark.parametrize(
    "trainer", ["train", "[sys.executable, 'script.py']"], ids=["function", "script"]
)
def test_hyperband_scores_the_model_that_it_keeps(katib, trainer):  # noqa: F811
    shutil.copy(TRAINERS / "noisy_data.py", katib.folder)
    call = "import sys; train(*(eval(word.partition('=')[2]) for word in sys.argv[1:]))"
    (katib.folder / "script.py").write_text(f"{TRAIN}\n{call}")
    search = f"""{TRAIN}
import json, sys
run = pykatib.tune(
    {trainer}, dict(rate=[0.3, 0.6], rounds=pykatib.Int(3, 6)), minimize="binary_logloss",
    algorithm="hyperband", algorithm_settings=dict(resource_name="rounds", r_l=6, eta=2),
    max_trials=3, resumable=True, artifacts=dict(keepBest=1),
)
best = run.best
assert "after step 3" in run.logs(best)
points = [(point.step, point.value) for point in best.curve()]
print(json.dumps([best.value, points, str(best.files())]))
"""
    (katib.folder / "search.py").write_text(search)

    output = katib.finish(katib.start_program([sys.executable, "search.py"]), 0).stdout

    value, points, folder = json.loads(output.splitlines()[-1])
    model = lgb.Booster(model_file=f"{folder}/model.txt")
    assert value == pytest.approx(log_loss(model.predict(x_valid)), rel=1e-12)
    assert points[model.current_iteration() - 1] == [model.current_iteration(), value]


def test_a_manifest_scores_the_model_that_it_keeps(katib):  # noqa: F811
    shutil.copy(TRAINERS / "noisy_data.py", katib.folder)
    overfitting = TRAIN.replace(", lgb.early_stopping(3)", "")
    (katib.folder / "script.py").write_text(f"{overfitting}\ntrain(0.6, 30)")
    objective = {"type": "minimize", "objectiveMetricName": "binary_logloss"}
    katib("run", katib.write(experiment(f"{sys.executable} script.py $1", objective=objective)))

    katib("best", "search", "--files", "best")

    ended = json.loads(katib("get", "search", "-o", "json").stdout)["items"][0]
    best = ended["status"]["currentOptimalTrial"]
    loss = log_loss(lgb.Booster(model_file=katib.folder / "best/model.txt").predict(x_valid))
    assert float(best["objectiveValue"]) == pytest.approx(loss, rel=1e-12)
    assert float(best["observation"]["metrics"][0]["min"]) < loss - 0.1
    assert columns_of(ended, [])[0].strategy == "latest"


@pytest.mark.parametrize(
    ("above", "inside", "callback"),
    [
        ("import pykatib", "", "pykatib.callbacks.LightGBM()"),
        ("from pykatib.callbacks import LightGBM", "", "LightGBM()"),
        ("from pykatib import callbacks", "", "callbacks.LightGBM()"),
        ("import pykatib; made = pykatib.callbacks.LightGBM()", "", "made"),
        ("", "from pykatib.callbacks import LightGBM", "LightGBM()"),
    ],
)
def test_the_image_needs_no_pykatib(trial, above, inside, callback, monkeypatch, tmp_path):  # noqa: F811
    # It finds the libraries, but reads none of the .pth files by which pykatib is installed.
    python = tmp_path / "python"
    packages = sysconfig.get_path("purelib")
    python.write_text(f'#!/bin/sh\nshift; PYTHONPATH={packages} exec {sys.executable} -P "$@"')
    python.chmod(0o755)
    monkeypatch.setattr(python_api, "PYTHON", python)
    source = f"""
        from pykatib import trial_dir
        {above}
        def train(x):
            import importlib.util, lightgbm, numpy
            {inside}
            assert not importlib.util.find_spec("katib_api")
            trial_dir().rmdir()
            data = lightgbm.Dataset(numpy.ones((2, 1)), [0, 2])
            lightgbm.train({{}}, data, 1, [data], callbacks=[{callback}])
            return 0
    """

    assert trial(defined(source)).reports == [{"step": 1, "train/l2": 1}, {"loss": 0}]


def fit(rate, **options):
    data = lgb.Dataset(x_train, y_train)
    callbacks = [pykatib.callbacks.LightGBM(**{"checkpoint": True, **options})]
    params = {"learning_rate": rate, "num_threads": 1, "verbose": -1}
    return lgb.train(params, data, 3, [lgb.Dataset(x_valid, y_valid)], callbacks=callbacks)


def test_outside_a_trial_each_training_is_new_and_leaves_its_model(monkeypatch):
    monkeypatch.delenv("KATIB_TRIAL_DIR", raising=False)
    fit(0.1)

    second = fit(0.5)

    assert second.model_to_string() == fit(0.5, checkpoint=False).model_to_string()
    assert [path.name for path in pykatib.trial_dir().iterdir()] == ["model.txt"]
    kept = lgb.Booster(model_file=pykatib.trial_dir() / "model.txt")
    assert list(kept.predict(x_valid)) == list(second.predict(x_valid))
    shutil.rmtree(pykatib.trial_dir())


def test_a_second_training_in_a_trial_does_not_resume_the_first(monkeypatch, tmp_path, capfd):
    monkeypatch.setenv("KATIB_TRIAL_DIR", str(tmp_path))
    (tmp_path / "folds").mkdir()
    (tmp_path / "folds/checkpoint.zip").write_text("cut")

    fit(0.1, checkpoint="folds")
    second = fit(0.5, checkpoint="folds")

    assert "is damaged" in capfd.readouterr().out
    assert second.model_to_string() == fit(0.5, checkpoint=False).model_to_string()
    assert (tmp_path / "folds/model.txt").exists()
    assert (tmp_path / "folds/fit-2/model.txt").exists()


@pytest.mark.parametrize("obstacle", ["dart", "init_score", "raw data"])
def test_lightgbm_starts_over_where_it_cannot_go_on(obstacle, monkeypatch, tmp_path, capfd):
    def predictions(rounds, checkpoint):
        data = lgb.Dataset(
            x_train, y_train, init_score=y_train if obstacle == "init_score" else None
        )
        data = data.construct() if obstacle == "raw data" else data
        params = {"boosting": "dart" if obstacle == "dart" else "gbdt", "num_threads": 1}
        callbacks = [pykatib.callbacks.LightGBM(checkpoint=checkpoint)]
        return list(lgb.train(params, data, rounds, callbacks=callbacks).predict(x_valid))

    monkeypatch.setenv("KATIB_TRIAL_DIR", str(tmp_path))
    parent, child = (f"{who}-{obstacle[:3]}" for who in ("parent", "child"))
    predictions(3, parent)
    shutil.copytree(tmp_path / parent, tmp_path / child)

    assert predictions(6, child) == predictions(6, False)
    assert re.search(f"starts over, because .*{obstacle}", capfd.readouterr().out)


def test_fast_rounds_are_not_each_saved(monkeypatch, tmp_path):
    monkeypatch.setenv("KATIB_TRIAL_DIR", str(tmp_path))
    saved = []
    monkeypatch.setattr(pickle, "dump", lambda state, _: saved.append(state["step"]))

    fit(0.1, checkpoint="rare", checkpoint_seconds=1000)

    assert saved == [1, 3]


def test_trial_that_may_be_paused_saves_each_slow_round(monkeypatch, tmp_path):
    monkeypatch.setenv("KATIB_TRIAL_DIR", str(tmp_path))
    monkeypatch.setenv(CHECKPOINT_GRACE_VARIABLE, "15")
    saved = []
    monkeypatch.setattr(pickle, "dump", lambda state, _: saved.append(state["step"]))
    # Each round takes a second, and saving no time.
    monkeypatch.setattr(fits, "time", SimpleNamespace(monotonic=lambda: next(clock) // 3))
    clock = itertools.count()

    fit(0.1, checkpoint="paused")

    assert saved == [1, 2, 3]


@pytest.mark.parametrize(
    "options", [{"checkpoint": "../up"}, {"checkpoint": 5}, {"checkpoint_seconds": "10"}]
)
def test_a_bad_argument_is_named(options):
    with pytest.raises(ValueError, match=f"{next(iter(options))} is .* Give "):
        pykatib.callbacks.LightGBM(**options)


@pytest.mark.parametrize("name", pykatib.callbacks.__all__)
def test_a_library_is_needed_only_once_it_is_named(name):
    program = f"import pykatib.callbacks; print('imported'); pykatib.callbacks.{name}"

    ended = subprocess.run(
        [sys.executable, "-S", "-c", program],
        cwd=TRAINERS.parents[2],
        capture_output=True,
        text=True,
    )

    assert ended.stdout == "imported\n"
    assert f"pykatib.callbacks.{name} needs {name.lower()}. Run `pip install" in ended.stderr


@pytest.mark.parametrize(
    ("types", "task", "expected"),
    [
        (["worker"], ("worker", 0), True),
        (["worker"], ("worker", 1), False),
        (["chief", "worker"], ("worker", 0), False),
        (["chief", "worker"], ("chief", 0), True),
    ],
)
def test_the_chief_of_a_tfjob_reports(types, task, expected, monkeypatch):
    config = {"cluster": dict.fromkeys(types, ()), "task": {"type": task[0], "index": task[1]}}
    monkeypatch.setenv("TF_CONFIG", json.dumps(config))

    assert is_first_replica() is expected
