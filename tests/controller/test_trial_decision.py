"""What a Trial does next, given its facts and the answers to its queries."""

from copy import deepcopy

import pytest

from katib_api.kube.conditions import Cause
from katib_api.kube.objects import owner_reference, timestamp, uid_of
from katib_api.metrics.accumulator import LATEST_RULE
from katib_api.models import labels
from katib_api.models.tuning import CountedSeries
from katib_api.validation import check_trial
from katib_controller.adoption import decision as adoption
from katib_controller.adoption.decision import AdoptJob, FindEarlyStop
from katib_controller.trial.actions import (
    ClaimSharedPath,
    CreateJob,
    Facts,
    FollowLogs,
    ReadAttempts,
    ReadCommonSeries,
    ReadJob,
    ReadLastOutput,
    ReadLive,
    ReadReports,
    ResetReports,
    StoredMetrics,
    StoreLogs,
)
from katib_controller.trial.decision import decide
from katib_controller.trial.job import ADOPTED
from katib_controller.trial.workloads import Workload
from tests.controller.builders import NOW, being_deleted, evicted, exited, later, pod, stored
from tests.controller.test_delivery import attempt, done
from tests.scenarios.manifests import batch_job, container

RUN_SPEC = batch_job(container("true", name="tensorflow"))
OWNER = stored({"apiVersion": "kubeflow.org/v1beta1", "kind": "Experiment"}, "e")
PUSH = {"metricsCollector": {"collector": {"kind": "Push"}}}
OF_KATIB = {"finalizers": ["clean-metrics-in-db"], "annotations": {}}
QUOTA, NOT_SERVED = Cause("QuotaExceeded", "No room."), Cause("ConfigurationError", "No CRD.")
VALIDATION = CountedSeries(metric="loss", name="val loss", kind="validation")


def status(*states, **fields):
    held = [{"type": state, "status": "True", "reason": state} for state in states]
    return {"conditions": held, **fields}


STARTED = status("Running", jobUid="uid-j")
ENDED = status("Succeeded", jobUid="uid-j", completionTime=timestamp(NOW))


def job(ending=None, *, is_adopted=False):
    found = stored(RUN_SPEC) | {"status": status(ending) if ending else {}}
    found["metadata"]["ownerReferences"] = [{"uid": "uid-j", "controller": True}]
    marks = {labels.TRIAL_UID: "uid-j", labels.TRIAL_RUN: "0"}
    found["metadata"]["annotations"] = marks | ({ADOPTED: "true"} if is_adopted else {})
    return found


def workload(job=None, *pods, is_live=False):
    warnings = {uid_of(pod): [] for pod in pods}
    return Workload(job, list(pods), warnings, None, None, False, is_live)


def live(job=None, *pods):
    return workload(job, *pods, is_live=True)


def facts(stored_status, found, *, metadata=None, is_create_sent=False, **spec):
    objective = {"type": "minimize", "objectiveMetricName": "loss"}
    spec = {"objective": objective, "runSpec": RUN_SPEC, "retryLimit": 1} | spec
    obj = stored({"apiVersion": "kubeflow.org/v1beta1", "kind": "Trial", "spec": spec})
    obj["metadata"] |= {
        "annotations": {labels.TRIAL_NUMBER: "1"},
        "ownerReferences": [owner_reference(OWNER)],
        **(metadata or {}),
    }
    obj["status"] = stored_status
    checked = check_trial(obj)
    return Facts(obj, checked.value, checked.errors, found, NOW, is_create_sent)


def outcome(facts, answers, now=NOW):
    """Return the actions that have an effect, and the reason of the last condition written."""
    taken = []
    while True:
        before = deepcopy(facts)
        decision = decide(facts, now, adoption.decide)
        assert facts == before
        for action in decision.actions:
            name = type(action).__name__
            is_idle = name.endswith(("Pods", "RequestSave")) and not action.pods
            if not (isinstance(action, FollowLogs) or is_idle):
                taken.append(name)
            if type(action) in answers:
                facts = facts.with_answer(type(action), answers[type(action)])
        if decision.is_final:
            return " ".join(taken), decision.status and decision.status.conditions[-1].reason
        assert type(decision.actions[-1]) in answers, taken


