"""Stopped trials rank behind full ones, and hyperband always runs a full one."""

# ruff: noqa: F811

from collections import Counter

import pytest

from katib_api.algorithms.early_stopping import STRATEGY_KEY
from katib_api.validation import check_experiment
from tests.scenarios.manifests import algorithm, experiment
from tests.suggestion.study import discrete, double, integer, label, values
from tests.suggestion.test_early_stopping import database, trials  # noqa: F401
from tests.suggestion.test_hyperband import EPOCHS, X, hyperband, place, x_of  # noqa: F401


@pytest.mark.parametrize("algorithm", ["auto", "tpe"])
def test_a_model_is_not_drawn_to_the_early_values_of_stopped_trials(new_study, algorithm):
    study = new_study(algorithm, [X], random_state=0)
    for step in range(30):
        x = (step + 0.5) / 30
        if x < 0.6:
            study.record({"x": x}, 1 + (x - 0.2) ** 2)
        else:
            study.record({"x": x}, 0.1 + (x - 0.8) ** 2, "EARLYSTOPPED")

    assert sum(float(point["x"]) < 0.6 for point in study.ask(5)) >= 4


def test_hyperband_promotes_a_stopped_trial_last(hyperband):
    study = hyperband(eta=2, r_l=2)
    stopped, full = study.ask(2)
    study.record(stopped, 0, "EARLYSTOPPED")
    study.record(full, 1)

    assert study.ask(1) == [{**full, "epochs": "2"}]


def test_a_stopped_member_of_a_population_is_a_loser(new_study):
    settings = {"suggestion_trial_dir": "/c", "n_population": 5, "truncation_threshold": 0.2}
    study = new_study("pbt", [X], **settings)
    for loss, point in enumerate(study.ask(5)):
        study.record(point, loss, "SUCCEEDED" if loss else "EARLYSTOPPED")

    study.record(study.ask(1)[0], condition="RUNNING")

    assert label(study.trials[-1], "parent") == "trial-1"


@pytest.mark.parametrize(
    ("resource", "r_l", "given"),
    [
        (integer("epochs", "3", "9"), 9, {"3", "9"}),
        (integer("epochs", "3", "20"), 20, {"6", "20"}),
        (integer("epochs", "3", "9"), 2, {"3"}),
        (double("epochs", "2.5", "9"), 9, {"3.0", "9.0"}),
        (discrete("epochs", "27", "3", "9"), 27, {"3", "9", "27"}),
    ],
)
def test_no_trial_gets_less_than_the_resources_min(hyperband, resource, r_l, given):
    study = hyperband([X, resource], r_l=r_l)
    study.run_to_end(x_of, parallel=3)

    assert {point["epochs"] for point in study.points} == given


@pytest.mark.parametrize(
    ("least", "warns"), [("1", False), ("3", False), ("4", True), ("27", True)]
)
def test_a_min_that_leaves_one_rung_is_pointed_out(least, warns):
    space = {"min": least, "max": "27"}
    obj = experiment(
        "true",
        algorithm=algorithm("hyperband", resource_name="x", r_l=9),
        parameters=[{"name": "x", "parameterType": "int", "feasibleSpace": space}],
    )

    assert any("leaves one rung" in str(each) for each in check_experiment(obj).warnings) == warns


def test_a_search_that_began_below_the_min_goes_on_to_the_whole_resource(hyperband):
    study = hyperband()
    study.run(lambda point: point["x"], trials=12, parallel=3)
    study.experiment.spec.parameter_specs.parameters[1].CopyFrom(integer("epochs", "3", "9"))

    [promoted] = study.ask(1)

    assert (float(promoted["x"]), promoted["epochs"]) == (min(map(x_of, study.trials)), "9")


@pytest.mark.parametrize("parallel", [1, 3, 50])
@pytest.mark.parametrize(("r_l", "budgets"), [(9, range(1, 14)), (81, (4, 12, 40)), (1e9, [30])])
def test_any_budget_trains_a_point_in_full(hyperband, r_l, budgets, parallel):
    for budget in budgets:
        study = hyperband(r_l=r_l)
        study.run_to_end(x_of, parallel, max_trials=budget)

        full = [x_of(trial) for trial in study.trials if int(values(trial)["epochs"]) == r_l]
        first = [
            x_of(trial) for trial in study.trials if place(trial)[0] == place(study.trials[0])[0]
        ]
        assert len(study.trials) == budget
        assert min(first) in full


def test_a_bracket_shrinks_to_the_budget(hyperband):
    study = hyperband([X, EPOCHS])
    study.run_to_end(x_of, parallel=2, max_trials=11)

    assert Counter(point["epochs"] for point in study.points) == {"1": 8, "3": 2, "9": 1}


@pytest.mark.parametrize(
    ("algorithm", "direction", "strategy", "cut_off"),
    [
        ("asha", "MINIMIZE", "min", 1),
        ("asha", "MINIMIZE", "latest", 4),
        ("asha", "MINIMIZE", "max", 5),
        ("asha", "MAXIMIZE", "max", 9),
        ("asha", "MAXIMIZE", "latest", 7),
        ("asha", "MAXIMIZE", "min", 4),
        ("medianstop", "MINIMIZE", "latest", 5),
    ],
)
def test_cut_offs_follow_the_strategy(trials, algorithm, direction, strategy, cut_off):
    for curve in ([1, 7, 0], [2, 5, 0], [9, 4, 0]):
        trials.add(curve)

    request = trials.request(algorithm, direction, start_step=2)
    reply = trials.stub.GetEarlyStoppingRules(request, metadata=[(STRATEGY_KEY, strategy)])

    assert [(r.start_step, float(r.value)) for r in reply.early_stopping_rules] == [(2, cut_off)]
