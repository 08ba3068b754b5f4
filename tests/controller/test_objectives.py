"""An Experiment's result under several objectives and constraints."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from katib_api.metrics.scoring import score_in_full
from katib_api.models.experiment import ExperimentStatus
from katib_api.models.suggestion import SuggestionStatus
from katib_api.models.tuning import Objective
from katib_api.results.totals import FRONT_LIMIT
from katib_api.results.trial_index import TrialIndex
from katib_api.results.trial_state import TrialState
from katib_api.validation import check_experiment
from katib_controller.experiment.decision import decide
from katib_controller.suggestion.wire import trial_message
from tests.collector.test_scoring import attempt
from tests.controller.builders import NOW
from tests.controller.test_experiment import trial
from tests.scenarios.manifests import experiment

NAMES = ("loss", "time", "size")
BOUNDED = {
    "type": "minimize",
    "objectiveMetricName": "loss",
    "constraints": [{"metricName": "size", "max": 5}],
}
BOTH = BOUNDED | {"additionalObjectives": [{"type": "minimize", "objectiveMetricName": "time"}]}


def result(number, values, objective=BOTH):
    """`values` are its loss, time and size, or the first of them."""
    obj = trial(number, str(values[0]))
    obj["spec"] = {"objective": objective, "parameterAssignments": [{"name": "x", "value": "1"}]}
    metrics = [
        {"name": name, "min": str(value), "max": "99", "latest": str(value)}
        for name, value in zip(NAMES, values, strict=False)
    ]
    obj["status"]["observation"] = {"metrics": metrics}
    return obj


def status_after(results, objective=BOTH, previous=None, **fields):
    spec = check_experiment(experiment("true", objective=objective, **fields)).value.spec
    index = TrialIndex(result(n, values, objective) for n, values in enumerate(results, 1))
    return decide(spec, previous or ExperimentStatus(), index, SuggestionStatus(), NOW).status


def front_of(status):
    return [best.best_trial_name for best in status.pareto_optimal_trials]


def test_only_a_trial_known_to_be_within_the_constraints_meets_the_goal():
    options = {"objective": BOUNDED | {"goal": 1}, "maxTrialCount": 9}

    status = status_after([(0, 0, 6), (0, 0), (2, 0, 5)], **options)
    reached = status_after([(0, 0, 6), (1, 0, 5)], **options)

    assert status.completion_time is None
    assert status.current_optimal_trial.best_trial_name == "t3"
    assert (status.trials_outside_constraints, status.pareto_optimal_trials) == (1, None)
    assert reached.conditions[-1].reason == "ExperimentGoalReached"


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"maxTrialCount": 2}, "ExperimentConstraintsNotMet"),
        ({"maxTrialCount": 9, "stop": True}, "ExperimentStopped"),
    ],
)
def test_with_no_trial_within_the_constraints_it_fails_and_names_the_nearest(fields, reason):
    status = status_after([(1, 1, 9), (2, 2, 6)], **fields)

    last = status.conditions[-1]
    assert (last.type, last.reason, status.current_optimal_trial) == ("Failed", reason, None)
    assert '2 of 2 trials broke the constraint on size. The nearest is t2: The metric "size"' in (
        last.message
    )


def test_the_best_is_on_the_front_and_both_outlive_their_trials():
    ended = status_after([(1, 4, 0), (1, 3, 0), (2, 1, 0)], maxTrialCount=3)
    cleared = status_after([(1, 4, 0), (1, 3, 0)], previous=ended, maxTrialCount=3)

    for status in (ended, cleared):
        assert status.current_optimal_trial.best_trial_name == "t2"
        assert (front_of(status), status.trials_pareto_optimal) == (["t2", "t3"], 2)


def test_a_long_front_is_capped_and_counted():
    status = status_after([(n, -n, 0) for n in range(200)], maxTrialCount=200)

    listed = front_of(status)
    assert (len(listed), listed[0], listed[-1]) == (FRONT_LIMIT, "t1", "t200")
    assert status.trials_pareto_optimal == 200


VALUES = st.tuples(st.integers(0, 3), st.integers(0, 3), st.sampled_from([0, 0, 9]))


@settings(derandomize=True, database=None, deadline=None, max_examples=100)
@given(st.lists(st.tuples(st.integers(1, 6), st.none() | VALUES), max_size=20))
def test_a_front_that_follows_changes_equals_one_read_anew(edits):
    index, present = TrialIndex(), {}
    for number, values in edits:
        if values:
            present[number] = result(number, values)
            index.put(present[number])
        else:
            present.pop(number, None)
            index.remove(f"t{number}")
        anew = TrialIndex(present.values())

        assert index.front(9) == anew.front(9)
        assert index.outside_constraints == anew.outside_constraints


def test_the_algorithm_is_sent_every_deciding_value_also_outside_the_constraints():
    message = trial_message(TrialState.of(result(1, (1, 2, 9))), "loss")

    sent = [(metric.name, float(metric.value)) for metric in message.status.observation.metrics]
    assert sent == [("loss", 1), ("time", 2), ("size", 9)]


@pytest.mark.parametrize(
    ("output", "value", "reason", "words"),
    [
        ("loss=1 time=2 size=9", "1", "", ""),
        ("loss=1 time=2 sizes=3", None, "MetricsUnavailable", 'The nearest is "sizes"'),
        ("loss=1 size=3", None, "MetricsUnavailable", '"time" was not found'),
        ("loss=1 time=2 size=3 size=nan", None, "Diverged", '"size" is nan'),
    ],
)
def test_a_result_needs_a_number_for_each_objective_and_constraint(output, value, reason, words):
    scored = score_in_full([attempt(output, metrics=NAMES)], Objective.model_validate(BOTH))

    assert (scored.objective_value, scored.reason) == (value, reason)
    assert words in scored.message


def test_another_objective_is_not_offered_as_the_spelling_of_a_missing_one():
    scored = score_in_full(
        [attempt("loss=1 size=3", metrics=NAMES)], Objective.model_validate(BOTH)
    )

    assert '"loss"' in scored.message and "nearest" not in scored.message
