"""A direct call ends as the same call over a socket does."""

import asyncio
import threading

import grpc
import pytest

from katib_api.rpc import results_pb2 as pb
from katib_api.rpc import results_pb2_grpc as rpc
from katib_api.rpc.direct import direct_aio_channel, direct_channel
from katib_api.rpc.serving import start_server
from tests.waiting import wait_until


class Service(rpc.ResultsServicer):
    def __init__(self):
        self.is_waiting, self.was_given_up = threading.Event(), threading.Event()

    def ListAttempts(self, request, context):
        match request.trial_uid:
            case "refused":
                context.abort(grpc.StatusCode.INVALID_ARGUMENT, "No such thing.")
            case "bug":
                raise KeyError
            case "slow":
                self.is_waiting.set()
                wait_until(lambda: not context.is_active())
                self.was_given_up.set()
        source = dict(context.invocation_metadata()).get("note")
        return pb.ListAttemptsReply(attempts=[pb.Attempt(source=source)])

    def GetLogs(self, request, context):
        yield pb.GetLogsReply(tail=b"streamed")


@pytest.fixture
def service():
    return Service()


@pytest.fixture
def server(service):
    with start_server(
        "127.0.0.1", 0, lambda server: rpc.add_ResultsServicer_to_server(service, server)
    ) as running:
        yield running


@pytest.fixture(params=["direct", "socket"])
async def aio_stub(request, server):
    async with grpc.aio.insecure_channel(server.address) as channel:
        is_direct = request.param == "direct"
        yield rpc.ResultsStub(direct_aio_channel(server, channel) if is_direct else channel)


@pytest.fixture(params=["direct", "socket"])
def stub(request, server):
    with grpc.insecure_channel(server.address) as channel:
        is_direct = request.param == "direct"
        yield rpc.ResultsStub(direct_channel(server, channel) if is_direct else channel)


def asking(uid):
    return pb.ListAttemptsRequest(trial_uid=uid)


FAILURES = [
    ("refused", 30, grpc.StatusCode.INVALID_ARGUMENT),
    ("bug", 30, grpc.StatusCode.UNKNOWN),
    ("slow", 0.05, grpc.StatusCode.DEADLINE_EXCEEDED),
]


async def test_reply_metadata_and_stream(aio_stub):
    reply = await aio_stub.ListAttempts(asking(""), timeout=30, metadata=(("note", "hello"),))

    assert reply.attempts[0].source == "hello"
    logs = aio_stub.GetLogs(pb.GetLogsRequest(), timeout=30)
    assert [log.tail async for log in logs] == [b"streamed"]


@pytest.mark.parametrize(("uid", "timeout", "code"), FAILURES)
async def test_status_of_an_awaited_call(aio_stub, uid, timeout, code):
    with pytest.raises(grpc.aio.AioRpcError) as raised:
        await aio_stub.ListAttempts(asking(uid), timeout=timeout)

    assert raised.value.code() == code


@pytest.mark.parametrize(("uid", "timeout", "code"), FAILURES)
def test_status_of_a_future(stub, uid, timeout, code):
    with pytest.raises(grpc.RpcError) as raised:
        stub.ListAttempts.future(asking(uid), timeout=timeout).result()

    assert raised.value.code() == code


async def test_the_server_learns_of_a_cancelled_task(aio_stub, service):
    call = asyncio.ensure_future(aio_stub.ListAttempts(asking("slow"), timeout=60))
    assert await asyncio.to_thread(service.is_waiting.wait, 30)
    call.cancel()

    assert await asyncio.to_thread(service.was_given_up.wait, 30)


def test_a_cancelled_future_does_not_wait_for_the_server(stub, service):
    call = stub.ListAttempts.future(asking("slow"), timeout=60)
    assert service.is_waiting.wait(30)
    call.cancel()

    with pytest.raises(grpc.FutureCancelledError):
        call.result()
    assert service.was_given_up.wait(30)
