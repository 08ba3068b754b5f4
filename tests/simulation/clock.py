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
_MAX_ITERATIONS = 500_000


class Livelock(Exception):
    pass


class _VirtualSelector(selectors.SelectSelector):
    now = 0.0
    iterations = 0

    def select(self, timeout=None):
        self.iterations += 1
        if timeout is None or self.iterations == _MAX_ITERATIONS:
            raise Livelock
        self.now += timeout
        return []


class VirtualLoop(asyncio.SelectorEventLoop):
    def __init__(self):
        self._virtual = _VirtualSelector()
        super().__init__(self._virtual)

    def time(self):
        return self._virtual.now

    def run_in_executor(self, executor, function, *arguments):
        """Run the function on the loop, as a thread would end at an unrepeatable moment."""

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
    """Patch the time of the few modules that are not given the controller's clock."""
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
