"""Channels that hand calls straight to a server in this process, as under `katib run`.

A call over loopback costs more than most of ours take to answer. Stubs, statuses and the server's
threads stay the same. A stream of replies is gathered first, or on a blocking channel takes the
socket.
"""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable, Sequence
from concurrent.futures import CancelledError, Future, InvalidStateError
from contextlib import suppress
from functools import partial
from typing import Any, NoReturn, cast

import grpc

from katib_api.rpc.serving import RunningServer

_Metadata = Sequence[tuple[str, str]]

_log = logging.getLogger(__name__)


def direct_channel(
    server: RunningServer, channel: grpc.Channel, on_done: Callable[[Any], None] | None = None
) -> grpc.Channel:
    """Wrap a channel to `server`. Its unary methods can be called only by `future`.

    `on_done` is told each request whose call has ended, in any thread.
    """
    return cast(grpc.Channel, _Channel(channel, partial(_Method, server, on_done=on_done)))


def direct_aio_channel(server: RunningServer, channel: grpc.aio.Channel) -> grpc.aio.Channel:
    """Wrap an asyncio channel to `server`."""
    return cast(grpc.aio.Channel, _AioChannel(server, channel))


class _Channel:
    def __init__(self, channel: object, method: Callable[[str], object]) -> None:
        self._channel = channel
        self._method = method

    def unary_unary(self, name: str, **_serializers: object) -> object:
        return self._method(name)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._channel, name)


class _AioChannel(_Channel):
    def __init__(self, server: RunningServer, channel: object) -> None:
        super().__init__(channel, lambda name: _Method(server, name).call)
        self._server = server

    def unary_stream(self, name: str, **_serializers: object) -> object:
        return _Method(self._server, name).stream


class _Method:
    def __init__(
        self, server: RunningServer, name: str, on_done: Callable[[Any], None] | None = None
    ) -> None:
        self._server = server
        self._name = name
        self._on_done = on_done

    def future(self, request: object, timeout: float, metadata: _Metadata = ()) -> "_Call":
        call = _Call(timeout, metadata)
        if on_done := self._on_done:
            call.reply.add_done_callback(lambda _: on_done(request))
        self._server.threads.submit(call.answer, self._server.unary_method(self._name), request)
        return call

    async def call(self, request: object, timeout: float, metadata: _Metadata = ()) -> object:
        try:
            async with asyncio.timeout(timeout):
                return await asyncio.wrap_future(self.future(request, timeout, metadata).reply)
        except TimeoutError:
            raise _error(grpc.StatusCode.DEADLINE_EXCEEDED, "Deadline Exceeded") from None

    async def stream(
        self, request: object, timeout: float, metadata: _Metadata = ()
    ) -> AsyncIterator[object]:
        for reply in cast(list[object], await self.call(request, timeout, metadata)):
            yield reply


class _Call:
    """A call under way: the client's future, and the servicer's context."""

    def __init__(self, timeout: float, metadata: _Metadata) -> None:
        # It is never marked as running, so that the client can cancel it at any time.
        self.reply: Future[object] = Future()
        self._deadline = time.monotonic() + timeout
        self._metadata = metadata

    def result(self) -> object:
        try:
            return self.reply.result(self.time_remaining())
        except CancelledError:
            raise grpc.FutureCancelledError from None
        except TimeoutError:
            self.cancel()
            raise _error(grpc.StatusCode.DEADLINE_EXCEEDED, "Deadline Exceeded") from None

    def cancel(self) -> bool:
        return self.reply.cancel()

    def answer(self, method: Callable[[Any, Any], object], request: object) -> None:
        if not self.is_active():
            return
        try:
            finish = partial(self.reply.set_result, method(request, self))
        except grpc.aio.AioRpcError as aborted:
            finish = partial(self.reply.set_exception, aborted)
        except Exception as error:
            _log.exception("A call to %s failed", method.__name__)
            finish = partial(self.reply.set_exception, _error(grpc.StatusCode.UNKNOWN, repr(error)))
        with suppress(InvalidStateError):  # It was cancelled meanwhile.
            finish()

    def is_active(self) -> bool:
        return not self.reply.cancelled()

    def time_remaining(self) -> float:
        return max(self._deadline - time.monotonic(), 0)

    def invocation_metadata(self) -> _Metadata:
        return self._metadata

    def abort(self, code: grpc.StatusCode, details: str) -> NoReturn:
        raise _error(code, details)


def _error(code: grpc.StatusCode, details: str) -> grpc.aio.AioRpcError:
    return grpc.aio.AioRpcError(code, grpc.aio.Metadata(), grpc.aio.Metadata(), details)
