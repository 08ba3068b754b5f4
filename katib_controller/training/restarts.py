"""Decides when a replica's pod is replaced, and counts the restarts."""

from collections.abc import Mapping
from datetime import datetime, timedelta

from katib_api.jobs.training.base import Replica
from katib_api.kube.backoff import backoff
from katib_api.kube.objects import uid_of
from katib_api.kube.pod_state import PodState, exit_code, restart_count
from katib_api.models.kinds import Object
from katib_api.models.training import JobStatus, ReplicaRestarts


def is_retried(replica: Replica, pod: Object, state: PodState) -> bool:
    """Return whether a failed or disrupted pod is replaced."""
    if replica.restart_policy == "Never":
        return False
    if replica.restart_policy != "ExitCode" or state is PodState.DISRUPTED:
        return True
    code = exit_code(pod, replica.main_container)
    return code is None or code >= 128


def record_failure(
    status: JobStatus, replica: Replica, pod: Object, state: PodState, now: datetime
) -> datetime:
    """Count this pod's failure once, and return the time from which it may be replaced.

    The pod stays until then, so its logs can be read. Losing a node is not the job's failure.
    """
    records = status.restarts = status.restarts or {}
    record = records.get(replica.name)
    if record is None or record.last_pod_uid != uid_of(pod):
        failures = restart_count(pod) + (state is PodState.FAILED)
        record = records[replica.name] = ReplicaRestarts(
            count=(record.count if record else 0) + failures,
            disruptions=(record.disruptions if record else 0) + (state is PodState.DISRUPTED),
            last_pod_uid=uid_of(pod),
            last_failure_time=now,
        )
    delay = backoff(record.count + record.disruptions, first=1, longest=300)
    return record.last_failure_time + timedelta(seconds=delay)


def failure_count(status: JobStatus, pods: Mapping[Replica, Object]) -> int:
    """Count the failures that led, or would lead, to a restart by the kubelet or by us."""
    records = (status.restarts or {}).values()
    counted = {record.last_pod_uid for record in records}
    in_place = (restart_count(pod) for pod in pods.values() if uid_of(pod) not in counted)
    return sum(record.count for record in records) + sum(in_place)
