"""Ends a server's main thread at SIGTERM or SIGINT, whatever it is waiting for.

Python runs a handler only between two steps of the main thread. A signal that comes just as that
thread starts to wait is noted, and the wait goes on. So another thread watches for it.
"""

import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

_STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)
# Ignored by default, so one that comes as the process exits does no harm.
_WAKE_SIGNAL = signal.SIGURG
_WAKE_SECONDS = 0.1


class _Stop(SystemExit):
    """Raised by a stop signal. It passes through `except Exception` and through event loops."""


@contextmanager
def until_stop_signal() -> Iterator[None]:
    """Leave the block at a stop signal. A second one has its default effect."""
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    signal.set_wakeup_fd(writer)
    signal.signal(_WAKE_SIGNAL, lambda *_: None)
    threading.Thread(target=_wake_main_thread, args=[reader], daemon=True).start()
    # A forked worker shares the pipe, and its signals are not ours.
    os.register_at_fork(after_in_child=_restore_defaults)
    with suppress(_Stop):
        for number in _STOP_SIGNALS:
            signal.signal(number, _stop)
        yield


def _stop(*_: object) -> None:
    _restore_defaults()
    raise _Stop


def _restore_defaults() -> None:
    signal.set_wakeup_fd(-1)
    for number in _STOP_SIGNALS:
        signal.signal(number, signal.SIG_DFL)


def _wake_main_thread(reader: int) -> None:
    """Once a stop signal has come, interrupt the main thread until it has run the handler."""
    while (number := os.read(reader, 1)[0]) not in _STOP_SIGNALS:
        pass
    main = threading.main_thread().ident
    assert main
    while signal.getsignal(number) is _stop:
        signal.pthread_kill(main, _WAKE_SIGNAL)
        time.sleep(_WAKE_SECONDS)
