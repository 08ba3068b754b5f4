"""Makes Ctrl-Z take effect between two writes, so that a suspended runner blocks no other."""

import asyncio
import signal

from katib_db_manager.sqlite import WRITE_LOCK

_WRITE_SECONDS = 2


def suspend_between_writes() -> None:
    """Handle SIGTSTP in the running event loop, whose transactions never span an await."""
    if signal.getsignal(signal.SIGTSTP) is not signal.SIG_IGN:
        asyncio.get_running_loop().add_signal_handler(signal.SIGTSTP, _suspend)


def _suspend() -> None:
    # Other threads write metrics.db. One that takes this long is itself waiting for another run.
    has_lock = WRITE_LOCK.acquire(timeout=_WRITE_SECONDS)
    signal.signal(signal.SIGTSTP, signal.SIG_DFL)
    signal.raise_signal(signal.SIGTSTP)
    suspend_between_writes()
    if has_lock:
        WRITE_LOCK.release()
