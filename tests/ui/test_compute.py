"""The compute that is spent and saved, and paused trials in each view."""

from datetime import datetime

import pytest
from playwright.sync_api import expect

import pykatib
from katib_api.results.compute import compute_of
from katib_api.results.hints import stopping_hint
from katib_api.results.rows import RowIndex
from katib_api.results.view import ExperimentView
from tests.cli.conftest import Katib
from tests.scenarios.manifests import experiment
from tests.ui.odd_state import END, fill_with_oddities, ran, trial, with_paused_trials

FULL = [("Succeeded", 30, 600), ("Succeeded", 31, 600)]


def view_of(*trials, **spec):
    return ExperimentView(experiment("true", **spec), RowIndex(trials))


def made(runs):
    return [ran(f"t-{number}", *run) for number, run in enumerate(runs, 1)]


def compute(*trials, **spec):
    view = view_of(*trials, **spec)
    view.read_at = datetime.fromisoformat(END)
    return compute_of(view)


@pytest.mark.parametrize(
    ("runs", "steps", "saved"),
    [
        # A quick trial would have kept its own pace.
        ([*FULL, ("EarlyStopped", 3, 30)], 64, (27, 270)),
        # Most of this one's time was its start, which 29 more steps would not have repeated.
        ([*FULL, ("EarlyStopped", 1, 200)], 62, (29, 400)),
        ([*FULL, ("EarlyStopped", 40, 900)], 101, (0, 0)),
        # It may yet go on.
        ([*FULL, ("Paused", 3, 60)], 64, (None, None)),
        # The length of a full training is not known.
        ([FULL[0], ("EarlyStopped", 3, 60)], 33, (None, None)),
        ([FULL[0], ("Succeeded", 12, 240), ("EarlyStopped", 3, 60)], 45, (None, None)),
        # An earlier release has run some of them, or there are no curves.
        ([*FULL, ("EarlyStopped", None, 60)], None, (None, None)),
        ([("Succeeded", 1, 60), ("Succeeded", 1, 60)], None, (None, None)),
    ],
)
def test_savings_are_estimated_only_where_they_can_be_known(runs, steps, saved):
    found = compute(*made(runs))

    assert (found.steps, (found.saved_steps, found.saved_seconds)) == (steps, saved)


def test_only_the_time_in_which_trials_ran_is_spent():
    resumed = ran("t-1", "Running", 3, 100, was_paused=True, gpus=4)
    resumed["status"]["runStartTime"] = "2026-01-01T00:00:40Z"
    paused = ran("t-2", "Paused", 3, 180, was_paused=True, gpus=0)
    never_started, by_katib = trial("a", {}, state="Killed"), trial("b", {}, "1")

    found = compute(resumed, paused, never_started, by_katib)

    assert (found.seconds, found.gpu_hours) == (120 + 180 + 60, pytest.approx(120 * 8 / 3600))


@pytest.mark.parametrize(
    ("run", "spec", "is_given"),
    [
        (("Succeeded", 30, 600), {}, True),
        (("Succeeded", 30, 5), {}, False),
        (("Succeeded", 1, 600), {}, False),
        (("Succeeded", 30, 600), {"earlyStopping": {"algorithmName": "asha"}}, False),
        (("Succeeded", 30, 600), {"algorithm": {"algorithmName": "pbt"}}, False),
    ],
)
def test_early_stopping_is_hinted_at_where_it_would_pay(run, spec, is_given):
    assert ("take 30 steps" in stopping_hint(view_of(*made([run] * 5), **spec))) == is_given


def test_a_paused_trial_is_no_result_on_the_command_line_and_in_python(tmp_path):
    fill_with_oddities(tmp_path / ".katib", [with_paused_trials])

    table = Katib(tmp_path)("get", "rest")
    run = pykatib.get("rest", state=tmp_path / ".katib")

    assert " ".join(table.stdout.splitlines()[-1].split()) == "rest-4 Paused 4m00s 0.25 (so far) 1"
    assert table.stderr.splitlines() == [
        "Spent: 25m00s of trial time, 0.83 GPU hours, 75 steps.",
        "Saved: about 9m00s of trial time, 0.30 GPU hours, 27 steps, by early stopping.",
    ]
    paused = run.trials[-1]
    assert (paused.state, paused.value, paused.metrics) == ("Paused", None, {"loss": 0.25})
    assert (paused.seconds, paused.steps, run.best.name) == (240, 12, "rest-1")
    assert (run.compute["seconds"], run.compute["saved_steps"]) == (1500, 27)
    assert [record["partial"] for record in run.to_records()] == [False, False, True, True]


def test_a_paused_trial_in_the_browser(odd_ui, page):
    page.goto(f"{odd_ui.url}experiments/default/rest?view=timeline")

    expect(page.locator("#spent dd")).to_have_text("25m 0s, 0.83 GPU hours, 75 steps")
    expect(page.locator("#saved dd")).to_have_text("about 9m 0s, 0.30 GPU hours, 27 steps")
    expect(page.locator("#history .scatterlayer .point")).to_have_count(4 + 1)
    expect(page.locator("#timeline .legend")).to_contain_text("Paused")

    page.locator("#state-filter").select_option("Paused")
    row = page.locator("#trial-rows tr[data-trial]")
    expect(row).to_have_count(1)
    expect(row).to_contain_text("0.25 so far")
    row.get_by_role("link").click()
    expect(page.locator("#state")).to_have_text("Paused")
    expect(page.locator("#facts")).to_contain_text("ran for 4m 0s without its pauses")
