import socket

import grpc
import pytest
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message_factory import GetMessageClass
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)

from katib_api.rpc.serving import CannotListen, start_server
from katib_db_manager.server import serve as serve_results
from katib_suggestion.server import serve as serve_suggestions

GRPCS_OWN = {"grpc.health.v1.Health", "grpc.reflection.v1alpha.ServerReflection"}


def add_health(server):
    health_pb2_grpc.add_HealthServicer_to_server(health.HealthServicer(), server)


def check(address, service=""):
    with grpc.insecure_channel(address) as channel:
        request = health_pb2.HealthCheckRequest(service=service)
        try:
            health_pb2_grpc.HealthStub(channel).Check(request)
        except grpc.RpcError as error:
            return error.code()
    return grpc.StatusCode.OK


def has_ipv6():
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        return False
    return True


def test_a_server_answers_until_it_is_stopped():
    stops = []
    with start_server("127.0.0.1", 0, add_health, on_stop=lambda: stops.append(1)) as server:
        assert server.address == f"127.0.0.1:{server.port}"
        assert check(server.address) == grpc.StatusCode.OK
    server.stop()

    assert check(server.address) == grpc.StatusCode.UNAVAILABLE
    assert stops == [1]


def test_a_message_may_exceed_the_default_limit():
    with start_server("127.0.0.1", 0, add_health) as server:
        assert check(server.address, service="x" * 5_000_000) == grpc.StatusCode.NOT_FOUND


@pytest.mark.skipif(not has_ipv6(), reason="needs IPv6 on loopback")
@pytest.mark.parametrize("host", ["::1", "[::1]"])
def test_an_ipv6_host_is_bracketed(host):
    with start_server(host, 0, add_health) as server:
        assert server.address == f"[::1]:{server.port}"
        assert check(server.address) == grpc.StatusCode.OK


def test_a_taken_port_is_refused_quietly_with_the_cause(capfd):
    with (
        start_server("127.0.0.1", 0, add_health) as first,
        pytest.raises(CannotListen, match=r"already in use\. Stop the program"),
    ):
        start_server("127.0.0.1", first.port, add_health)

    assert capfd.readouterr().err == ""


def test_an_impossible_port_is_refused():
    with pytest.raises(CannotListen, match="from 1 to 65535"):
        start_server("127.0.0.1", 70_000, add_health)


@pytest.mark.parametrize(
    ("serve", "ours"),
    [
        (serve_results, {"api.v1.beta1.DBManager", "pykatib.v1.Results"}),
        (
            lambda _: serve_suggestions(),
            {"api.v1.beta1.Suggestion", "api.v1.beta1.EarlyStopping", "pykatib.v1.Search"},
        ),
    ],
    ids=["DB manager", "suggestion"],
)
def test_reflection_lists_and_describes_every_service_and_method(serve, ours, tmp_path):
    with (
        serve(f"sqlite:///{tmp_path}/results.db") as server,
        grpc.insecure_channel(server.address) as channel,
    ):
        reflected = ProtoReflectionDescriptorDatabase(channel)
        assert set(reflected.get_services()) >= ours | GRPCS_OWN

        for name in reflected.get_services():
            service = DescriptorPool(reflected).FindServiceByName(name)
            uncached = ProtoReflectionDescriptorDatabase(channel)
            file = uncached.FindFileContainingSymbol(service.methods[0].full_name)
            assert file.name == service.file.name
        with pytest.raises(KeyError):
            reflected.FindFileContainingSymbol("api.v1.beta1.Absent")


def test_a_client_without_stubs_can_make_a_call(tmp_path):
    with (
        serve_results(f"sqlite:///{tmp_path}/results.db") as server,
        grpc.insecure_channel(server.address) as channel,
    ):
        pool = DescriptorPool(ProtoReflectionDescriptorDatabase(channel))
        service = pool.FindServiceByName("api.v1.beta1.DBManager")
        method = service.methods_by_name["GetObservationLog"]
        request = GetMessageClass(method.input_type)(trial_name="tune-1")

        reply = channel.unary_unary(f"/{service.full_name}/{method.name}")(
            request.SerializeToString()
        )

    assert GetMessageClass(method.output_type).FromString(reply).HasField("observation_log")
