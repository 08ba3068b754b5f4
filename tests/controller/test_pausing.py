"""What an Experiment and a Trial decide about pauses, and the curve over several runs."""

import pytest

from katib_api.kube import conditions
from katib_api.kube.conditions import Cause
from katib_api.kube.objects import timestamp
from katib_api.models.experiment import ExperimentStatus
from katib_api.models.suggestion import SuggestionStatus, TrialAssignment
from katib_api.models.trial import Pause, TrialStatus
from katib_api.results.trial_index import TrialIndex
from katib_api.results.trial_state import TrialState
from katib_api.rpc.results_pb2 import GetPointsReply
from katib_api.validation import check_experiment
from katib_controller.experiment.decision import decide
from katib_controller.experiment.paused_trials import can_pause
from katib_controller.experiment.trial_folders import check_has_store
from katib_controller.trial.actions import ReadCurve, ReadLastOutput, StoreLogs
from katib_controller.trial.resumed_curve import ResumedCurve
from tests.controller import test_experiment
from tests.controller.builders import NOW, being_deleted, later, pod
from tests.controller.test_delivery import done
from tests.controller.test_trial_decision import (
    CLOSED,
    CRASHED,
    facts,
    job,
    live,
    outcome,
    status,
    workload,
)
from tests.scenarios.manifests import algorithm, experiment
from tests.scenarios.tuning import REPORT

PAUSE = {"step": 4, "run": 0, "reason": "It is behind."}


def trial(number, word):
    """`p` is paused, `p3` promoted to rank 3, and `p3+` the same with its pods still there."""
    if not word.startswith("p"):
        return test_experiment.trial(number, word)
    rank = word.strip("p+")
    pause = PAUSE | ({"promotion": int(rank)} if rank else {})
    fields = {"jobUid": "j"} if word.endswith("+") else {}
    paused = status("Paused", pause=pause, objectiveValue=f"-{number}", **fields)
    return test_experiment.trial(number, "run") | {"status": paused}


def checked(**spec):
    spec = {"maxTrialCount": 9, "parallelTrialCount": 2, "earlyStopping": algorithm("auto")} | spec
    return check_experiment(experiment(REPORT, template={"resumable": True}, **spec)).value


def step(words, previous=None, now=NOW, unconfirmed=(), suggestion=None, **spec):
    index = TrialIndex(trial(n, word) for n, word in enumerate(words.split(), 1))
    records = [TrialAssignment(name=f"new{n}") for n in (1, 2)]
    suggestion = suggestion or SuggestionStatus(suggestions=records)
    previous = previous or ExperimentStatus()
    return decide(checked(**spec).spec, previous, index, suggestion, now, unconfirmed=unconfirmed)


def names(trials):
    return " ".join(each.name for each in trials)


@pytest.mark.parametrize(
    ("words", "options", "started"),
    [
        ("p p p", {}, "new1 new2"),
        ("p p1 p0 p2", {}, "t3 t2"),
        ("run p0", {}, "t2"),
        ("run run p0", {}, ""),
        ("p0+ p1", {}, "t2 new1"),
        ("p p0", {"maxTrialCount": 2}, "t2"),
        ("1 p0", {"maxTrialCount": 1}, "t2"),
        ("p0", {"suspend": True}, ""),
        ("run p0 p1", {"unconfirmed": ["t3"]}, "t3"),
        ("p0 p1", {"unconfirmed": ["new1"]}, "t1 new1"),
    ],
)
def test_free_slots_go_to_promoted_trials_first(words, options, started):
    decision = step(words, **options)

    assert names([*decision.to_resume, *decision.to_create]) == started


@pytest.mark.parametrize(
    ("words", "options", "reason", "stopped"),
    [
        ("1 p", {"maxTrialCount": 2}, "Forecasting", ""),
        ("1 2 p", {"maxTrialCount": 1}, "Forecasting", ""),
        ("1 p", {"suggestion": SuggestionStatus(space_size=2)}, "Forecasting", ""),
        ("1 p0+", {"maxTrialCount": 2}, "Resuming", ""),
        ("1 p run", test_experiment.goal(1), "Stopping", "t2"),
        ("fail p", {"maxFailedTrialCount": 1}, "Stopping", "t2"),
        ("p run", {"stop": True}, "Stopping", "t1 t2"),
    ],
)
def test_experiment_does_not_end_while_a_trial_is_paused(words, options, reason, stopped):
    decision = step(words, **options)

    assert (decision.status.completion_time, decision.waiting.reason) == (None, reason)
    assert names(each for each, _ in decision.to_kill) == stopped


def test_result_so_far_is_not_the_best_and_reaches_no_goal():
    decision = step("5 p", **test_experiment.goal(0))

    assert decision.status.current_optimal_trial.best_trial_name == "t1"
    assert (decision.status.paused_trial_list, decision.to_kill) == (["t2"], [])


def test_trials_with_no_verdict_go_on_the_best_first():
    first = step("p p", maxTrialCount=2)
    conditions.set_waiting(first.status, first.waiting, NOW)

    assert first.look_again == later(300)
    assert not step("p p", first.status, later(299), maxTrialCount=2).to_promote
    assert names(step("p p", first.status, later(300), maxTrialCount=2).to_promote) == "t2 t1"
    for stopping in (None, algorithm("asha")):
        edited = step("p p", earlyStopping=stopping)
        assert (names(edited.to_promote), edited.to_create) == ("t2 t1", [])


