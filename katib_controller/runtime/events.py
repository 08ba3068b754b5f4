"""Writes Kubernetes Events in the background. None delays a reconciler, and some may be lost."""

import asyncio
import hashlib
import logging
import math
from contextlib import suppress
from datetime import UTC, datetime

from katib_api.kube.interface import Cluster, ClusterError
from katib_api.kube.objects import name_of, timestamp, uid_of
from katib_api.models.kinds import EVENT, Object

log = logging.getLogger(__name__)

_BACKLOG = 2000
# Routine Events are most of a trial's writes. Past this rate they are dropped; warnings are not.
_ROUTINE_PER_SECOND = 5
_ROUTINE_BURST = 500
_MESSAGE_LIMIT = 1024


class Recorder:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._backlog: asyncio.Queue[Object] = asyncio.Queue(_BACKLOG)
        # A token bucket for routine Events, kept as the time at which it is full again.
        self._refilled_at = -math.inf

    def record(self, obj: Object, reason: str, message: str, *, warning: bool = False) -> None:
        """Queue an Event. The same message about the same object adds no second one."""
        if not (warning or self._admit_routine()):
            return
        digest = hashlib.sha256(f"{uid_of(obj)} {reason} {message}".encode(errors="replace"))
        namespace = obj["metadata"]["namespace"]
        now = timestamp(datetime.now(UTC))
        event = {
            "apiVersion": EVENT.api_version,
            "kind": EVENT.name,
            "metadata": {
                "namespace": namespace,
                "name": f"{name_of(obj)[:200]}.{digest.hexdigest()[:16]}",
            },
            "involvedObject": {
                "apiVersion": obj["apiVersion"],
                "kind": obj["kind"],
                "namespace": namespace,
                "name": name_of(obj),
                "uid": uid_of(obj),
            },
            "type": "Warning" if warning else "Normal",
            "reason": reason,
            "message": message[:_MESSAGE_LIMIT],
            "source": {"component": "katib-controller"},
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        }
        with suppress(asyncio.QueueFull):
            self._backlog.put_nowait(event)

    def _admit_routine(self) -> bool:
        now = asyncio.get_running_loop().time()
        refilled_at = max(self._refilled_at, now) + 1 / _ROUTINE_PER_SECOND
        is_too_fast = refilled_at > now + _ROUTINE_BURST / _ROUTINE_PER_SECOND
        if is_too_fast or self._backlog.qsize() >= _ROUTINE_BURST:
            return False
        self._refilled_at = refilled_at
        return True

    async def flush(self) -> None:
        await self._backlog.join()

    async def run(self) -> None:
        while True:
            event = await self._backlog.get()
            try:
                await self._cluster.create(EVENT, event)
            except ClusterError as error:
                log.debug("dropped the Event %s: %s", event["metadata"]["name"], error)
            self._backlog.task_done()
