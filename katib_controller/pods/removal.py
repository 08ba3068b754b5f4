"""Two ways to end pods."""

from collections.abc import Iterable
from datetime import datetime, timedelta

from katib_api.kube.cache import Cache
from katib_api.kube.objects import is_being_deleted
from katib_api.kube.pod_state import STOP_DEADLINE, was_stopped
from katib_api.models.kinds import Object
from katib_controller.runtime.reconciler import earliest

# A kubelet that has not confirmed a deletion this long after the grace period is taken for lost.
_STRANDED_AFTER = timedelta(minutes=2)


async def remove_pods(cache: Cache, pods: Iterable[Object], now: datetime) -> datetime | None:
    """Delete pods, by force if their node does not answer. Returns when to call again."""
    deadlines = []
    for pod in pods:
        if not is_being_deleted(pod):
            await cache.delete(pod)
        elif (deadline := stranded_time(pod)) > now:
            deadlines.append(deadline)
        else:
            await cache.delete(pod, force=True)
    return earliest(deadlines)


async def stop_pods(cache: Cache, pods: Iterable[Object]) -> None:
    """Have the kubelet end pods and keep them, so that they free their GPUs and keep their logs."""
    for pod in pods:
        if not was_stopped(pod):
            spec = {**pod["spec"], "activeDeadlineSeconds": STOP_DEADLINE}
            await cache.update({**pod, "spec": spec})


def stranded_time(pod: Object) -> datetime:
    return datetime.fromisoformat(pod["metadata"]["deletionTimestamp"]) + _STRANDED_AFTER
