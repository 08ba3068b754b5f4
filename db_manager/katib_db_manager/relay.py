"""`python -m katib_db_manager.relay HOST:PORT` joins one port-forward to the DB manager.

It runs in a tenant's namespace. The DB manager knows it by its address, and shows it only that
namespace's trials.
"""

import socket
import sys
import threading
from contextlib import suppress

from katib_api.kube.forwarded_port import accept_client

_CONNECT_SECONDS = 10
_CHUNK_BYTES = 1 << 16


def main(address: str) -> None:
    host, _, port = address.rpartition(":")
    try:
        server = socket.create_connection((host.strip("[]"), int(port)), _CONNECT_SECONDS)
    except OSError as error:
        sys.exit(
            f"{address} does not answer this namespace's pods: {error.strerror or error}. "
            "Check the DB manager's pod, and the NetworkPolicies of both namespaces."
        )
    server.settimeout(None)
    server.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    client, closed = accept_client(), threading.Event()
    for ends in ((client, server), (server, client)):
        threading.Thread(target=_copy, args=[*ends, closed], daemon=True).start()
    closed.wait()


def _copy(source: socket.socket, target: socket.socket, closed: threading.Event) -> None:
    with suppress(OSError):
        while chunk := source.recv(_CHUNK_BYTES):
            target.sendall(chunk)
    closed.set()


if __name__ == "__main__":
    main(sys.argv[1])
