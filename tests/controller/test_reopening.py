from datetime import timedelta

import pytest

from katib_api.kube import conditions
from katib_api.models.experiment import ExperimentStatus
from katib_api.models.suggestion import SuggestionStatus
from katib_api.results.trial_index import TrialIndex
from katib_api.validation import check_experiment
from katib_controller.experiment.decision import decide
from tests.controller.builders import NOW
from tests.controller.test_experiment import goal, step
from tests.scenarios.manifests import experiment
from tests.scenarios.tuning import REPORT

WILLING = {"resumePolicy": "LongRunning"}
IN_A_ROW = "maxConsecutiveFailedTrialCount"
# Trials, the limit that ends them, that limit raised, and a word of the advice until it is.
ENDINGS = [
    ("2 1", {"maxTrialCount": 2}, {"maxTrialCount": 3}, "Raise it above 2"),
    ("fail fail", {"maxTrialCount": 2}, {"maxTrialCount": None}, "maxTrialCount"),
    ("1 fail fail", {"maxFailedTrialCount": 1}, {"maxFailedTrialCount": 3}, "Raise it above 2"),
    ("1 fail", {"maxFailedTrialCount": 1}, {"maxFailedTrialCount": None}, "or remove it"),
    ("fail nan", {IN_A_ROW: 2}, {IN_A_ROW: 3}, "katib resume"),
    ("1 killed", {"activeDeadlineSeconds": 60}, {"activeDeadlineSeconds": 101}, "100 seconds ago"),
    ("killed", {"activeDeadlineSeconds": 100}, {"activeDeadlineSeconds": None}, "first start"),
    ("0.4", goal(0.5), goal(0.3), "beyond 0.4"),
    ("1 2", {"space": 2}, {"space": None}, "Widen"),
]


def ended(words, **spec):
    started = ExperimentStatus(start_time=NOW - timedelta(seconds=100))
    status = step(words, previous=started, **spec).status
    assert status.completion_time
    return status


@pytest.mark.parametrize(("words", "limit", "raised", "advice"), ENDINGS)
def test_only_raising_the_limit_reopens_and_only_if_the_policy_allows(words, limit, raised, advice):
    status = ended(words, **limit)

    other = step(words, previous=status, generation=2, parallelTrialCount=9, **limit | WILLING)
    void = step(words, previous=other.status, generation=3, **raised)
    reopened = step(words, previous=void.status, generation=4, **raised | WILLING)
    going = step(words, previous=reopened.status, generation=4, **raised | WILLING)

    assert other.status.conditions == void.status.conditions == status.conditions
    (first,), (second,) = other.status.warnings, void.status.warnings
    assert advice in first
    assert second.endswith("Set resumePolicy: LongRunning.")
    assert advice not in second
    # The reopening is stored before any trial starts.
    assert (reopened.status.warnings, reopened.requests) == (None, None)
    assert [c.type for c in going.status.conditions] == ["Created", "Running"]
    assert (going.status.completion_time, going.status.reopen_count) == (None, 1)
    assert going.requests > len(words.split())


def test_an_edit_names_every_limit_that_is_still_reached():
    spec = WILLING | {"maxTrialCount": 2, "activeDeadlineSeconds": 60}
    status = ended("1 fail", maxFailedTrialCount=1, **spec)

    (warning,) = step("1 fail", previous=status, generation=2, **spec).status.warnings

    assert "maxTrialCount" in warning
    assert "activeDeadlineSeconds" in warning
    assert "maxFailedTrialCount" not in warning


def test_taking_a_stop_back_reopens():
    status = ended("1 killed", stop=True)

    assert step("1 killed", previous=status, generation=2, **WILLING).status.reopen_count == 1


def test_a_goal_stays_reached_when_the_best_trial_is_deleted():
    status = ended("0.4", **goal(0.5))

    assert step("", previous=status, generation=2, **goal(0.5) | WILLING).status.completion_time


def test_a_request_starts_a_new_row_once():
    spec = WILLING | {IN_A_ROW: 2, "request": "now"}
    status = ended("fail fail", **{IN_A_ROW: 2})

    states = []
    for failures in (2, 2, 3, 4, 4):
        status = step("fail " * failures, previous=status, **spec).status
        states.append(status.conditions[-1].type)

    assert states == ["Running", "Running", "Running", "Failed", "Failed"]


def test_a_request_does_not_lift_the_limit_on_all_failures():
    status = ended("fail", maxFailedTrialCount=1)

    asked = step("fail", previous=status, request="now", maxFailedTrialCount=1, **WILLING).status

    assert (asked.conditions, asked.observed_resume_request) == (status.conditions, "now")


def test_an_algorithm_that_failed_ends_it_again_only_by_failing_again():
    spec = check_experiment(experiment(REPORT, **WILLING)).value.spec
    status, suggestion = ExperimentStatus(), SuggestionStatus()
    conditions.finish(suggestion, "Failed", conditions.Cause("SuggestionFailed", "No."), NOW)

    states = []
    for request, failed_at in ((None, None), ("now", None), ("now", None), ("now", 1)):
        suggestion.reopen_count = failed_at
        status = decide(spec, status, TrialIndex(), suggestion, NOW, 1, request).status
        states.append(status.conditions[-1].type)

    assert states == ["Failed", "Running", "Running", "Failed"]
