from collections import Counter
from random import Random

import pytest

from tests.suggestion.study import discrete, double, finish, integer, label, values
from tests.suggestion.test_service import ask_as_katib

X = double("x", "0", "1")
EPOCHS = integer("epochs", "1", "1")
# Trials by bracket, rung and epochs, for r_l 9 and eta 3.
ROUND = {(0, 0, 1): 9, (0, 1, 3): 3, (0, 2, 9): 1, (1, 0, 3): 5, (1, 1, 9): 1, (2, 0, 9): 3}

at_any_parallelism = pytest.mark.parametrize("parallel", [1, 2, 20])


@pytest.fixture
def hyperband(new_study):
    def hyperband(space=(X, EPOCHS), **settings):
        return new_study("hyperband", space, **{"resource_name": "epochs", "r_l": 9} | settings)

    return hyperband


def x_of(trial):
    return float(values(trial)["x"])


def place(trial):
    return int(label(trial, "bracket")), int(label(trial, "rung")), int(values(trial)["epochs"])


def at(study, bracket, rung):
    return [trial for trial in study.trials if place(trial)[:2] == (bracket, rung)]


@at_any_parallelism
@pytest.mark.parametrize("max_trials", [0, 22])
def test_every_bracket_completes_though_a_trial_fails(hyperband, parallel, max_trials):
    study = hyperband()
    most = study.run_to_end(
        lambda t: None if t.name == "trial-1" else x_of(t), parallel, max_trials
    )

    assert Counter(map(place, study.trials)) == ROUND
    assert study.exhausted == (not max_trials)
    assert most == min(parallel, 17)
    for bracket, rung in ((0, 1), (0, 2), (1, 1)):
        below = sorted(x_of(t) for t in at(study, bracket, rung - 1) if t.name != "trial-1")
        promoted = sorted(map(x_of, at(study, bracket, rung)))
        assert promoted == below[: len(promoted)]


@at_any_parallelism
def test_more_rounds_use_up_the_budget_in_order(hyperband, parallel):
    study = hyperband(direction="MAXIMIZE")
    study.run_to_end(x_of, parallel, max_trials=22 + 13 + 2)

    second = {(3, 0, 1): 9, (3, 1, 3): 3, (3, 2, 9): 1, (4, 0, 3): 2}
    assert Counter(map(place, study.trials)) == ROUND | second
    assert x_of(at(study, 3, 2)[0]) == max(map(x_of, at(study, 3, 0)))


def test_it_says_what_it_awaits_and_ends_only_after_the_last_promotion(hyperband):
    study = hyperband(eta=2, r_l=2)
    for point in study.ask(10):
        study.record(point, condition="RUNNING")

    assert (study.ask(1), study.exhausted) == ([], False)
    assert "rung 0 in bracket 0" in study.awaiting
    finish(study.trials[0], 2)
    finish(study.trials[1], 1)
    assert study.ask(5) == [{**study.points[1], "epochs": "2"}]
    assert (study.exhausted, study.awaiting) == (True, "")


@at_any_parallelism
def test_a_bracket_with_no_result_ends_there(hyperband, parallel):
    study = hyperband()
    study.run_to_end(lambda trial: "nan" if place(trial)[0] == 0 else x_of(trial), parallel)

    lost = {(0, 1, 3): 3, (0, 2, 9): 1}
    assert Counter(map(place, study.trials)) == Counter(ROUND) - Counter(lost)


@at_any_parallelism
def test_a_small_space_ends_with_its_best_point_trained_in_full(hyperband, parallel):
    study = hyperband([integer("x", "1", "4"), EPOCHS])
    study.run_to_end(x_of, parallel, max_trials=100)

    assert study.exhausted
    assert sorted((p["epochs"], p["x"]) for p in study.points) == [
        *(("1", x) for x in "1234"),
        *(("3", x) for x in "123"),
        ("9", "1"),
    ]


def test_a_deleted_trial_is_made_up_for_only_while_its_rung_is_open(hyperband):
    study = hyperband()
    study.run(lambda point: point["x"], trials=12, parallel=3)
    deleted = study.trials.pop()
    study.trials.remove(max(study.trials, key=x_of))

    [again, later] = study.ask(2)
    assert (again, again.labels) == (values(deleted), dict(deleted.spec.labels))
    assert later["epochs"] == "3" and later["x"] not in {point["x"] for point in study.points}


@pytest.mark.parametrize("seed", range(5))
def test_no_deletion_or_stray_label_stalls_it(hyperband, seed):
    study, rng = hyperband(), Random(seed)

    def meddle(trial):
        victim = rng.choice(study.trials)
        if victim is not trial and rng.random() < 0.3:
            study.trials.remove(victim)
        elif rng.random() < 0.2:
            key = rng.choice(sorted(victim.spec.labels))
            victim.spec.labels[key] = rng.choice(["", "-1", "7", "9" * 18])
        return x_of(trial)

    study.run_to_end(meddle, parallel=4, max_trials=30)

    assert len(study.trials) == 30


@pytest.mark.parametrize(
    ("resource", "r_l", "texts"),
    [
        (EPOCHS, 243, ["1", "3", "9", "27", "81", "243"]),
        (EPOCHS, 8, ["2", "8"]),
        (EPOCHS, 0.5, ["1"]),
        (double("epochs", "0", "1"), 4.5, ["1.5", "4.5"]),
        (discrete("epochs", "1", "10"), 3, ["1", "3"]),
        (discrete("epochs", "0.5"), 3, ["1.0", "3.0"]),
    ],
)
def test_the_resource_is_formatted_to_suit_its_type(hyperband, resource, r_l, texts):
    points = hyperband([resource, X], r_l=r_l).ask(1000)

    assert list(dict.fromkeys(point["epochs"] for point in points)) == texts


def test_a_vast_first_rung_is_not_built(hyperband):
    assert len(hyperband(r_l=1e9, eta=2).ask(3)) == 3


def test_katibs_controller_gets_whole_batches_and_promotions_without_labels(channel, hyperband):
    study = hyperband()
    study.experiment.spec.max_trial_count = 60
    for total in range(4, 61, 4):
        Random(total).shuffle(study.trials)
        for point in ask_as_katib(channel, study, 4, total):
            study.record(point, score=point["x"])
            study.trials[-1].status.start_time = f"2024-01-31T12:{total - 1:02}:00Z"

    in_order = sorted(study.trials, key=lambda trial: int(trial.name.split("-")[1]))
    best = min(map(x_of, in_order[:9]))
    assert [values(t)["epochs"] for t in in_order if x_of(t) == best] == ["1", "3", "9"]
    assert len({tuple(point.values()) for point in study.points}) == 60
