"""A trial's or a job's pods, Events and output."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from katib_api.jobs.registry import job_kind, main_container
from katib_api.kube.interface import Cluster, Key, LogTail, Selector
from katib_api.kube.objects import name_of, uid_of, version_of
from katib_api.models import labels
from katib_api.models.job_fields import value_at
from katib_api.models.kinds import EVENT, JOB, POD, TRIAL, Object
from katib_api.rpc.results_pb2 import GetLogsReply

_POD_LABELS = {TRIAL.name: labels.TRIAL, JOB.name: labels.BATCH_JOB_NAME}


@dataclass
class PodLog:
    pod: str
    pod_uid: str
    tail: LogTail


async def pods_of(cluster: Cluster, owner: Object) -> list[Object]:
    label = _POD_LABELS.get(owner["kind"], labels.JOB_NAME)
    selector = Selector(owner["metadata"]["namespace"], labels={label: name_of(owner)})
    return sorted((await cluster.list(POD, selector)).items, key=name_of)


async def events_of(cluster: Cluster, obj: Object) -> list[Object]:
    selector = Selector(obj["metadata"]["namespace"], fields={"involvedObject.uid": uid_of(obj)})
    return sorted((await cluster.list(EVENT, selector)).items, key=version_of)


def main_container_name(owner: Object, pod: Object) -> str:
    kind = job_kind(owner)
    wanted = kind.main_container_name if kind else value_at(owner, "spec", "primaryContainerName")
    return str((main_container(pod, wanted) or pod["spec"]["containers"][0])["name"])


async def live_logs(cluster: Cluster, owner: Object) -> list[PodLog]:
    logs = []
    for pod in await pods_of(cluster, owner):
        if tail := await cluster.read_log(Key.of(pod), main_container_name(owner, pod)):
            logs.append(PodLog(name_of(pod), uid_of(pod), tail))
    return logs


def merged_logs(stored: Sequence[GetLogsReply], live: Sequence[PodLog]) -> list[PodLog]:
    """Merge the logs that the DB manager has with those of the pods that are still there."""
    logs = [PodLog(r.attempt.pod, r.attempt.pod_uid, LogTail(r.tail, r.truncated)) for r in stored]
    for log in live:
        # A pod's own log is that of its latest attempt, and the more recent of the two.
        if earlier := [other for other in logs if other.pod_uid == log.pod_uid]:
            earlier[-1].tail = log.tail
        else:
            logs.append(log)
    return sorted(logs, key=lambda log: log.pod)


def with_attempts(logs: Sequence[PodLog]) -> Iterator[tuple[PodLog, int | None]]:
    """Yield each log with its attempt's number, or with None if its pod's name had only one."""
    totals, seen = Counter(log.pod for log in logs), Counter[str]()
    for log in logs:
        seen[log.pod] += 1
        yield log, seen[log.pod] if totals[log.pod] > 1 else None