def test_algorithm_that_awaits_a_paused_trial_gets_a_verdict_on_it():
    awaiting = SuggestionStatus()
    conditions.set_waiting(awaiting, Cause("Suggesting", "It awaits t1."), NOW)

    assert step("p", suggestion=awaiting).waiting.reason == "Forecasting"


@pytest.mark.parametrize(("faults", "sound", "can"), [(1, 0, True), (2, 2, False), (2, 3, True)])
def test_pausing_ends_when_most_trials_cannot_go_on(faults, sound, can):
    trials = [trial(n, "1") for n in range(faults + sound)]
    for n, each in enumerate(trials):
        each["status"] |= {"resumeTimes": []} | ({"resumeFault": "No."} if n < faults else {})

    assert can_pause(checked(), TrialIndex(trials), is_local=True) == can


def test_cluster_without_a_store_pauses_nothing_and_says_so():
    assert not can_pause(checked(), TrialIndex(), is_local=False)
    assert "lets no trial be paused" in str(*check_has_store(checked()))


def test_time_of_a_pause_is_no_run_time():
    times = {"startTime": timestamp(NOW), "earlierRunSeconds": 7}
    paused = TrialState.of(trial(1, "p") | {"status": status("Paused", **times)})
    running = status("Running", runStartTime=timestamp(later(90)), **times)

    assert paused.seconds_run(later(100)) == 7
    assert TrialState.of(paused.object | {"status": running}).seconds_run(later(100)) == 17


def curve(*runs, has_attempts=True, gap=1):
    """Each run has its values, or pairs of a step and a value. They come every `gap` seconds."""
    resumes = [later(100 * run) for run in range(1, len(runs))]
    state = TrialStatus(pause=Pause(**PAUSE), reruns=len(resumes), resume_times=resumes)
    replies = []
    for run, values in enumerate(runs):
        reply = GetPointsReply(attempt={"run": run} if has_attempts else None, metric="loss")
        for n, given in enumerate(values):
            own_step, value = given if isinstance(given, tuple) else (None, given)
            micros = int(later(100 * run + n * gap).timestamp() * 1e6)
            reply.points.add(step=own_step, value=f"{value}", time_micros=micros)
        replies.append(reply)
    return ResumedCurve.of(state, replies)


FIRST = [9.125, 7.125, 6.125, 5.125]
WHOLE = [*FIRST, 4.125, 3.125]
NUMBERED = list(enumerate(WHOLE, 1))


@pytest.mark.parametrize(
    ("found", "values", "has_started_over"),
    [
        (curve(FIRST, WHOLE[4:]), WHOLE, False),
        (curve(FIRST, WHOLE[2:]), WHOLE, False),
        (curve(FIRST, WHOLE[2:], has_attempts=False), WHOLE, False),
        (curve(NUMBERED[:4], [(4, 5.5), *NUMBERED[4:]]), [*FIRST[:3], 5.5, *WHOLE[4:]], False),
        (curve(NUMBERED[:4], NUMBERED, gap=0.001), WHOLE, False),
        (curve(NUMBERED[:4], NUMBERED), WHOLE, True),
        (curve(FIRST, [9.0, 7.5, 6.0]), [*FIRST, 9.0, 7.5, 6.0], True),
        (curve([5, 5, 5, 5], [5, 5, 5]), [5] * 7, False),
    ],
    ids=[
        *("goes on", "redoes", "pushes", "redoes with other values", "reports its history"),
        *("starts over", "starts over with other values", "is flat"),
    ],
)
def test_curve_has_each_step_once(found, values, has_started_over):
    assert (found.values, found.has_started_over()) == (values, has_started_over)


PAUSED = status("Paused", jobUid="uid-j", pause=PAUSE, objectiveValue="5")
RESUMED = status("Running", jobUid="uid-j", pause=PAUSE | {"objectiveValue": "5"})
FAILS = {ReadLastOutput: [CRASHED]}


@pytest.mark.parametrize(
    ("given", "answers", "actions", "reason"),
    [
        (
            facts(PAUSED, workload(job(), pod()), retainRun=True),
            {StoreLogs: True},
            "StoreLogs DeleteJobForRerun",
            "TrialCreated",
        ),
        (facts(PAUSED, workload(job(), pod())), {StoreLogs: False}, "StoreLogs", None),
        (facts(PAUSED, workload(None, being_deleted(pod()))), {}, "RemovePods", "TrialCreated"),
        (
            facts(PAUSED, workload(job("Complete"), done())),
            CLOSED | {ReadCurve: None},
            "ReadAttempts ReadCurve ReadCommonSeries",
            "TrialSucceeded",
        ),
        (
            facts(RESUMED, live(job("Failed"), CRASHED)),
            FAILS | {ReadCurve: curve(NUMBERED[:4], NUMBERED[:4])},
            "ReadLastOutput ReadCurve",
            "ResumeFailed",
        ),
        (
            facts(RESUMED, live(job("Failed"), CRASHED)),
            FAILS | {ReadCurve: curve(FIRST, WHOLE[4:])},
            "ReadLastOutput ReadCurve",
            "TrialFailed",
        ),
    ],
    ids=[
        *("is not retained", "logs first", "pod is left", "had just succeeded"),
        *("cannot go on", "fails later"),
    ],
)
def test_actions_and_status_of_a_trial(given, answers, actions, reason):
    assert outcome(given, answers) == (actions, reason)
