"""Runs a service as a process, until it is told to stop."""

import asyncio
import logging
import signal
import sys
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING

from katib_api.rpc.serving import RunningServer
from pykatib._admin.log_format import log_to_stderr

if TYPE_CHECKING:
    from katib_controller.manager.controller import Settings
    from katib_controller.manager.in_cluster import ProcessOptions

log = logging.getLogger(__name__)

_STOP_SIGNALS = {signal.SIGTERM, signal.SIGINT}


def serve_until_stopped(start: Callable[[], RunningServer]) -> None:
    log_to_stderr()
    # Set first: a start may wait long for its database, and PID 1 ignores a signal with no handler.
    for number in _STOP_SIGNALS:
        signal.signal(number, lambda *_: sys.exit(0))
    with start() as server:
        log.info("listening on %s", server.address)
        threading.Event().wait()


def serve_controller(settings: "Settings", placement: "ProcessOptions") -> None:
    from katib_controller.manager.in_cluster import serve

    log_to_stderr()
    asyncio.run(serve(settings, placement))
