"""Starting and stopping a gRPC server, for the suggestion service, the DB manager and plugins."""

import errno
import socket
from collections.abc import Callable, Iterable
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import suppress
from functools import wraps
from types import SimpleNamespace
from typing import Any, Self, cast

import grpc
from google.protobuf import descriptor_pool
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from katib_api.rpc import POOL

_OPTIONS = (
    # A whole history or metric log travels in one message.
    ("grpc.max_receive_message_length", 128 * 2**20),
    ("grpc.max_send_message_length", -1),
    # gRPC's default lets a second server bind the same port and take half of the calls.
    ("grpc.so_reuseport", 0),
)

# Katib's probes ask for the first, which is no service's real name.
SUGGESTION_HEALTH_NAMES = ("manager.v1beta1.Suggestion", "api.v1.beta1.Suggestion")
EARLY_STOPPING_HEALTH_NAME = "api.v1.beta1.EarlyStopping"

_FIXES: dict[int | None, str] = {
    errno.EADDRINUSE: "Stop the program that holds the port, or choose another port.",
    errno.EACCES: "Choose a port above 1023.",
}
_FIX_THE_HOST = "Give an address of this machine, such as 127.0.0.1, or 0.0.0.0 for all of them."


class CannotListen(Exception):
    """The address cannot be bound. The message gives the cause and the fix."""

    def __init__(self, address: str, cause: str, fix: str) -> None:
        super().__init__(f"Cannot listen on {address}: {cause}. {fix}")


class RunningServer:
    """A server that is taking calls. As a context manager, it stops on exit."""

    def __init__(
        self,
        server: "_ServiceRecorder",
        threads: Executor,
        host: str,
        port: int,
        on_stop: Callable[[], None] | None,
    ) -> None:
        self.threads = threads
        self.port = port
        self.address = _address(host, port)
        self._server = server
        self._on_stop = on_stop

    def unary_method(self, name: str) -> Callable[[Any, Any], object]:
        """Return the servicer's method for a name such as /pykatib.v1.Results/Report.

        One that streams its replies returns a list of them.
        """
        service = self._server.services[name.split("/")[1]]
        handler = service.service(cast(grpc.HandlerCallDetails, SimpleNamespace(method=name)))
        assert handler
        if stream := handler.unary_stream:
            return wraps(stream)(lambda request, context: list(stream(request, context)))
        assert handler.unary_unary
        return handler.unary_unary

    def stop(self, grace: float = 1.0) -> None:
        """Refuse new calls, and cancel those still running after `grace` seconds."""
        self._server.stop(grace).wait()
        on_stop, self._on_stop = self._on_stop, None
        if on_stop:
            on_stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()


def start_server(
    host: str,
    port: int,
    register: Callable[[grpc.Server], None],
    *,
    threads: int = 16,
    on_stop: Callable[[], None] | None = None,
) -> RunningServer:
    """Serve what `register` adds, and reflection, on a free port if `port` is 0.

    `on_stop` runs once, after the server has stopped.
    """
    host = host.removeprefix("[").removesuffix("]")
    _check_can_bind(host, port)
    executor = ThreadPoolExecutor(threads, thread_name_prefix="grpc")
    server = grpc.server(executor, options=_OPTIONS)
    recorder = _ServiceRecorder(server)
    register(cast(grpc.Server, recorder))
    pools = cast(descriptor_pool.DescriptorPool, _BothPools())
    names = [*recorder.services, reflection.SERVICE_NAME]
    reflection.enable_server_reflection(names, server, pools)
    address = _address(host, port)
    try:
        bound_port = server.add_insecure_port(address)
    except RuntimeError as error:
        raise CannotListen(address, "gRPC could not bind it", _FIXES[errno.EADDRINUSE]) from error
    server.start()
    return RunningServer(recorder, executor, host, bound_port, on_stop)


def add_health(server: grpc.Server, names: Iterable[str]) -> None:
    """Report the server, and each of these services, as serving for as long as it runs."""
    checks = health.HealthServicer()
    for name in ("", *names):
        checks.set(name, health_pb2.HealthCheckResponse.SERVING)
    health_pb2_grpc.add_HealthServicer_to_server(checks, server)


def truncate_for_status(message: str) -> str:
    """Truncate a status message. Clients refuse over 8 KiB, and escaping can triple its bytes."""
    return message.encode(errors="replace")[:2500].decode(errors="ignore")


class _ServiceRecorder:
    """Wraps a server to record its services, which a server does not list."""

    def __init__(self, server: grpc.Server) -> None:
        self.services: dict[str, grpc.ServiceRpcHandler] = {}
        self._server = server

    def add_generic_rpc_handlers(self, handlers: Iterable[grpc.GenericRpcHandler]) -> None:
        for handler in handlers:
            self._server.add_generic_rpc_handlers([handler])
            if isinstance(handler, grpc.ServiceRpcHandler):
                self.services[handler.service_name()] = handler

    def __getattr__(self, name: str) -> Any:
        return getattr(self._server, name)


class _BothPools:
    """Joins POOL and the default descriptor pool, which has gRPC's own. Reflection takes one."""

    def FindFileContainingSymbol(self, symbol: str) -> Any:
        try:
            return self._find("FindFileContainingSymbol", symbol)
        except KeyError:
            # Clients ask for methods too, which a pool does not count as symbols.
            return self._find("FindMethodByName", symbol).containing_service.file

    def __getattr__(self, lookup: str) -> Callable[..., Any]:
        return lambda *keys: self._find(lookup, *keys)

    def _find(self, lookup: str, *keys: object) -> Any:
        with suppress(KeyError):
            return getattr(POOL, lookup)(*keys)
        return getattr(descriptor_pool.Default(), lookup)(*keys)


def _check_can_bind(host: str, port: int) -> None:
    """Try a plain socket first: gRPC's own error names no cause, and it logs to the terminal."""
    address = _address(host, port)
    if not 0 <= port <= 65535:
        raise CannotListen(address, "no such port", "Choose one from 1 to 65535.")
    try:
        family, *_, socket_address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        with socket.socket(family) as probe:
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            probe.bind(socket_address)
    except UnicodeError as error:
        raise CannotListen(address, "not a host name", _FIX_THE_HOST) from error
    except OSError as error:
        cause = (error.strerror or str(error)).lower()
        raise CannotListen(address, cause, _FIXES.get(error.errno, _FIX_THE_HOST)) from error


def _address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
