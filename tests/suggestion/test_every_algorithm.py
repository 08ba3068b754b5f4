"""What holds for all the algorithms. A new one joins by being registered."""

import math
import statistics
from functools import reduce
from itertools import product
from random import Random

import grpc
import pytest

from katib_api.algorithms import ALGORITHMS
from katib_suggestion.server import serve
from tests.suggestion.study import (
    LEARNERS,
    SAMPLERS,
    SCHEDULERS,
    SETTINGS,
    Study,
    categorical,
    discrete,
    double,
    integer,
    label,
    required_settings,
    values,
)

every_algorithm = pytest.mark.parametrize("algorithm", ALGORITHMS)
every_scheduler = pytest.mark.parametrize("algorithm", SCHEDULERS)
# A scheduler comes back to a good point, to train it further.
every_one_shot = pytest.mark.parametrize("algorithm", SAMPLERS)
every_sampler = pytest.mark.parametrize("algorithm", [name for name in SAMPLERS if name != "grid"])
every_learner = pytest.mark.parametrize("algorithm", LEARNERS)
# These two have no model of the whole space: they move step by step, and draw independently.
every_model = pytest.mark.parametrize(
    "algorithm", [name for name in LEARNERS if name not in ("cmaes", "nsga2")]
)

SIXTY = [integer("n", "1", "5"), discrete("d", "8", "16", "32", "64"), categorical("c", *"abc")]
EIGHT = [integer("n", "1", "4"), categorical("c", "a", "b")]
FINE = [double("x", "-1", "1", step="0.001"), categorical("c", *"abc")]


@pytest.fixture
def study_of(new_study, algorithm):
    def study_of(space, **options):
        resource = [integer("epochs", "1", "9")] if ALGORITHMS[algorithm].has_resource else []
        settings = SETTINGS[algorithm] | options
        return new_study(algorithm, [*space, *resource], **settings)

    return study_of


@pytest.fixture(scope="module")
def restarted():
    with serve() as server, grpc.insecure_channel(server.address) as channel:
        yield channel


def any_score(point):
    return sum(map(ord, "".join(point.values()))) % 17


def distinct(points):
    return {tuple(point.values()) for point in points}


@every_algorithm
def test_values_are_in_bounds_on_steps_and_formatted_cleanly(study_of, algorithm):
    space = [
        double("tenths", "0.1", "0.3", step="0.1"),
        double("short", "-1", "1", step="0.75", distribution="NORMAL"),
        double("log", "1e-5", "3e-5", step="1e-5", distribution="LOG_NORMAL"),
        double("fixed", "0.5", "0.5"),
        integer("odd", "1", "8", step="2", distribution="LOG_UNIFORM"),
        discrete("typed", "1e-3", "0.10", "010"),
        categorical("words", "on", "two words", "$(x)"),
    ]
    allowed = {
        "tenths": {"0.1", "0.2", "0.3"},
        "short": {"-1.0", "-0.25", "0.5"},
        "log": {"1.0e-05", "2.0e-05", "3.0e-05"},
        "fixed": {"0.5"},
        "odd": {"1", "3", "5", "7"},
        "typed": {"1e-3", "0.10", "010"},
        "words": {"on", "two words", "$(x)"},
    }
    if ALGORITHMS[algorithm].has_resource:
        allowed["epochs"] = {"1", "3", "9"}
    trials = 120 if ALGORITHMS[algorithm].needs_checkpoints else 12
    study = study_of(space)
    study.run(any_score, trials, parallel=6)

    assert len(study.points) == trials
    for point in study.points:
        assert list(point) == list(allowed)
        assert all(value in allowed[name] for name, value in point.items()), point


@pytest.mark.parametrize("algorithm", [name for name in ALGORITHMS if name != "grid"])
def test_doubles_stay_in_bounds_when_the_best_is_at_a_bound(study_of, algorithm):
    names = ("UNIFORM", "LOG_UNIFORM", "NORMAL", "LOG_NORMAL")
    study = study_of([double(name, "0.01", "0.7", distribution=name) for name in names])
    trials = 120 if ALGORITHMS[algorithm].needs_checkpoints else 15
    study.run(lambda point: -sum(map(float, point.values())), trials, parallel=5)

    assert all(0.01 <= float(point[name]) <= 0.7 for point in study.points for name in names)


