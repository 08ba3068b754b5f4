"""Runs a reconciler for each key that is woken: never twice at once, and again after a failure.

Each key gets a task of its own while it has work, so one that waits on a slow service holds up
no other. A change that needs no prompt answer wakes its key a moment later, so that one pass can
take in several changes.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Hashable
from contextlib import AbstractAsyncContextManager, nullcontext
from typing import Generic, TypeVar

from katib_api.kube.backoff import backoff
from katib_api.kube.interface import ClusterError, Conflict, NotFound

log = logging.getLogger(__name__)

K = TypeVar("K", bound=Hashable)

# Too short for a person to notice.
COALESCE_SECONDS = 0.1


class WorkQueue(Generic[K]):
    def __init__(
        self,
        name: str,
        reconcile: Callable[[K], Awaitable[float | None]],
        on_failure: Callable[[K, Exception], None] | None = None,
    ) -> None:
        """`reconcile` returns the seconds after which it wants to run again even if not woken."""
        self.name = name
        # Is told each pass's seconds, and whether it failed for more than a stale cache.
        self.on_pass: Callable[[float, bool], None] = lambda seconds, failed: None
        # Each pass waits for this, and is woken no second time by what happens meanwhile.
        self.slot: Callable[[K], AbstractAsyncContextManager[None]] = lambda key: nullcontext()
        self._reconcile = reconcile
        self._on_failure = on_failure
        # In order of waking.
        self._woken: dict[K, None] = {}
        self._tasks: dict[K, asyncio.Task[None]] = {}
        self._timers: dict[K, asyncio.TimerHandle] = {}
        self._failures: dict[K, int] = {}
        self._running = False

    @property
    def depth(self) -> int:
        """The number of keys that are being worked on, or wait to be."""
        return len(self._woken.keys() | self._tasks.keys())

    @property
    def failing(self) -> int:
        """The number of keys whose last pass failed."""
        return len(self._failures)

    def wake(self, key: K | None, *, can_wait: bool = False) -> None:
        """Run a pass for the key: at once, or within COALESCE_SECONDS if it `can_wait`.

        A key that its own pass wakes, by a write, can always wait: the pass knows what it wrote.
        """
        if key is None:
            return
        is_own_write = key in self._tasks and self._tasks[key] is asyncio.current_task()
        if self._running and (can_wait or is_own_write):
            self._wake_within(key, COALESCE_SECONDS)
            return
        self._woken[key] = None
        if self._running and key not in self._tasks:
            self._tasks[key] = asyncio.create_task(self._work(key))

    async def run(self) -> None:
        """Work until cancelled. Keys woken earlier have waited for this."""
        self._running = True
        try:
            for key in list(self._woken):
                self.wake(key)
            await asyncio.Future()
        finally:
            self._running = False
            for timer in self._timers.values():
                timer.cancel()
            for task in self._tasks.values():
                task.cancel()
            await asyncio.gather(*self._tasks.values(), return_exceptions=True)

    def _wake_within(self, key: K, seconds: float) -> None:
        loop = asyncio.get_running_loop()
        due = loop.time() + seconds
        if timer := self._timers.get(key):
            if timer.when() <= due:
                return
            timer.cancel()
        self._timers[key] = loop.call_at(due, self.wake, key)

    async def _work(self, key: K) -> None:
        try:
            while key in self._woken:
                async with self.slot(key):
                    del self._woken[key]
                    if timer := self._timers.pop(key, None):
                        timer.cancel()
                    delay = await self._attempt(key)
                if delay is not None:
                    self._wake_within(key, delay)
                # A reconciler need not suspend, and must not starve the others.
                await asyncio.sleep(0)
        finally:
            del self._tasks[key]

    async def _attempt(self, key: K) -> float | None:
        clock = asyncio.get_running_loop().time
        began = clock()
        try:
            delay = await self._reconcile(key)
        except Exception as error:
            failures = self._failures.get(key, 0)
            self._failures[key] = failures + 1
            # The first of these only mean that the cache was a moment behind.
            is_real = failures > 3 or not isinstance(error, Conflict | NotFound)
            self.on_pass(clock() - began, is_real)
            if is_real:
                bug = not isinstance(error, ClusterError)
                about = {"queue": self.name, "key": str(key)}
                message = "%s %s will be tried again: %s"
                log.warning(message, self.name, key, error, exc_info=bug, extra=about)
                if self._on_failure:
                    self._on_failure(key, error)
            return backoff(failures)
        self.on_pass(clock() - began, False)
        self._failures.pop(key, None)
        return delay
