"""Reads a trial's files on a cluster, through a temporary pod that can reach their store."""

import asyncio
import json
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, closing
from typing import TYPE_CHECKING, cast

from katib_api.files import frames
from katib_api.files.frames import HEADER, frame
from katib_api.files.listing import File
from katib_api.jobs import pod_layout
from katib_api.jobs.store_pods import store_pod
from katib_api.kube.interface import Cluster, ClusterError
from katib_api.kube.objects import name_of
from katib_api.kube.public_info import read_info
from katib_api.models.kinds import Object
from katib_api.results.errors import Missing, Unavailable
from katib_api.results.files import why_not_stored, with_relative_link
from pykatib._client.temporary_pods import temporary_pod

if TYPE_CHECKING:
    from katib_api.kube.client import KubernetesCluster

# Longer than the pod's own tries at a store that does not answer.
_SILENCE_SECONDS = 120
_BUFFER_BYTES = 1 << 20


class StoredFiles:
    """A `FileSource` on a connection to `katib_artifacts.server`. It does one thing at a time."""

    def __init__(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, trial: str
    ) -> None:
        self._reader, self._writer = reader, writer
        self._trial = trial

    async def files(self) -> list[File]:
        fields = len(File._fields)
        files = [File(*json.loads(record)[:fields]) async for record in self._ask(frames.LIST)]
        return [with_relative_link(file, pod_layout.TRIAL_DIR) for file in files]

    def read(self, name: str) -> AsyncGenerator[bytes]:
        return self._ask(frames.READ, json.dumps(name).encode())

    async def _ask(self, kind: bytes, request: bytes = b"") -> AsyncGenerator[bytes]:
        self._writer.write(frame(kind, request))
        while (reply := await self._receive())[0] == frames.DATA:
            yield reply[1]
        if reply[0] != frames.END:
            failure = Missing if reply[0] == frames.GONE else Unavailable
            raise failure(_cannot_read(self._trial, reply[1].decode()))

    async def _receive(self) -> tuple[bytes, bytes]:
        try:
            async with asyncio.timeout(_SILENCE_SECONDS):
                kind, length = HEADER.unpack(await self._reader.readexactly(HEADER.size))
                return kind, await self._reader.readexactly(length)
        except (asyncio.IncompleteReadError, OSError) as error:
            cause = "the connection to the pod that reads them was lost. Try again"
            raise Unavailable(_cannot_read(self._trial, cause)) from error


@asynccontextmanager
async def connected_to(address: str, trial: str) -> AsyncIterator[StoredFiles]:
    host, _, port = address.rpartition(":")
    reader, writer = await asyncio.open_connection(host, port, limit=_BUFFER_BYTES)
    with closing(writer):
        yield StoredFiles(reader, writer, trial)


@asynccontextmanager
async def open_stored_files(cluster: Cluster, trial: Object) -> AsyncIterator[StoredFiles]:
    if why := why_not_stored(trial):
        raise Missing(why)
    async with AsyncExitStack() as stack:
        try:
            info = await read_info(cluster)
            path = trial["spec"]["artifacts"]["path"]
            pod = store_pod(trial, info.image, info.pull_policy, "serve", path)
            for mount in pod["spec"]["containers"][0]["volumeMounts"]:
                mount["readOnly"] = True
            started = temporary_pod(cast("KubernetesCluster", cluster), pod, "files")
            address = await stack.enter_async_context(started)
        except ClusterError as error:
            raise type(error)(_cannot_read(name_of(trial), str(error))) from error
        yield await stack.enter_async_context(connected_to(address, name_of(trial)))


def _cannot_read(trial: str, cause: str) -> str:
    return f"The files of {trial} cannot be read: {cause.rstrip('.')}."
