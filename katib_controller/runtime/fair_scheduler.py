"""Shares a busy controller fairly.

With thousands of passes under way at once, each would wait behind all the others, for the event
loop and for the API server. So only a few begin at a time, and the next slot goes to the
fairness key that has had the fewest. One with little to do then hardly waits at all.
"""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Callable, Hashable
from contextlib import ExitStack, asynccontextmanager
from heapq import heappop, heappush
from itertools import count

from katib_api.models.kinds import Object

# How many slots a key that was idle may get ahead of the busy ones.
_BURST = 200


class FairScheduler:
    def __init__(
        self, key_of: Callable[[Object], Hashable], slots: int = 24, seconds: float = 1
    ) -> None:
        """A pass that takes over `seconds` waits for something slow, so it frees its slot."""
        self._key_of = key_of
        self._free = slots
        self._seconds = seconds
        self._waiting: dict[Hashable, deque[asyncio.Future[None]]] = {}
        # A heap of the keys that wait: the slots that each has had, and its order of arrival.
        self._heap: list[tuple[int, int, Hashable]] = []
        self._arrivals = count()
        # Counted since there was last nobody waiting.
        self._granted: dict[Hashable, int] = {}
        self._most_granted = 0

    @asynccontextmanager
    async def slot_for(self, obj: Object) -> AsyncIterator[None]:
        if self._free:
            self._free -= 1
        else:
            await self._wait(self._key_of(obj))
        # Closing it a second time releases nothing.
        with ExitStack() as held:
            held.callback(self._release)
            timer = asyncio.get_running_loop().call_later(self._seconds, held.close)
            held.callback(timer.cancel)
            yield

    async def _wait(self, key: Hashable) -> None:
        if key not in self._waiting:
            self._granted[key] = max(self._granted.get(key, 0), self._most_granted - _BURST)
            self._enqueue(key)
        slot = asyncio.get_running_loop().create_future()
        self._waiting.setdefault(key, deque()).append(slot)
        try:
            await slot
        except asyncio.CancelledError:
            if not slot.cancelled():
                self._release()
            raise

    def _enqueue(self, key: Hashable) -> None:
        heappush(self._heap, (self._granted[key], next(self._arrivals), key))

    def _release(self) -> None:
        while self._heap:
            *_, key = heappop(self._heap)
            slot = self._waiting[key].popleft()
            self._granted[key] += 1
            self._most_granted = max(self._most_granted, self._granted[key])
            if self._waiting[key]:
                self._enqueue(key)
            else:
                del self._waiting[key]
            if not slot.cancelled():
                slot.set_result(None)
                return
        self._granted.clear()
        self._most_granted = 0
        self._free += 1
