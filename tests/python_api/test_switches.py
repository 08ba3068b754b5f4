"""True and false, flags and folders as a command's values."""

import os
import sys
from pathlib import Path

import pytest
import yaml

import pykatib
from katib_api.validation import check_experiment
from katib_controller.experiment.checkpoints import check_folder_is_passed
from pykatib._client.documents import validate_files
from tests.scenarios.manifests import X, algorithm, batch_job, experiment

OPTIONS = """
import argparse
parser = argparse.ArgumentParser()
parser.add_argument("--augment", action="store_true")
parser.add_argument("--amp", action=argparse.BooleanOptionalAction)
parser.add_argument("-b", "--bn", type=bool, default=False)
parser.add_argument("--shuffle", type=lambda word: word == "True")
parser.add_argument("--sizes", type=int, nargs="+")
parser.add_argument("--lr", type=__import__("yaml").safe_load)
"""
TRAIN = """
from options import parser
a = parser.parse_args()
print("loss =", 1000 * a.augment + 100 * a.shuffle + sum(a.sizes) + a.lr * 1e5)
"""
COMMAND = ["python", "train.py"]


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    (tmp_path / "options.py").write_text(OPTIONS)
    (tmp_path / "train.py").write_text(TRAIN)
    monkeypatch.chdir(tmp_path)


def test_switches_lists_and_small_numbers_arrive():
    space = {
        "augment": ["--augment", ""],
        "shuffle": [True, False],
        "sizes": ["--sizes 1 2"],
        "lr": [0.00001],
    }
    command = [sys.executable, "train.py", "${trialParameters.sizes}"]

    run = pykatib.tune(command, space, minimize="loss", algorithm="grid", progress=False)

    assert sorted(round(trial.value) for trial in run.trials) == [4, 104, 1004, 1104]


@pytest.mark.parametrize(
    ("command", "space", "said"),
    [
        (
            COMMAND,
            {"augment": [True, False]},
            r'options.py:4 takes no value.*Switch\("--augment"\)',
        ),
        (COMMAND, {"amp": pykatib.Int(0, 1)}, "takes no value"),
        (COMMAND, {"bn": [True, False]}, r'type=bool.*Switch\("--bn=True"\)'),
        (["sh", "-c", f"python -m train -b {X}"], {"x": ["yes", "no"]}, "type=bool"),
        (["python", "/app/absent.py"], {"bn": [True, False]}, "is not here to look at"),
        ([*COMMAND, X], {"x": ["a cat"], "s": ["--amp", ""]}, "'a cat' would be split"),
    ],
)
def test_a_value_that_cannot_arrive_is_refused(command, space, said):
    with pytest.raises(pykatib.Error, match=said):
        pykatib.Experiment.build(command, space, minimize="loss")


@pytest.mark.parametrize(
    ("flag", "values", "is_valid"),
    [
        ("--bn", ["True", "False"], False),
        ("--augment", ["true", "false"], False),
        ("--shuffle", ["True", "False"], True),
        ("--bn", ["1", ""], True),
    ],
)
def test_a_file_is_held_against_the_script_beside_it(tmp_path, capsys, flag, values, is_valid):
    job = batch_job({"name": "main", "image": "a", "command": [*COMMAND, f"{flag}={X}"]})
    (tmp_path / "search.yaml").write_text(yaml.safe_dump(experiment(job, values)))

    assert validate_files([tmp_path / "search.yaml"]) == is_valid
    assert ("switch" in capsys.readouterr().err) != is_valid


PBT = {"suggestion_trial_dir": "/absent/ckpt/", "n_population": 5, "truncation_threshold": 0.2}


@pytest.mark.parametrize(
    ("word", "is_passed"),
    [
        ("--out=/absent/ckpt/last", True),
        ("--out=/absent", True),
        ("--out=/absent/logs", False),
        ("--out=/absent/ckpt2", False),
        ("--out=./absent/ckpt", False),
    ],
)
def test_pbt_needs_its_folder_in_the_command_on_this_machine(word, is_passed):
    job = batch_job({"name": "main", "image": "a", "command": [*COMMAND, word, X]})
    model = check_experiment(experiment(job, algorithm=algorithm("pbt", **PBT))).value

    assert bool(list(check_folder_is_passed(model))) != is_passed


def test_pbt_with_a_function_is_refused_until_it_is_handed_the_folder():
    def train(x):
        path = Path(os.environ["CHECKPOINTS"], "sum")
        total = x + (int(path.read_text()) if path.exists() else 0)
        path.write_text(str(total))
        return total

    options = {"algorithm": "pbt", "algorithm_settings": PBT, "max_trials": 6, "progress": False}
    with pytest.raises(pykatib.Error, match="not handed suggestion_trial_dir"):
        pykatib.tune(train, {"x": [1]}, minimize="loss", **options)

    run = pykatib.tune(
        train, {"x": [1]}, minimize="loss", env={"CHECKPOINTS": "/absent/ckpt"}, **options
    )

    assert [trial.value for trial in run.trials] == [1, 1, 1, 1, 1, 2]
