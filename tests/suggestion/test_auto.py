"""What `auto` adds to the shared suite: it finds good values in few trials, on hard functions."""

import math
import statistics
from dataclasses import replace
from itertools import combinations
from random import Random

import pytest

from katib_api.rpc import search_pb2
from katib_suggestion._algorithms.auto.schedule import Stage, stage_of
from katib_suggestion._batch import TimeBudget
from katib_suggestion._history import History, Outcome, Trial
from katib_suggestion._messages import read_search
from tests.suggestion.study import categorical, discrete, double, experiment, integer, values, when

PLANE = [double("x", "-1", "1"), double("y", "-1", "1")]


def place(point):
    return float(point["x"]), float(point["y"])


def distance(point):
    return math.dist(place(point), (0.63, -0.41))


@pytest.fixture
def tried(new_study):
    """The points of a search in which trials end in any order. A loss of None fails a trial."""

    def tried(space, loss, trials, seed=0):
        study = new_study("auto", space, random_state=seed)
        study.run_to_end(lambda trial: loss(values(trial)), parallel=3, max_trials=trials)
        return study.points

    return tried


def test_a_narrow_slanted_valley_is_followed(tried):
    def loss(point):
        x, y = place(point)
        return 1000 * (x + y - 0.22) ** 2 + (x - y - 1.04) ** 2

    assert min(map(distance, tried(PLANE, loss, trials=40))) < 0.02


def test_an_optimum_in_a_corner_is_reached(tried):
    space = [double(name, "0", "1") for name in "abcd"]
    points = tried(space, lambda point: -sum(map(float, point.values())), trials=30)

    assert dict.fromkeys("abcd", "1.0") in points


def test_runs_that_blow_up_do_not_hide_the_rest(tried):
    def loss(point):
        x, _ = place(point)
        return 10 ** (-60 * x) if x < 0 else distance(point) ** 2

    assert min(map(distance, tried(PLANE, loss, trials=40))) < 0.02


def test_the_edge_of_a_region_that_fails_is_approached_with_care(tried):
    # The loss goes on falling beyond the edge, as it does with a learning rate.
    def loss(point):
        x, y = place(point)
        return None if x > 0.3 else (y + 0.41) ** 2 - x

    losses = [loss(point) for point in tried(PLANE, loss, trials=45)]

    # Closing in on an edge takes trials on both sides of it, and about a third fail.
    assert losses.count(None) < len(losses) / 2
    assert min(loss for loss in losses if loss is not None) < -0.25


@pytest.mark.parametrize("seed", range(3))
def test_rows_of_failures_stay_short_where_most_of_the_space_fails(tried, seed):
    def loss(point):
        return None if float(point["a"]) > 0.2 else float(point["b"])

    points = tried([double(name, "0", "1") for name in "abcd"], loss, trials=16, seed=seed)

    # The limit that `katib init` writes.
    assert "x" * 10 not in "".join("x" if loss(point) is None else " " for point in points)


@pytest.mark.parametrize(
    ("outcomes", "failures"),
    [("x" * 10 + ".x", 1), ("." + "x" * 10 + ".", 0), ("x" * 9 + ".x.", 10), ("." + "x" * 10, 10)],
)
def test_the_failures_of_a_trainer_that_has_been_mended_are_forgotten(outcomes, failures):
    meaning = {"x": Outcome.FAILED, ".": Outcome.SCORED}
    history = History({str(n): Trial((n,), meaning[mark]) for n, mark in enumerate(outcomes)})

    assert len(history.without_outages().with_outcome(Outcome.FAILED)) == failures


def test_trials_that_fail_by_chance_do_not_close_off_the_optimum(tried):
    chance, scored = Random(0), []

    def loss(point):
        if chance.random() < 0.25:
            return None
        scored.append(point)
        return distance(point) ** 2

    tried(PLANE, loss, trials=40)

    assert min(map(distance, scored)) < 0.02


def test_a_plateau_is_searched_until_its_hollow_is_found(tried):
    points = tried(PLANE, lambda point: min(distance(point), 0.35) ** 2, trials=50)

    assert min(map(distance, points)) < 0.02


def test_noise_is_averaged_out(tried):
    noise = Random(0)
    points = tried(PLANE, lambda point: distance(point) ** 2 + noise.gauss(0, 0.1), trials=50)

    assert statistics.median(map(distance, points[-20:])) < 0.5


def test_the_best_of_a_space_with_no_double_is_found(tried):
    space = [
        integer("n", "1", "30"),
        discrete("d", "8", "16", "32", "64", "128"),
        categorical("c", *"abcde"),
        categorical("k", *"xyz"),
    ]

    def loss(point):
        numbers = (int(point["n"]) - 23) ** 2 / 100 + abs(math.log2(int(point["d"])) - 4) / 2
        return numbers + "dbeac".index(point["c"]) / 3 + (point["k"] != "z")

    assert {"n": "23", "d": "16", "c": "d", "k": "z"} in tried(space, loss, trials=45)


