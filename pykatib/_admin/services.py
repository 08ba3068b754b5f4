"""Runs a service as a process, until it is told to stop."""

import asyncio
import logging
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING

from katib_api.rpc.serving import RunningServer
from pykatib._admin.log_format import log_to_stderr
from pykatib._stop_signals import until_stop_signal

if TYPE_CHECKING:
    from katib_controller.manager.controller import Settings
    from katib_controller.manager.in_cluster import ProcessOptions

log = logging.getLogger(__name__)


def serve_until_stopped(start: Callable[[], RunningServer]) -> None:
    log_to_stderr()
    # Set first: a start may wait long for its database, and PID 1 ignores a signal with no handler.
    with until_stop_signal(), start() as server:
        log.info("listening on %s", server.address)
        threading.Event().wait()


def serve_controller(settings: "Settings", placement: "ProcessOptions") -> None:
    from katib_controller.manager.in_cluster import serve

    log_to_stderr()
    asyncio.run(serve(settings, placement))
