"""Lets a command that is told to stop remove its pods and its temporary files first."""

import asyncio
import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_GRACE_SECONDS = 5


@contextmanager
def cleaning_up_on_stop() -> Iterator[None]:
    """At a stop signal, cancel the task, and exit once it has left the block.

    A second signal, or a few seconds, end that wait.
    """
    loop, task = asyncio.get_running_loop(), asyncio.current_task()
    assert task
    received: list[int] = []

    def stop(number: int, _: object) -> None:
        if received:
            os._exit(128 + number)
        received.append(number)
        threading.Timer(_GRACE_SECONDS, os._exit, [128 + number]).start()
        loop.call_soon_threadsafe(task.cancel)

    # One that is ignored, as under nohup, stays so.
    heeded = [number for number in _STOP_SIGNALS if signal.getsignal(number) is not signal.SIG_IGN]
    before = {number: signal.signal(number, stop) for number in heeded}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
        if received:
            os._exit(128 + received[0])
