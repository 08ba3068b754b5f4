"""What a function's archive, the runner and a fork server tell each other."""

import json
import socket
from collections.abc import Sequence
from typing import Any, NamedTuple

# The trainer's variable that holds the archive's path, or on a cluster the archive itself as text.
ARCHIVE_VARIABLE = "KATIB_FUNCTION"
# In the archive: the package that calls the function, and a `Preload` as JSON.
TRIAL_PACKAGE = "_katib_trial"
PRELOAD_FILE = "preload.json"

_MAX_MESSAGE_BYTES = 1 << 18
_MAX_FILES = 2


class Preload(NamedTuple):
    """What every trial of a function does before any of the user's code can make a difference."""

    # Put before the rest of `sys.path`.
    path: list[str]
    # Set unless the environment has them.
    variables: dict[str, str]
    # Import statements, in their order.
    imports: list[str]
    # Whether the user's code may change the environment, which a later import may then read.
    sets_environment: bool


def is_per_trial(variable: str) -> bool:
    """Return whether each trial has its own value of a variable. A server has none of these."""
    return variable.startswith("KATIB_") or variable in ("HOSTNAME", "PWD")


def connection() -> tuple[socket.socket, socket.socket]:
    return socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)


def send(channel: socket.socket, message: Any, files: Sequence[int] = ()) -> None:
    socket.send_fds(channel, [json.dumps(message).encode()], files)


def receive(channel: socket.socket) -> tuple[Any, list[int]]:
    """Return the next message and the descriptors sent with it. Raises OSError."""
    message, files, flags, _ = socket.recv_fds(channel, _MAX_MESSAGE_BYTES, _MAX_FILES)
    if not message or flags & (socket.MSG_TRUNC | socket.MSG_CTRUNC):
        raise ConnectionError("the other process has gone")
    return json.loads(message), files
