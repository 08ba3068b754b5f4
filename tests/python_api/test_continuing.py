"""A resumable function, and keepBest, through `tune`."""

from pathlib import Path

import pytest

import pykatib


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def with_files(name):
    return {path.parts[3] for path in Path(".katib/trials").glob(f"*/*/{name}")}


def test_pbt_continues_a_function():
    def train(rate):
        saved = pykatib.trial_dir() / "steps"
        steps = int(saved.read_text()) + 1 if saved.exists() else 1
        saved.write_text(str(steps))
        return steps + rate

    run = pykatib.tune(
        train,
        {"rate": pykatib.Float(0.1, 0.5)},
        maximize="score",
        algorithm="pbt",
        algorithm_settings={"n_population": 5, "truncation_threshold": 0.2},
        max_trials=6,
        resumable=True,
    )

    assert [int(trial.value) for trial in run.trials] == [1, 1, 1, 1, 1, 2]


def test_only_the_best_has_files_when_tune_returns():
    def train(x):
        (pykatib.trial_dir() / "model").write_text(str(x))
        Path("plot.txt").write_text("drawn")
        return x

    run = pykatib.tune(
        train, {"x": [2, 1, 3]}, minimize="loss", algorithm="grid", artifacts={"keepBest": 1}
    )

    assert with_files("files/model") == with_files("work/plot.txt") == {run.best.name}
    assert len(with_files("pods/*/*.log")) == 3
