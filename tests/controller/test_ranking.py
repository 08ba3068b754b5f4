"""A partial result never beats a full one: in the status, and in what algorithms are told."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from katib_api.models.experiment import ExperimentStatus
from katib_api.models.suggestion import SuggestionStatus
from katib_api.models.tuning import Objective
from katib_api.results.ranking import Ranking
from katib_api.results.trial_index import TrialIndex
from katib_api.results.trial_state import in_order
from katib_api.validation import check_experiment
from katib_controller.early_stopping.decision import was_behind, why_stop
from katib_controller.experiment.decision import decide
from katib_controller.suggestion.plugin_client import _with_stopped_penalized
from katib_controller.suggestion.wire import peers, trial_message
from pykatib._display.progress import progress_view
from pykatib._local.following import Snapshot
from tests.controller.builders import NOW, stored
from tests.controller.test_early_stopping import RUNGS, series
from tests.controller.test_experiment import trial
from tests.controller.test_objectives import BOTH, BOUNDED, front_of, result
from tests.controller.test_prior_trials import ENDED, prior_trials, values
from tests.scenarios.manifests import algorithm, experiment

LOSS = {"type": "minimize", "objectiveMetricName": "loss"}
HYPERBAND = algorithm("hyperband", resource_name="x", r_l=9)
LATEST = Objective.model_validate(
    LOSS | {"metricStrategies": [{"name": "loss", "value": "latest"}]}
)


def ended(number, *metrics, stopped=False, x=9, objective=LOSS):
    obj = result(number, metrics, objective)
    obj["spec"]["parameterAssignments"] = [{"name": "x", "value": str(x)}]
    if stopped:
        obj["status"]["conditions"][0]["type"] = "EarlyStopped"
    return obj


def status_of(*trials, previous=None, **fields):
    spec = check_experiment(experiment("true", **{"maxTrialCount": 99} | fields)).value.spec
    return decide(
        spec, previous or ExperimentStatus(), TrialIndex(trials), SuggestionStatus(), NOW
    ).status


def best(status):
    return status.current_optimal_trial.best_trial_name, status.current_optimal_trial.partial


def test_a_stopped_trial_is_best_only_while_no_full_one_has_a_result():
    stopped = ended(1, 0.3, stopped=True), ended(2, 0.2, stopped=True)

    assert best(status_of(*stopped, trial(3, "fail"))) == ("t2", "It was stopped early.")
    status = status_of(*stopped, ended(3, 0.5))
    assert (best(status), status.trials_partial) == (("t3", None), 2)


def test_under_hyperband_the_highest_rung_with_a_result_decides():
    low = ended(1, 0.1, x=1), ended(2, 0.3, x=3), ended(3, 0.2, x=3), ended(4, 0, stopped=True)

    assert best(status_of(*low, algorithm=HYPERBAND)) == ("t3", "It ran with x=3, of the full 9.")
    assert best(status_of(*low, ended(5, 0.9), algorithm=HYPERBAND)) == ("t5", None)


def test_a_resource_that_was_rounded_down_is_full():
    rounded = algorithm("hyperband", resource_name="x", r_l=9.5)

    assert best(status_of(ended(1, 0.1, x=3), ended(2, 0.9), algorithm=rounded)) == ("t2", None)


@pytest.mark.parametrize("how", [{"stopped": True}, {"x": 3}], ids=["stopped", "lower rung"])
def test_only_a_full_result_reaches_the_goal(how):
    fields = {"objective": LOSS | {"goal": 0.4}, "algorithm": HYPERBAND}
    partial = ended(1, 0.3, **how)

    assert not status_of(partial, **fields).completion_time
    assert not status_of(partial, ended(2, 0.5), **fields).completion_time
    reached = status_of(partial, ended(2, 0.4), **fields)
    assert reached.condition("Succeeded").reason == "ExperimentGoalReached"
    assert best(reached) == ("t2", None)


def test_an_ending_with_only_partial_results_says_so():
    status = status_of(ended(1, 0.3, stopped=True), maxTrialCount=1)

    assert "No trial has a full result" in status.condition("Succeeded").message


def test_a_stopped_trial_is_not_on_the_front():
    points = [(1, 9, 0), (0, 0, 0), (9, 1, 0)]
    trials = [ended(n, *p, stopped=n == 2, objective=BOTH) for n, p in enumerate(points, 1)]

    assert front_of(status_of(*trials, objective=BOTH)) == ["t1", "t3"]


def test_a_stopped_trial_does_not_stand_in_for_full_ones_outside_the_constraints():
    trials = (
        ended(1, 1, 0, 9, objective=BOUNDED),
        ended(2, 2, 0, 1, stopped=True, objective=BOUNDED),
    )

    status = status_of(*trials, objective=BOUNDED, maxTrialCount=2)

    assert status.current_optimal_trial is None
    assert "within them (1) are partial" in status.condition("Failed").message


def test_an_experiment_that_ended_without_tiers_keeps_its_best():
    trials = ended(1, 0.5), ended(2, 0.3, stopped=True)
    running = ExperimentStatus()
    finished = status_of(*trials, maxTrialCount=2).model_copy(update={"trials_partial": None})

    kept = status_of(*trials, previous=finished, maxTrialCount=2)

    assert (best(kept)[0], kept.trials_partial) == ("t2", None)
    assert best(status_of(*trials, previous=running))[0] == "t1"


# A Trial's number; its loss, time and size, or a state, or None to delete it; stopped; resource.
EDITS = st.tuples(
    st.integers(1, 5),
    st.one_of(st.tuples(*[st.sampled_from((1, 2, 9))] * 3), st.sampled_from(("none", None))),
    st.booleans(),
    st.sampled_from((3, 9)),
)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.lists(EDITS, max_size=12))
def test_a_roster_follows_results_that_come_and_go(edits):
    index, present = TrialIndex(), {}
    index.rank_by(Ranking("x", 9))
    for number, outcome, stopped, x in edits:
        present.pop(number, None)
        if outcome is None:
            index.remove(f"t{number}")
        elif outcome == "none":
            index.put(trial(number, outcome))
        else:
            present[number] = (stopped, -x), outcome
            index.put(ended(number, *outcome, stopped=stopped, x=x, objective=BOTH))

        top = min((tier for tier, _ in present.values()), default=None)
        points = {n: p[:2] for n, (tier, p) in present.items() if tier == top and p[2] <= 5}
        front = [
            (p, n)
            for n, p in points.items()
            if not any(q != p and q[0] <= p[0] and q[1] <= p[1] for q in points.values())
        ]
        assert [t.number for t in index.front(9)] == [n for _, n in sorted(front)]
        lowest = min(points, key=lambda n: (points[n][0], n), default=None)
        assert getattr(index.best(lowest=True), "number", None) == lowest
        assert index.partial_results == sum(tier != (False, -9) for tier, _ in present.values())


def test_a_result_that_is_taken_back_or_replaced_counts_as_a_change():
    index = TrialIndex([trial(1, "0.1"), trial(2, "0.2"), trial(3, "0.3")])
    revision = index.revision

    index.put(trial(1, "none"))
    index.put(trial(2, "0.9"))

    assert [t.name for t in index.changed_since(revision)] == ["t1", "t2"]
    assert index.best(lowest=True).name == "t3"


@pytest.mark.parametrize("how", [{"stopped": True}, {"x": 3}], ids=["stopped", "lower rung"])
def test_a_partial_result_is_lent_as_no_better_than_the_full_ones(how):
    trials = [ended(1, 0.5), ended(2, 0.6), ended(3, 0.1, **how), ended(4, 0.9, **how)]

    lent = values(prior_trials(trials, source=ENDED | {"spec": {"algorithm": HYPERBAND}}))

    assert lent[2] > 0.6
    assert lent == pytest.approx([0.5, 0.6, 0.6, 0.9], rel=1e-5)


def test_a_plugin_is_not_told_that_a_stopped_trial_is_the_best():
    trials = ended(1, 0.5), ended(2, 0.1, stopped=True), ended(3, 0.9, stopped=True)
    history = [trial_message(each, "loss") for each in in_order(trials)]

    told = _with_stopped_penalized(history, LATEST)

    full, lucky, poor = (float(each.status.observation.metrics[0].value) for each in told)
    assert 0.5 == full < lucky < poor == 0.9


def test_a_borrowers_own_objective_is_not_taken_at_the_lenders_step():
    lender = ended(1, 1, 2)
    lender["status"]["observation"]["metrics"][1]["value"] = "7"
    bounded = {"constraints": [{"metricName": "time", "max": 8}]}

    assert values(prior_trials([lender], metric="time")) == [2]
    assert values(prior_trials([lender], **bounded)) == [1, 7]


def test_a_run_names_its_series_once_and_again_when_it_changes(capsys):
    root = stored(experiment("true"))

    with progress_view(root) as show:
        for name, line in [("loss", "a"), ("loss", "b"), ("val loss", "c"), ("val loss", "c")]:
            counted = [{"metric": "loss", "name": name, "line": line}]
            show(Snapshot(root | {"status": {"series": counted}}, []))

    assert capsys.readouterr().err.splitlines() == [
        "Series for loss: loss, as in: a",
        "Series for loss: val loss, as in: c",
    ]


def test_stopping_goes_by_the_objectives_strategy():
    assert "the latest loss is 9.0" in why_stop(RUNGS, [series("loss", 1, 2, 9)], LATEST)
    assert why_stop(RUNGS, [series("loss", 9, 9, 3)], LATEST) is None


@pytest.mark.parametrize(
    ("curve", "expected"),
    [([9], True), ([7, 9], False), ([9, 9, 3, 5], False), ([1, 1, 5, 5], True), ([], False)],
)
def test_a_latest_value_is_held_against_a_rung_at_that_rungs_step(curve, expected):
    assert was_behind(RUNGS, curve, LATEST) == expected


def test_only_trials_known_to_be_within_the_constraints_set_the_pace():
    results = ended(1, 1, 0, 9, objective=BOUNDED), ended(2, 2, 0, 1, objective=BOUNDED)
    trials = in_order([*results, trial(3, "run")])

    assert [t.name for t in peers(trials, Objective.model_validate(BOUNDED))] == ["t2"]
    assert peers(trials, LATEST) == trials
