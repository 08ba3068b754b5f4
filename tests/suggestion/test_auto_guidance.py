"""What steers `auto` besides its results: the user's own values, and a deadline."""

import math
import statistics

import pytest

from tests.suggestion.study import double

CUBE = [double(name, "0", "1") for name in "abcd"]
GUESS = dict.fromkeys("abcd", 0.2)


def distance(point, to):
    return math.dist([float(point[name]) for name in "abcd"], [to] * 4)


@pytest.fixture
def guided(new_study):
    """A study whose first trial was the user's guess."""

    def guided(score, condition="SUCCEEDED", is_told=True):
        study = new_study("auto", CUBE, random_state=0)
        values = [{"name": name, "value": str(value)} for name, value in GUESS.items()]
        study.features["initial_points"] = [{"assignments": values}] if is_told else []
        study.record(GUESS, score, condition)
        return study

    return guided


def test_the_search_starts_near_a_guess_that_nothing_beats(guided):
    def distances(study):
        study.run(lambda _: 1, trials=6, parallel=3)
        return [distance(point, 0.2) for point in study.points[1:]]

    near, anywhere = distances(guided(1)), distances(guided(1, is_told=False))

    assert statistics.mean(near) < 0.8 * statistics.mean(anywhere)


@pytest.mark.parametrize(("score", "condition"), [(9, "SUCCEEDED"), (None, "FAILED")])
def test_a_guess_that_proves_poor_has_no_more_say(guided, score, condition):
    told, untold = guided(score, condition), guided(score, condition, is_told=False)
    for study in (told, untold):
        study.record(dict.fromkeys("abcd", 0.7), 0.2)
        study.run(lambda point: distance(point, 0.8), trials=9, parallel=3)

    assert told.points == untold.points


def test_an_optimum_far_from_a_fair_guess_is_still_found(guided):
    def loss(point):
        return min(distance(point, 0.7), 0.6 + distance(point, 0.2) / 4)

    assert min(guided(0.6).run(loss, trials=36, parallel=3)) < 0.2


@pytest.fixture
def timed(new_study):
    """The mean of the next points' `size`. A larger one is a little better, and far slower."""

    def timed(deadline=0, elapsed=0, max_trials=0, condition="SUCCEEDED"):
        study = new_study("auto", [double("size", "0", "1"), double("x", "0", "1")], random_state=0)
        study.experiment.spec.max_trial_count = max_trials
        for number in range(9):
            size, x = (number + 0.5) / 9, number * 0.382 % 1
            loss = math.sin(9 * x) - size / 2
            study.record({"size": size, "x": x}, loss, condition, seconds=10 * 1000**size)
        points = study.ask(3, deadline_seconds=deadline, elapsed_seconds=elapsed)
        return statistics.mean(float(point["size"]) for point in points)

    return timed


def test_cheap_points_come_first_and_the_best_last(timed):
    assert timed(deadline=1e7) + 0.2 < timed(deadline=1e7, elapsed=0.99e7)


def test_points_that_cannot_end_in_time_are_left_out(timed):
    # A size of 1/3 takes 100 seconds.
    assert timed(deadline=1e7, elapsed=1e7 - 100) < 0.4


def test_a_deadline_that_the_trial_count_comes_before_costs_nothing(timed):
    assert timed(deadline=1e7, max_trials=50) == pytest.approx(timed(max_trials=50), abs=0.02)


def test_the_times_of_stopped_trials_are_not_taken_for_full_ones(timed):
    assert timed(deadline=1e7, condition="EARLYSTOPPED") == timed(condition="EARLYSTOPPED")
