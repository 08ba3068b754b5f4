"""Ends pods: deletes them, or stops and keeps them."""

from collections.abc import Iterable
from datetime import datetime, timedelta

from katib_api.kube.cache import Cache
from katib_api.kube.objects import is_being_deleted
from katib_api.kube.pod_state import STOP_DEADLINE, was_stopped
from katib_api.models.kinds import Object
from katib_controller.runtime.reconciler import earliest

# A kubelet that has not confirmed a deletion this long after the grace period is taken for lost.
_FORCE_AFTER = timedelta(minutes=2)


async def remove_pods(cache: Cache, pods: Iterable[Object], now: datetime) -> datetime | None:
    """Delete pods, by force if their node does not answer. Return when to call again."""
    pods = list(pods)
    for pod in pods:
        if not is_being_deleted(pod):
            await cache.delete(pod)
        elif force_delete_time(pod) <= now:
            await cache.delete(pod, force=True)
    return next_force_delete(pods, now)


def next_force_delete(pods: Iterable[Object], now: datetime) -> datetime | None:
    times = (force_delete_time(pod) for pod in pods if is_being_deleted(pod))
    return earliest(time for time in times if time > now)


async def stop_pods(cache: Cache, pods: Iterable[Object]) -> None:
    """Have the kubelet end pods and keep them, so that they free their GPUs and keep their logs."""
    for pod in pods:
        if not was_stopped(pod):
            spec = {**pod["spec"], "activeDeadlineSeconds": STOP_DEADLINE}
            await cache.update({**pod, "spec": spec})


def force_delete_time(pod: Object) -> datetime:
    return datetime.fromisoformat(pod["metadata"]["deletionTimestamp"]) + _FORCE_AFTER