@every_sampler
@pytest.mark.parametrize(
    ("distribution", "quartiles"),
    [
        ("UNIFORM", (25.75, 50.5, 75.25)),
        ("LOG_UNIFORM", (3.16, 10, 31.6)),
        ("NORMAL", (39.4, 50.5, 61.6)),
        ("LOG_NORMAL", (5.97, 10, 16.8)),
    ],
)
def test_distributions_mean_the_same(study_of, distribution, quartiles):
    study = study_of([double("x", "1", "100", distribution=distribution)])
    values = [float(point["x"]) for point in study.ask(2000)]

    assert statistics.quantiles(values) == pytest.approx(quartiles, rel=0.12)


@every_algorithm
def test_the_seed_decides_the_points(study_of):
    def first_points(**options):
        return study_of(FINE, **options).ask(4)

    assert first_points(uid="a") == first_points(uid="a") != first_points(uid="b")
    assert first_points(uid="a", random_state=0) == first_points(uid="b", random_state=0)
    assert first_points(random_state=0) != first_points(random_state=1)


@every_algorithm
def test_a_repeated_request_gets_the_same_answer(study_of):
    study = study_of(FINE)
    study.run(any_score, trials=6, parallel=6)

    assert study.ask(3) == study.ask(3)


@every_algorithm
def test_a_restart_loses_only_the_cache(study_of, restarted, algorithm):
    before = study_of(FINE)
    before.run(any_score, trials=12, parallel=10)
    reply = before.stub.Suggest(before.request(4))

    after = Study(restarted, algorithm, FINE)
    after.experiment, after.trials = before.experiment, before.trials
    with pytest.raises(grpc.RpcError) as raised:
        after.stub.Suggest(after.request(4, base_revision=reply.revision))
    assert raised.value.code() == grpc.StatusCode.FAILED_PRECONDITION
    assert after.stub.Suggest(after.request(4)) == reply


@pytest.mark.parametrize("algorithm", ALGORITHMS.names(lambda spec: not spec.needs_checkpoints))
def test_thirty_of_sixty_combinations_hold_no_repeat(study_of):
    study = study_of(SIXTY)
    study.experiment.spec.max_trial_count = 100
    study.run(lambda point: int(point["n"]) + int(point["d"]), trials=30, parallel=4)

    assert len(distinct(study.points)) == 30
    assert not study.exhausted


@every_one_shot
def test_a_small_space_is_used_up_exactly(study_of):
    study = study_of(EIGHT)
    study.run(any_score, trials=5, parallel=5)

    assert (len(study.ask(2)), study.exhausted) == (2, False)
    assert (len(study.ask(3)), study.exhausted) == (3, True)
    for point in study.ask(5):
        study.record(point, condition="CREATED")
    assert distinct(study.points) == set(product("1234", "ab"))
    assert (study.ask(5), study.exhausted) == ([], True)


@every_one_shot
def test_the_last_unlikely_point_of_a_large_space_is_found(study_of):
    study = study_of([integer("n", "1", "2000", distribution="LOG_NORMAL")])
    for n in range(1, 2000):
        study.record({"n": n}, score=n, condition="SUCCEEDED" if n < 20 else "KILLED")

    assert (study.ask(3), study.exhausted) == ([{"n": "2000"}], True)


