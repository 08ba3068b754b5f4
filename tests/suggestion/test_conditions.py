from itertools import product

import grpc
import pytest

from katib_api.algorithms import Feature
from tests.suggestion.study import (
    LEARNERS,
    SETTINGS,
    categorical,
    discrete,
    double,
    honouring,
    integer,
    when,
)

# Children come before their parents here, and one parent has a single value.
TREE = [
    categorical("nesterov", "on", "off"),
    discrete("momentum", "0.9", "0", "0.5"),
    categorical("optimizer", "adam", "sgd", "lbfgs"),
    integer("layers", "1", "2"),
    integer("second_width", "8", "16", step="8"),
    categorical("family", "network"),
]
BRANCHES = [
    when("nesterov", "momentum", "0.50", "0.9"),
    when("momentum", "optimizer", "sgd"),
    when("second_width", "layers", "2"),
    when("layers", "family", "network"),
]
OPTIMIZERS = [
    {"optimizer": "adam"},
    {"optimizer": "lbfgs"},
    {"optimizer": "sgd", "momentum": "0"},
    *(
        {"optimizer": "sgd", "momentum": momentum, "nesterov": nesterov}
        for momentum, nesterov in product(("0.5", "0.9"), ("on", "off"))
    ),
]
SHAPES = [{"layers": "1"}, *({"layers": "2", "second_width": width} for width in ("8", "16"))]
LEAVES = [{"family": "network"} | a | b for a, b in product(OPTIMIZERS, SHAPES)]

FORK = [categorical("side", "left", "right"), double("x", "-1", "1"), double("y", "-1", "1")]
SIDES = [when("x", "side", "left"), when("y", "side", "right")]


@pytest.fixture
def study_of(new_study):
    def study_of(algorithm, space, conditions):
        study = new_study(algorithm, space, **SETTINGS[algorithm])
        study.features["conditions"] = conditions
        return study

    return study_of


def in_order(points):
    return sorted(sorted(point.items()) for point in points)


@pytest.mark.parametrize("algorithm", honouring(Feature.CONDITIONS))
def test_each_leaf_of_a_tree_runs_once(study_of, algorithm):
    study = study_of(algorithm, TREE, BRANCHES)
    study.run(lambda point: len("".join(point.values())), trials=len(LEAVES) - 1, parallel=5)
    assert not study.exhausted
    [last] = study.ask(5)

    assert study.exhausted
    assert in_order([*study.points, last]) == in_order(LEAVES)


def test_a_value_of_an_inactive_parameter_makes_no_new_point(study_of):
    study = study_of("grid", TREE, BRANCHES)
    for leaf in LEAVES[1:]:
        study.record({"momentum": "0.9", "nesterov": "junk", "second_width": "8"} | leaf, score=1)

    assert (study.ask(5), study.exhausted) == ([LEAVES[0]], True)


def test_a_vast_tree_is_not_built(study_of):
    space = [integer("n", "1", "1000000000000"), double("x", "0", "1", step="1e-20")]
    points = study_of("grid", space, [when("x", "n", "700")]).ask(20)

    assert {point["n"] for point in points} == {"700"}
    assert len({point["x"] for point in points}) == 20


@pytest.mark.parametrize("algorithm", [n for n in honouring(Feature.CONDITIONS) if n in LEARNERS])
def test_each_parameter_is_learnt_from_the_trials_in_which_it_is_active(study_of, algorithm):
    study = study_of(algorithm, FORK, SIDES)
    for step in range(-9, 10):
        x = step / 10
        # The jobs were also given defaults, which would pull each parameter the wrong way.
        study.record({"side": "left", "x": x, "y": 0.9}, score=(x - 0.65) ** 2)
        study.record({"side": "right", "y": x, "x": -0.9}, score=(x + 0.65) ** 2)
    points = study.ask(5)

    assert all(list(point) in (["side", "x"], ["side", "y"]) for point in points)
    misses = sorted(abs(float(p.get("x") or -float(p["y"])) - 0.65) for p in points)
    assert misses[2] < 0.25


def test_auto_finds_the_best_value_under_a_number_with_many_steps(study_of):
    space = [integer("n", "1", "1000"), double("x", "-1", "1")]
    study = study_of("auto", space, [when("x", "n", "1")])
    scores = study.run(lambda p: int(p["n"]) / 500 + (float(p.get("x", 1)) - 0.3) ** 2, 20, 1)

    assert min(scores) < 0.02
    assert all(("x" in point) == (point["n"] == "1") for point in study.points)


@pytest.mark.parametrize(
    ("conditions", "complaint"),
    [
        ([when("z", "side", "left")], '"z"'),
        ([when("x", "side", "left"), when("x", "side", "right")], "has one already"),
        ([when("x", "sight", "left")], "sight"),
        ([when("x", "side", "left"), when("side", "x", "0")], "cycle"),
        ([when("x", "side", "middle")], '"middle" is not a value'),
    ],
)
def test_unsound_conditions_are_refused(study_of, conditions, complaint):
    assert complaint in study_of("random", FORK, conditions).refusal()


def test_a_history_is_not_reused_under_other_conditions(study_of):
    study = study_of("random", FORK, SIDES)
    revision = study.stub.Suggest(study.request(1)).revision

    with pytest.raises(grpc.RpcError) as raised:
        study.ask(1, base_revision=revision, conditions=SIDES[:1])
    assert raised.value.code() == grpc.StatusCode.FAILED_PRECONDITION
