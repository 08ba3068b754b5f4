import pytest

from katib_api.models import labels
from katib_api.models.experiment import ExperimentStatus
from katib_api.models.suggestion import SuggestionStatus, TrialAssignment
from katib_api.results.totals import NAME_LIST_LIMIT
from katib_api.results.trial_index import TrialIndex
from katib_api.results.trial_state import in_order
from katib_api.validation import check_experiment
from katib_controller.experiment.decision import decide
from tests.controller.builders import NOW, stored
from tests.scenarios.manifests import experiment
from tests.scenarios.tuning import REPORT

STATES = {
    "run": ("Running", "TrialRunning"),
    "fail": ("Failed", "TrialFailed"),
    "none": ("MetricsUnavailable", "MetricsUnavailable"),
    "nan": ("MetricsUnavailable", "Diverged"),
    "killed": ("Killed", "TrialKilled"),
}


def trial(number, word, message=""):
    """`word` is a state, or the value of a trial that succeeded."""
    kind, reason = STATES.get(word, ("Succeeded", "TrialSucceeded"))
    found = stored({"spec": {}}, f"t{number}")
    found["metadata"]["annotations"] = {labels.TRIAL_NUMBER: str(number)}
    status = {
        "conditions": [{"type": kind, "status": "True", "reason": reason, "message": message}]
    }
    return found | {"status": status | ({} if word in STATES else {"objectiveValue": word})}


def step(
    words, records=0, space=None, generation=1, previous=None, messages=(), request=None, **spec
):
    checked = check_experiment(experiment(REPORT, **{"maxTrialCount": None} | spec)).value
    texts = [*messages, *[""] * len(words.split())]
    trials = [trial(n, word, texts[n - 1]) for n, word in enumerate(words.split(), 1)]
    suggestion = SuggestionStatus(
        suggestion_count=len(trials) + records,
        suggestions=[TrialAssignment(name=f"r{n}") for n in range(records)],
        space_size=space,
    )
    return decide(
        checked.spec,
        previous or ExperimentStatus(),
        TrialIndex(trials),
        suggestion,
        NOW,
        generation,
        request,
    )


def goal(value, direction="minimize"):
    return {"objective": {"type": direction, "goal": value, "objectiveMetricName": "loss"}}


@pytest.mark.parametrize(
    ("words", "options", "reason"),
    [
        ("0.5 run", goal(0.5), "ExperimentGoalReached"),
        ("0.6", goal(0.5), "ExperimentRunning"),
        ("0.6", goal(0.5, "maximize"), "ExperimentGoalReached"),
        ("0.1", goal(0), "ExperimentRunning"),
        ("fail 0", goal(0) | {"maxFailedTrialCount": 1}, "ExperimentGoalReached"),
        ("fail none 1", {"maxFailedTrialCount": 2}, "ExperimentFailed"),
        ("fail nan nan", {"maxFailedTrialCount": 2}, "ExperimentRunning"),
        ("1", {"maxFailedTrialCount": 0}, "ExperimentRunning"),
        ("fail", {"maxFailedTrialCount": 0}, "ExperimentFailed"),
        ("1" + " fail" * 19, {}, "ExperimentRunning"),
        ("1" + " fail" * 19 + " nan", {}, "ExperimentFailed"),
        ("fail 1 " * 20, {}, "ExperimentRunning"),
        ("fail run " * 20, {}, "ExperimentRunning"),
        ("run" + " fail" * 20 + " run", {}, "ExperimentFailed"),
        ("1 none run", {"maxTrialCount": 3}, "ExperimentRunning"),
        ("1 none fail", {"maxTrialCount": 3}, "ExperimentMaxTrialsReached"),
        ("fail none nan", {"maxTrialCount": 3}, "ExperimentFailed"),
        ("1 2", {"maxTrialCount": 2, "space": 2}, "ExperimentMaxTrialsReached"),
        ("1 2", {"space": 2}, "ExperimentSuggestionEndReached"),
        ("1", {"space": 2}, "ExperimentRunning"),
        ("1 run", {"space": 2}, "ExperimentRunning"),
        ("1", {"space": 2, "records": 1}, "ExperimentRunning"),
        ("fail", {"space": 1}, "ExperimentFailed"),
    ],
)
def test_ending(words, options, reason):
    assert step(words, **options).status.conditions[-1].reason == reason


@pytest.mark.parametrize("limit", [{"space": 3}, {"maxTrialCount": 3}])
def test_ending_tells_of_trials_that_an_earlier_deadline_has_killed(limit):
    told, plain = (
        step(words, **limit).status.conditions[-1].message for words in ("1 killed killed", "1 2 3")
    )

    assert told == f"{plain} Of its 3 trials, 2 had been killed and did not run again."


