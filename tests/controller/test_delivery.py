"""A succeeded job's Trial takes a value only with proof that it is the final one."""

import pytest

from katib_api.jobs import pod_layout
from katib_api.metrics.summary import encode_summary
from katib_api.models import labels
from katib_api.rpc.results_pb2 import Attempt, AttemptRef, Series
from katib_api.validation import check_trial
from katib_controller.trial.actions import StoredMetrics
from katib_controller.trial.decision import score
from tests.controller.builders import NOW, being_deleted, evicted, exited, pod, stored
from tests.scenarios.manifests import replica, tfjob

OUTAGE = "The DB manager is down."


def attempt(value, *, name="worker-0", number=1, code=0, run=0):
    """`code` None leaves it open."""
    ref = AttemptRef(run=run, pod=f"j-{name}", pod_uid=f"uid-j-{name}", number=number)
    series = Series(
        id=1,
        metric="loss",
        name="loss",
        form=Series.EXACT,
        count=1,
        min=value,
        max=value,
        latest=str(value),
    )
    return Attempt(
        ref=ref, closed=code is not None, exit_code=code, objective="loss", series=[series]
    )


def with_sidecar(found, *summarised, code=0):
    found["spec"]["initContainers"] = [{"name": pod_layout.LOG_SIDECAR}]
    found["spec"]["containers"][0]["command"] = [pod_layout.LAUNCHER, pod_layout.RUN_FOLDER, "--"]
    ended = {"exitCode": code, "message": encode_summary(summarised) if summarised else ""}
    found["status"]["initContainerStatuses"] = [
        {"name": pod_layout.LOG_SIDECAR, "state": {"terminated": ended}}
    ]
    return found


def done(*summarised, name="worker-0", **options):
    return with_sidecar(exited(name, 0), *summarised, **options)


def settle(pods, attempts, outage=None, collector="StdOut", reruns=0):
    """The Trial's final state and value, and how many seconds it waited for them."""
    spec = {
        "objective": {"type": "minimize", "objectiveMetricName": "loss"},
        "primaryPodLabels": {labels.REPLICA_TYPE: "worker"},
        "metricsCollector": {"collector": {"kind": collector}},
        "runSpec": tfjob(Worker=replica("true", replicas=2)),
    }
    trial = check_trial(
        stored({"apiVersion": "kubeflow.org/v1beta1", "kind": "Trial", "spec": spec})
    ).value
    trial.status.reruns = reruns
    now = NOW
    while again := score(trial, pods, StoredMetrics(attempts, outage), now).look_again:
        assert trial.status.conditions[-1].type == "Waiting"
        now = again
    return trial.status.conditions[-1].reason, trial.status.objective_value, (now - NOW).seconds


OTHER = {"name": "worker-1"}


SCORED, LOST, RERUN = "TrialSucceeded", "MetricsLost", "Rerunning"
CASES = {
    "closing record": ([done()], [attempt(0.5)], (SCORED, "0.5", 0)),
    "closing record of a pod that is gone": ([], [attempt(0.5)], (SCORED, "0.5", 0)),
    "summary in an outage": ([done(attempt(0.5))], OUTAGE, (SCORED, "0.5", 0)),
    "summary beats the stream": (
        [done(attempt(0.5))],
        [attempt(0.9, code=None)],
        (SCORED, "0.5", 0),
    ),
    "collector killed": ([done(code=137)], [attempt(0.9, code=None)], (LOST, None, 30)),
    "only the crashed attempt is known": ([done()], [attempt(0.1, code=1)], (LOST, None, 30)),
    "another run's attempt": ([done()], [attempt(0.1, run=1)], (LOST, None, 30)),
    "outage and no summary": ([done()], OUTAGE, (LOST, None, 600)),
    "no pod at all": ([], [], ("Rerunning", None, 30)),
    "exit 0 when told to stop": ([done()], [attempt(0.9, code=143)], (LOST, None, 0)),
    "exit 0 when deleted": ([being_deleted(done())], [attempt(0.9, code=143)], (RERUN, None, 0)),
    "evicted": ([with_sidecar(evicted("worker-0"))], [attempt(0.9, code=137)], (RERUN, None, 0)),
    "gone mid-attempt": ([], [attempt(0.9, code=None)], (RERUN, None, 30)),
    "failed replica": (
        [done(), exited("worker-1", 1)],
        [attempt(0.5), attempt(0.1, code=1, **OTHER)],
        (SCORED, "0.5", 0),
    ),
    "replica that is not primary": (
        [done(), exited("ps-0", 0)],
        [attempt(0.5), attempt(0.1, name="ps-0")],
        (SCORED, "0.5", 0),
    ),
    "second primary never ends": (
        [done(), with_sidecar(pod("worker-1"))],
        [attempt(0.5), attempt(0.4, code=None, **OTHER)],
        (SCORED, "0.4", 30),
    ),
    "only primary never ends": (
        [with_sidecar(pod())],
        [attempt(0.4, code=None)],
        (SCORED, "0.4", 600),
    ),
    "only primary keeps crashing": (
        [with_sidecar(pod())],
        [attempt(0.4, code=1)],
        (LOST, None, 600),
    ),
}


@pytest.mark.parametrize(("pods", "attempts", "outcome"), CASES.values(), ids=CASES)
def test_outcome(pods, attempts, outcome):
    assert (settle(pods, [], OUTAGE) if attempts is OUTAGE else settle(pods, attempts)) == outcome


def test_retry_that_follows_a_finished_trainer_has_no_say():
    first, second = done(), with_sidecar(pod("worker-1"))
    finished, begun = attempt(0.5), attempt(0.1, code=None, **OTHER)
    for found, own in ((first, finished), (second, begun)):
        found["metadata"]["annotations"] = {labels.REPLICA: "j"}
        own.ref.replica = "j"
    begun.ref.start_micros = 1

    assert settle([first, second], [finished, begun]) == (SCORED, "0.5", 0)


def test_pushed_value_of_a_pod_that_is_gone_is_not_taken_for_final():
    assert settle([exited("ps-0", 0)], [attempt(0.9)], collector="Push") == (RERUN, None, 30)


def test_the_attempt_that_failed_for_a_lost_peer_counts_and_an_earlier_crash_does_not():
    crashed, lost_peer = attempt(0.1, code=1), attempt(0.3, number=2, code=1)
    attempts = [crashed, lost_peer, attempt(0.5, run=1)]
    for one in attempts:
        one.rule, one.series[0].first = 2, one.series[0].latest
    attempts[-1].ref.number = 3

    assert settle([done()], attempts, reruns=1) == (SCORED, "0.3", 0)