@every_one_shot
def test_no_kind_of_trial_is_proposed_again(study_of):
    endings = [
        ("SUCCEEDED", "0.5"),
        ("SUCCEEDED", "nan"),
        ("SUCCEEDED", "-inf"),
        ("SUCCEEDED", "unavailable"),
        ("SUCCEEDED", "Best-Genotype"),
        ("EARLYSTOPPED", "0.7"),
        ("EARLYSTOPPED", None),
        ("FAILED", None),
        ("METRICSUNAVAILABLE", None),
        ("KILLED", None),
        ("RUNNING", "0.1"),
        ("CREATED", None),
        ("UNKNOWN", None),
    ]
    study = study_of([integer("n", "0", "14")])
    for n, (condition, score) in enumerate(endings):
        study.record({"n": n}, score, condition)

    assert distinct(study.ask(5)) == {("13",), ("14",)}


@every_one_shot
def test_other_spellings_count_as_tried(study_of):
    study = study_of([double("x", "0.1", "0.4", step="0.1"), discrete("d", "8")])
    for x, d in (("1e-1", "8"), ("0.20", "8.0"), (0.1 + 0.2, "08")):
        study.record({"d": d, "x": x}, score=1)
    study.record({"x": "0.41", "d": "8"}, score=1)
    study.record({"x": "0.4", "d": "9"}, score=1)
    study.record({"x": "0.4"}, score=1)

    assert (study.ask(4), study.exhausted) == ([{"x": "0.4", "d": "8"}], True)


@every_algorithm
def test_the_search_goes_on_when_every_trial_has_failed(study_of):
    study = study_of(FINE)
    for point in study.ask(12):
        study.record(point, condition="FAILED")

    assert len(distinct(study.points + study.ask(4))) == 16


@every_one_shot
def test_only_one_that_never_repeats_ends_when_duplicates_are_allowed(study_of, algorithm):
    study = study_of(EIGHT)
    study.run(any_score, trials=8, parallel=8)
    points = study.ask(3, allow_duplicates=True)

    ends = ALGORITHMS[algorithm].never_repeats
    assert (len(points), study.exhausted) == ((0, True) if ends else (3, False))


@every_one_shot
def test_only_one_that_never_repeats_ends_in_a_space_of_one_point(study_of, algorithm):
    study = study_of([categorical("c", "only"), integer("n", "3", "3")])
    study.run(any_score, trials=8, parallel=3)

    assert study.points == [{"c": "only", "n": "3"}] * (
        1 if ALGORITHMS[algorithm].never_repeats else 8
    )


@every_algorithm
def test_a_vast_space_is_not_built(study_of):
    study = study_of([double(f"x{axis}", "0", "1", step="1e-30") for axis in range(5)])
    study.run(any_score, trials=6, parallel=4)

    assert len(distinct(study.points)) == 6


@every_learner
@pytest.mark.parametrize("scores", [[1] * 5, [0] * 5, [1e308, -1e308, 0, 1e-320, 1]])
def test_flat_and_extreme_scores_are_modelled(study_of, scores):
    study = study_of(FINE)
    for point, score in zip(study.ask(5), scores, strict=True):
        study.record(point, score)

    assert len(study.ask(2)) == 2


@every_model
@pytest.mark.parametrize(("direction", "side"), [("MINIMIZE", -1), ("MAXIMIZE", 1)])
def test_the_search_goes_the_objectives_way(study_of, direction, side):
    study = study_of([double("x", "-1", "1")], direction=direction)
    for step in range(-9, 10):
        study.record({"x": step / 10}, score=step)

    assert side * float(study.ask(1)[0]["x"]) > 0.5


# nsga2 breeds from results alone, and a mutation may land anywhere.
@pytest.mark.parametrize("algorithm", [name for name in LEARNERS if name != "nsga2"])
@pytest.mark.parametrize("side", [-1, 1])
@pytest.mark.parametrize(("condition", "score"), [("FAILED", None), ("SUCCEEDED", "nan")])
def test_the_search_avoids_where_trials_fail(study_of, side, condition, score):
    study = study_of([double("x", "-1", "1")])
    study.record({"x": 0}, score=1)
    for step in range(1, 11):
        study.record({"x": side * step / 10}, score, condition)

    assert side * float(study.ask(1)[0]["x"]) < 0.05


