"""Kubernetes' controller of batch Jobs, for one completion, and its TTL controller."""

from dataclasses import dataclass, field

from tests.simulation.clock import after, seconds, stamp
from tests.simulation.objects import (
    condition,
    ending,
    is_being_deleted,
    name,
    owner,
    pod_has_ended,
    status,
    uid,
)

_ACTOR = "job controller"


@dataclass
class _Counts:
    """A finalizer lets the real controller count each pod before it goes."""

    succeeded: int = 0
    # When each pod failed, by its UID.
    failed: dict[str, float] = field(default_factory=dict)
    is_due: bool = False


class JobController:
    def __init__(self, server, injector):
        self._server = server
        self._injector = injector
        self._counts = {}
        server.listeners["Job"].append(self._on_job)
        server.listeners["Pod"].append(self._on_pod)

    def _on_job(self, write):
        if write.new and write.actor != _ACTOR:
            self._counts.setdefault(uid(write.new), _Counts())
            self._wake(uid(write.new))

    def _on_pod(self, write):
        pod = write.object
        job = self._server.by_uid(owner(pod))
        if job is None or job["kind"] != "Job":
            return
        counts, phase = self._counts[uid(job)], status(pod)["phase"]
        waits_for_end = job["spec"].get("podReplacementPolicy") == "Failed"
        is_given_up = write.new is None or (is_being_deleted(pod) and not waits_for_end)
        if phase == "Succeeded" and uid(pod) not in counts.failed:
            counts.succeeded = 1
        elif phase == "Failed" or is_given_up:
            counts.failed.setdefault(uid(pod), seconds())
        self._wake(uid(job))

    def _wake(self, job_uid):
        if not self._counts[job_uid].is_due:
            self._counts[job_uid].is_due = True
            after(self._injector.span(0.02, 1.5), self._sync, job_uid)

    def _sync(self, job_uid):
        job, counts = self._server.by_uid(job_uid), self._counts[job_uid]
        counts.is_due = False
        if job is None:
            return
        if ending(job):
            if (ttl := job["spec"].get("ttlSecondsAfterFinished")) is not None:
                after(ttl, self._server.delete, "TTL controller", job)
            return
        live = [pod for pod in self._server.children(job_uid) if not pod_has_ended(pod)]
        if condition(job, "FailureTarget") or _is_past_limit(job, counts, live):
            for pod in live:
                self._server.delete(_ACTOR, pod)
            # Since Kubernetes 1.31 a Job ends only once its pods have.
            self._report(job, counts, "FailureTarget", *([] if live else ["Failed"]))
        elif counts.succeeded:
            self._report(job, counts, "SuccessCriteriaMet", *([] if live else ["Complete"]))
        else:
            if all(uid(pod) in counts.failed for pod in live):
                self._start_pod(job, counts)
            self._report(job, counts)

    def _start_pod(self, job, counts):
        if counts.failed:
            due = max(counts.failed.values()) + min(5 * 2 ** len(counts.failed), 600)
            if due > seconds():
                after(due - seconds(), self._wake, uid(job))
                return
        template = job["spec"]["template"]
        reference = {"kind": "Job", "name": name(job), "uid": uid(job), "controller": True}
        metadata = {
            **template["metadata"],
            "namespace": job["metadata"]["namespace"],
            "name": f"{name(job)}-{self._injector.getrandbits(20):05x}",
            "ownerReferences": [reference],
        }
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template["spec"]}
        self._server.create(_ACTOR, pod)

    def _report(self, job, counts, *types):
        reason = "BackoffLimitExceeded" if "FailureTarget" in types else "CompletionsReached"
        new = {
            "startTime": status(job).get("startTime") or stamp(),
            "succeeded": counts.succeeded,
            "failed": len(counts.failed),
            "conditions": [{"type": each, "status": "True", "reason": reason} for each in types],
        }
        if ending(self._server.update_status(_ACTOR, {**job, "status": new})):
            self._wake(uid(job))


def _is_past_limit(job, counts, live):
    limit = job["spec"].get("backoffLimit", 6)
    restarts = sum(
        container["restartCount"]
        for pod in live
        for container in status(pod).get("containerStatuses", ())
    )
    return len(counts.failed) > limit or restarts >= max(limit, 1)
