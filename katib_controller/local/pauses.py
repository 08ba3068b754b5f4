"""Extends trainers' deadlines by the time for which the runner was suspended, as by Ctrl-Z.

Nothing reads their output meanwhile, so one that fills its pipe stands still until the runner
goes on.
"""

import asyncio
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import datetime, timedelta

from katib_api.jobs.registry import BUILT_IN_KINDS
from katib_api.kube.interface import Cluster, ClusterError, Key
from katib_api.kube.objects import labels_of, owner_key, status_of, timestamp
from katib_api.models import labels
from katib_api.models.kinds import TRIAL, Kind, Object

_TICK_SECONDS = 0.5
_MIN_PAUSE_SECONDS = 2


class PauseDetector:
    """Calls `on_pause` with the monotonic time at which a pause began, and its length.

    Its timer is due before those of deadlines that passed in the pause, so it runs before them.
    Work that was due even earlier calls `check`.
    """

    def __init__(self, on_pause: Callable[[float, timedelta], None]) -> None:
        self._on_pause = on_pause
        self._last_check = time.monotonic()
        self._timer = asyncio.get_running_loop().call_later(_TICK_SECONDS, self._tick)

    def close(self) -> None:
        self._timer.cancel()

    def check(self) -> None:
        last, now = self._last_check, time.monotonic()
        self._last_check = now
        if now - last > _MIN_PAUSE_SECONDS:
            self._on_pause(last, timedelta(seconds=now - last))

    def _tick(self) -> None:
        self._timer = asyncio.get_running_loop().call_later(_TICK_SECONDS, self._tick)
        self.check()


async def postpone_deadlines(cluster: Cluster, pods: Iterable[Object], delay: timedelta) -> None:
    """Move the times from which the deadlines of these pods' jobs and Trials count."""
    owners: dict[tuple[Kind, Key], Object] = {}
    for pod in pods:
        owners |= {
            (kind, key): pod for kind in BUILT_IN_KINDS if (key := owner_key(pod, kind.name))
        }
        if trial := labels_of(pod).get(labels.TRIAL):
            owners[TRIAL, Key(pod["metadata"]["namespace"], trial)] = pod
    for (kind, key), pod in owners.items():
        with suppress(ClusterError):
            owner = await cluster.get(kind, key)
            if owner and "completionTime" not in (status := status_of(owner)):
                field = "runStartTime" if kind == TRIAL else "startTime"
                # A busy controller may not have written the start yet.
                start = status.get(field) or pod["metadata"]["creationTimestamp"]
                moved = timestamp(datetime.fromisoformat(start) + delay)
                await cluster.update_status(kind, {**owner, "status": {**status, field: moved}})