@every_model
def test_pending_trials_push_the_next_point_away(study_of):
    study = study_of([double("x", "-1", "1")])
    for x, score in ((-1, 3), (-0.5, 1), (0, 0.9), (0.1, 2), (1, 3)):
        study.record({"x": x}, score)
    favourite = float(study.ask(1)[0]["x"])
    for offset in range(-5, 6):
        study.record({"x": favourite + offset / 200}, condition="RUNNING")

    assert abs(float(study.ask(1)[0]["x"]) - favourite) > 0.05


@every_learner
def test_learning_beats_random(new_study, algorithm):
    space = [
        double("x", "-1", "1"),
        double("rate", "1e-5", "1", distribution="LOG_UNIFORM"),
        integer("layers", "1", "20"),
        categorical("kind", *"abc"),
    ]

    def loss(point):
        return (
            (float(point["x"]) - 0.4) ** 2
            + (math.log10(float(point["rate"])) + 3.5) ** 2 / 6
            + ((int(point["layers"]) - 6) / 10) ** 2
            + 0.3 * (point["kind"] != "b")
        )

    trials, seeds = (24, 3) if algorithm in ("auto", "bayesianoptimization") else (80, 5)

    def typical_best(name):
        required = required_settings(ALGORITHMS[name])
        studies = [new_study(name, space, random_state=seed, **required) for seed in range(seeds)]
        return statistics.median(min(study.run(loss, trials, parallel=4)) for study in studies)

    assert typical_best(algorithm) < typical_best("random") / 2


@every_scheduler
@pytest.mark.parametrize("parallel", [1, 2, 20])
def test_a_scheduler_uses_its_budget_however_many_trials_fail(study_of, parallel):
    for failing in (0, 5, 17):
        study = study_of(FINE)
        study.run_to_end(
            lambda trial, below=failing: (
                None if (score := any_score(values(trial))) < below else score
            ),
            parallel,
            max_trials=40,
        )

        assert len(study.trials) == 40


def test_hyperband_beats_random_at_equal_epochs(new_study):
    space = [double("x", "-1", "1"), double("y", "-1", "1"), integer("epochs", "1", "27")]

    def distance(point):
        return (float(point["x"]) - 0.4) ** 2 + (float(point["y"]) + 0.2) ** 2

    def loss(point):
        # A short run ranks points only roughly.
        noise = Random(str(point)).gauss(0, 0.05)
        return distance(point) + (1 + noise) / int(point["epochs"])

    ours, theirs = [], []
    for seed in range(15):
        study = new_study("hyperband", space, resource_name="epochs", r_l=27, random_state=seed)
        study.run(loss, trials=1000, parallel=30)
        epochs = sum(int(point["epochs"]) for point in study.points)
        baseline = new_study("random", space, random_state=seed).ask(math.ceil(epochs / 27))
        ours.append(distance(min(study.points, key=loss)))
        theirs.append(distance(min(baseline, key=loss)))

    assert statistics.median(ours) < statistics.median(theirs) / 2


@pytest.mark.parametrize("parallel", [1, 20])
def test_pbt_beats_random_at_equal_training(new_study, parallel):
    space = [double("rate", "0.001", "1", distribution="LOG_UNIFORM")]
    generations = 12

    def train(loss, point):
        # A high rate descends fast, to a floor that is high too: the best rate falls over time.
        rate = float(point["rate"])
        return loss * (1 - rate) ** 2 + rate**2 / 10

    def evolved(seed):
        checkpoints = {None: 1.0}

        def resume(trial):
            checkpoints[trial.name] = train(checkpoints[label(trial, "parent")], values(trial))
            return checkpoints[trial.name]

        study = new_study("pbt", space, **SETTINGS["pbt"], random_state=seed)
        study.run_to_end(resume, parallel, max_trials=12 * generations)
        return min(checkpoints.values())

    # No number of random points could do better than the best rate that stays as it is.
    points = new_study("random", space).ask(1000)
    best_fixed = min(reduce(train, [point] * generations, 1.0) for point in points)

    assert statistics.median(map(evolved, range(5))) < best_fixed
