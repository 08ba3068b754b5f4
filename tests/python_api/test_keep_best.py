"""keepBest through `tune`."""

from pathlib import Path

import pytest

import pykatib


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def with_files(name):
    return {path.parts[3] for path in Path(".katib/trials").glob(f"*/*/{name}")}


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
