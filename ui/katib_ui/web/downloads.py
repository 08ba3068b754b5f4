"""Sends a trial's file, or all of them as a ZIP archive, as an attachment and in flat memory."""

import io
import logging
import stat
import time
import zipfile
from collections.abc import AsyncGenerator
from contextlib import AbstractAsyncContextManager, AsyncExitStack, aclosing
from urllib.parse import quote as percent_encode

from fastapi.responses import StreamingResponse
from starlette.types import Receive, Scope, Send

from katib_api.files.listing import File
from katib_api.kube.objects import name_of
from katib_api.models.kinds import Object
from katib_api.models.problems import quote
from katib_api.results.errors import Missing, Rejected, Unavailable
from katib_api.results.files import FileSource, is_finished, notes_on, printable, split_unsafe

log = logging.getLogger(__name__)

# The times that a ZIP archive can hold, in seconds, with room for any time zone.
_EARLIEST, _LATEST = 315_700_000, 4_354_000_000


class _Attachment(StreamingResponse):
    """A download that closes its source when it has ended, or has been dropped."""

    def __init__(
        self, content: AsyncGenerator[bytes], name: str, size: int | None, source: AsyncExitStack
    ) -> None:
        headers = {
            "Content-Disposition": f"attachment; filename*=UTF-8''{percent_encode(name, safe='')}",
            # Keeps the compressing middleware away: models hardly shrink.
            "Content-Encoding": "identity",
            **({} if size is None else {"Content-Length": str(size)}),
        }
        super().__init__(content, headers=headers, media_type="application/octet-stream")
        self._source = source

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async with self._source:
            try:
                await super().__call__(scope, receive, send)
            except* Rejected as failures:
                # The reply is left unfinished, from which a browser knows that it has failed.
                log.warning("a download has failed: %s", failures.exceptions[0])


async def download(
    opening: AbstractAsyncContextManager[FileSource], trial: Object, path: str
) -> StreamingResponse:
    """Return the file that is shown as `path`, or all the trial's files if that is empty."""
    async with AsyncExitStack() as stack:
        source = await stack.enter_async_context(opening)
        listed = await source.files()
        files, is_final = split_unsafe(listed)[0], is_finished(trial)
        if not files:
            raise Missing(" ".join(notes_on(trial, files)))
        if path:
            file = next((f for f in files if printable(f.name) == path and f.link is None), None)
            if file is None:
                raise Missing(f"{name_of(trial)} has no file {quote(path)}.")
            content = _content(source, file, is_final=is_final)
            name, size = path.rpartition("/")[2], file.size if is_final else None
        else:
            content = _archive(source, files, is_final=is_final)
            name, size = f"{name_of(trial)}.zip", None
        await stack.enter_async_context(aclosing(content))
        # Until the reply has begun, a failure can still be told.
        first = await anext(content, b"")
        return _Attachment(_after(first, content), name, size, stack.pop_all())


async def _after(first: bytes, rest: AsyncGenerator[bytes]) -> AsyncGenerator[bytes]:
    yield first
    async for chunk in rest:
        yield chunk


async def _content(source: FileSource, file: File, *, is_final: bool) -> AsyncGenerator[bytes]:
    if file.link is not None:
        yield _in_archive(file.link).encode()
        return
    size = 0
    async with aclosing(source.read(file.name)) as chunks:
        async for chunk in chunks:
            size += len(chunk)
            if is_final and size > file.size:
                break
            yield chunk
    if is_final and size != file.size:
        raise Unavailable(f"{printable(file.name)} is not of the size that the store lists.")


class _Outlet(io.RawIOBase):
    """A stream that cannot seek, and holds what was written until it is taken."""

    def __init__(self) -> None:
        self._parts: list[bytes] = []

    def write(self, content: bytes) -> int:  # type: ignore[override]
        self._parts.append(content)
        return len(content)

    def take(self) -> bytes:
        parts, self._parts = self._parts, []
        return b"".join(parts)


async def _archive(
    source: FileSource, files: list[File], *, is_final: bool
) -> AsyncGenerator[bytes]:
    outlet = _Outlet()
    with zipfile.ZipFile(outlet, "w") as archive:
        for file in files:
            with archive.open(_entry(file), "w", force_zip64=True) as member:
                async with aclosing(_content(source, file, is_final=is_final)) as chunks:
                    async for chunk in chunks:
                        member.write(chunk)
                        yield outlet.take()
    yield outlet.take()


def _entry(file: File) -> zipfile.ZipInfo:
    seconds = min(max(file.modified_ns // 10**9, _EARLIEST), _LATEST)
    entry = zipfile.ZipInfo(_in_archive(file.name), time.localtime(seconds)[:6])
    mode = stat.S_IFREG | (0o755 if file.is_executable else 0o644)
    entry.external_attr = (mode if file.link is None else stat.S_IFLNK | 0o777) << 16
    return entry


def _in_archive(name: str) -> str:
    """Return a name with no backslash, which on Windows would part folders and could climb out."""
    return printable(name).replace("\\", "%")
