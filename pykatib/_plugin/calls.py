"""Hands each call from gRPC's threads to the main one.

There a plugin needs no locks, and SIGTERM can interrupt it. In another thread, a method that never
returned would keep the process from ending.
"""

import logging
import threading
import traceback
from collections.abc import Callable
from concurrent.futures import Future
from queue import SimpleQueue
from typing import Any, NoReturn, TypeVar

import grpc

from katib_api.metrics.curve_reader import DbManagerUnavailable
from katib_api.rpc.serving import truncate_for_status
from pykatib._plugin.types import Exhausted, InvalidSettings

log = logging.getLogger("pykatib.plugin")

ReplyT = TypeVar("ReplyT")

_EXPECTED = {
    InvalidSettings: grpc.StatusCode.INVALID_ARGUMENT,
    Exhausted: grpc.StatusCode.OUT_OF_RANGE,
    DbManagerUnavailable: grpc.StatusCode.UNAVAILABLE,
}


class MainThreadQueue:
    def __init__(self) -> None:
        self._waiting: SimpleQueue[tuple[Callable[[], Any], Future[Any]]] = SimpleQueue()

    def run(self, work: Callable[[], ReplyT], context: grpc.ServicerContext) -> ReplyT:
        """Wait for the main thread to do the work. An error becomes the call's status."""
        reply: Future[ReplyT] = Future()
        is_over = threading.Event()
        reply.add_done_callback(lambda _: is_over.set())
        # It is also over when the caller has gone, or the server stops.
        if context.add_callback(is_over.set):
            self._waiting.put((work, reply))
            is_over.wait()
        if reply.cancel() or not reply.done():
            context.abort(grpc.StatusCode.CANCELLED, "The call was given up.")
        if error := reply.exception():
            _abort(context, error)
        return reply.result()

    def run_forever(self) -> NoReturn:
        while True:
            work, reply = self._waiting.get()
            if not reply.set_running_or_notify_cancel():
                continue
            try:
                reply.set_result(work())
            except Exception as error:
                if not isinstance(error, tuple(_EXPECTED)):
                    log.exception("The plugin failed.")
                reply.set_exception(error)


def _abort(context: grpc.ServicerContext, error: BaseException) -> NoReturn:
    for kind, code in _EXPECTED.items():
        if isinstance(error, kind):
            context.abort(code, truncate_for_status(str(error) or kind.__name__))
    message = "".join(traceback.format_exception_only(error)).strip()
    context.abort(grpc.StatusCode.INTERNAL, truncate_for_status(message))
