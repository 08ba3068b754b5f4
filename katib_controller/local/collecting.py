"""Runs the metrics sidecars of all local pods in a few shared threads.

The node writes a trainer's log itself, so it knows when there is something to read. A trainer that
prints nothing costs no thread and no polling.
"""

import asyncio
from collections.abc import Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from functools import partial
from typing import Protocol

from katib_controller.runtime.waiting import is_set_within

_THREADS = 8
# Output comes in bursts, and one poll reads them whole.
_GATHER_SECONDS = 0.1
# A poll may keep what it has read for its next batch, which is then due.
_FLUSH_SECONDS = 1.0


class Collector(Protocol):
    """The metrics sidecar. `poll` and `finish` block, and are never called at once."""

    def start(self, upload_threads: Executor) -> None: ...
    def poll(self, *, flush: bool) -> None: ...
    def seconds_between_reads(self) -> float: ...
    def seconds_to_next_poll(self) -> float | None: ...
    def finish(self) -> None: ...


class Collectors:
    def __init__(self, new_collector: Callable[[list[str]], Collector]) -> None:
        self._new_collector = new_collector
        self._poll_threads = ThreadPoolExecutor(_THREADS, "katib-poll")
        # A separate pool, as reading must go on however slow the database is.
        self._upload_threads = ThreadPoolExecutor(_THREADS, "katib-upload")

    def start(self, arguments: list[str]) -> "RunningCollector":
        collector = self._new_collector(arguments)
        collector.start(self._upload_threads)
        return RunningCollector(collector, self._poll_threads)

    def close(self) -> None:
        self._poll_threads.shutdown(wait=False)
        self._upload_threads.shutdown(wait=False)


class RunningCollector:
    def __init__(self, collector: Collector, threads: Executor) -> None:
        self._collector = collector
        self._in_thread = partial(asyncio.get_running_loop().run_in_executor, threads)
        self._woken = asyncio.Event()
        self._stopping = asyncio.Event()
        self._task = asyncio.create_task(self._run())

    def wake(self) -> None:
        """Say that the trainer has started, printed something or ended."""
        self._woken.set()

    async def stop(self) -> None:
        """Read to the end and deliver it. Raises what the collector has failed with."""
        self._stopping.set()
        self.wake()
        await self._task

    async def _run(self) -> None:
        delay: float | None = None
        while True:
            is_woken = await is_set_within(self._woken, delay)
            gather = min(_GATHER_SECONDS, self._collector.seconds_between_reads())
            if await is_set_within(self._stopping, gather if is_woken else 0):
                break
            self._woken.clear()
            is_due = not is_woken and (delay or 0) >= _FLUSH_SECONDS
            await self._in_thread(partial(self._collector.poll, flush=is_due))
            delay = self._collector.seconds_to_next_poll()
            if not is_due:
                delay = min(delay or _FLUSH_SECONDS, _FLUSH_SECONDS)
        await self._in_thread(self._collector.finish)
