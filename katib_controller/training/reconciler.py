"""Carries out the decisions on a training job, and cleans up after its end."""

import asyncio
from collections.abc import Coroutine
from datetime import datetime
from typing import Any

from katib_api.jobs.training.base import Replica, TrainingJob
from katib_api.kube import conditions
from katib_api.kube.cache import Cache
from katib_api.kube.conditions import FAILED, SUCCEEDED, Cause
from katib_api.kube.interface import Key, Selector
from katib_api.kube.objects import is_being_deleted, name_of, status_of, uid_of
from katib_api.models import labels
from katib_api.models.kinds import Object
from katib_api.models.training import OWN_MANAGER, JobStatus, RunPolicy
from katib_api.validation.training import parse_training_job
from katib_controller.pods import diagnosis
from katib_controller.pods.creation import RETRY_REFUSED, create_child
from katib_controller.pods.removal import remove_pods, stop_pods
from katib_controller.runtime.events import Recorder
from katib_controller.runtime.parse_cache import ParseCache
from katib_controller.runtime.reconciler import Clock, Reconciler, earliest
from katib_controller.training.children import replica_pod, replica_service
from katib_controller.training.cleanup import plan_cleanup
from katib_controller.training.decision import Decision, deadline_of, decide
from katib_controller.training.gang import PodGroups

_NO_GANG_SCHEDULER = (
    "runPolicy.schedulingPolicy has no effect, as the controller runs with no "
    "--gang-scheduler-name. The pods are scheduled one by one."
)


class TrainingReconciler(Reconciler):
    def __init__(
        self,
        *,
        jobs: Cache,
        pods: Cache,
        services: Cache,
        warnings: Cache,
        pod_groups: PodGroups | None,
        recorder: Recorder,
        clock: Clock,
    ) -> None:
        super().__init__(jobs, recorder, clock)
        self._parsed = ParseCache(jobs, parse_training_job)
        self._pods = pods
        self._services = services
        self._warnings = warnings
        self._pod_groups = pod_groups
        self._wake_owner_on_change(pods)
        self._wake_owner_on_change(services)
        warnings.on_change(self._on_warning)
        if pod_groups:
            pod_groups.on_change(self._wake_owner)

    async def reconcile(self, obj: Object, now: datetime) -> datetime | None:
        status = JobStatus.model_validate(status_of(obj))
        checked = self._parsed.of(obj)
        job = checked.value
        if job and job.run_policy.managed_by not in (None, OWN_MANAGER):
            return None
        if status.holds(SUCCEEDED) or status.holds(FAILED):
            return await self._clean_up(obj, job.run_policy if job else RunPolicy(), status, now)
        if job is None:
            conditions.finish(status, FAILED, diagnosis.invalid_spec(checked.errors), now)
            await self._write_status(obj, status)
            return None
        if not status.conditions:
            for warning in checked.warnings:
                self._recorder.record(obj, "Warning", str(warning), warning=True)
            if job.run_policy.scheduling_policy and self._pod_groups is None:
                self._recorder.record(obj, "Warning", _NO_GANG_SCHEDULER, warning=True)

        if (deadline := deadline_of(job, status)) and now >= deadline:
            # Its pods may have ended in time, which a watch that is behind would not show.
            await self._pods.fetch_all(Selector(job.namespace, {labels.JOB_NAME: job.name}))
        pods = self._pods.children(uid_of(obj))
        warnings = {uid_of(pod): self._warnings.children(uid_of(pod)) for pod in pods}
        decision = decide(job, status, pods, warnings, now)
        if decision.status.completion_time is None:
            await self._start_replicas(job, decision, now)
        await self._write_status(obj, decision.status)
        force_delete_at = await self._remove_pods(obj, decision.to_delete, now)
        await self._remove_services(obj, kept={replica.name for replica in decision.wanted})
        if self._pod_groups and not decision.wanted:
            await self._pod_groups.delete(obj)
        return earliest([decision.requeue_at, force_delete_at])

    async def _start_replicas(self, job: TrainingJob, decision: Decision, now: datetime) -> None:
        """Create what is missing, and put into the status what stands in the way."""
        present = {name_of(service) for service in self._services.children(uid_of(job.object))}
        services = [replica_service(job, r) for r in decision.wanted if r.name not in present]
        pods = [self._pod(job, replica) for replica in decision.to_start]
        blocker = None
        if self._pod_groups and decision.wanted:
            blocker = await self._pod_groups.admit(job, now)
        # Services first: a name that is looked up too early stays unknown for a while.
        for cache, children in ((self._services, services), (self._pods, pods)):
            if blocker is None and children:
                creations = (self._create(job.object, cache, child, now) for child in children)
                blocker = diagnosis.most_telling(await _gather(*creations))
        if blocker and blocker.reason == diagnosis.INVALID_SPEC:
            conditions.finish(decision.status, FAILED, blocker, now)
            return
        if blocker:
            decision.requeue_at = earliest([decision.requeue_at, now + RETRY_REFUSED])
        conditions.set_waiting(decision.status, blocker or decision.waiting, now)

    def _pod(self, job: TrainingJob, replica: Replica) -> Object:
        pod = replica_pod(job, replica)
        if self._pod_groups:
            self._pod_groups.scheduler.add_to_group(pod, job, replica)
        return pod

    async def _create(
        self, job: Object, cache: Cache, child: Object, now: datetime
    ) -> Cause | None:
        created = await create_child(cache, child, now)
        if isinstance(created, Cause):
            return created
        self._recorder.record(job, f"SuccessfulCreate{child['kind']}", f"Created {name_of(child)}.")
        return None

    async def _clean_up(
        self, obj: Object, policy: RunPolicy, status: JobStatus, now: datetime
    ) -> datetime | None:
        pods = self._pods.children(uid_of(obj))
        cleanup = plan_cleanup(policy, status, pods)
        if cleanup.expiry and now >= cleanup.expiry:
            await self._objects.delete(obj)
            return None
        await stop_pods(self._pods, cleanup.to_stop)
        force_delete_at = await self._remove_pods(obj, cleanup.to_delete, now)
        if self._pod_groups:
            await self._pod_groups.delete(obj)
        if policy.clean_pod_policy != "None":
            kept = {name_of(p) for p in self._pods.children(uid_of(obj)) if not is_being_deleted(p)}
            await self._remove_services(obj, kept)
        return earliest([cleanup.expiry, force_delete_at])

    async def _remove_pods(self, job: Object, pods: list[Object], now: datetime) -> datetime | None:
        requeue_at = await remove_pods(self._pods, pods, now)
        for pod in pods:
            if not is_being_deleted(pod):
                self._recorder.record(job, "SuccessfulDeletePod", f"Deleted {name_of(pod)}.")
        return requeue_at

    async def _remove_services(self, job: Object, kept: set[str]) -> None:
        for service in self._services.children(uid_of(job)):
            if (name := name_of(service)) not in kept and not is_being_deleted(service):
                await self._services.delete(service)
                self._recorder.record(job, "SuccessfulDeleteService", f"Deleted {name}.")

    def _on_warning(self, event: Object) -> None:
        subject = event["involvedObject"]
        if pod := self._pods.get(Key(subject.get("namespace", ""), subject.get("name", ""))):
            self._wake_owner(pod)


async def _gather(*steps: Coroutine[Any, Any, Cause | None]) -> list[Cause | None]:
    """Await all steps, and only then raise the first error."""
    causes = []
    for outcome in await asyncio.gather(*steps, return_exceptions=True):
        if isinstance(outcome, BaseException):
            raise outcome
        causes.append(outcome)
    return causes
