"""Handles the runner's limits on open files, processes and memory. Reaching one fails no trial."""

import asyncio
import errno
import os
import resource
from collections.abc import Awaitable, Callable
from contextlib import suppress

from katib_api.kube.interface import ClusterError
from katib_controller.runtime.waiting import is_set_within

# The first is enough for any run: a trainer inherits it, and some programs visit every possible
# descriptor. macOS refuses more than the second.
_WANTED_LIMITS = (65536, 10240)
# The fewest that are kept free for the databases, the services and the collectors.
_RESERVED_DESCRIPTORS = 64
_RETRY_SECONDS = 1
_SHORTAGES: dict[int | None, str] = {
    errno.EMFILE: "the runner is at its limit of open files (`ulimit -Hn`)",
    errno.ENFILE: "this machine is at its limit of open files",
    errno.EAGAIN: "the runner is at its limit of processes (`ulimit -Hu`, or its cgroup's)",
    errno.ENOMEM: "this machine is out of memory",
}


class LimitReached(ClusterError):
    def __init__(self, shortage: str) -> None:
        super().__init__(
            f"{shortage}. What has finished is kept. Raise that limit or lower "
            "parallelTrialCount, and run the same command to go on."
        )


def raise_soft_limits() -> None:
    for kind in (resource.RLIMIT_NOFILE, resource.RLIMIT_NPROC):
        soft, hard = resource.getrlimit(kind)
        for wanted in _WANTED_LIMITS:
            raised = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
            if soft != resource.RLIM_INFINITY and soft < raised:
                with suppress(OSError, ValueError):
                    resource.setrlimit(kind, (raised, hard))
                    break


def limit_behind(error: BaseException) -> str | None:
    """Return a phrase that names the limit that caused an error, or None if none did."""
    if isinstance(error, MemoryError):
        return _SHORTAGES[errno.ENOMEM]
    if isinstance(error, RuntimeError) and str(error) == "can't start new thread":
        return _SHORTAGES[errno.EAGAIN]
    return _SHORTAGES.get(error.errno) if isinstance(error, OSError) else None


class StartQueue:
    """Starts processes in the order of asking, each as soon as the limits allow."""

    def __init__(self) -> None:
        self._lock = asyncio.Lock()
        self._running = 0
        self._process_exited = asyncio.Event()
        self._shortage = ""

    async def start(
        self, start: Callable[[], asyncio.Task[int]], on_wait: Callable[[str], Awaitable[None]]
    ) -> asyncio.Task[int]:
        """Call `start` once the limits allow, and return its task, which ends with the process.

        `on_wait` is called with the name of the limit whenever it has to wait.
        """
        if self._lock.locked():
            await on_wait(self._shortage)
        async with self._lock:
            while (exited := self._try(start)) is None:
                self._process_exited.clear()
                await on_wait(self._shortage)
                await is_set_within(self._process_exited, _RETRY_SECONDS)
        self._running += 1
        exited.add_done_callback(self._on_exit)
        return exited

    def _try(self, start: Callable[[], asyncio.Task[int]]) -> asyncio.Task[int] | None:
        try:
            if self._running:
                check_reserve()
            return start()
        except (OSError, MemoryError) as error:
            if not (shortage := limit_behind(error)):
                raise
            self._shortage = shortage
            return None

    def _on_exit(self, _: object) -> None:
        self._running -= 1
        self._process_exited.set()


def check_reserve() -> None:
    """Raise OSError if only the reserve is left. A new descriptor gets the lowest free number."""
    limit, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    lowest_free = os.open(os.devnull, os.O_RDONLY)
    os.close(lowest_free)
    reserve = max(_RESERVED_DESCRIPTORS, limit // 4)
    if limit != resource.RLIM_INFINITY and lowest_free >= limit - reserve:
        raise OSError(errno.EMFILE, os.strerror(errno.EMFILE))
