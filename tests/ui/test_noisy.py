"""A noisy search from end to end: every view has the same estimate."""

import csv
import json
import random
import statistics
import sys

import pytest

import pykatib
from katib_ui import drafts, form
from tests.cli.conftest import Katib
from tests.ui.conftest import Ui
from tests.ui.test_form import edited

SEARCH = """
import os, random, pykatib

def train(x):
    seed = int(os.environ["KATIB_TRIAL_SEED"])
    (pykatib.trial_dir() / "seed").write_text(str(seed))
    return x + random.Random(seed).uniform(-0.3, 0.3)

options = {"algorithm": "grid", "max_trials": 10, "artifacts": {"keepBest": 1}}
pykatib.tune(train, {"x": [1, 2, 3]}, minimize="loss", noisy=True, name="noisy", **options)
"""


def test_every_view_shows_the_winners_mean_error_and_count(tmp_path):
    katib = Katib(tmp_path)
    (tmp_path / "search.py").write_text(SEARCH)

    ending = katib.finish(katib.start_program([sys.executable, "search.py"]), 0).stderr

    run = pykatib.get("noisy", state=tmp_path / ".katib")
    best, alike = run.best, [trial for trial in run.trials if trial.parameters == {"x": 1}]
    losses = [1 + random.Random(trial.seed).uniform(-0.3, 0.3) for trial in alike]
    mean, error = statistics.fmean(losses), statistics.stdev(losses) / len(losses) ** 0.5
    assert [trial.repeat for trial in run.trials] == [False] * 3 + [True] * 7
    assert (best.value, best.standard_error, best.count) == pytest.approx((mean, error, len(alike)))
    assert best.name == min(alike, key=lambda trial: trial.value).name
    assert (best.files() / "seed").read_text() == str(best.seed)

    figures = f"± {error:.2g} (mean of {best.count} trials)"
    shown = (ending, katib("get", "noisy").stderr, repr(run), run._repr_html_())
    assert [figures in text for text in shown] == [True] * len(shown)
    record = json.loads(katib("best", "noisy", "-o", "json").stdout)
    assert (record["estimate"]["mean"], record["bestTrialName"]) == (best.value, best.name)
    [row] = (
        r
        for r in csv.DictReader(katib("export", "noisy").stdout.splitlines())
        if r["best"] == "true"
    )
    assert (float(row["point_mean"]), int(row["point_count"])) == (best.value, best.count)
    ui = Ui(katib.start("ui", "--port=0"))
    try:
        page = ui.stranger.get("/experiments/default/noisy").raise_for_status().text
    finally:
        ui.stop()
    assert f"± {error:.2g}" in page
    assert f"the mean of {best.count} trials" in page


def test_a_study_repeats_its_leaders_and_needs_a_budget(tmp_path):
    options = {"minimize": "loss", "algorithm": "grid", "noisy": True, "state": tmp_path}

    with pykatib.Study({"x": [1, 2]}, max_trials=10, **options) as study:
        for trial in study:
            study.tell(trial, trial.parameters["x"] + random.Random(trial.seed).uniform(0, 0.3))

    assert (study.best.parameters, len(study.trials)) == ({"x": 1}, 10)
    assert study.best.count >= 4
    with pytest.raises(pykatib.Error, match="max_trials or max_seconds"):
        pykatib.Study({"x": [1, 2]}, **options)


def test_the_form_sets_the_field():
    blank = drafts.read(drafts.BLANK).content

    noisy = edited(blank, noisy="true")

    assert noisy["spec"]["objective"]["noisy"] is True
    assert form.form_of(noisy).fields["noisy"] == "true"
    assert edited(noisy, noisy="") == blank