def test_categories_alone_are_learnt(tried):
    space = [categorical(name, *"abcd") for name in "uvwxy"]

    def loss(point):
        return sum(ours != best for ours, best in zip(point.values(), "dacbd", strict=True))

    assert min(map(loss, tried(space, loss, trials=45))) == 0


def test_the_first_trials_cover_every_range_and_category(new_study):
    points = new_study("auto", [*PLANE, categorical("c", *"abc")], random_state=0).ask(6)

    assert place(points[0]) == (0, 0)
    assert sorted(point["c"] for point in points) == list("aabbcc")
    for axis in zip(*map(place, points[1:]), strict=True):
        assert len({(value + 1) * 3 // 1 for value in axis}) == 5


def test_numbers_written_as_categories_are_searched_in_order(new_study):
    def points(kind):
        study = new_study(
            "auto", [kind("n", *map(str, (64, 8, 512, 16, 256, 32, 128)))], random_state=0
        )
        study.run(lambda point: abs(int(point["n"]) - 200), trials=6, parallel=1)
        return study.points

    assert points(categorical) == points(discrete)


def test_a_category_that_needs_tuning_of_its_own_is_given_it(new_study):
    def loss(point):
        if point["c"] == "steep":
            return 4 * distance(point) ** 2
        return 0.2 + math.dist(place(point), (-0.5, 0.5)) ** 2 / 4

    study = new_study("auto", [*PLANE, categorical("c", "mild", "steep")], random_state=0)
    known = [("steep", x, y) for x, y in [(-0.5, 0.5), (0.1, -0.9), (0.7, 0.6)]]
    known += [("mild", x, y) for x, y in [(0.5, 0), (0, -0.8), (-0.9, 0), (0.8, 0.9)]]
    known += [("mild", -0.5 + x, 0.5 + y) for x in (-0.1, 0.05) for y in (-0.1, 0, 0.1)]
    for category, x, y in known:
        point = {"c": category, "x": x, "y": y}
        study.record(point, loss(point))

    assert min(study.run(loss, trials=15, parallel=3)) < 0.1


@pytest.mark.parametrize(
    ("number", "max_trials", "time", "stage"),
    [
        (9, 20, None, Stage.OPENING),
        (10, 20, None, Stage.MIDDLE),
        (17, 20, None, Stage.CLOSING),
        (11, 0, None, Stage.OPENING),
        (12, 1000, None, Stage.MIDDLE),
        (5000, 0, None, Stage.MIDDLE),
        (6, 1000, TimeBudget(100, left=10), Stage.CLOSING),
        (17, 20, TimeBudget(100, left=90), Stage.CLOSING),
    ],
)
def test_the_stage_follows_the_budget_that_ends_first(number, max_trials, time, stage):
    request = search_pb2.SuggestRequest(experiment=experiment("auto", PLANE))
    search = replace(read_search(request), max_trials=max_trials, time_budget=time)

    assert stage_of(search.batch(History(), 1, issued=number)) is stage


def test_a_choice_of_models_has_no_opening():
    branches = {name: "abc"[at % 3] for at, name in enumerate("uvwxyz")}
    space = [categorical("model", *"abc"), *(double(name, "0", "1") for name in branches)]

    def stage(conditional):
        conditions = [when(name, "model", branches[name]) for name in conditional]
        request = search_pb2.SuggestRequest(
            experiment=experiment("auto", space), conditions=conditions
        )
        return stage_of(read_search(request).batch(History(), 1, issued=10))

    assert (stage("u"), stage(branches)) == (Stage.OPENING, Stage.MIDDLE)


def test_two_parameters_that_matter_are_found_among_thirty(tried):
    space = PLANE + [double(f"idle{axis}", "0", "1") for axis in range(28)]

    assert min(map(distance, tried(space, lambda point: distance(point) ** 2, trials=45))) < 0.05


def test_a_large_batch_is_spread_out(new_study):
    study = new_study("auto", PLANE)
    study.run(lambda point: math.sin(9 * distance(point)), trials=8, parallel=8)
    places = [place(point) for point in study.ask(24)]

    assert sum(math.dist(*pair) < 0.02 for pair in combinations(places, 2)) < 5


def test_a_long_history_is_still_improved_on(new_study):
    study = new_study("auto", PLANE)
    for point in study.ask(3000):
        failed = float(point["x"]) < -0.5
        study.record(point, distance(point) ** 2, "FAILED" if failed else "SUCCEEDED")

    assert min(map(distance, study.ask(3))) < min(map(distance, study.points)) / 5


def test_a_hollow_that_is_fully_known_is_left_for_another(new_study):
    def loss(x):
        return min((x + 0.5) ** 2, 4 * (x - 0.55) ** 2 - 0.02)

    study = new_study("auto", [double("x", "-1", "1")])
    for x in (-1, 0, 0.3, 0.35, 0.8, 1, *(-0.5 + step / 1000 for step in range(-10, 11))):
        study.record({"x": x}, loss(x))
    study.run(lambda point: loss(float(point["x"])), trials=9, parallel=3)
    places = [float(point["x"]) for point in study.points[-9:]]

    assert sum(abs(x + 0.5) < 0.02 for x in places) <= 2
    assert min(map(loss, places)) < -0.015
