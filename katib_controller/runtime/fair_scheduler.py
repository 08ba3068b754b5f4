"""Shares a busy controller fairly.

With thousands of passes under way at once, each would wait behind all the others, for the event
loop and for the API server. So only a few begin at a time, and the next goes to the party that has
had the fewest. One with little to do then hardly waits at all.
"""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Callable, Hashable
from contextlib import asynccontextmanager
from heapq import heappop, heappush
from itertools import count

from katib_api.models.kinds import Object

# How many turns a party that was quiet may have before it is one of the crowd.
_HEAD_START = 200


class FairScheduler:
    def __init__(
        self, party_of: Callable[[Object], Hashable], at_once: int = 24, seconds: float = 1
    ) -> None:
        """A turn ends after `seconds`, and its pass goes on: it waits for something slow."""
        self._party_of = party_of
        self._free = at_once
        self._seconds = seconds
        self._waiting: dict[Hashable, deque[asyncio.Future[None]]] = {}
        # A heap of the parties that wait: the turns that each has had, and its place in line.
        self._line: list[tuple[int, int, Hashable]] = []
        self._places = count()
        # Counted since there was last nobody waiting.
        self._had: dict[Hashable, int] = {}
        self._most_had = 0

    @asynccontextmanager
    async def take(self, obj: Object) -> AsyncIterator[None]:
        if self._free:
            self._free -= 1
        else:
            await self._wait(self._party_of(obj))
        is_over = False

        def end() -> None:
            nonlocal is_over
            if not is_over:
                is_over = True
                self._pass_on()

        timer = asyncio.get_running_loop().call_later(self._seconds, end)
        try:
            yield
        finally:
            timer.cancel()
            end()

    async def _wait(self, party: Hashable) -> None:
        if party not in self._waiting:
            self._had[party] = max(self._had.get(party, 0), self._most_had - _HEAD_START)
            self._join_line(party)
        turn = asyncio.get_running_loop().create_future()
        self._waiting.setdefault(party, deque()).append(turn)
        try:
            await turn
        except asyncio.CancelledError:
            if not turn.cancelled():
                self._pass_on()
            raise

    def _join_line(self, party: Hashable) -> None:
        heappush(self._line, (self._had[party], next(self._places), party))

    def _pass_on(self) -> None:
        while self._line:
            *_, party = heappop(self._line)
            turn = self._waiting[party].popleft()
            self._had[party] += 1
            self._most_had = max(self._most_had, self._had[party])
            if self._waiting[party]:
                self._join_line(party)
            else:
                del self._waiting[party]
            if not turn.cancelled():
                turn.set_result(None)
                return
        self._had.clear()
        self._most_had = 0
        self._free += 1