@pytest.mark.parametrize(
    ("words", "options", "created", "asked_for"),
    [
        ("", {}, 0, 3),
        ("", {"maxTrialCount": 1}, 0, 1),
        ("run none", {"records": 1}, 1, 1),
        ("1 none run", {"maxTrialCount": 4}, 0, 1),
        ("run run run", {"parallelTrialCount": 1, "records": 2}, 0, 0),
        ("1 1", {"maxTrialCount": 3, "records": 3}, 1, 0),
        ("run", {"space": 1}, 0, 0),
    ],
)
def test_budget(words, options, created, asked_for):
    decision = step(words, **options)

    given_out = len(words.split()) + options.get("records", 0)
    assert (len(decision.to_create), decision.requests - given_out) == (created, asked_for)


@pytest.mark.parametrize(
    ("words", "best"),
    [("10 9 9 fail", "t2"), ("genotype 5", "t2"), ("fail genotype", "t2"), ("-1e-3 0", "t1")],
)
def test_best_is_the_first_best_number_or_else_a_text(words, best):
    assert step(words).status.current_optimal_trial.best_trial_name == best


def test_final_state_stays_while_late_trials_still_count():
    ended = step("0.4 run", **goal(0.5)).status

    late = step("0.4 0.1", previous=ended, maxFailedTrialCount=0, **goal(0.5))

    assert late.status.conditions == ended.conditions
    assert (late.status.current_optimal_trial.best_trial_name, late.requests) == ("t2", None)


def test_like_failures_are_counted_together():
    messages = [f"exited with code 1. Last output: step {n}" for n in range(11)] + [
        "exited with code 2."
    ]

    status = step("fail " * 12, messages=messages, maxTrialCount=12).status

    assert status.conditions[-1].message.splitlines()[1:] == [
        "11 of 12 trials: exited with code 1. Last output: step 0",
        "1 of 12 trials: exited with code 2.",
    ]


def test_lists_are_capped_and_counts_exact():
    status = step("1 " * 500).status

    assert (status.trials_succeeded, len(status.succeeded_trial_list)) == (500, NAME_LIST_LIMIT)


def test_deleting_trials_after_the_end_keeps_the_result_and_starts_nothing():
    spec = {"maxTrialCount": 2, "resumePolicy": "LongRunning"}
    ended = step("2 1", **spec).status

    cleared = step("", previous=ended, **spec)

    assert (cleared.status.conditions, cleared.requests) == (ended.conditions, None)
    assert cleared.status.current_optimal_trial.best_trial_name == "t2"


@pytest.mark.parametrize(("late", "best"), [("1", "t1"), ("2", "t2"), ("3", "t2")])
def test_a_trial_that_outlasts_the_end_can_beat_a_deleted_best(late, best):
    ended = step("run 2", **goal(2)).status

    status = step(late, previous=ended, **goal(2)).status

    assert status.current_optimal_trial.best_trial_name == best


def test_a_reopened_experiment_ranks_only_the_trials_that_it_has():
    ended = step("2 1", maxTrialCount=2).status

    more = {"maxTrialCount": 3, "resumePolicy": "LongRunning"}
    status = step("2", previous=ended, generation=2, **more).status

    assert (status.completion_time, status.current_optimal_trial.best_trial_name) == (None, "t1")


def test_trial_that_katib_finished_has_its_value_by_its_strategy():
    found = trial(1, "0")
    found["spec"] = {"objective": {"type": "maximize", "objectiveMetricName": "acc"}}
    del found["status"]["objectiveValue"]
    found["status"]["observation"] = {"metrics": [{"name": "acc", "max": "0.9", "latest": "0.7"}]}

    assert in_order([found])[0].score == 0.9


@pytest.mark.parametrize(
    ("words", "ending", "killed"),
    [
        ("1 run", ("Running", "ExperimentRunning"), ["t2"]),
        ("1 killed", ("Succeeded", "ExperimentStopped"), []),
        ("fail killed", ("Failed", "ExperimentStopped"), []),
        ("", ("Failed", "ExperimentStopped"), []),
        ("1 2", ("Succeeded", "ExperimentMaxTrialsReached"), []),
    ],
)
def test_stop_ends_the_experiment_once_its_trials_are_killed(words, ending, killed):
    running = step("run").status

    decision = step(words, previous=running, records=1, maxTrialCount=2, stop=True)

    last = decision.status.conditions[-1]
    assert (last.type, last.reason) == ending
    assert [trial.name for trial, _ in decision.to_kill] == killed
    assert decision.to_create == []


def test_stop_kills_the_trials_that_outlive_the_goal():
    ended = step("0 run", **goal(0)).status

    decision = step("0 run", previous=ended, stop=True, **goal(0))

    assert [trial.name for trial, _ in decision.to_kill] == ["t2"]
    assert decision.status.conditions[-1].reason == "ExperimentGoalReached"
