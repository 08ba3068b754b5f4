"""The port on which a temporary pod takes its one client, who comes through a port-forward."""

import socket
import sys

PORT = 6790
# The client waits for this line in the pod's log. No probe reaches a port on loopback.
READY = "waiting for the port-forward"

_WAIT_SECONDS = 60


def accept_client(port: int = PORT) -> socket.socket:
    """Return the first connection, or exit if none comes. No other pod can reach loopback."""
    with socket.create_server(("127.0.0.1", port)) as listener:
        listener.settimeout(_WAIT_SECONDS)
        print(READY, "on port", listener.getsockname()[1], flush=True)
        try:
            connection, _ = listener.accept()
        except TimeoutError:
            sys.exit(f"No client came in {_WAIT_SECONDS} seconds.")
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return connection
