"""`katib init` and `katib run` on unchanged scripts name the trial that the library would.

LightGBM is in `.venv`. The others run if KATIB_TEST_LIBRARIES_PYTHON names a Python that has them.
"""

import csv
import json
import os
import shutil
import sys
from pathlib import Path

import pytest
import yaml

from tests.cli.conftest import katib  # noqa: F401

SCRIPTS = Path(__file__).parent / "scripts"
WITH_ALL = os.environ.get("KATIB_TEST_LIBRARIES_PYTHON")


def in_json(pattern, curve):
    return lambda folder: curve(json.loads(next(folder.glob(pattern)).read_text()))


def in_csv(pattern, column):
    def read(folder):
        rows = csv.DictReader(next(folder.glob(pattern)).read_text().splitlines())
        return [float(row[column]) for row in rows if row[column]]

    return read


def eval_losses(state):
    return [entry["eval_loss"] for entry in state["log_history"] if "eval_loss" in entry]


# The command, the objective, the library's record, and half of the last digit that it prints.
LIBRARIES = {
    "lightgbm": (
        "lightgbm_train.py --lr 0.2 --num-leaves 31",
        "--maximize=auc",
        in_json("evals_result.json", lambda record: record["valid"]["auc"]),
        5e-7,
    ),
    "xgboost": (
        "xgboost_train.py --lr 0.3 --max-depth 6 --rounds 300",
        "--minimize=logloss",
        in_json("evals_result.json", lambda record: record["eval"]["logloss"]),
        5e-6,
    ),
    "catboost": (
        "catboost_fit.py --lr 0.4 --depth 4 --iterations 400",
        "--minimize=test",
        in_json(
            "catboost_info/catboost_training.json",
            lambda record: [one["test"][0] for one in record["iterations"]],
        ),
        5e-8,
    ),
    "keras": (
        "keras_fit.py --lr 0.002 --hidden 128 --epochs 15",
        "--minimize=val_loss",
        in_csv("history.csv", "val_loss"),
        5e-5,
    ),
    "lightning": (
        "lightning_fit.py --lr 0.01 --hidden 128 --epochs 25",
        "--minimize=val_loss",
        in_csv("lightning_logs/*/metrics.csv", "val_loss"),
        5e-4,
    ),
    "transformers": (
        "transformers_trainer.py --lr 0.003 --epochs 9",
        "--minimize=eval_loss",
        in_json("output/trainer_state.json", eval_losses),
        5e-5,
    ),
    "pytorch": (
        "pytorch_loop.py --lr 0.002 --hidden 128 --epochs 60",
        "--minimize=loss",
        in_json("history.json", lambda record: record["loss"]),
        5e-5,
    ),
}


@pytest.mark.timeout(900)
@pytest.mark.parametrize("library", LIBRARIES)
def test_the_best_trial_is_the_best_by_the_librarys_own_record(katib, library):  # noqa: F811
    if library != "lightgbm" and not WITH_ALL:
        pytest.skip("KATIB_TEST_LIBRARIES_PYTHON is not set")
    command, objective, record, rounding = LIBRARIES[library]
    shutil.copy(SCRIPTS / command.split()[0], katib.folder)
    katib("init", objective, "--", WITH_ALL or sys.executable, *command.split())
    search = yaml.safe_load((katib.folder / "experiment.yaml").read_text())
    search["spec"] |= {
        "maxTrialCount": 9 if WITH_ALL else 4,
        "parallelTrialCount": 3,
        "earlyStopping": {"algorithmName": "asha"},
    }
    running = katib.start("run", katib.write(search, name="experiment.yaml"), "-o", "json")

    experiment, *trials = json.loads(running.communicate()[0])["items"]

    best = max if "max" in objective else min
    status = experiment["status"]
    recorded = {
        name: best(record(katib.folder / ".katib/trials/default" / name / "work"))
        for name in status["succeededTrialList"]
    }
    scored = {trial["metadata"]["name"]: trial["status"].get("objectiveValue") for trial in trials}
    print(library, status["series"], len(recorded), "of", len(trials), best(recorded.values()))
    assert len(recorded) + status.get("trialsEarlyStopped", 0) == len(trials)
    for name, value in recorded.items():
        assert float(scored[name]) == pytest.approx(value, abs=rounding * 1.01)
    winner = status["currentOptimalTrial"]["bestTrialName"]
    assert recorded[winner] == pytest.approx(best(recorded.values()), abs=2 * rounding)
