"""The numbers behind the plots."""

import random

import pytest

from katib_api.results.curves import curves_of
from katib_api.results.export import as_csv
from katib_api.results.hints import edge_hints
from katib_api.results.importance import importance_of
from katib_api.results.overview import overview_of
from katib_api.results.query import TrialFilter, select
from katib_api.results.rows import RowIndex
from katib_api.results.values import value_kinds, values_as_json
from katib_api.results.view import ExperimentView
from katib_api.rpc.results_pb2 import GetPointsReply, Point
from tests.scenarios.manifests import experiment
from tests.ui.odd_state import START, condition, trade_off, trial


def stored(**spec):
    obj = experiment("true", **spec)
    obj["metadata"] |= {"namespace": "default", "uid": "u", "creationTimestamp": START}
    return obj


def searched(loss, count=120):
    """Random trials over two ranges and a category: the columns, and the best first."""
    ranges = [
        {"name": name, "parameterType": "double", "feasibleSpace": {"min": "1", "max": "2"}}
        for name in "ab"
    ]
    kind = {"name": "c", "parameterType": "categorical", "feasibleSpace": {"list": [*"pqr"]}}
    chance, trials = random.Random(0), RowIndex()
    for number in range(1, count + 1):
        values = {"a": chance.uniform(1, 2), "b": chance.uniform(1, 2), "c": chance.choice("pqr")}
        texts = {name: str(value) for name, value in values.items()}
        trials.put(trial(f"t{number}", texts, str(loss(**values)), number=number))
    view = ExperimentView(stored(parameters=[*ranges, kind]), trials)
    return view.columns, view.results


@pytest.mark.parametrize(
    ("loss", "decisive"),
    [
        (lambda a, b, c: (b - 1.5) ** 2 + a / 100, "b"),
        (lambda a, b, c: (c == "q") + a / 100 + b / 100, "c"),
        # A trial or two that diverge must not make their parameter the one that matters.
        (lambda a, b, c: a + 1e9 * (b > 1.98), "a"),
    ],
)
def test_importance_finds_the_parameter_that_decides(loss, decisive):
    found = importance_of(*searched(loss))

    assert next(iter(found.shares)) == decisive
    assert sum(found.shares.values()) == pytest.approx(1)
    assert found.note == ""


def test_a_conditional_parameter_does_not_get_its_parents_importance():
    columns, rows = searched(lambda a, b, c: (c == "q") + a / 100)
    next(column for column in columns if column.name == "b").when = "c is q"
    for row in rows:
        if row.parameters["c"] != "q":
            del row.parameters["b"]

    shares = importance_of(columns, rows).shares

    assert shares["c"] > 0.5 and shares["b"] < 0.02


def test_a_trial_outside_the_constraints_leads_nothing():
    obj, status, made = trade_off()
    obj = {**stored(), "spec": obj["spec"], "status": status}
    view = ExperimentView(obj, RowIndex(made))

    overview = overview_of(view)

    assert (overview.front, overview.best) == (["trade-3", "trade-2", "trade-4"], None)
    assert overview.history == [2, 1, 1, 1]
    for only, numbers in {"": [3, 2, 4, 5, 1, 6], "infeasible": [1, 6], "front": [3, 2, 4]}.items():
        chosen = select(view, TrialFilter(only=only))
        assert [row.number for row in chosen] == numbers
    lines = as_csv(view, view.rows)
    assert [line.split(",")[3:10] for line in lines.splitlines()[:3]] == [
        ["feasible", "pareto", "loss", "speed", "memory", "x", "momentum"],
        ["false", "false", "0.5", "50", "9", "sgd", "0.9"],
        ["true", "true", "2", "20", "8", "adam", ""],
    ]


def test_importance_admits_when_it_knows_nothing():
    noise = random.Random(1)

    assert "may be chance" in importance_of(*searched(lambda **_: noise.random())).note
    assert importance_of(*searched(lambda **_: 1)).shares == {}
    assert "there are 3" in importance_of(*searched(lambda a, **_: a, count=3)).note


def test_a_hint_names_only_the_range_whose_edge_is_best():
    (hint,) = edge_hints(*searched(lambda a, b, c: -5 * a + (b - 1.5) ** 2))

    assert "have a at or near its limit of 2. A higher" in hint
    assert edge_hints(*searched(lambda a, b, c: (a - 1.5) ** 2)) == []


