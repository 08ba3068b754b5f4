import math
from random import Random

import pytest

from katib_api.algorithms import ALGORITHMS, Feature
from katib_api.models.experiment import Parameter
from katib_suggestion._objectives import Result
from katib_suggestion._prior_trials import select_prior_trials
from katib_suggestion._space import Space
from tests.suggestion.study import categorical, double, honouring, integer, required_settings, when

AXES = "abcd"
CUBE = [double(name, "-1", "1") for name in AXES]


def bowl(point, centre=0.5):
    return sum((float(point[name]) - centre) ** 2 for name in AXES)


def scattered(count, score, seed=0):
    rng = Random(seed)
    points = [{name: round(rng.uniform(-1, 1), 3) for name in AXES} for _ in range(count)]
    return [(point, score(point)) for point in points]


@pytest.fixture
def study_of(new_study):
    def study_of(algorithm, space, *sources, **settings):
        study = new_study(algorithm, space, **required_settings(ALGORITHMS[algorithm]), **settings)
        study.features["borrowed"] = []
        for number, results in enumerate(sources):
            earlier = new_study("random", space)
            for point, score in results:
                earlier.record(point, score)
            study.features["borrowed"].append(
                {"experiment": f"e{number}", "trials": earlier.trials}
            )
        return study

    return study_of


@pytest.mark.parametrize("algorithm", honouring(Feature.WARM_START))
def test_the_best_runs_again_and_nothing_counts_as_tried(study_of, algorithm):
    earlier = [({"n": n}, abs(n - 4)) for n in range(1, 7)]
    study = study_of(algorithm, [integer("n", "1", "6")], earlier)
    study.run(lambda point: int(point["n"]), trials=9, parallel=2)

    assert study.points[0] == {"n": "4"}
    assert (len(study.points), study.exhausted) == (6, True)


def test_each_source_gives_its_best_whatever_its_scale(study_of):
    first = [({"n": n}, 1000 + abs(n - 20)) for n in range(50)]
    second = [({"n": n}, abs(n - 40) / 1000) for n in range(50)]
    study = study_of("auto", [integer("n", "0", "50")], first, [({"other": 1}, 0)], second)

    assert study.ask(2) == [{"n": "20"}, {"n": "40"}]


def test_the_best_is_due_after_initial_trials_too(study_of):
    study = study_of("tpe", [integer("n", "0", "50")], [({"n": n}, -n) for n in range(50)])
    for n in range(12):
        study.record({"n": n}, score=n)

    assert study.ask(1) == [{"n": "49"}]


def test_the_best_is_within_the_constraints_and_follows_the_direction(study_of):
    earlier = [({"n": n}, {"score": n, "size": 10 * n}) for n in range(50)]
    study = study_of("nsga2", [integer("n", "0", "50")], earlier, direction="MAXIMIZE")
    study.features["constraints"] = [{"metric_name": "size", "max": 300}]

    assert study.ask(1) == [{"n": "30"}]


def test_a_changed_space_gets_the_nearest_values(study_of):
    earlier = [
        ({"x": 90, "kind": "a", "gone": 1, "y": 0.1}, 0),
        ({"x": 1.2, "kind": "b", "gone": 2, "y": 0.1}, 1),
        ({"x": 0.5, "kind": "dropped", "gone": 3, "y": 0.1}, 2),
    ]
    space = [double("x", "0", "1"), categorical("kind", *"ab"), double("y", "0", "1"), *CUBE[:1]]
    study = study_of("auto", space, earlier)
    study.features["conditions"] = [when("y", "kind", "a")]
    [point] = study.ask(1)

    assert -1 <= float(point.pop("a")) <= 1
    assert point == {"x": "1.0", "kind": "b"}


def test_prior_trials_are_kept_with_the_history(study_of):
    study = study_of("auto", CUBE, scattered(30, bowl))
    study.run(bowl, trials=5, parallel=5)
    revision = study.stub.Suggest(study.request(1, trials=[])).revision

    assert study.ask(2, base_revision=revision, borrowed=[]) == study.ask(2)
    assert study.ask(2, borrowed=[]) != study.ask(2)


def test_auto_learns_more_than_the_best_point_from_a_related_task(study_of):
    earlier = scattered(60, lambda point: 5e4 + 1e3 * bowl(point, centre=0.4))
    warm = study_of("auto", CUBE, earlier).run(bowl, trials=10, parallel=1)
    cold = study_of("auto", CUBE).run(bowl, trials=10, parallel=1)

    assert min(warm) < min(*warm[:4], *cold) / 4


def test_auto_recovers_from_a_source_that_misleads(study_of):
    study = study_of("auto", CUBE, scattered(60, lambda point: bowl(point, centre=-0.7)))

    assert min(study.run(bowl, trials=30, parallel=2)) < 0.01


def test_auto_uses_the_objectives_that_a_source_has(study_of):
    study = study_of("auto", CUBE, scattered(40, bowl), scattered(2, bowl), scattered(9, len))
    study.features["additional_objectives"] = [{"objective_metric_name": "b", "type": "MINIMIZE"}]
    study.run(lambda point: {"score": bowl(point), "b": point["b"]}, trials=14, parallel=2)

    # On the front, all but b are at their best.
    assert sum(bowl(point | {"b": 0.5}) < 0.05 for point in study.points) >= 4


def space_of(kind, **fields):
    return Space([Parameter(name="x", parameter_type=kind, feasible_space=fields)])


@pytest.mark.parametrize(
    ("space", "text", "nearest", "quantile"),
    [
        (space_of("double", min="0", max="2"), "3", "2.0", 1.5),
        (space_of("double", min="1", max="100", distribution="logUniform"), "0.1", "1.0", -0.5),
        (space_of("int", min="1", max="4"), "2.25", "2", 0.4375),
        (space_of("discrete", list=["16", "64"]), "52", "64", 0.625),
        (space_of("discrete", list=["16", "64"]), "4", "16", 0.125),
    ],
)
def test_a_value_keeps_its_own_quantile(space, text, nearest, quantile):
    [trial] = select_prior_trials([({"x": text}, Result((1,), ()))], space, most=10)

    assert space.format(trial.point) == {"x": nearest}
    assert trial.quantiles == pytest.approx([quantile])


@pytest.mark.parametrize(("text", "loss"), [("0", 1), ("1e9", 1), ("high", 1), ("5", math.nan)])
def test_an_unusable_trial_is_left_out(text, loss):
    space = space_of("double", min="1", max="100", distribution="logUniform")

    assert select_prior_trials([({"x": text}, Result((loss,), ()))], space, most=10) == []


def test_of_many_trials_the_best_and_a_spread_are_kept():
    trials = [({"x": str(n)}, Result((-n,), ())) for n in range(1000)]
    kept = select_prior_trials(trials, space_of("int", min="0", max="999"), most=8)

    assert [trial.point[0] for trial in kept] == [999, 998, 997, 996, 995, 746, 497, 248]
