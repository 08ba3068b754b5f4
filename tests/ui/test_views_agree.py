"""The command line, Python and the UI read the same runs, and agree."""

import asyncio
import csv
import html
import json
import re
import sys
from contextlib import closing

import pytest

import pykatib
from katib_api.kube.interface import Key
from katib_api.models.kinds import TRIAL
from katib_controller.local.store import LocalCluster
from tests.cli.conftest import Katib
from tests.ui.conftest import Ui
from tests.waiting import wait_until

SEARCHES = """
import pykatib

def train(shuffle, decay, layers, optimizer, momentum=0.0):
    wrong = (not shuffle) + (decay is not None) + 2 * (layers != [64, 32])
    return {"loss": wrong + (optimizer != "adam") + momentum}

def trade_off(width, cached):
    return {"loss": 8 / width, "size": width + (not cached)}

space = {
    "shuffle": [True],
    "decay": [0.1, None],
    "layers": [[64, 32], [8]],
    "optimizer": ["sgd", "adam"],
    "momentum": pykatib.When("optimizer", ["sgd"], [0.9]),
}
common = {"algorithm": "grid", "progress": False}
pykatib.tune(train, space, minimize="loss", name="typed", **common)
space = {"width": [1, 2, 4, 8], "cached": [True, False]}
aims = {"minimize": ["loss", "size"], "constraints": {"size": (None, 5)}}
pykatib.tune(trade_off, space, name="front", **aims, **common)
"""
BEST = {"shuffle": True, "decay": None, "layers": [64, 32], "optimizer": "adam"}
FRONT = [{"width": width, "cached": True} for width in (4, 2, 1)]


@pytest.fixture
def views(tmp_path):
    katib = Katib(tmp_path)
    (tmp_path / "searches.py").write_text(SEARCHES)
    katib.finish(katib.start_program([sys.executable, "searches.py"]), 0)
    ui = Ui(katib.start("ui", "--port=0"))
    yield katib, ui
    ui.stop()


def copied_json(ui, path):
    """What the page's JSON button puts on the clipboard."""
    page = ui.stranger.get(path).raise_for_status().text
    return json.loads(html.unescape(re.search(r'data-copy="(\{[^"]*)"', page)[1]))


def delete_trial(state, name):
    async def delete():
        with closing(LocalCluster(state)) as cluster:
            await cluster.delete(TRIAL, await cluster.get(TRIAL, Key("default", name)))

    asyncio.run(delete())


def same(*values):
    """By repr, since True == 1 and 4 == 4.0."""
    return len({repr(sorted(value.items())) for value in values}) == 1


def check_best(katib, ui, run):
    path = "experiments/default/typed"
    record, overview = json.loads(katib("best", "typed", "-o", "json").stdout), ui.get(path)
    values = json.loads(katib("best", "typed", "-o", "values").stdout)

    assert record["bestTrialName"] == run.best.name == overview["best"]["trial"]
    assert float(record["objectiveValue"]) == run.best.value == 0
    assert overview["best"]["value"] == record["objectiveValue"]
    assert same(BEST, values, run.best.parameters, copied_json(ui, path))


def check_front(katib, ui, run):
    records = json.loads(katib("best", "front", "-o", "json").stdout)
    names = [record["bestTrialName"] for record in records]

    assert names == [trial.name for trial in run.front]
    assert names == ui.get("experiments/default/front")["front"]
    assert [trial.metrics for trial in run.front] == [
        {"loss": 8 / width, "size": width} for width in (4, 2, 1)
    ]
    for trial, expected in zip(run.front, FRONT, strict=True):
        values = json.loads(katib("best", "front", "--trial", trial.name, "-o", "values").stdout)
        assert same(expected, values, trial.parameters)


def check_tables(katib, ui, run):
    path, exported = f"experiments/default/{run.name}/export", katib("export", run.name).stdout
    rows, records = list(csv.DictReader(exported.splitlines())), run.to_records()

    assert exported.splitlines() == ui.api.get(path).text.splitlines()
    assert json.loads(katib("export", run.name, "-o", "json").stdout) == ui.get(path, format="json")
    for row, record in zip(rows, records, strict=True):
        assert list(record) == [heading for heading in row if heading != "seconds"]
        assert (row["trial"], float(row["loss"])) == (record["trial"], record["loss"])
        for flag in row.keys() & {"feasible", "pareto"}:
            assert json.loads(row[flag]) is record[flag]
        if "momentum" in row:
            is_active = row["optimizer"] == "sgd"
            assert (row["momentum"], record["momentum"]) == (
                ("0.9", 0.9) if is_active else ("", None)
            )


def test_all_views_agree_before_and_after_the_best_is_deleted(views):
    katib, ui = views
    state = katib.folder / ".katib"
    typed, front = (pykatib.get(name, state=state) for name in ("typed", "front"))
    for trial in (*typed.trials, *front.trials):
        assert same(trial.parameters, copied_json(ui, f"trials/default/{trial.name}"))

    for count in (8, 7):
        for run, check in ((typed, check_best), (front, check_front)):
            path = f"experiments/default/{run.name}/trials"
            wait_until(lambda path=path, count=count: ui.get(path)["total"] == count)
            assert len(run.refresh().trials) == count
            check(katib, ui, run)
            check_tables(katib, ui, run)
            if count == 8:
                delete_trial(state, run.front[0].name)
