"""Reads what the DB manager keeps of a trial: its curves, attempts and logs."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from typing import TYPE_CHECKING, Any

import grpc

from katib_api.kube.interface import ClusterError
from katib_api.results.curves import Point, curves_of, points_of
from katib_api.results.errors import Unavailable
from katib_api.results.expiring_cache import ExpiringCache
from katib_api.results.schemas import Curve
from katib_api.rpc import results_pb2 as pb
from katib_api.rpc.results_pb2_grpc import ResultsStub
from katib_api.rpc.tokens import Metadata

if TYPE_CHECKING:
    from katib_api.rpc.results_pb2_grpc import ResultsAsyncStub

# Gives the DB manager's address.
OpenDbManager = Callable[[], AbstractAsyncContextManager[str]]

_TIMEOUT_SECONDS = 30
_MOST_CACHED = 500
_CHANNEL_OPTIONS = (("grpc.enable_http_proxy", 0), ("grpc.max_receive_message_length", -1))
# A running trial's curves are read again after this many times what the last reading took.
_REST_FACTOR = 10


class DbClient:
    """Calls the DB manager. It connects again after a failure, as a port-forward cannot."""

    def __init__(self, open_db_manager: OpenDbManager, token: Metadata = ()) -> None:
        self._call_options: dict[str, Any] = {"timeout": _TIMEOUT_SECONDS, "metadata": token}
        self._open_db_manager = open_db_manager
        self._connection = AsyncExitStack()
        self._connecting = asyncio.Lock()
        self._stub: ResultsAsyncStub | None = None
        self._readers = asyncio.Semaphore(4)
        # By the trial's UID, whether it had finished, and the metrics.
        self._curves = ExpiringCache[list[Curve]](_MOST_CACHED)

    async def aclose(self) -> None:
        self._stub = None
        await self._connection.pop_all().aclose()

    async def attempts(self, trial_uid: str) -> Sequence[pb.Attempt]:
        async with self._calling() as stub:
            request = pb.ListAttemptsRequest(trial_uid=trial_uid)
            reply: pb.ListAttemptsReply = await stub.ListAttempts(request, **self._call_options)
            return reply.attempts

    async def logs(self, trial_uid: str) -> list[pb.GetLogsReply]:
        async with self._calling() as stub:
            request = pb.GetLogsRequest(trial_uid=trial_uid)
            return [reply async for reply in stub.GetLogs(request, **self._call_options)]

    async def delete(self, trial_uid: str) -> None:
        async with self._calling() as stub:
            request = pb.DeleteTrialRequest(trial_uid=trial_uid)
            await stub.DeleteTrial(request, **self._call_options)

    async def points(
        self, trial_uid: str, result: float | None = None, metrics: Sequence[str] = ()
    ) -> dict[str, list[Point]]:
        """Return a trial's curves in full, by default all. `points_of` explains `result`."""
        async with self._readers:
            replies = await self._read_points(trial_uid, metrics)
            return await asyncio.to_thread(points_of, replies, result)

    async def curves(
        self, trial_uid: str, metrics: Sequence[str] = (), *, is_finished: bool
    ) -> list[Curve]:
        key = trial_uid, is_finished, *metrics
        if (curves := self._curves.get(key)) is not None:
            return curves
        async with self._readers:
            began = time.monotonic()
            curves = await asyncio.to_thread(curves_of, await self._read_points(trial_uid, metrics))
        # Even a finished trial's points may come late, as after a database outage.
        rest = 60 if is_finished and curves else min(_REST_FACTOR * (time.monotonic() - began), 30)
        self._curves.put(key, curves, rest)
        return curves

    async def _read_points(self, trial_uid: str, metrics: Sequence[str]) -> list[pb.GetPointsReply]:
        """Give each reply its own deadline, as a million points may take minutes."""
        replies, options = [], self._call_options | {"timeout": None}
        async with self._calling() as stub, asyncio.timeout(_TIMEOUT_SECONDS) as deadline:
            for metric in dict.fromkeys(metrics or [""]):
                request = pb.GetPointsRequest(trial_uid=trial_uid, metric=metric)
                async for reply in stub.GetPoints(request, **options):
                    replies.append(reply)
                    deadline.reschedule(asyncio.get_running_loop().time() + _TIMEOUT_SECONDS)
        return replies

    @asynccontextmanager
    async def _calling(self) -> AsyncIterator["ResultsAsyncStub"]:
        try:
            async with self._connecting:
                stub = self._stub = self._stub or await self._connect()
        except ClusterError as error:
            raise Unavailable(f"The DB manager cannot be reached: {error}.") from error
        try:
            yield stub
        except TimeoutError as error:
            raise _no_answer(f"it was silent for {_TIMEOUT_SECONDS} s") from error
        except grpc.aio.AioRpcError as error:
            if error.code() == grpc.StatusCode.UNAVAILABLE and self._stub is stub:
                self._stub = None
            raise _no_answer(f"{error.code().name}: {error.details()}") from error

    async def _connect(self) -> "ResultsAsyncStub":
        await self.aclose()
        address = await self._connection.enter_async_context(self._open_db_manager())
        channel = grpc.aio.insecure_channel(address, _CHANNEL_OPTIONS)
        # With a grace, since closing would cancel the tasks whose calls are still under way.
        self._connection.push_async_callback(channel.close, _TIMEOUT_SECONDS)
        return ResultsStub(channel)


def _no_answer(why: str) -> Unavailable:
    return Unavailable(f"The DB manager does not answer ({why}). Check its pod and its database.")
