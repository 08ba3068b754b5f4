"""Several objectives, constraints, conditions and the time budget in the look-up commands."""

import json
import re
from datetime import UTC, datetime

import pytest

from pykatib._display.status import time_left
from tests.cli.conftest import Katib
from tests.ui.odd_state import fill_with_oddities


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    katib = Katib(tmp_path_factory.mktemp("front"))
    fill_with_oddities(katib.folder / ".katib")
    return katib


def test_get_stars_only_the_front_and_shows_what_is_broken_or_inactive(stored):
    table = stored("get", "trade").stdout

    assert re.findall(r"trade-(\d).* \*", table) == ["2", "3", "4"]
    assert re.search(r"trade-1 .* 9 \(> 8\) ", table) and re.search(r"-6 .*\(missing\)", table)
    assert re.search(r"adam +\(inactive\)\n", table)


def test_best_gives_more_of_the_front_than_the_status_holds(stored):
    front = json.loads(stored("best", "trade", "-o", "json").stdout)

    assert [trial["bestTrialName"] for trial in front] == ["trade-3", "trade-2", "trade-4"]
    assert front[1]["parameterAssignments"] == [{"name": "x", "value": "adam"}]
    described = stored("describe", "trade").stdout
    assert "Pareto front of 3 trials" in described and "memory ≤ 8" in described
    assert re.search(r"Borrows +13 from marked\n", described)


def test_a_trial_of_the_front_is_handed_over_only_by_name(stored):
    refused = stored("best", "trade", "-o", "flags", expect=2)
    named = stored("best", "trade", "-o", "flags", "--trial", "trade-2")
    outside = stored("best", "trade", "--trial", "trade-1")

    assert refused.stdout == "" and "--trial trade-3" in refused.stderr
    assert (named.stdout, named.stderr) == ("--x=adam --momentum=0\n", "")
    assert outside.stdout.startswith("Trial trade-1: loss = 0.5, speed = 50, memory = 9")
    assert "above its max of 8" in outside.stderr


def test_best_says_when_no_trial_is_within_the_constraints(stored):
    result = stored("best", "bound", "-o", "values", expect=1)

    assert result.stdout == "" and "No trial of bound is within loss ≥ 1" in result.stderr


def test_time_left_is_that_of_a_budget_that_runs():
    def left(**status):
        return time_left({"spec": {"activeDeadlineSeconds": 9030}, "status": status})

    now = datetime.now(UTC).isoformat()

    assert left(startTime=now) == "at most 2h30m left"
    assert left(startTime="2000-01-01T00:00:00Z") == "its time budget is up"
    assert left() == left(startTime=now, completionTime=now) == ""
