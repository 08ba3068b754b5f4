"""Runs batch Jobs on this machine, as Kubernetes' own Job controller does on a cluster."""

from collections import Counter
from copy import deepcopy
from datetime import datetime, timedelta

from katib_api.kube import conditions
from katib_api.kube.backoff import backoff
from katib_api.kube.cache import Cache
from katib_api.kube.conditions import FAILED, RUNNING, Cause
from katib_api.kube.interface import Selector
from katib_api.kube.objects import (
    add_metadata,
    annotations_of,
    name_of,
    owner_key,
    owner_reference,
    owner_uid,
    status_of,
    uid_of,
)
from katib_api.kube.pod_state import container_statuses, restart_count, termination
from katib_api.models import labels
from katib_api.models.base import Status
from katib_api.models.kinds import JOB, POD, Object
from katib_api.models.names import child_name
from katib_controller.pods.diagnosis import first_failure, likely_main
from katib_controller.pods.removal import stop_pods
from katib_controller.runtime.events import Recorder
from katib_controller.runtime.reconciler import Clock, Reconciler, earliest
from katib_controller.trial.job import has_one_trainer

COMPLETE = "Complete"

_INDEX = labels.BATCH_COMPLETION_INDEX


class BatchJobReconciler(Reconciler):
    def __init__(self, jobs: Cache, pods: Cache, recorder: Recorder, clock: Clock) -> None:
        super().__init__(jobs, recorder, clock)
        self._pods = pods
        self._wake_owner_on_change(pods)

    async def reconcile(self, obj: Object, now: datetime) -> datetime | None:
        spec, status = obj["spec"], Status.model_validate(status_of(obj))
        pods = self._pods.children(uid_of(obj))
        if status.completion_time:
            await stop_pods(self._pods, _in_phase(pods, "Pending", "Running"))
            return await self._expire(obj, status.completion_time, now)

        status.start_time = status.start_time or now
        deadline = None
        if (seconds := spec.get("activeDeadlineSeconds")) is not None:
            deadline = status.start_time + timedelta(seconds=seconds)
        next_retry = None
        if is_late := deadline is not None and now >= deadline:
            # Its pods may have ended in time, while the runner was paused.
            own = {labels.BATCH_JOB_NAME: name_of(obj)}
            await self._pods.fetch_all(Selector(obj["metadata"]["namespace"], own))
            pods = self._pods.children(uid_of(obj))
        if outcome := _outcome(obj, pods, is_late=is_late):
            conditions.finish(status, *outcome, now)
        else:
            conditions.set_condition(status, RUNNING, Cause("JobRunning", "It is running."), now)
            next_retry = _next_retry(pods)
            if next_retry is None or next_retry <= self._clock():
                next_retry = None
                for pod in _missing_pods(obj, pods):
                    await self._pods.create(pod)
                if not pods and self._pods.has_children(uid_of(obj)):
                    return deadline  # Its first pods have woken us, and may be done by then.
        await self._write_status(obj, status)
        return earliest([deadline, next_retry])

    def _wake_owner(self, child: Object) -> None:
        # A Trial goes by its one trainer, and usually deletes the Job before a pass is due.
        key = owner_key(child, JOB.name)
        job = self._objects.get(key) if key else None
        is_settled = job and owner_uid(job) and has_one_trainer(job)
        self.queue.wake(key, can_wait=bool(is_settled and _in_phase([child], "Succeeded")))

    async def _expire(self, obj: Object, ended: datetime, now: datetime) -> datetime | None:
        """Delete a finished Job after its ttlSecondsAfterFinished, or return when that will be."""
        seconds = obj["spec"].get("ttlSecondsAfterFinished")
        if seconds is None:
            return None
        if now < (expiry := ended + timedelta(seconds=seconds)):
            return expiry
        await self._objects.delete(obj)
        return None


def _in_phase(pods: list[Object], *phases: str) -> list[Object]:
    return [pod for pod in pods if status_of(pod).get("phase", "Pending") in phases]


def _outcome(job: Object, pods: list[Object], *, is_late: bool) -> tuple[str, Cause] | None:
    """Return the Job's final condition and its cause, or None while it should go on."""
    spec = job["spec"]
    succeeded = len(_in_phase(pods, "Succeeded"))
    if succeeded >= spec.get("completions", 1) and not _in_phase(pods, "Pending", "Running"):
        return COMPLETE, Cause("CompletionsReached", "The Job has completed.")
    failures = len(_in_phase(pods, "Failed")) + sum(map(restart_count, pods))
    if failures > spec.get("backoffLimit", 6):
        failed = [p for p in pods if restart_count(p)] or _in_phase(pods, "Failed")
        explained = first_failure([(pod, likely_main(pod)) for pod in failed])
        return FAILED, Cause("BackoffLimitExceeded", f"The backoffLimit is used up: {explained}")
    if spec.get("parallelism") == 0:
        return FAILED, Cause("NoParallelism", "Its parallelism is 0, so no pod would ever start.")
    if is_late:
        return FAILED, Cause("DeadlineExceeded", "The Job ran past its activeDeadlineSeconds.")
    return None


def _next_retry(pods: list[Object]) -> datetime | None:
    """Return when the backoff after the last failed pod ends."""
    failed = _in_phase(pods, "Failed")
    ends = (termination(s).get("finishedAt") for pod in failed for s in container_statuses(pod))
    if last := max(filter(None, ends), default=None):
        delay = backoff(len(failed) - 1, first=0.25)
        return datetime.fromisoformat(last) + timedelta(seconds=delay)
    return None


def _missing_pods(job: Object, pods: list[Object]) -> list[Object]:
    spec = job["spec"]
    parallelism = spec.get("parallelism", 1)
    if "completions" not in spec and _in_phase(pods, "Succeeded"):
        return []  # A work queue is empty once one pod has found it so.
    taken = {
        annotations_of(pod)[_INDEX] for pod in _in_phase(pods, "Pending", "Running", "Succeeded")
    }
    indexes = [i for i in map(str, range(spec.get("completions", parallelism))) if i not in taken]
    free_slots = max(parallelism - len(_in_phase(pods, "Pending", "Running")), 0)
    tries = Counter(annotations_of(pod)[_INDEX] for pod in pods)
    return [_pod(job, index, tries[index] + 1) for index in indexes[:free_slots]]


def _pod(job: Object, index: str, attempt: int) -> Object:
    template = job["spec"]["template"]
    pod = {"apiVersion": POD.api_version, "kind": POD.name, **template}
    pod["metadata"] = dict(template.get("metadata") or {})
    pod["spec"] = {"restartPolicy": "Never", **template["spec"]}
    add_metadata(pod, "labels", {labels.BATCH_JOB_NAME: name_of(job), "job-name": name_of(job)})
    add_metadata(pod, "annotations", {_INDEX: index})
    pod["metadata"] |= {
        "namespace": job["metadata"]["namespace"],
        "name": child_name(name_of(job), f"{index}-try{attempt}"),
        "ownerReferences": [owner_reference(job)],
    }
    if job["spec"].get("completionMode") == "Indexed":
        add_metadata(pod, "labels", {_INDEX: index})
        pod["spec"] = deepcopy(pod["spec"])
        for container in (*(pod["spec"].get("initContainers") or []), *pod["spec"]["containers"]):
            variable = {"name": "JOB_COMPLETION_INDEX", "value": index}
            container["env"] = [*(container.get("env") or []), variable]
    return pod