def test_a_long_curve_keeps_its_ends_and_spikes():
    values = ["1.0"] * 100_000
    values[0], values[31_337], values[31_338], values[500], values[-1] = (
        "2",
        "99",
        "-5",
        "nan",
        "1.5",
    )
    points = [Point(value=value, step=10 * index) for index, value in enumerate(values)]
    pages = [GetPointsReply(metric="loss", points=part) for part in (points[:9], points[9:])]

    (curve,) = curves_of(pages)

    assert len(curve.x) <= 502
    assert {(0, 2), (313_370, 99), (313_380, -5), (999_990, 1.5)} <= {
        *zip(curve.x, curve.y, strict=True)
    }
    assert (curve.count, curve.not_finite) == (100_000, 1)


def test_changes_hold_only_what_is_new_unless_a_trial_has_gone():
    trials = RowIndex()
    for name in "abc":
        trials.put(trial(name, {}, state="Running"))
    cursor = trials.changes("", is_idle=False).cursor
    trials.put(trial("a", {}, "1"))

    changes = trials.changes(cursor, is_idle=False)
    assert ([row.name for row in changes.trials], changes.is_complete) == (["a"], False)
    assert trials.changes(changes.cursor, is_idle=False).trials == []
    cut_off = trials.changes(changes.cursor, is_idle=True).trials
    assert [row.state for row in cut_off] == ["Succeeded", "Interrupted", "Interrupted"]
    malformed = trial("by-hand", {})
    malformed["spec"]["parameterAssignments"] = [{"name": "no value"}]
    trials.put(malformed)
    assert trials.rows()[2].parameters == {"no value": ""}
    trials.remove("b")
    assert trials.changes(changes.cursor, is_idle=False).is_complete


def test_a_malformed_trial_does_not_hide_the_others():
    made = [trial("a", {}), trial("b", {7: "x"}), trial("c", {}, number="9" * 5000)]

    assert [row.parameters for row in RowIndex(made).rows()] == [{}, {"7": "x"}]


@pytest.mark.parametrize(
    ("spec", "minute"),
    [
        # One has taken a minute, and the other slot's trial began with it.
        ({"maxTrialCount": 2}, 1),
        ({"maxTrialCount": 4}, 2),
        ({"maxTrialCount": 5}, 3),
        ({"maxTrialCount": 99, "activeDeadlineSeconds": 240}, 4),
        ({"maxTrialCount": 2**31 - 1}, None),
    ],
)
def test_the_end_is_expected_from_the_pace_so_far(spec, minute):
    obj = stored(parallelTrialCount=2, **spec)
    obj["status"] = {"conditions": condition("Running"), "startTime": START}
    trials = RowIndex()
    trials.put(trial("a", {}, "1"))
    trials.put(trial("b", {}, state="Running"))

    expected = minute and f"2026-01-01T00:0{minute}:00Z"
    assert overview_of(ExperimentView(obj, trials)).expected_end == expected


@pytest.mark.parametrize(
    ("value", "written"),
    [
        ("-1.5e-3", "-1.5e-3"),
        ("-1+A1", "'-1+A1"),
        ("@SUM(A1)", "'@SUM(A1)"),
        (" =A1", "' =A1"),
        ("a;=A1", "a;'=A1"),
        ("a=b", "a=b"),
    ],
)
def test_csv_cells_cannot_be_formulas(value, written):
    trials = RowIndex()
    trials.put(trial("a", {"x": value}))

    line = as_csv(ExperimentView(stored(), trials), trials.rows()).split("\r\n")[1]

    assert line.split(",")[4] == written


def test_a_category_that_reads_as_a_number_is_copied_as_text():
    values = {"version": "1.10", "rate": "0.10", "width": "64"}
    types = {"version": "categorical", "rate": "discrete", "width": "categorical"}
    obj = stored()
    obj["spec"]["parameters"] = [
        {"name": name, "parameterType": types[name], "feasibleSpace": {"list": [value]}}
        for name, value in values.items()
    ]
    obj["metadata"]["annotations"] = {"katib.kubeflow.org/python-lists": "width"}

    written = values_as_json(values, value_kinds(obj))

    assert written == '{"version": "1.10", "rate": 0.1, "width": 64}'


def test_a_deleted_trial_stays_on_a_front_that_the_status_lists_only_in_part():
    obj, status, made = trade_off()
    obj = {**stored(), "spec": obj["spec"], "status": status}
    rest = [each for each in made if each["metadata"]["name"] != "trade-3"]

    view = ExperimentView(obj, RowIndex(rest))

    assert view.front == ["trade-3", "trade-2", "trade-4"]
    assert view.best_by_objective["loss"].parameters == {"x": "sgd", "momentum": "0"}
