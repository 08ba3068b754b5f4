"""Tells whether all of a succeeded job's metrics have arrived.

A sidecar proves that it has read a trainer to the end in one of two ways: a closing record in the
DB manager, or a summary in its termination message. Until then a value may be from mid-training.
"""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from katib_api.jobs import pod_layout
from katib_api.kube.objects import labels_of, name_of, status_of, uid_of
from katib_api.kube.pod_state import (
    PodState,
    container_statuses,
    has_final_phase,
    holds_resources,
    termination,
)
from katib_api.metrics.attempt_order import oldest_first
from katib_api.metrics.scoring import replica_name
from katib_api.metrics.summary import decode_summary
from katib_api.models import labels
from katib_api.models.kinds import Object
from katib_api.models.trial import Trial
from katib_api.rpc.results_pb2 import Attempt
from katib_controller.pods.collector_injection import has_collector, is_launched
from katib_controller.pods.diagnosis import explain_exit, who_is, why_failed
from katib_controller.trial.job import count_replicas
from katib_controller.trial.pods import is_primary, replica_of, state_of, trainer_of

# For what may really take time: an evaluator's last pass, or a database that comes back.
LONG_WAIT = timedelta(minutes=10)
# For what should be on its way already.
SHORT_WAIT = timedelta(seconds=30)
NO_WAIT = timedelta()


@dataclass(frozen=True)
class Gap:
    """Metrics that have not arrived, and how long to wait for them."""

    message: str
    timeout: timedelta
    # A trainer that outlives its job has no end to wait for, so what it has reported can stand.
    blocks_result: bool = True
    # The trainer was cut short through no fault of its own, so the trial may run again.
    is_disruption: bool = False
    # When the timeout begins, if not with the trial's wait.
    since: datetime | None = None


PODS_GONE = Gap(
    "The pods that report metrics are gone, and were not seen to get to their end.",
    SHORT_WAIT,
    is_disruption=True,
)
_NO_POD_FITS = Gap(
    "The job has no pod that fits primaryPodLabels and primaryContainerName.", SHORT_WAIT
)


@dataclass
class Delivery:
    """The attempts to score, and what is still missing."""

    attempts: list[Attempt] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)
    # Replicas that did not get to their end, and have no say.
    left_out: list[Gap] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def primary_pods(trial: Trial, pods: Sequence[Object]) -> dict[str, Object]:
    """Return, by primary replica, the pod that succeeded, or else the newest."""
    in_order = sorted(
        (pod for pod in pods if not _is_superseded(trial, pod)),
        key=lambda pod: (_has_succeeded(trial, pod), pod["metadata"]["creationTimestamp"]),
    )
    return {replica_of(pod): pod for pod in in_order if is_primary(trial, pod)}


def assess_delivery(trial: Trial, pods: Sequence[Object], stored: Sequence[Attempt]) -> Delivery:
    known = _merge([_with_crash(trial, pods, one) for one in stored], pods, trial.status.reruns)
    primaries = primary_pods(trial, pods)
    any_succeeded = any(_has_succeeded(trial, pod) for pod in primaries.values())

    delivery = Delivery()
    present = {replica_of(pod) for pod in pods if not _is_superseded(trial, pod)}
    for replica in sorted(primaries.keys() | (known.keys() - present)):
        attempts = _up_to_pod(primaries.get(replica), known.get(replica, []))
        gap = replica_gap(trial, primaries.get(replica), attempts, is_needed=not any_succeeded)
        if gap and gap.timeout == NO_WAIT:
            delivery.left_out.append(gap)
            continue
        delivery.attempts += attempts
        delivery.gaps += [gap] if gap else []
    if not delivery.attempts and not delivery.gaps:
        is_short = len(present) < count_replicas(trial.spec.run_spec)
        delivery.gaps = delivery.left_out or [PODS_GONE if is_short else _NO_POD_FITS]
    # Scoring tells which of these a disruption ended, and so count.
    replicas = set(map(replica_name, delivery.attempts))
    earlier = [a for a in stored if a.ref.run < trial.status.reruns and replica_name(a) in replicas]
    has_peers = count_replicas(trial.spec.run_spec) > 1
    delivery.attempts += _ended_by_a_peers_loss(earlier) if has_peers else earlier
    return delivery


def _ended_by_a_peers_loss(attempts: list[Attempt]) -> list[Attempt]:
    """Mark each replica's last attempt of a run as disrupted, though it exited with an error.

    A run is given up only after a disruption, and a trainer fails when it loses a peer.
    """
    marked = oldest_first(deepcopy(attempts), lambda attempt: attempt.ref)
    for attempt in {(a.ref.run, replica_name(a)): a for a in marked}.values():
        if attempt.exit_code:
            attempt.exit_code = pod_layout.SIGTERM_EXIT_CODE
    return marked


