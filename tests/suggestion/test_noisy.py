"""A noisy objective's repeats under each algorithm, and the noise that is found without them."""

import math
from collections import Counter
from random import Random

import pytest

from tests.suggestion.study import SAMPLERS, SETTINGS, double, integer, label, values

LINE = [double("x", "0", "1", step="0.001")]
NOISY = {"noisy": {"may_wait": True}}


def bowl(point):
    return (float(point["x"]) - 0.3) ** 2


def with_noise(function, deviation):
    rng = Random(0)
    return lambda point: function(point) + rng.gauss(0, deviation)


def purposes(study):
    return "".join((label(trial, "repeat") or "-")[:3] + " " for trial in study.trials).split()


def noisy_study(new_study, algorithm="random", space=LINE, max_trials=20, **features):
    study = new_study(algorithm, space, **SETTINGS[algorithm])
    study.experiment.spec.max_trial_count = max_trials
    study.features = NOISY | features
    return study


@pytest.mark.parametrize("algorithm", SAMPLERS)
def test_the_end_of_the_budget_repeats_good_points(new_study, algorithm):
    study, loss = noisy_study(new_study, algorithm), with_noise(bowl, 0.005)

    study.run_to_end(lambda trial: loss(values(trial)), parallel=2, max_trials=12)

    count = purposes(study).count("-")
    assert count == 9 or (algorithm, count) == ("auto", 10)
    assert purposes(study)[count:] == ["con"] * (12 - count)
    searched, repeats = study.points[:count], study.points[count:]
    assert algorithm == "auto" or all(point in searched for point in repeats)
    assert max(map(bowl, repeats)) <= min(map(bowl, searched)) + 0.03


def test_auto_confirms_a_point_that_is_nearer_the_optimum_than_the_luckiest(new_study):
    study, loss = noisy_study(new_study, "auto", max_trials=30), with_noise(bowl, 0.01)
    for step in range(24):
        point = {"x": str(step / 25)}
        study.record(point, -0.03 if step == 11 else loss(point))

    study.run(loss, 6, parallel=1)

    [(winner, count)] = Counter(point["x"] for point in study.points).most_common(1)
    assert count >= 3
    assert abs(float(winner) - 0.3) < 0.06


def test_a_small_space_is_repeated_to_the_end_of_the_budget_but_not_where_it_fails(new_study):
    study, rng = noisy_study(new_study, "grid", [integer("x", "1", "4")]), Random(0)

    def loss(trial):
        x = int(values(trial)["x"])
        return None if x == 1 and label(trial, "repeat") else x + rng.gauss(0, 0.3)

    study.run_to_end(loss, parallel=1, max_trials=16)

    assert purposes(study) == ["-"] * 4 + ["com"] * 9 + ["con"] * 3
    assert Counter(point["x"] for point in study.points)["1"] == 2
    assert study.points[-1] == {"x": "2"}


@pytest.mark.parametrize(("space", "trials"), [(LINE, 12), ([integer("x", "1", "3")], 3)])
def test_with_no_result_to_repeat_the_search_goes_on_while_it_can(new_study, space, trials):
    study = noisy_study(new_study, space=space)

    study.run_to_end(lambda trial: None, parallel=2, max_trials=12)

    assert purposes(study) == ["-"] * trials


def test_repeats_wait_for_most_of_the_search_and_for_paused_trials(new_study):
    study = noisy_study(new_study, max_trials=12)

    assert (len(study.ask(12)), bool(study.awaiting)) == (9, True)

    study.run(bowl, 9, parallel=9)
    study.trials[0].status.condition = "EARLYSTOPPED"
    paused = {"trial": "trial-0", "steps": [1], "scores": [0.5], "is_paused": True, "paused_at": 1}
    assert (study.ask(3, curves=[paused]), bool(study.awaiting)) == ([], True)
    assert len(study.ask(3, curves=[paused | {"is_paused": False}])) == 3


def test_a_larger_budget_goes_to_the_search_first(new_study):
    study, loss = noisy_study(new_study, max_trials=12), with_noise(bowl, 0.005)
    study.run(loss, 12, parallel=3)

    study.experiment.spec.max_trial_count = 20
    study.run(loss, 8, parallel=4)

    assert purposes(study)[12:] == ["-"] * 5 + ["con"] * 3


@pytest.mark.parametrize(("elapsed", "purpose"), [(200, None), (880, "confirming")])
def test_under_a_deadline_the_last_trials_that_fit_are_repeats(new_study, elapsed, purpose):
    study = noisy_study(new_study, max_trials=0, deadline_seconds=1000, elapsed_seconds=elapsed)
    for step in range(elapsed // 40):
        study.record(point := {"x": str(step / 25)}, bowl(point), seconds=40)

    [point] = study.ask(1)

    assert [*point.labels.values(), None][0] == purpose


@pytest.mark.parametrize(("elapsed", "purpose"), [(500, None), (760, "comparing")])
def test_stopped_trials_leave_the_search_its_share_of_the_time(new_study, elapsed, purpose):
    study = noisy_study(new_study, max_trials=0, deadline_seconds=1000, elapsed_seconds=elapsed)
    for step in range(60):
        study.record(point := {"x": str(step / 100)}, bowl(point), seconds=4 if step % 10 else 25)
        if step % 10:
            study.trials[-1].status.condition = "EARLYSTOPPED"

    [point] = study.ask(1)

    assert [*point.labels.values(), None][0] == purpose


def test_autos_search_gets_a_trial_more_if_it_has_tried_the_predicted_optimum(new_study):
    study = noisy_study(new_study, "auto", [integer("x", "0", "20")], max_trials=15)
    for x in range(12):
        study.record({"x": str(x)}, (x - 6) ** 2)

    study.run(lambda point: (int(point["x"]) - 6) ** 2, 3, parallel=3)

    assert purposes(study)[12:] == ["-", "con", "con"]
    assert [int(point["x"]) > 11 for point in study.points[12:]] == [True, False, False]
    assert study.points[-2:] == [{"x": "6"}] * 2


def test_a_point_that_reaches_the_goal_is_repeated_until_that_proves_luck(new_study):
    study = noisy_study(new_study, noisy={"goal": 0.1})
    study.record({"x": "0.9"}, 0.5)
    study.record({"x": "0.5"}, 0.05)

    repeat, other = study.ask(2)
    study.record(repeat, 0.4)

    assert (repeat, bool(repeat.labels), bool(other.labels)) == ({"x": "0.5"}, True, False)
    assert not study.ask(1)[0].labels


@pytest.mark.parametrize(
    ("loss", "deviation"),
    [
        (with_noise(bowl, 0.04), 0.04),
        (bowl, 0),
        (lambda point: math.floor(8 * abs(float(point["x"]) - 0.3)), 0),
        (lambda point: bowl(point) + 0.05 * math.sin(40 * float(point["x"])), 0),
    ],
    ids=["noisy", "smooth", "steps", "ripples"],
)
def test_without_the_field_noise_is_found_only_where_there_is_some(new_study, loss, deviation):
    study, rng = new_study("random", LINE), Random(1)
    study.experiment.spec.max_trial_count = 41
    for step in rng.sample(range(1000), 40):
        study.record(point := {"x": str(step / 1000)}, loss(point))

    reply = study.stub.Suggest(study.request(1, wants_noise=True))

    assert reply.HasField("noise")
    assert reply.noise == pytest.approx(deviation, rel=0.4)
