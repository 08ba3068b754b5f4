"""Runs a session in a thread of its own.

An SQLite connection belongs to one thread, while a Study is used from any. The thread also takes
the calls one at a time, and keeps Ctrl-C from landing between two writes.
"""

import asyncio
import atexit
import logging
import os
import threading
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextlib import AbstractAsyncContextManager, suppress
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

from katib_api.kube.interface import ClusterError
from katib_api.models.option_names import python_option_names
from pykatib._errors import Error
from pykatib._local.study.session import Session

log = logging.getLogger(__name__)

T = TypeVar("T")

Action = Callable[[Session], Awaitable[T]]

_UPKEEP_SECONDS = 0.5
_CLOSED = "the Study is closed."


class SessionHost:
    def __init__(self, opening: AbstractAsyncContextManager[Session]) -> None:
        """Start to open the session. `opened` gets it, or the error."""
        self.opened = Future[Session]()
        self._pid = os.getpid()
        self._upkeep_due = 0.0
        # None asks for the end.
        self._calls = SimpleQueue[tuple[Action[Any], Future[Any]] | None]()
        # Guards `_why_closed`, so that no call is queued behind the end.
        self._lock = threading.RLock()
        self._why_closed = ""
        self._thread = threading.Thread(target=self._run, args=[opening], daemon=True)
        atexit.register(self.close)
        self._thread.start()

    @property
    def is_open(self) -> bool:
        return not self._why_closed and os.getpid() == self._pid

    def submit(self, action: Action[T]) -> Future[T]:
        """Have the session carry out an action. Raises Error if it is closed."""
        if os.getpid() != self._pid:
            raise Error(
                "a Study works only in the process that made it. Ask and tell there, and send "
                "each trial's parameters to the workers."
            )
        outcome = Future[T]()
        with self._lock:
            if self._why_closed:
                raise Error(self._why_closed)
            self._calls.put((action, outcome))
        return outcome

    def close(self, why: str = _CLOSED) -> None:
        """Close the session, and wait until another may be opened."""
        self.close_soon(why)
        self._thread.join()

    def close_soon(self, why: str = _CLOSED) -> None:
        """Close the session after the calls made so far. Later calls raise an Error with `why`."""
        if os.getpid() != self._pid:
            return
        with self._lock:
            if not self._why_closed:
                self._why_closed = why
                self._calls.put(None)

    def _run(self, opening: AbstractAsyncContextManager[Session]) -> None:
        with python_option_names():
            asyncio.run(self._serve(opening))
        atexit.unregister(self.close)

    async def _serve(self, opening: AbstractAsyncContextManager[Session]) -> None:
        try:
            async with opening as session:
                self.opened.set_result(session)
                while await self._take_call(session):
                    pass
        except Exception as error:
            self.close_soon(str(error) or _CLOSED)
            if not self.opened.done():
                self.opened.set_exception(error)
            else:
                name = self.opened.result().objects.key.name
                log.warning("cannot mark %s as closed: %s", name, error)
            while not self._calls.empty():  # Their callers would wait for ever.
                if call := self._calls.get():
                    call[1].set_exception(Error(self._why_closed))

    async def _take_call(self, session: Session) -> bool:
        """Carry out the next call, or the upkeep if it is due. Return False at the end."""
        if (seconds := self._upkeep_due - time.monotonic()) <= 0:
            # An error, as on a full disk, is left for the next ask or tell to meet and raise.
            with suppress(Error, ClusterError):
                await self._close_if_unusable(session)
                await session.keep_up()
            self._upkeep_due = time.monotonic() + _UPKEEP_SECONDS
            return True
        try:
            call = self._calls.get(timeout=seconds)  # It may block, as the loop has no other task.
        except Empty:
            return True
        if call:
            action, outcome = call
            try:
                outcome.set_result(await self._carry_out(action, session))
            except Exception as error:
                outcome.set_exception(error)
        return call is not None

    async def _carry_out(self, action: Action[T], session: Session) -> T:
        if not session.objects.seems_usable():
            await self._close_if_unusable(session)
        try:
            return await action(session)
        except ClusterError:
            await self._close_if_unusable(session)
            raise

    async def _close_if_unusable(self, session: Session) -> None:
        if why := await session.objects.why_unusable():
            self.close_soon(why)
            raise Error(why)