CREATES = {ClaimSharedPath: None, CreateJob: job()}
ATTEMPT = attempt(0.5)
ATTEMPT.rule = LATEST_RULE
CLOSED = {ReadAttempts: StoredMetrics([ATTEMPT]), ReadCommonSeries: []}
CRASHED = exited("worker-0", 1)

CASES = {
    "new": (facts({}, workload()), CREATES, "ClaimSharedPath CreateJob", "Starting"),
    "invalid": (facts({}, workload(), objective={}), {}, "", "InvalidSpec"),
    "kind is not served": (facts({}, NOT_SERVED), {}, "", "ConfigurationError"),
    "path is in use": (
        facts({}, workload()),
        {ClaimSharedPath: Cause("MetricsPathInUse", "")},
        "ClaimSharedPath",
        "MetricsPathInUse",
    ),
    "creation is refused": (
        facts({}, workload()),
        CREATES | {CreateJob: QUOTA},
        "ClaimSharedPath CreateJob",
        "QuotaExceeded",
    ),
    "creation landed unseen": (
        facts({}, workload(), is_create_sent=True),
        {ReadLive: live(job(), pod())},
        "ReadLive",
        "TrialRunning",
    ),
    "earlier reports go first": (
        facts({}, workload(), **PUSH),
        CREATES | {ReadJob: None, ResetReports: None},
        "ClaimSharedPath ReadJob ResetReports CreateJob",
        "Starting",
    ),
    "its own job's reports stay": (
        facts({}, workload(), **PUSH),
        CREATES | {ReadJob: job()},
        "ClaimSharedPath ReadJob CreateJob",
        "Starting",
    ),
    "no job while earlier reports remain": (
        facts({}, workload(), **PUSH),
        CREATES | {ReadJob: None, ResetReports: Cause("DBManagerUnavailable", "")},
        "ClaimSharedPath ReadJob ResetReports",
        "DBManagerUnavailable",
    ),
    "running": (facts(STARTED, workload(job(), pod())), {}, "", "TrialRunning"),
    "past its deadline": (
        facts(
            STARTED | {"runStartTime": timestamp(later(-9))},
            workload(job(), pod()),
            activeDeadlineSeconds=5,
        ),
        {ReadLive: live(job(), pod())},
        "ReadLive",
        "DeadlineExceeded",
    ),
    "closed value needs no live read": (
        facts(STARTED, workload(job("Complete"), done())),
        CLOSED,
        "ReadAttempts ReadCommonSeries",
        "TrialSucceeded",
    ),
    "value of a lesser series": (
        facts(STARTED, workload(job("Complete"), done())),
        CLOSED | {ReadCommonSeries: [VALIDATION]},
        "ReadAttempts ReadCommonSeries",
        "OtherSeries",
    ),
    "open attempt": (
        facts(STARTED, workload(job("Complete"), done())),
        {ReadAttempts: StoredMetrics([attempt(0.5, code=None)])},
        "ReadAttempts",
        "Collecting",
    ),
    "failed": (
        facts(STARTED, workload(job("Failed"), CRASHED)),
        {ReadLastOutput: [CRASHED], ReadLive: live(job("Failed"), CRASHED)},
        "ReadLastOutput ReadLive ReadLastOutput",
        "TrialFailed",
    ),
    "failed for an eviction that the cache has missed": (
        facts(STARTED, workload(job("Failed"), CRASHED)),
        {ReadLastOutput: [CRASHED], ReadLive: live(job("Failed"), evicted("worker-0"))},
        "ReadLastOutput ReadLive ReadLastOutput",
        "Rerunning",
    ),
    "job is gone": (facts(STARTED, workload()), {ReadLive: live()}, "ReadLive", "Rerunning"),
    "job is being deleted": (
        facts(STARTED, workload(being_deleted(job()), pod())),
        {ReadLive: live(being_deleted(job()), pod())},
        "ReadLive",
        "Rerunning",
    ),
    "job is gone once too often": (
        facts(STARTED | {"reruns": 1}, workload()),
        {ReadLive: live()},
        "ReadLive",
        "RetryLimitReached",
    ),
    "rerun waits for the old job": (
        facts(status("Running", reruns=1), workload(job(), pod())),
        {},
        "StoreLogs DeleteJobForRerun RemovePods",
        "TrialCreated",
    ),
    "finished": (facts(ENDED, workload(job())), {StoreLogs: True}, "StoreLogs DeleteJob", None),
    "logs are not stored": (facts(ENDED, workload(job())), {StoreLogs: False}, "StoreLogs", None),
    "logs are given up on": (
        facts(ENDED | {"completionTime": timestamp(later(-60))}, workload(job())),
        {StoreLogs: False},
        "StoreLogs DeleteJob",
        None,
    ),
    "retained": (
        facts(ENDED, workload(job("Complete")), retainRun=True),
        {StoreLogs: True},
        "StoreLogs RetainJob",
        None,
    ),
    "job that still runs is not retained": (
        facts(ENDED, workload(job(), pod()), retainRun=True),
        {StoreLogs: True},
        "StoreLogs DeleteJob",
        None,
    ),
    "finished, and invalid since": (
        facts(ENDED, workload(job()), objective={}),
        {},
        "DeleteJob",
        None,
    ),
    "Katib's job is adopted": (
        facts(status("Running"), workload(), metadata=OF_KATIB),
        {AdoptJob: True},
        "AdoptJob",
        "TrialCreated",
    ),
    "Katib's job is gone": (
        facts(status("Running"), workload(), metadata=OF_KATIB),
        {AdoptJob: False, ReadReports: StoredMetrics([])},
        "AdoptJob ReadReports",
        "AwaitingMigration",
    ),
    "Katib's reports are not reset": (
        facts({}, workload(), metadata=OF_KATIB, **PUSH),
        CREATES | {AdoptJob: False},
        "AdoptJob ClaimSharedPath",
        "AwaitingMigration",
    ),
    "Katib's job is adopted to be killed": (
        facts(status("Killed"), workload(), metadata=OF_KATIB),
        {AdoptJob: True},
        "AdoptJob",
        None,
    ),
    "job that Katib finished stays": (
        facts(status("Succeeded"), workload(), metadata=OF_KATIB),
        {},
        "",
        None,
    ),
    "adopted job that has succeeded": (
        facts(STARTED, workload(job("Complete", is_adopted=True)), metadata=OF_KATIB),
        {
            ReadAttempts: StoredMetrics([]),
            ReadReports: CLOSED[ReadAttempts],
            FindEarlyStop: False,
            ReadCommonSeries: [],
        },
        "ReadAttempts ReadReports FindEarlyStop ReadCommonSeries",
        "TrialSucceeded",
    ),
}


@pytest.mark.parametrize(("given", "answers", "actions", "reason"), CASES.values(), ids=CASES)
def test_actions_and_status(given, answers, actions, reason):
    assert outcome(given, answers) == (actions, reason)


@pytest.mark.parametrize(
    ("metadata", "reason"), [(None, "StartDeadlineExceeded"), (OF_KATIB, "ConfigurationError")]
)
def test_only_a_job_that_katib_began_has_no_start_deadline(metadata, reason):
    waiting = {"type": "Waiting", "status": "True", "reason": NOT_SERVED.reason}
    stored_status = status("Running")
    stored_status["conditions"].append(waiting | {"lastTransitionTime": timestamp(NOW)})

    given = facts(stored_status, NOT_SERVED, metadata=metadata)

    assert outcome(given, {}, later(24 * 3600)) == ("", reason)
