"""An event loop whose time jumps to the next timer, so that an hour passes in a millisecond."""

import asyncio
import selectors
import sys
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace
from unittest.mock import patch

from katib_suggestion._early_stopping import curves

EPOCH = datetime(2030, 1, 1, tzinfo=UTC)

# A run takes a few thousand.
_MOST_TURNS = 500_000


class Livelock(Exception):
    pass


class _Jumping(selectors.SelectSelector):
    now = 0.0
    turns = 0

    def select(self, timeout=None):
        self.turns += 1
        if timeout is None or self.turns == _MOST_TURNS:
            raise Livelock
        self.now += timeout
        return []


class VirtualLoop(asyncio.SelectorEventLoop):
    def __init__(self):
        self._jumping = _Jumping()
        super().__init__(self._jumping)

    def time(self):
        return self._jumping.now

    def run_in_executor(self, executor, function, *arguments):
        """A thread would end at a moment of the machine's choosing."""

        async def call():
            return function(*arguments)

        return self.create_task(call())


def seconds():
    return asyncio.get_running_loop().time()


def now():
    return EPOCH + timedelta(seconds=seconds())


def stamp(later=0):
    return f"{(EPOCH + timedelta(seconds=int(seconds() + later))).isoformat()[:19]}Z"


def after(delay, function, *arguments):
    return asyncio.get_running_loop().call_later(delay, function, *arguments)


class _VirtualDatetime(datetime):
    @classmethod
    def now(cls, tz=None):
        return now()

    fromisoformat = datetime.fromisoformat


@contextmanager
def no_wall_clock():
    """For the few places that are not given the controller's clock."""
    modules = [
        module
        for name, module in sys.modules.items()
        if name.startswith(("katib_controller.", "katib_api.kube."))
        and vars(module).get("datetime") is datetime
    ]
    for module in modules:
        module.datetime = _VirtualDatetime
    try:
        with patch.object(curves, "time", SimpleNamespace(monotonic=seconds)):
            yield
    finally:
        for module in modules:
            module.datetime = datetime
