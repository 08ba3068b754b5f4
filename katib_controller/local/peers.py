"""Tells the runs of one state folder what each other is using of this machine.

Each run writes a record beside its lock, and the record counts for as long as the lock is held.
The watchdog shares that lock, so a killed runner keeps its GPUs until its trainers are gone.
There is no coordinator, so no run depends on another to stay alive.
"""

import asyncio
import json
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, suppress
from pathlib import Path
from typing import TypedDict

from katib_controller.local.disk_space import DiskFull, is_disk_full
from katib_controller.local.file_lock import FileLock, is_locked
from katib_controller.local.folders import write_atomically

# Another process's change wakes nobody here, so those who wait for one look this often.
POLL_SECONDS = 0.1
_RECOUNT_SECONDS = 1


class GpuRequest(TypedDict):
    """The next job of a run that waits for GPUs. Times are `time.monotonic()`, as all share it."""

    count: int
    visible: list[str]
    # When the run began to wait, or last got or gave back GPUs.
    since: float
    # A runner that is suspended or killed does not renew its request.
    expires: float


class PathClaim(TypedDict):
    """A metrics path outside the state folder that a job uses, or waits to."""

    path: str
    is_exclusive: bool
    since: float


class Usage(TypedDict, total=False):
    name: str
    # How many trainers it may run at once.
    trainers: int
    gpus: list[str]
    gpu_request: GpuRequest | None
    paths: list[PathClaim]


def locks_folder(state: Path) -> Path:
    return state / "locks"


def run_lock(state: Path, uid: str) -> Path:
    return locks_folder(state) / f"{uid}.run"


def running_uids(state: Path) -> list[str]:
    return [path.stem for path in locks_folder(state).glob("*.run") if is_locked(path)]


class Peers:
    """One run's view of the others. The caller holds the run's lock."""

    def __init__(self, state: Path, uid: str, name: str) -> None:
        self.name = name
        self._state = state
        self._uid = uid
        self._usage = Usage()
        self._others_trainers = 0
        self._recount_time = 0.0
        self.publish(Usage(name=name))

    def close(self) -> None:
        with suppress(OSError):
            self._record_file(self._uid).unlink()

    def publish(self, changes: Usage) -> None:
        """Change this run's record. To take something, do it inside `exclusive`."""
        if (usage := self._usage | changes) == self._usage:
            return
        try:
            write_atomically(self._record_file(self._uid), json.dumps(usage).encode())
        except OSError as error:
            if is_disk_full(error):
                raise DiskFull(self._state, error.strerror) from error
            raise
        self._usage = usage

    def others(self) -> list[Usage]:
        found = []
        for uid in set(running_uids(self._state)) - {self._uid}:
            with suppress(FileNotFoundError, ValueError):  # It is starting or ending.
                found.append(json.loads(self._record_file(uid).read_bytes()))
        return found

    @asynccontextmanager
    async def exclusive(self) -> AsyncIterator[None]:
        """Keep other runs from taking anything. The block must not await."""
        while not (lock := FileLock.try_acquire(locks_folder(self._state) / "usage")):
            await asyncio.sleep(0.005)
        with closing(lock):
            yield

    def count_trainers(self, own: int) -> int:
        """Return how many trainers all runs may have at once. The others' are up to 1 s old."""
        self.publish(Usage(trainers=own))
        if (now := time.monotonic()) >= self._recount_time:
            self._recount_time = now + _RECOUNT_SECONDS
            self._others_trainers = sum(other.get("trainers", 0) for other in self.others())
        return own + self._others_trainers

    def _record_file(self, uid: str) -> Path:
        return run_lock(self._state, uid).with_suffix(".json")
