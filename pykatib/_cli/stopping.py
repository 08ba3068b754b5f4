"""Lets a command that is told to stop remove its pods and its temporary files first."""

import asyncio
import os
import signal
import threading
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TypeVar

T = TypeVar("T")

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_GRACE_SECONDS = 5


def run_until_stopped(work: Callable[[], Awaitable[T]]) -> T:
    """Run `work`. A stop signal cancels it and exits; a second, or a few seconds, end the wait."""
    received: list[int] = []
    before = {number: signal.getsignal(number) for number in _STOP_SIGNALS}

    async def run() -> T:
        loop, task = asyncio.get_running_loop(), asyncio.current_task()
        assert task

        def stop(number: int, _: object) -> None:
            if received:
                os._exit(128 + number)
            received.append(number)
            threading.Timer(_GRACE_SECONDS, os._exit, [128 + number]).start()
            with suppress(RuntimeError):  # The loop has just been closed.
                loop.call_soon_threadsafe(task.cancel)

        for number, handler in before.items():
            if handler is not signal.SIG_IGN:  # As under nohup.
                signal.signal(number, stop)
        return await work()

    try:
        return asyncio.run(run())
    finally:
        if received:
            os._exit(128 + received[0])
        for number, handler in before.items():
            signal.signal(number, handler)
