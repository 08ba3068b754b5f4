"""What a trial makes of a job that another operator runs."""

from collections import defaultdict

import pytest

from katib_api.kube.objects import timestamp
from katib_api.validation import check_trial
from katib_controller.trial import job_state
from katib_controller.trial.workloads import Workload
from tests.controller.builders import being_deleted, exited, later, pod, stored
from tests.scenarios.manifests import batch_job, container, replica, tfjob

ONE = batch_job(container("true"))
TWO = batch_job(container("true"), parallelism=2)
ONE_TRY = batch_job(container("true"), backoffLimit=0)
TWO_TRIES = batch_job(container("true"), backoffLimit=1)
TRAINJOB = {"apiVersion": "trainer.kubeflow.org/v1alpha1", "kind": "TrainJob", "spec": {}}


def seen(run_spec, pods, events=(), status=None):
    spec = {"objective": {"type": "minimize", "objectiveMetricName": "loss"}, "runSpec": run_spec}
    raw = stored({"apiVersion": "kubeflow.org/v1beta1", "kind": "Trial", "spec": spec})
    job = stored(run_spec) | {"status": status}
    warnings = defaultdict(list, {"uid-j": list(events)})
    return check_trial(raw).value, job, Workload(job, pods, warnings, None, None, False)


def refusal(seconds):
    message = 'Error creating: pods "j-1" is forbidden: exceeded quota: gpu'
    event = {
        "reason": "FailedCreate",
        "message": message,
        "lastTimestamp": timestamp(later(seconds)),
    }
    return stored(event)


@pytest.mark.parametrize(
    ("situation", "reason"),
    [
        (seen(TWO, [pod()], [refusal(5)]), "QuotaExceeded"),
        (seen(TWO, [pod()], [refusal(-5)]), None),
        (seen(TWO, [pod(), pod("worker-1")], [refusal(0)]), None),
        (seen(ONE, [exited("worker-0", 1)]), "CrashLoop"),
        (seen(ONE, [exited("worker-0", 1)], [refusal(5)]), "QuotaExceeded"),
        (seen(ONE, []), "NotPickedUp"),
        (seen(TRAINJOB, [], status={"jobsStatus": [{"active": 1}]}), "NoPodRuns"),
    ],
)
def test_wait_of_fifteen_hours_has_a_reason(situation, reason):
    cause = job_state.why_waiting(*situation, later(15 * 3600))

    assert (cause and cause.reason) == reason


@pytest.mark.parametrize(
    ("job", "failed", "will_restart"),
    [
        (ONE_TRY, [exited("worker-0", 1)], False),
        (ONE_TRY, [pod(state=1, policy="OnFailure")], False),
        (TWO_TRIES, [exited("worker-0", 1)], True),
        (TWO_TRIES, [exited("worker-0", 1), exited("worker-1", 1)], False),
        (tfjob(Worker=replica("true")), [exited("worker-0", 1)], False),
        (tfjob(Worker=replica("true", restart="ExitCode")), [exited("worker-0", 137)], True),
    ],
)
def test_a_restart_is_announced_only_if_one_comes(job, failed, will_restart):
    cause = job_state.why_waiting(*seen(job, failed), later(1))

    assert cause.reason == ("CrashLoop" if will_restart else "Stopping")
    assert ("To be restarted" in cause.message) == will_restart


@pytest.mark.parametrize(
    ("warning", "seconds", "reason"),
    [
        ("Warning", 1, "Starting"),
        ("SettedPodTemplateRestartPolicy", 60, "NotPickedUp"),
        ("UnknownToUs", 1, "Starting"),
        ("UnknownToUs", 60, "OperatorWarning"),
    ],
)
def test_a_warning_explains_only_a_wait_that_is_too_long(warning, seconds, reason):
    event = stored({"reason": warning, "message": "restartPolicy is ignored"})

    assert job_state.why_waiting(*seen(ONE, [], [event]), later(seconds)).reason == reason


@pytest.mark.parametrize(("other", "is_done"), [(0, True), (1, False), (None, False)])
def test_job_that_would_try_again_is_not_done(other, is_done):
    found = pod(state=0)
    found["spec"]["containers"].append({"name": "other"})
    state = {"running": {}} if other is None else {"terminated": {"exitCode": other}}
    found["status"]["containerStatuses"].append({"name": "other", "state": state})

    assert job_state.is_done(*seen(ONE, [found])) == is_done


def drained(name, phase="Running"):
    target = {"type": "DisruptionTarget", "status": "True", "reason": "EvictionByEvictionAPI"}
    return being_deleted(pod(name, phase, conditions=[target]))


PAIR = tfjob(Worker=replica("true", replicas=2))


@pytest.mark.parametrize(
    ("job", "lost", "status", "is_rerun"),
    [
        (PAIR, drained("worker-1"), None, True),
        (PAIR, drained("worker-1", "Pending"), None, False),
        (PAIR, drained("worker-1"), {"succeededReplicas": ["j-worker-1"]}, False),
        (PAIR, being_deleted(pod("worker-1")), None, False),
        (tfjob(Worker=replica("true")), drained("worker-0"), None, False),
        (TWO, drained("worker-1"), None, False),
        (
            tfjob(Worker=replica("true", replicas=2, restart="ExitCode")),
            drained("worker-1"),
            None,
            False,
        ),
        (
            tfjob(spec={"enableDynamicWorker": True}, Worker=replica("true", replicas=2)),
            drained("worker-1"),
            None,
            False,
        ),
        (
            tfjob(Worker=replica("true"), Evaluator=replica("true")),
            drained("evaluator-0"),
            None,
            False,
        ),
    ],
)
def test_only_a_replica_that_cannot_rejoin_takes_its_peers_along(job, lost, status, is_rerun):
    _, found, workload = seen(job, [lost], status=status)

    assert bool(job_state.why_peers_are_stranded(found, workload)) == is_rerun
