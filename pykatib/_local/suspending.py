"""Makes Ctrl-Z take effect between two writes, so that a suspended runner blocks no other."""

import asyncio
import signal
from collections.abc import Iterator
from contextlib import contextmanager

from katib_db_manager.sqlite import WRITE_LOCK

_WRITE_SECONDS = 2


@contextmanager
def suspending_between_writes() -> Iterator[None]:
    """Handle SIGTSTP in the event loop, whose transactions and locks never span an await."""
    if signal.getsignal(signal.SIGTSTP) is signal.SIG_IGN:
        yield
        return
    loop = asyncio.get_running_loop()
    loop.add_signal_handler(signal.SIGTSTP, _suspend)
    try:
        yield
    finally:
        loop.remove_signal_handler(signal.SIGTSTP)


def _suspend() -> None:
    # Other threads write metrics.db. One that takes this long is itself waiting for another run.
    has_lock = WRITE_LOCK.acquire(timeout=_WRITE_SECONDS)
    signal.signal(signal.SIGTSTP, signal.SIG_DFL)
    signal.raise_signal(signal.SIGTSTP)
    asyncio.get_running_loop().add_signal_handler(signal.SIGTSTP, _suspend)
    if has_lock:
        WRITE_LOCK.release()
