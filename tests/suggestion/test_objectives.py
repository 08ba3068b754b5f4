"""Several objectives, and constraints."""

import math
import statistics
from random import Random

import numpy as np
import pytest

from katib_api.results.pareto import front
from katib_suggestion._algorithms.dominance import select_best
from tests.suggestion.study import categorical, double, when

both = pytest.mark.parametrize("algorithm", ["auto", "nsga2"])

SQUARE = [double("x", "-1", "1"), double("y", "-1", "1")]


@pytest.fixture
def study_of(new_study):
    def study_of(algorithm, space=SQUARE, *, others=None, constraints=()):
        settings = {"population_size": 8} if algorithm == "nsga2" else {}
        study = new_study(algorithm, space, **settings)
        study.features["additional_objectives"] = [
            {"objective_metric_name": name, "type": way} for name, way in (others or {}).items()
        ]
        study.features["constraints"] = constraints
        return study

    return study_of


def xy(point):
    return float(point["x"]), float(point["y"])


def two_objectives(point):
    """The front is the line from (-0.5, 0.3) to (0.5, 0.3)."""
    x, y = xy(point)
    return {
        "score": math.dist((x, y), (-0.5, 0.3)) ** 2,
        "speed": -(math.dist((x, y), (0.5, 0.3)) ** 2),
    }


@pytest.mark.parametrize(("algorithm", "trials"), [("auto", 24), ("nsga2", 200)])
def test_the_search_spreads_along_the_front(study_of, algorithm, trials):
    study = study_of(algorithm, others={"speed": "MAXIMIZE"})
    study.run(two_objectives, trials, parallel=4)

    near = sorted(x for x, y in map(xy, study.points) if abs(y - 0.3) < 0.06 and abs(x) < 0.55)
    assert len(near) > trials / 3
    assert np.diff([-0.5, *near, 0.5]).max() < 0.25


@pytest.mark.parametrize(("algorithm", "trials"), [("auto", 24), ("nsga2", 300)])
def test_one_objective_is_pursued_up_to_a_bound(study_of, algorithm, trials):
    # A band that holds a twentieth of the square, far from where the score is best.
    study = study_of(algorithm, constraints=[{"metric_name": "sum", "min": 1.2, "max": 1.5}])
    results = study.run(
        lambda point: {"score": math.hypot(*xy(point)), "sum": sum(xy(point))}, trials, parallel=2
    )

    best = min(result["score"] for result in results if 1.2 <= result["sum"] <= 1.5)
    assert best == pytest.approx(math.hypot(0.6, 0.6), abs=0.03)


def test_auto_keeps_to_the_part_of_the_front_where_a_count_is_zero(study_of):
    constraints = [{"metric_name": "errors", "max": 0}]
    study = study_of("auto", others={"speed": "MAXIMIZE"}, constraints=constraints)
    study.run(lambda p: two_objectives(p) | {"errors": max(math.ceil(xy(p)[0] * 20), 0)}, 24, 3)

    assert sum(-0.6 < x <= 0 and abs(y - 0.3) < 0.1 for x, y in map(xy, study.points)) >= 8


def test_auto_gives_pending_trials_their_part_of_the_front(study_of):
    study = study_of("auto", others={"speed": "MAXIMIZE"})
    study.run(two_objectives, trials=10, parallel=5)
    places = sorted(xy(point)[0] for point in study.ask(4))

    assert np.diff(places).min() > 0.04


@both
@pytest.mark.parametrize("lacking", ["speed", "size"])
@pytest.mark.parametrize("value", [None, "nan", "inf"])
def test_a_trial_that_lacks_a_value_leads_nowhere(study_of, algorithm, lacking, value):
    study = study_of(
        algorithm,
        SQUARE[:1],
        others={"speed": "MAXIMIZE"},
        constraints=[{"metric_name": "size", "max": 1}],
    )
    for step in range(1, 10):
        x = step / 10
        study.record({"x": x}, {"score": x, "speed": x, "size": 0})
        study.record({"x": -x}, {"score": -9, "speed": 9, "size": 0, lacking: value})

    assert statistics.median(float(point["x"]) for point in study.ask(5)) > 0


@both
@pytest.mark.parametrize("values", [[1] * 8, [1e308, -1e308, 0, 1e-320, 1, 1, 2, 1e30]])
@pytest.mark.parametrize("bound", [-1e308, 1, 1e308])
def test_flat_and_extreme_values_are_modelled(study_of, algorithm, values, bound):
    constraints = [{"metric_name": "score", "max": bound}]
    study = study_of(algorithm, others={"speed": "MAXIMIZE"}, constraints=constraints)
    for point, value in zip(study.ask(8), values, strict=True):
        study.record(point, {"score": value, "speed": value})

    assert len({xy(point) for point in study.points + study.ask(2)}) == 10


@both
def test_many_objectives_over_a_conditional_space(study_of, algorithm):
    names, rng = [f"m{number}" for number in range(15)], Random(0)
    space = [categorical("kind", *"ab"), categorical("mode", *"cde"), *SQUARE]
    study = study_of(algorithm, space, others=dict.fromkeys(names, "MINIMIZE"))
    study.features["conditions"] = [when("mode", "kind", "a"), when("x", "mode", "c")]
    for point in study.ask(30):
        study.record(point, {name: rng.random() for name in ["score", *names]})

    points = study.ask(2)
    assert len(points) == 2
    assert all(("x" in point) == (point.get("mode") == "c") for point in points)


def test_an_objective_needs_a_direction(study_of):
    refusal = study_of("auto", others={"speed": "UNKNOWN"}).refusal()

    assert refusal.startswith("spec.objective.additionalObjectives[0].type")


def test_the_fittest_are_feasible_then_undominated_then_uncrowded():
    results = [
        ("far out", (0, 0), 9),
        ("crowded", (2, 7.9), 0),
        ("dominated", (6, 6), -1),
        ("just out", (0, 0), 0.1),
        ("end", (1, 8), -5),
        ("roomy", (5, 5), 0),
        ("other end", (9, 1), 0),
    ]
    names, losses, constraints = zip(*results, strict=True)
    order = select_best(np.array(losses, dtype=float), np.array(constraints)[:, None], 7)

    assert [names[place] for place in order] == [
        *("end", "other end", "roomy", "crowded"),
        *("dominated", "just out", "far out"),
    ]


def test_the_fittest_of_a_long_history_begin_with_its_front():
    losses = np.random.default_rng(0).random((3000, 2))
    expected = front([tuple(row) for row in losses])

    assert set(select_best(losses, np.empty((3000, 0)), 40)[: len(expected)]) == set(expected)
