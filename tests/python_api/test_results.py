"""What a search gives back in Python: metrics, curves, importance, plots and its HTML."""

import dataclasses
import html
import math
import os
import pickle
import signal
import subprocess
import sys
from pathlib import Path

import numpy
import pytest
from playwright.sync_api import expect

import pykatib
from tests.cli.conftest import Katib
from tests.signals import signal_without_waking
from tests.ui import odd_state
from tests.ui.conftest import Ui, chromium, watched_page
from tests.waiting import wait_until

MARKUP = "<b>$x$</b>%{y}"
STEPS = 1200

RESUMING_SCRIPT = """
import os, pathlib, signal, time, pykatib

signal.signal(signal.SIGINT, signal.default_int_handler)
HELD = os.path.abspath("held")

def train(x):
    checkpoint = pykatib.trial_dir() / "checkpoint"
    is_resumed = checkpoint.exists()
    for step in range(3 if is_resumed else 1, 6):
        pykatib.report(train_loss=10 * step + is_resumed, step=step)
        pykatib.report(loss=step + is_resumed / 2, epoch=step)
        checkpoint.touch()
        if step == 4 and not is_resumed:
            pathlib.Path(HELD).touch()
            time.sleep(300)

pykatib.tune(train, {"x": [1]}, minimize="loss", algorithm="grid", name="resumed")
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("results")


@pytest.fixture(scope="module")
def run(folder):
    """Twelve results. The two with the lowest loss are outside the constraint."""

    def train(lr, kind, depth=0):
        loss = (math.log10(lr) + 3) ** 2 + 1 / (depth + 1)
        for step in range(STEPS):
            pykatib.report(loss=loss + 1 / (step + 1), seen=step, step=2 * step)
        unlisted = {"lr": lr / 2, "note": MARKUP, "val": {"f1": 0.5}, "model": train, "xs": [1, 2]}
        return {"loss": loss, "size": depth * (lr == 0.001), **unlisted}

    space = {
        "lr": numpy.array([0.0001, 0.001, 0.1]),
        "kind": ["flat", MARKUP],
        "depth": pykatib.When("kind", [MARKUP], range(1, 4)),
    }
    aims = {"minimize": "loss", "constraints": {"size": (None, 1)}, "algorithm": "grid"}
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        return pykatib.tune(train, space, name="search", progress=False, **aims)


def traces(figure):
    return {trace.name: trace for trace in figure.data}


def test_all_that_a_function_gives_is_recorded(run):
    best, table = run.best, run.to_dataframe().set_index("trial")

    assert repr(best.parameters) == repr({"lr": 0.001, "kind": MARKUP, "depth": 1})
    unlisted = {"seen": STEPS - 1, "lr": 0.0005, "note": MARKUP, "val/f1": 0.5}
    assert best.metrics == {"loss": 0.5, "size": 1, **unlisted}
    assert table.loc[best.name, ["lr", "metric.lr", "note"]].tolist() == [0.001, 0.0005, MARKUP]
    assert "model is not recorded: this function is not one number" in run.logs(best)


def test_a_curve_has_every_point(run):
    *reported, returned = run.best.curve()

    expected = [(2 * step, 0.5 + 1 / (step + 1)) for step in range(STEPS)]
    assert [(point.step, point.value) for point in reported] == expected
    assert returned.value == run.best.value and returned.time >= run.best.started
    table = run.curves(["seen", "loss"], trials=run.best)
    assert list(table) == ["trial", "metric", "step", "value", "time"]
    rows = table[table["metric"] == "seen"][["step", "value", "time"]].itertuples(index=False)
    assert [*map(tuple, rows)] == run.best.curve("seen")
    assert run.curves().groupby("trial").size().tolist() == [2 * STEPS + 4] * 12
    assert run.curves("seen", trials=[]).dtypes.equals(table.dtypes)


def test_a_pickled_trial_is_equal_and_finds_its_way_back(run):
    pickled = pickle.dumps(run.best)

    assert (
        pickle.loads(pickled) == run.best and pickle.loads(pickled).curve("lr")[0].value == 0.0005
    )
    assert b"pykatib._" not in pickled and b"katib_api" not in pickled
    copy = pykatib.Trial(**dataclasses.asdict(run.best))
    assert copy == run.best
    with pytest.raises(pykatib.Error, match="does not know where it ran"):
        copy.curve()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda run: run.best.curve("los"), 'no curve named los. Did you mean "loss"'),
        (lambda run: run.curves([7], trials=run.best), "a metric's name is text"),
        (lambda run: run.curves(trials="other"), "search has no trial 'other'"),
        (lambda run: run.plot("slices"), 'Did you mean "slice"'),
        (lambda run: run.plot("history", trials=run.best), 'trials= is for the plot "curves"'),
        (lambda run: run.plot("pareto", metrics="loss"), "needs two metrics"),
        (lambda run: run.plot("pareto", metrics=["loss", "kind"]), "no metric named kind"),
    ],
)
def test_a_mistake_is_named(run, call, message):
    with pytest.raises(pykatib.Error, match=message):
        call(run)


def test_axes_follow_the_parameters(run):
    lr, kind, depth, _, loss = run.plot("parallel", log=True).data[0].dimensions
    figure = run.plot("slice")

    assert (lr.label, set(lr["values"])) == ("lr (log)", {-4, -3, -1})
    assert (kind.ticktext, loss.label) == (("flat", MARKUP), "loss (log)")
    assert depth.ticktext == figure.layout.xaxis3.ticktext == ("inactive", "1", "2", "3")
    assert depth["values"].count(depth.tickvals[0]) == 3 and depth.tickvals[0] < 1
    assert (figure.layout.xaxis.type, figure.layout.xaxis2.type) == ("log", "linear")
    # A size of 0 would vanish from a log axis.
    layout = run.plot("pareto", log=True).layout
    assert (layout.xaxis.type, layout.yaxis.type, layout.shapes[0].y0) == ("log", "linear", 1)


def test_the_html_has_the_best_first_and_keeps_text_as_text(run):
    page = run._repr_html_()

    assert page.split("<tr")[2].count(f"★ {run.best.name}") == 1 and "And 2 more" in page
    assert MARKUP not in page and MARKUP in html.unescape(page) and "(inactive)" in page


def test_the_ui_draws_the_same_numbers(run, folder):
    def drawn(selector):
        expect(page.locator(f"{selector} .trace").first).to_be_attached()
        data = page.locator(selector).evaluate("plot => plot.data.map(t => [t.x, t.y])")
        return [sorted(zip(x, y, strict=True)) for x, y in data if x]

    def plotted(kind, **options):
        return [sorted(zip(t.x, t.y, strict=True)) for t in run.plot(kind, **options).data]

    ui, path = Ui(Katib(folder).start("ui", "--port=0")), "experiments/default/search"
    try:
        shares = ui.get(f"{path}/importance")["shares"]
        with chromium() as browser, watched_page(browser) as page:
            page.goto(ui.link)
            page.goto(f"{ui.url}{path}?view=pareto")
            assert drawn("#history-plot") == plotted("history")
            assert drawn("#pareto") == plotted("pareto")
            page.goto(f"{ui.url}{path}?view=curves")
            assert drawn("#curves-0") + drawn("#curves-1") == plotted("curves")
            expect(page.get_by_role("columnheader", name="val/f1")).to_be_visible()

            page.goto("about:blank")
            page.set_content(run.plot("slice").to_html())
            expect(page.locator(".x2tick")).to_have_text(["flat", MARKUP])
    finally:
        ui.stop()

    assert run.importance() == shares and next(iter(shares)) == "lr"
    (bars,) = run.plot("importance").data
    assert dict(zip(bars.y, bars.x, strict=True)) == shares
    history = traces(run.plot("history"))
    assert history["Best so far"].y[-1] == 0.5 > max(history["Infeasible"].y)


def test_odd_results_are_drawn_as_what_they_are(tmp_path):
    state = tmp_path / "state"
    odd_state.fill_with_oddities(state)
    names = ("marked", "trade", "katib", "nas", "invalid", "bound")
    marked, trade, *others = (pykatib.get(name, state=state) for name in names)
    kinds = ("history", "slice", "importance")

    for run in others:
        assert all(run.plot(kind, log=True).to_json() for kind in (*kinds, "parallel"))
        assert run.state in run._repr_html_()
    assert "<img" not in marked._repr_html_() + "".join(
        str(marked.plot(k).to_dict()) for k in kinds
    )
    history = traces(marked.plot("history"))
    assert (len(history["Result"].x), history["Partial"].customdata) == (12, ("marked-13",))
    front = traces(trade.plot("pareto"))
    assert front["Pareto front"].customdata == ("trade-3", "trade-2", "trade-4")
    assert front["Infeasible"].customdata == ("trade-1", "trade-6")


def test_a_resumed_trial_has_one_curve(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("tune.py").write_text(RESUMING_SCRIPT)
    command, as_on_a_terminal = [sys.executable, "tune.py"], {"FORCE_COLOR": "1", "TERM": "xterm"}
    with (
        Path("shown").open("w") as shown,
        subprocess.Popen(command, env=os.environ | as_on_a_terminal, stderr=shown) as script,
    ):
        try:
            wait_until(Path("held").exists)
        finally:
            signal_without_waking(script, signal.SIGINT)
    assert "Interrupted" in Path("shown").read_text()
    run = pykatib.get("resumed")
    assert [point.value for point in run.trials[0].curve()] == [1, 2, 3, 4]
    assert not any(run.plot(kind).data for kind in ("history", "parallel", "slice", "importance"))
    with pytest.warns(UserWarning, match="It takes 8 results, and there are 0"):
        assert run.importance() == {}

    best = run.wait(progress=False).best

    assert [point[:2] for point in best.curve()] == [(1, 1), (2, 2), (3, 3.5), (4, 4.5), (5, 5.5)]
    assert [point.value for point in best.curve("train_loss")] == [10, 20, 31, 41, 51]
    Katib(tmp_path)("delete", "resumed")
    with pytest.raises(pykatib.Error, match="has been deleted"):
        best.curve()
