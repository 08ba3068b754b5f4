"""A trial whose files go to S3 ends only once they are saved, or says that they are not."""

import pytest

from katib_api.jobs import pod_layout
from katib_api.kube.conditions import COLLECTING
from katib_api.kube.objects import timestamp
from katib_controller.trial.actions import ReadAttempts, ReadStoreLogs, StoredMetrics
from katib_controller.trial.decision import decide
from tests.controller.builders import NOW, being_deleted, later, pod
from tests.controller.test_trial_decision import CLOSED, STARTED, facts, job, outcome, workload

S3 = {"artifacts": {"url": "s3://models", "path": "ns/e/j"}}
RUNNING = {"running": {}}
QUIET = {ReadStoreLogs: {}}
TROUBLE = {ReadStoreLogs: {"uid-j-worker-0": f"{pod_layout.WAITING_PREFIX}It is full."}}
DAY = 24 * 3600


def ended(message):
    return {"terminated": {"exitCode": 0, "message": message}}


def held(trainer, hold=RUNNING, phase="Running", name="worker-0", **init):
    found = pod(name, phase=phase, state=trainer)
    found["spec"]["containers"].append({"name": pod_layout.HOLD})
    found["status"]["containerStatuses"].append({"name": pod_layout.HOLD, "state": hold})
    found["status"]["initContainerStatuses"] = [
        {"name": f"katib-{k}", **v} for k, v in init.items()
    ]
    return found


def waiting_since_now(reason):
    waiting = {"type": "Waiting", "status": "True", "reason": reason}
    earlier = [{"type": t, "status": "True", "reason": f"Trial{t}"} for t in ("Created", "Running")]
    conditions = [*earlier, waiting | {"lastTransitionTime": timestamp(NOW)}]
    return STARTED | {"conditions": conditions}


NOT_STARTED = {"waiting": {"reason": "PodInitializing"}}
RESTORING = held(NOT_STARTED, NOT_STARTED, "Pending", restore={"state": RUNNING})
KILLED = {"state": {"waiting": {}}, "lastState": {"terminated": {"exitCode": 137}}}
ASKS = "ReadStoreLogs RequestSave"


@pytest.mark.parametrize(
    ("found", "answers", "actions", "reason"),
    [
        (RESTORING, QUIET, "ReadStoreLogs", "Starting"),
        (RESTORING, TROUBLE, "ReadStoreLogs", "StoreUnavailable"),
        (held(RUNNING), {}, "", "TrialRunning"),
        (held(0), QUIET, ASKS, "SavingFiles"),
        (held(0, NOT_STARTED), QUIET, ASKS, "SavingFiles"),
        (held(0), TROUBLE, ASKS, "FilesNotSaved"),
        (held(0, save=KILLED), QUIET, ASKS, "FilesNotSaved"),
        (held(0, ended(pod_layout.ALL_SAVED)), CLOSED, None, "TrialSucceeded"),
    ],
)
def test_the_trial_says_where_its_files_are(found, answers, actions, reason):
    taken, last = outcome(facts(STARTED, workload(job(), found), **S3), answers)

    assert last == reason
    assert actions in (None, taken)


@pytest.mark.parametrize(
    ("found", "reason", "after_a_day"),
    [
        (RESTORING, "StoreUnavailable", "StartDeadlineExceeded"),
        (held(0), "FilesNotSaved", "FilesNotSaved"),
    ],
)
def test_only_the_wait_before_training_has_a_deadline(found, reason, after_a_day):
    given = facts(waiting_since_now(reason), workload(job(), found, is_live=True), **S3)

    assert outcome(given, TROUBLE, later(DAY))[1] == after_a_day


@pytest.mark.parametrize(("seconds", "is_asked"), [(5, False), (DAY, True)])
def test_a_reporter_that_outlives_its_job_is_saved_only_once_its_time_is_up(seconds, is_asked):
    found = workload(job("Complete"), held(RUNNING, name="evaluator-0"), is_live=True)
    answers = QUIET | {ReadAttempts: StoredMetrics([])}

    taken, reason = outcome(
        facts(waiting_since_now(COLLECTING), found, **S3), answers, later(seconds)
    )

    assert ("RequestSave" in taken, reason) == (is_asked, COLLECTING)


FAILED_TRY = held(1, ended(""), "Failed", "worker-1")


@pytest.mark.parametrize(
    ("pods", "state", "words"),
    [
        ([held(0, ended(pod_layout.ALL_SAVED))], "Saved", ""),
        ([FAILED_TRY, held(0, ended(pod_layout.ALL_SAVED))], "Saved", ""),
        ([held(0, ended("Only its user may read it."))], "Incomplete", "Only its user"),
        ([held(0, ended(""))], "Incomplete", "ended before the last save"),
        ([being_deleted(held(0))], "Incomplete", "ended before the last save"),
        ([], "Incomplete", "was gone"),
    ],
)
def test_files_count_as_saved_only_by_a_receipt(pods, state, words):
    given = facts(STARTED, workload(job("Complete"), *pods, is_live=True), **S3)
    for query, answer in CLOSED.items():
        given = given.with_answer(query, answer)

    status = decide(given, NOW, lambda *_: None).status

    assert (status.holds("Succeeded"), status.files.state) == (True, state)
    assert words in status.files.message
    assert status.files.message in status.conditions[-1].message
