"""PodGroups, with which a gang scheduler starts all of a job's pods or none."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal

from katib_api.jobs.training.base import Replica, TrainingJob
from katib_api.kube.cache import Cache, Listener
from katib_api.kube.conditions import Cause
from katib_api.kube.interface import NotFound, Refused, Selector
from katib_api.kube.objects import (
    add_metadata,
    is_being_deleted,
    name_of,
    owner_reference,
    status_of,
    uid_of,
)
from katib_api.models import labels
from katib_api.models.kinds import Object
from katib_api.models.training import SchedulingPolicy
from katib_controller.pods.creation import create_child
from katib_controller.pods.diagnosis import not_served, why_refused
from katib_controller.runtime.late_caches import LateCaches

_KIND = "PodGroup"


@dataclass(frozen=True)
class GangScheduler:
    """Builds PodGroups for Volcano or, under any other name, for the coscheduling plugin."""

    name: str

    @property
    def is_volcano(self) -> bool:
        return self.name == "volcano"

    @property
    def api_version(self) -> str:
        return (
            "scheduling.volcano.sh/v1beta1" if self.is_volcano else "scheduling.x-k8s.io/v1alpha1"
        )

    def add_to_group(self, pod: Object, job: TrainingJob, replica: Replica) -> None:
        pod["spec"]["schedulerName"] = pod["spec"].get("schedulerName") or self.name
        if self.is_volcano:
            marks = {
                "scheduling.k8s.io/group-name": job.name,
                "volcano.sh/task-spec": replica.type.lower(),
            }
            add_metadata(pod, "annotations", marks)
        else:
            add_metadata(pod, "labels", {"scheduling.x-k8s.io/pod-group": job.name})

    def pod_group(self, job: TrainingJob) -> Object:
        policy = job.run_policy.scheduling_policy or SchedulingPolicy()
        members = policy.min_available or len(job.replicas)
        # Workers last: they are the ones that a job can start without.
        needed = sorted(job.replicas, key=lambda replica: replica.type == "Worker")[:members]
        spec = {"minMember": members, "minResources": policy.min_resources or _requests(needed)}
        if self.is_volcano:
            spec |= {"queue": policy.queue or "default", "priorityClassName": policy.priority_class}
        else:
            spec["scheduleTimeoutSeconds"] = policy.schedule_timeout_seconds
        return {
            "apiVersion": self.api_version,
            "kind": _KIND,
            "metadata": {
                "namespace": job.namespace,
                "name": job.name,
                "labels": {labels.JOB_NAME: job.name},
                "ownerReferences": [owner_reference(job.object)],
            },
            "spec": {field: value for field, value in spec.items() if value},
        }


class PodGroups:
    def __init__(self, scheduler: GangScheduler, late: LateCaches) -> None:
        self.scheduler = scheduler
        self._late = late
        self._listeners: list[Listener] = []

    def on_change(self, listener: Listener) -> None:
        self._listeners.append(listener)

    async def admit(self, job: TrainingJob, now: datetime) -> Cause | None:
        """Keep the job's group up to date, and say why its pods may not be created yet."""
        wanted = self.scheduler.pod_group(job)
        try:
            cache = await self._cache()
        except NotFound:
            return not_served(wanted)
        except Refused as error:
            return why_refused(_KIND, str(error))
        group = next(iter(cache.children(uid_of(job.object))), None)
        if group is None:
            created = await create_child(cache, wanted, now)
            if isinstance(created, Cause):
                return created
            group = created
        elif group["spec"].get("minMember") != wanted["spec"]["minMember"]:
            group = await cache.update({**group, "spec": group["spec"] | wanted["spec"]})
        if self.scheduler.is_volcano and status_of(group).get("phase", "Pending") == "Pending":
            messages = [c.get("message", "") for c in status_of(group).get("conditions") or []]
            queue = group["spec"]["queue"]
            message = (
                f"Volcano has not admitted the PodGroup {name_of(group)} to the queue {queue}."
            )
            return Cause("Queued", " ".join([message, *messages[-1:]]))
        return None

    async def delete(self, job: Object) -> None:
        try:
            cache = await self._cache()
        except (NotFound, Refused):
            return  # Then there has never been a group.
        for group in cache.children(uid_of(job)):
            if not is_being_deleted(group):
                await cache.delete(group)

    async def _cache(self) -> Cache:
        ours = Selector(labels={labels.JOB_NAME: None})
        return await self._late.get(self.scheduler.api_version, _KIND, ours, self._notify)

    def _notify(self, group: Object) -> None:
        for listener in self._listeners:
            listener(group)


def _requests(replicas: list[Replica]) -> dict[str, str]:
    from kubernetes.utils.quantity import parse_quantity

    totals: defaultdict[str, Decimal] = defaultdict(Decimal)
    for replica in replicas:
        for container in replica.template["spec"]["containers"]:
            resources = container.get("resources") or {}
            asked = (resources.get("limits") or {}) | (resources.get("requests") or {})
            for name, amount in asked.items():
                # One that is no quantity is the API server's to refuse, with the pod.
                with suppress(ValueError):
                    totals[name] += parse_quantity(str(amount))
    return {name: f"{total.normalize():f}" for name, total in totals.items()}
