"""Sends a trial's files to one client, until that client goes."""

import json
import socket
from collections.abc import Iterator
from contextlib import suppress

from katib_api.files import frames
from katib_api.files.frames import HEADER, frame
from katib_api.files.listing import UnsafeName
from katib_artifacts.bucket import Gone, StoreError
from katib_artifacts.stores import StoredFolder

# A browser may pause a download. A client that has lost its network never says so.
_SILENCE_SECONDS = 3600


def serve(folder: StoredFolder, client: socket.socket) -> None:
    client.settimeout(_SILENCE_SECONDS)
    with suppress(ConnectionError, TimeoutError), client, client.makefile("rb") as requests:
        while len(header := requests.read(HEADER.size)) == HEADER.size:
            kind, length = HEADER.unpack(header)
            for reply in _replies(folder, kind, requests.read(length)):
                client.sendall(reply)


def _replies(folder: StoredFolder, kind: bytes, content: bytes) -> Iterator[bytes]:
    try:
        if kind == frames.LIST:
            yield from (frame(frames.DATA, json.dumps(file).encode()) for file in folder.files())
        elif kind == frames.READ:
            yield from (frame(frames.DATA, chunk) for chunk in folder.read(json.loads(content)))
        else:
            raise StoreError("This cluster's pykatib is older than yours, and cannot do that.")
        yield frame(frames.END)
    except (StoreError, OSError, UnsafeName) as error:
        is_gone = isinstance(error, Gone | FileNotFoundError)
        yield frame(frames.GONE if is_gone else frames.FAILED, str(error).encode(errors="replace"))
