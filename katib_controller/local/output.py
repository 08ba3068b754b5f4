"""Merges a process's stdout and stderr into one log, so that neither lands inside the other."""

import asyncio
import logging
import os
import re
import time
from collections.abc import Callable
from contextlib import suppress
from typing import IO, BinaryIO

_log = logging.getLogger(__name__)

_CHUNK_BYTES = 1 << 16
# A pipe holds 64 KiB, or half of that if the writes fit its pages badly.
_FULL_PIPE_BYTES = 1 << 15
_MAX_HELD_BYTES = 1 << 20
# The most that a pipe can hold. More can only come from a child that has left the group.
_DRAIN_CHUNKS = 16
# Output waits in memory while the disk is full, up to this much.
_MAX_BACKLOG_BYTES = 64 << 20
# Each takes the cursor to the first column, and so ends a frame of a progress bar.
_RETURNS = (b"\r", b"\x1b[G", b"\x1b[0G", b"\x1b[1G")
_RETURN = re.compile(b"|".join(map(re.escape, _RETURNS)))
_BLANK = rb"(?:[ \t\r\x08]|\x1b\[[0-9;?]*[A-Za-z])*+"
_NOTHING_VISIBLE = re.compile(_BLANK)
_BLANK_LINES = re.compile(rb"(?:%b\n)+" % _BLANK)


class Log:
    """A log file that buffers output while the disk is full, so that training goes on."""

    def __init__(self, file: BinaryIO, on_write: Callable[[], None]) -> None:
        self.failure: OSError | None = None
        # The stream whose unfinished progress bar the log ends with.
        self.bar_stream: Stream | None = None
        self._file = file
        self._on_write = on_write
        self._backlog = bytearray()
        self._has_a_gap = False

    def write(self, output: bytes) -> None:
        if self._has_a_gap:
            return
        self._backlog += output
        try:
            while self._backlog:
                del self._backlog[: os.write(self._file.fileno(), self._backlog)]
            self.failure = None
        except OSError as error:
            if not self.failure:
                _log.warning("cannot write %s: %s", self._file.name, error.strerror)
            self.failure = error
            if len(self._backlog) > _MAX_BACKLOG_BYTES:
                self._has_a_gap, self._backlog = True, bytearray()
        self._on_write()


class Stream:
    """Copies a pipe to the log in whole lines, and in whole frames of a progress bar.

    The collector takes what stands last on a line for final. So no other stream's newline may make
    a frame the last, and no other stream's line may hide the one that is.
    """

    def __init__(self, pipe: IO[bytes], log: Log) -> None:
        # Done once every process has closed the pipe.
        self.closed: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._pipe = pipe
        self._log = log
        self._held = b""
        # The last frame that was copied, if its line has not ended.
        self._frame = b""
        self._last_full = 0.0
        self._has_exited = False
        self._has_late_output = False
        os.set_blocking(pipe.fileno(), False)
        asyncio.get_running_loop().add_reader(pipe, self._read)

    def was_full_since(self, moment: float) -> bool:
        """Return whether the process may have blocked on this pipe after that monotonic time."""
        self._drain()
        return self._last_full > moment

    def after_exit(self) -> None:
        """Copy all that the process wrote. What comes later is from its children."""
        self._drain()
        self._has_exited = True

    def before_kill(self) -> None:
        """Close the pipe, and drop a child's unfinished line, whose number may be cut short."""
        self._drain()
        if self._has_late_output and not self.closed.done():
            self._held = b""
        asyncio.get_running_loop().remove_reader(self._pipe)
        self._pipe.close()

    def end_line(self) -> None:
        if self._held or self._frame:
            self._copy(self._held + b"\n")

    def leave_line_open(self) -> bool:
        """Copy the last line without a newline, to mark it as cut. Return False if none."""
        if self._held:
            self._copy(self._held)
        return bool(self._held)

    def _drain(self) -> None:
        for _ in range(_DRAIN_CHUNKS):
            if self.closed.done() or self._pipe.closed or not self._read():
                break

    def _read(self) -> bool:
        with suppress(BlockingIOError):
            if chunk := os.read(self._pipe.fileno(), _CHUNK_BYTES):
                self._has_late_output = self._has_exited
                if len(chunk) >= _FULL_PIPE_BYTES:
                    self._last_full = time.monotonic()
                pending = self._held + chunk
                end = pending.rfind(b"\n") + 1
                end = max((found.end() for found in _RETURN.finditer(pending, end)), default=end)
                if len(pending) - end > _MAX_HELD_BYTES:
                    end = pending.rfind(b" ", end) + 1 or len(pending)
                self._held = pending[end:]
                if end:
                    self._copy(pending[:end])
                return True
            asyncio.get_running_loop().remove_reader(self._pipe)
            self.closed.set_result(None)
        return False

    def _copy(self, text: bytes) -> None:
        frame, bar_stream = self._frame, self._log.bar_stream
        self._frame = _last_frame(text, frame)
        if bar_stream is not self and (blank := _BLANK_LINES.match(text)):
            if frame:
                text = frame + text
            elif bar_stream:
                text = text[blank.end() :]
        if text.endswith(b"\n"):
            self._log.bar_stream = None
        elif self._frame and not _NOTHING_VISIBLE.fullmatch(text):
            self._log.bar_stream = self
        self._log.write(text)


def _last_frame(text: bytes, earlier: bytes) -> bytes:
    """Return the last visible frame of the line that `text` leaves open, with its `\\r`."""
    if not text.endswith(_RETURNS):
        return b""
    _, newline, line = text.rpartition(b"\n")
    visible = (part for part in _RETURN.split(line)[::-1] if not _NOTHING_VISIBLE.fullmatch(part))
    return next((part + b"\r" for part in visible), b"" if newline else earlier)
