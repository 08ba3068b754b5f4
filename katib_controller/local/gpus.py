"""Shares this machine's GPUs among pods."""

import asyncio
import os
import subprocess
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cache

from katib_api.models.job_fields import value_at
from katib_api.models.kinds import Object

GPU_RESOURCE = "nvidia.com/gpu"


def requested_gpus(pod_spec: Object) -> int:
    def amount(container: Object) -> int:
        limit = value_at(container, "resources", "limits", GPU_RESOURCE)
        text = str(limit or value_at(container, "resources", "requests", GPU_RESOURCE))
        return int(text) if text.isdecimal() else 0

    return sum(map(amount, pod_spec["containers"]))


def machine_gpus() -> list[str]:
    """Return the GPUs in CUDA_VISIBLE_DEVICES, or else all that are installed."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible is None:
        return _installed_gpus()
    return [name.strip() for name in visible.split(",") if name.strip() not in ("", "-1")]


@cache
def _installed_gpus() -> list[str]:
    # By UUID, because CUDA and nvidia-smi may number the cards differently.
    command = ["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"]
    try:
        return subprocess.check_output(command, text=True, timeout=30).split()
    except (OSError, subprocess.SubprocessError):
        return []


class GpuPool:
    """Allocates GPUs to jobs in order of arrival, so that two never each hold half their need."""

    def __init__(self) -> None:
        self._busy: set[str] = set()
        self._queue_positions: dict[str, int] = {}
        self._waiting: list[int] = []
        self._changed = asyncio.Event()

    def can_allocate(self, job_uid: str, count: int) -> bool:
        """Return whether the job could get its GPUs at once. The first call queues the job."""
        if not count:
            return True
        position = self._queue_positions.setdefault(job_uid, len(self._queue_positions))
        return len(self._free()) >= count and all(position <= other for other in self._waiting)

    @asynccontextmanager
    async def allocate(self, job_uid: str, count: int) -> AsyncIterator[list[str]]:
        """Wait for `count` GPUs, and hold them for the length of the block."""
        if not self.can_allocate(job_uid, count):
            self._waiting.append(self._queue_positions[job_uid])
            try:
                while not self.can_allocate(job_uid, count):
                    await self._changed.wait()
            finally:
                self._waiting.remove(self._queue_positions[job_uid])
                self._wake_waiters()
        allocated = self._free()[:count] if count else []
        self._busy.update(allocated)
        try:
            yield allocated
        finally:
            self._busy.difference_update(allocated)
            self._wake_waiters()

    def _free(self) -> list[str]:
        return [gpu for gpu in machine_gpus() if gpu not in self._busy]

    def _wake_waiters(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()
