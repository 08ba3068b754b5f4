import grpc
import pytest

from katib_api.models import labels
from tests.suggestion.study import (
    SETTINGS,
    categorical,
    discrete,
    double,
    finish,
    integer,
    label,
    values,
)
from tests.suggestion.test_service import ask_as_katib

X = double("x", "0.001", "1000")


@pytest.fixture
def pbt(new_study):
    def pbt(space=(X,), **settings):
        five = {"n_population": 5, "truncation_threshold": 0.2}
        return new_study("pbt", space, **SETTINGS["pbt"] | five | settings)

    return pbt


def run_generation(study, scores):
    for point, score in zip(study.ask(len(scores)), scores, strict=True):
        study.record(point, score, "FAILED" if score is None else "SUCCEEDED")


def parents(points):
    return [point.labels.get(labels.PBT_PARENT, "").removeprefix("trial-") for point in points]


@pytest.mark.parametrize(
    ("settings", "scores", "expected"),
    [
        ({}, [3, 1, 9, 2, 4], "01134"),
        ({"direction": "MAXIMIZE"}, [3, 1, 9, 2, 4], "02234"),
        ({"truncation_threshold": 0}, [3, 1, 9, 2, 4], "01234"),
        ({"truncation_threshold": 0}, [3, 1, None, "nan", 4], "01114"),
        ({}, [1, 1, 1, 1, 1], "01234"),
        ({}, [1, 2, 9, 9, 9], "01000"),
    ],
)
def test_losers_start_from_the_winners_checkpoints(pbt, settings, scores, expected):
    study = pbt(**settings)
    run_generation(study, scores)
    points = study.ask(5)

    assert "".join(parents(points)) == expected
    assert {point.labels[labels.PBT_GENERATION] for point in points} == {"1"}
    for member, (point, parent) in enumerate(zip(points, map(int, expected), strict=True)):
        before = float(study.points[parent]["x"])
        allowed = [before] if parent == member else [before * 0.8, min(before * 1.2, 1000)]
        assert float(point["x"]) in [pytest.approx(value) for value in allowed]


def test_with_no_result_to_inherit_it_starts_afresh(pbt):
    study = pbt()
    run_generation(study, [None] * 5)
    points = study.ask(5)

    assert parents(points) == [""] * 5
    assert {point.labels[labels.PBT_GENERATION] for point in points} == {"0"}


def test_no_member_waits_for_another_or_is_judged_by_longer_training(pbt):
    study = pbt()
    for point in study.ask(9):
        study.record(point, condition="RUNNING")
    assert (len(study.trials), study.ask(1), study.exhausted) == (5, [], False)
    assert "5 members" in study.awaiting

    for trial in study.trials[1:]:
        finish(trial, 5)
    for _ in range(3):
        run_generation(study, [1] * 4)
    finish(study.trials[0], 4)

    assert label(study.trials[-1], "generation") == "3"
    assert parents(study.ask(1)) == ["0"]


@pytest.mark.parametrize("parallel", [1, 2, 20])
def test_a_parent_has_a_result_and_is_one_generation_older(pbt, parallel):
    study = pbt([integer("x", "1", "3")])
    scored = {}

    def objective(trial):
        parent = label(trial, "parent")
        assert int(label(trial, "generation")) == (scored[parent] + 1 if parent else 0)
        if trial.name.endswith("7"):
            return None
        scored[trial.name] = int(label(trial, "generation"))
        return values(trial)["x"]

    assert study.run_to_end(objective, parallel, max_trials=60) == min(parallel, 5)
    assert max(scored.values()) >= 9


def test_a_deleted_trial_is_no_parent(pbt):
    study = pbt()
    run_generation(study, [3, 1, 9, 2, 4])
    del study.trials[1]

    assert parents(study.ask(5)) == ["", "0", "3", "3", "4"]


@pytest.mark.parametrize(
    ("parameter", "value", "near"),
    [
        (integer("x", "0", "100"), "50", {"40", "60"}),
        (integer("x", "-9", "9"), "-1", {"-2", "0"}),
        (integer("x", "0", "9"), "0", {"0", "1"}),
        (double("x", "0", "1"), "0.9", {"0.72", "1.0"}),
        (double("x", "0", "1", step="0.1"), "0.2", {"0.1", "0.3"}),
        (discrete("x", "64", "8", "512", "1"), "8", {"1", "64"}),
        (categorical("x", *"abcd"), "c", {"b", "d"}),
    ],
)
def test_exploring_moves_a_value_a_little_or_draws_it_anew(pbt, parameter, value, near):
    def explored(**settings):
        study = pbt([parameter], n_population=40, **settings)
        run_generation(study, [1] + [None] * 39)
        study.trials[0].spec.parameter_assignments.assignments[0].value = value
        return {point["x"] for point in study.ask(40)[1:]}

    assert explored() == near
    assert explored(resample_probability=0.9) - near


def test_a_caller_that_drops_the_labels_is_refused(channel, pbt):
    study = pbt()
    for point in ask_as_katib(channel, study, 2, total=2):
        study.record(point, score=1)

    with pytest.raises(grpc.RpcError, match="copies its parent's checkpoints") as raised:
        ask_as_katib(channel, study, 2, total=4)
    assert raised.value.code() == grpc.StatusCode.INVALID_ARGUMENT
