"""Runs a plugin as a process, until it is told to stop."""

import logging
import os
import sys
from collections.abc import Mapping

import grpc

from katib_api.rpc import api_pb2_grpc
from katib_api.rpc.serving import (
    EARLY_STOPPING_HEALTH_NAME,
    SUGGESTION_HEALTH_NAMES,
    CannotListen,
    add_health,
    start_server,
)
from pykatib._plugin.calls import MainThreadQueue, log
from pykatib._plugin.services import EarlyStoppingService, SuggestionService
from pykatib._plugin.types import Stopper, Suggester
from pykatib._stop_signals import until_stop_signal

_PORT_VARIABLE = "KATIB_PLUGIN_PORT"
_SUGGESTION_PORT = 6789
_EARLY_STOPPING_PORT = 6788
# A call that waits its turn holds a thread, and must not keep a probe waiting.
_THREADS = 256


def serve_until_stopped(plugin: Suggester | Stopper) -> None:
    if not isinstance(plugin, Suggester | Stopper):
        raise TypeError(f"serve takes an instance of a Suggester or a Stopper, not {plugin!r}")
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    # gRPC's fork handlers are for clients. In a server they hang or crash `multiprocessing`.
    os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")
    calls = MainThreadQueue()

    def register(server: grpc.Server) -> None:
        if isinstance(plugin, Suggester):
            api_pb2_grpc.add_SuggestionServicer_to_server(SuggestionService(plugin, calls), server)
        if isinstance(plugin, Stopper):
            service = EarlyStoppingService(plugin, calls)
            api_pb2_grpc.add_EarlyStoppingServicer_to_server(service, server)
        add_health(server, [*SUGGESTION_HEALTH_NAMES, EARLY_STOPPING_HEALTH_NAME])

    host, port = address_for(plugin, os.environ)
    try:
        with until_stop_signal(), start_server(host, port, register, threads=_THREADS) as server:
            log.info("listening on %s", server.address)
            calls.run_forever()
    except CannotListen as error:
        sys.exit(f"{error} {_PORT_VARIABLE} sets the port.")


def address_for(plugin: Suggester | Stopper, environment: Mapping[str, str]) -> tuple[str, int]:
    host = "0.0.0.0" if environment.get("KUBERNETES_SERVICE_HOST") else "127.0.0.1"
    usual = _SUGGESTION_PORT if isinstance(plugin, Suggester) else _EARLY_STOPPING_PORT
    port = environment.get(_PORT_VARIABLE) or str(usual)
    # Kubernetes gives this very variable to every pod beside a Service named katib-plugin.
    if port.startswith("tcp://"):
        return host, usual
    if not port.isdecimal():
        sys.exit(f"{_PORT_VARIABLE} is {port!r}. Set it to a port's number, or unset it.")
    return host, int(port)
