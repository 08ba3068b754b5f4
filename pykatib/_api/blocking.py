"""Calls our async code from a script, or from a notebook, whose own event loop is running."""

import asyncio
import contextvars
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from typing import TypeVar

from pykatib._api.errors import python_errors
from pykatib._client.client import Client, opened
from pykatib._client.target import Target

T = TypeVar("T")

_WAKE_SECONDS = 0.2


def call(target: Target, action: Callable[[Client], Awaitable[T]]) -> T:
    """Run an async action on a client, in a thread with its own event loop, and wait for it.

    Ctrl-C cancels the action, and waits while it cleans up.
    """

    async def run() -> T:
        with python_errors():
            async with opened(target) as client:
                return await action(client)

    loop = asyncio.new_event_loop()
    task = loop.create_task(run())
    ended = Future[None]()

    def work() -> None:
        try:
            with asyncio.Runner(loop_factory=lambda: loop) as runner:
                runner.run(asyncio.wait([task]))
        finally:
            ended.set_result(None)

    # With the caller's context, by which a notebook knows the cell that output belongs to.
    threading.Thread(target=contextvars.copy_context().run, args=[work], daemon=True).start()
    try:
        # A Ctrl-C that comes just as a wait starts does not end it, so no wait is long.
        while not ended.done():
            wait([ended], _WAKE_SECONDS)
    except BaseException:
        while not ended.done():
            with suppress(KeyboardInterrupt, RuntimeError):  # The loop may have just closed.
                loop.call_soon_threadsafe(task.cancel)
                ended.result()
        raise
    return task.result()
