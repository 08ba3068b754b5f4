"""Every view names the same best, says when it is partial, and shows what it was scored on."""

import csv
import json

import pytest
from playwright.sync_api import expect

import pykatib
from katib_api.models import labels
from tests.cli.conftest import Katib
from tests.scenarios.manifests import algorithm, experiment
from tests.ui.conftest import Ui
from tests.ui.odd_state import MARKUP, ended, fill_with_oddities, trial

LINE = f"[7]\ttraining's loss: 0\tvalid_1's loss: 1 {MARKUP} [bold]\x1b[2J"
SERIES = [{"metric": "loss", "name": "valid_1 loss", "line": LINE}]
HYPERBAND = algorithm("hyperband", resource_name="x", r_l=9)


def search(name, results, best, **status):
    """Each result is a resource, a loss and a state."""
    trials = [
        trial(f"{name}-{number}", {"x": x}, loss, state, number=number)
        for number, (x, loss, state) in enumerate(results, 1)
    ]
    obj = experiment("true", "139", name=name, algorithm=HYPERBAND)
    return obj, ended(trials[best - 1], **status), trials


RESULTS = [("1", "0.1", "Succeeded"), ("9", "0.05", "EarlyStopped"), ("3", "0.3", "Succeeded")]


def with_full_results():
    full = [("9", "0.6", "Succeeded"), ("9", "0.5", "Succeeded")]
    obj, status, trials = search("full", RESULTS + full, 5, trialsPartial=3, series=SERIES)
    for number, made in enumerate(trials):
        made["status"]["series"] = SERIES
        made["metadata"]["labels"] = {labels.CODE_VERSION: "0123abcd" if number else "ffff0000"}
    return obj, status, trials


def with_partial_results():
    obj, status, trials = search("cut", RESULTS, 3, trialsPartial=3)
    status["currentOptimalTrial"]["partial"] = "It ran with x=3, of the full 9."
    return obj, status, trials


def ended_without_tiers():
    results = [*RESULTS, ("9", "0.5", "Succeeded")]
    return search("old", results, 2, earlyStoppedTrialList=["old-2"])


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    command = Katib(tmp_path_factory.mktemp("results"))
    searches = with_full_results, with_partial_results, ended_without_tiers
    fill_with_oddities(command.folder / ".katib", searches)
    return command


@pytest.fixture(scope="module")
def served(stored):
    running = Ui(stored.start("ui", "--port=0"))
    yield running
    running.stop()


def get(stored, name):
    return pykatib.get(name, state=stored.folder / ".katib")


@pytest.mark.parametrize(
    ("name", "order", "history"),
    [("full", "54312", [0.6, 0.5]), ("cut", "312", [0.3]), ("old", "2134", [0.1, *[0.05] * 3])],
)
def test_all_views_agree_on_the_best(stored, served, name, order, history):
    path, names = f"experiments/default/{name}", [f"{name}-{number}" for number in order]
    overview, run = served.get(path), get(stored, name)

    assert [row["name"] for row in served.get(f"{path}/trials")["trials"]] == names
    assert overview["best"]["trial"] == run.best.name == names[0]
    assert overview["history"] == history
    assert overview["isPartial"] == run.best.partial == ("partial" in repr(run)) == (name != "full")


def test_the_command_line_says_when_the_best_is_partial(stored):
    said = "No trial has a full result, so the best is a partial one. It ran with x=3, of the full"
    flags = stored("best", "cut", "-o", "flags")

    assert said in stored("best", "cut").stdout
    assert said in flags.stderr and "partial" not in flags.stdout
    assert "0.3 * (partial)" in stored("get", "cut").stdout
    assert "The best is a partial result. It was stopped early." in stored("describe", "old").stdout


def test_exports_mark_partial_results_and_versions_of_the_code(stored):
    rows = list(csv.DictReader(stored("export", "full").stdout.splitlines()))
    table = get(stored, "full").to_dataframe()

    assert [row["partial"] for row in rows] == ["true"] * 3 + ["false"] * 2
    assert list(table["partial"]) == [True] * 3 + [False] * 2
    assert [row["code"] for row in rows] == list(table["code"]) == ["ffff0000"] + ["0123abcd"] * 4


def test_the_series_is_shown_with_its_line_as_text(stored):
    shown = f"Series for loss: valid_1 loss, as in: {LINE}".replace("\t", " ").replace(
        "\x1b", r"\x1b"
    )
    run = get(stored, "full")

    for command in (("best", "full"), ("describe", "full"), ("describe", "full-1")):
        assert shown in stored(*command).stdout
    assert json.loads(stored("best", "full", "-o", "json").stdout)["series"] == SERIES
    assert run.series == run.best.series == SERIES
    assert run.best.code_version == "0123abcd"


def test_pages_show_the_series_and_partial_results(served, page):
    page.goto(f"{served.url}experiments/default/full")
    expect(page.locator("#series")).to_contain_text(["Series for loss: valid_1 loss, as in"])
    expect(page.locator("#series code")).to_contain_text(MARKUP)
    expect(page.locator("#t-full-1")).to_contain_text("Partial")
    expect(page.locator("#t-full-1")).to_contain_text("ffff0000")
    expect(page.locator("#history .scatterlayer .point")).to_have_count(5 + 1)
    line = "plot => plot.data.find(trace => trace.mode === 'lines').y"
    assert page.locator("#history-plot").evaluate(line) == [0.6, 0.5, 0.5]
    expect(page.locator("#partial")).to_have_count(0)

    page.get_by_role("link", name="full-3").click()
    expect(page.locator("#partial")).to_contain_text("It ran with x=3, of the full 9.")
    expect(page.locator("#series strong")).to_have_text("valid_1 loss")
    expect(page.locator("#code")).to_have_text("0123abcd")

    page.goto(f"{served.url}experiments/default/cut")
    expect(page.locator("#best #partial")).to_contain_text("No trial has a full result")