def replica_gap(
    trial: Trial, pod: Object | None, attempts: list[Attempt], *, is_needed: bool
) -> Gap | None:
    """Return what is missing from one primary replica, whose pod may be gone."""
    own = [attempt for attempt in attempts if pod is None or attempt.ref.pod_uid == uid_of(pod)]
    last = own[-1] if own else Attempt()
    # The launcher records a trainer that was told to stop as killed, whatever it exits with.
    if _is_closed_as_success(last):
        return None
    state = state_of(trial, pod) if pod else PodState.TERMINATING
    if pod is None or state is PodState.TERMINATING:
        message = f"The pod {name_of(pod) if pod else last.ref.pod} was deleted before its end."
        # Its collector may still be sending a closing record that says otherwise.
        timeout = SHORT_WAIT if is_needed and not last.closed else NO_WAIT
        return Gap(message, timeout, is_disruption=True)
    trainer = trainer_of(trial, pod)
    if state is PodState.SUCCEEDED:
        if last.closed and has_collector(pod) and not is_launched(trainer):
            return None  # With no launcher, it closes when the pod ends and knows no exit code.
        return _undelivered(pod, last)
    if state is PodState.FAILED or state is PodState.DISRUPTED:
        message = f"The job has succeeded, but {why_failed(pod, trainer['name'])}"
        return Gap(message, NO_WAIT, is_disruption=state is PodState.DISRUPTED)
    is_evaluator = labels_of(pod).get(labels.REPLICA_TYPE) == "evaluator"
    # Its values would be those of an attempt that crashed.
    is_crashing = last.closed or (len(attempts) > 1 and not last.series)
    doing = "keeps failing" if is_crashing else "has not ended"
    return Gap(
        f"The job has succeeded, but {who_is(pod)}, which reports metrics, {doing}.",
        LONG_WAIT if is_needed or is_evaluator else SHORT_WAIT,
        blocks_result=is_crashing,
    )


def pods_blocking_sidecar(trial: Trial, pods: Sequence[Object]) -> list[Object]:
    """Return the pods whose sidecar waits for the pod's end, which another container prevents."""
    return [
        pod
        for pod in pods
        if has_collector(pod)
        and not is_launched(trainer_of(trial, pod))
        and _has_succeeded(trial, pod)
        and holds_resources(pod)
    ]


def _is_closed_as_success(attempt: Attempt) -> bool:
    return attempt.closed and attempt.HasField("exit_code") and attempt.exit_code == 0


def _has_succeeded(trial: Trial, pod: Object) -> bool:
    return state_of(trial, pod) is PodState.SUCCEEDED


def _is_superseded(trial: Trial, pod: Object) -> bool:
    """Whether it is a failed try of a batch Job, which has succeeded by a later pod."""
    is_one_try = replica_of(pod) != name_of(pod)
    return is_one_try and status_of(pod).get("phase") == "Failed" and not _has_succeeded(trial, pod)


def _merge(stored: Sequence[Attempt], pods: Sequence[Object], run: int) -> dict[str, list[Attempt]]:
    """Return each replica's attempts in order, each from the DB manager or a fuller summary."""
    # Attempts are stored in order, and none follows a success.
    complete = {attempt.ref.pod_uid for attempt in stored if _is_closed_as_success(attempt)}
    summarised = [
        attempt
        for pod in pods
        if not (uid_of(pod) in complete and status_of(pod).get("phase") == "Succeeded")
        for state in ("lastState", "state")
        for attempt in decode_summary(termination(_sidecar(pod), state).get("message") or "")
    ]
    fullest: dict[tuple[str, int], Attempt] = {}
    for attempt in (*stored, *summarised):
        identity = attempt.ref.pod_uid, attempt.ref.number
        fullest[identity] = max(fullest.get(identity, attempt), attempt, key=_completeness)
    by_replica: dict[str, list[Attempt]] = {}
    for attempt in sorted(fullest.values(), key=lambda a: (a.ref.start_micros, a.ref.number)):
        if attempt.ref.run == run:
            by_replica.setdefault(replica_name(attempt), []).append(attempt)
    return by_replica


def _with_crash(trial: Trial, pods: Sequence[Object], attempt: Attempt) -> Attempt:
    """Close an attempt whose pod has failed, if its sidecar did not: it would pass as disrupted."""
    pod = next((pod for pod in pods if uid_of(pod) == attempt.ref.pod_uid), None)
    if attempt.closed or pod is None or state_of(trial, pod) is not PodState.FAILED:
        return attempt
    crashed = deepcopy(attempt)
    crashed.closed = True
    return crashed


def _up_to_pod(pod: Object | None, attempts: list[Attempt]) -> list[Attempt]:
    """Drop the attempts after this pod's: a Job tries again if another of its containers failed."""
    own = [n for n, attempt in enumerate(attempts) if pod and attempt.ref.pod_uid == uid_of(pod)]
    return attempts[: own[-1] + 1] if own else attempts


def _completeness(attempt: Attempt) -> tuple[bool, int]:
    return attempt.closed, sum(series.count for series in attempt.series)


def _undelivered(pod: Object, last: Attempt) -> Gap:
    restarts = max((status.get("restartCount", 0) for status in container_statuses(pod)), default=0)
    # After a restart, that attempt's successor may simply not have been heard of yet.
    if last.exit_code == pod_layout.SIGTERM_EXIT_CODE and last.ref.number > restarts:
        message = f"The trainer in {who_is(pod)} was told to stop, perhaps by a liveness probe."
        return Gap(message, NO_WAIT)
    subject = f"the metrics collector of {who_is(pod)}"
    sidecar = _sidecar(pod)
    crash = termination(sidecar) or termination(sidecar, "lastState")
    message = f"The trainer has ended, but {subject} has not delivered its metrics."
    if crash.get("exitCode"):
        message += f" It seems that {explain_exit('it', {**crash, 'message': ''})}"
    nothing_more_comes = has_final_phase(pod) and has_collector(pod)
    return Gap(message, SHORT_WAIT if nothing_more_comes else LONG_WAIT)


def _sidecar(pod: Object) -> Object:
    return next((s for s in container_statuses(pod) if s["name"] in pod_layout.SIDECARS), {})
