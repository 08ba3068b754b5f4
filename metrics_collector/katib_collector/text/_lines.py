"""Cuts a stream of bytes into whole lines, without the codes that a terminal would take out.

Lines are emitted in blocks, not one by one, so that output with no metric in it costs a few
passes of C and no Python per line.
"""

import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

# A line that grows past this is read in pieces, each with this much of its neighbours around it.
_LONG_LINE = 128 * 1024
OVERLAP = 8 * 1024
# Length is checked at these offsets in the stream, so that pieces do not depend on the chunks.
_STRIDE = 32 * 1024

_TO_FIRST_COLUMN = re.compile(rb"\x1b\[[01]?G")
_ESCAPE = re.compile(rb"\x1b(?:\[[0-?]*[ -/]*[@-~]|\([AB0])")
_BACKSPACES = re.compile(rb"(\x08+)")
_FRAME = re.compile(rb"[^\r\n]+")
_BLANK = b" \t\r\x08"
_TIMESTAMP = re.compile(rb"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d+)?(?:Z|[+-]\d\d:\d\d)(?= )")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class Block(NamedTuple):
    """Lines, or a piece of one. Only what begins in `text[start:end]` is new."""

    text: bytes
    start: int
    end: int


class LineSplitter:
    """Cuts lines. With `frames`, `\\r` ends a line too; without, a line is its last frame."""

    def __init__(self, *, frames: bool) -> None:
        self._frames = frames
        self._unfinished = b""
        # How `_unfinished` begins, if that part of a long line was already emitted.
        self._emitted = b""
        self._offset = 0

    def feed(self, chunk: bytes) -> Iterator[Block]:
        position = 0
        while position < len(chunk):
            part = chunk[position : position + _STRIDE - self._offset % _STRIDE]
            position += len(part)
            self._offset += len(part)
            if end := self.end_of_lines(part):
                yield self._finish_lines(part[:end])
            self._unfinished += part[end:]
            if self._offset % _STRIDE == 0 and len(self._unfinished) > _LONG_LINE:
                yield from self._shorten()

    def finish(self) -> Iterator[Block]:
        """Take a last line with no newline as whole."""
        if self._unfinished:
            yield self._finish_lines(b"\n")

    def end_of_lines(self, chunk: bytes) -> int:
        """Return the length of the part of a chunk that ends lines."""
        end = chunk.rfind(b"\n") + 1
        return max(end, chunk.rfind(b"\r", end) + 1) if self._frames else end

    def _finish_lines(self, lines: bytes) -> Block:
        text = self._as_displayed(self._unfinished + lines)
        block = Block(text, self._start_of_new(text), len(text))
        self._unfinished = self._emitted = b""
        return block

    def _shorten(self) -> Iterator[Block]:
        # Blanks at the end may be the start of the next frame.
        visible = self._unfinished.rstrip(_BLANK)
        text = self._as_displayed(visible) + self._unfinished[len(visible) :]
        if len(text) > _LONG_LINE:
            end = len(text) - OVERLAP
            yield Block(text, self._start_of_new(text), end)
            text = text[end - OVERLAP :]
            self._emitted = text[:OVERLAP]
        self._unfinished = text

    def _start_of_new(self, text: bytes) -> int:
        return len(self._emitted) if text.startswith(self._emitted) else 0

    def _as_displayed(self, text: bytes) -> bytes:
        if b"\x1b" in text:
            text = _ESCAPE.sub(b"", _TO_FIRST_COLUMN.sub(b"\r", text))
        if self._frames:
            return _FRAME.sub(_without_backspaces, text) if b"\x08" in text else text
        if b"\r" in text or b"\x08" in text:
            text = b"\n".join(map(_last_frame, text.split(b"\n")))
        return text


def line_time(text: bytes, line_start: int = 0) -> int | None:
    """Return the RFC 3339 time that a line starts with, as in Katib, in microseconds."""
    stamp = _TIMESTAMP.match(text, line_start)
    if not stamp:
        return None
    try:
        time = datetime.fromisoformat(stamp[0].decode())
    except ValueError:
        return None
    return max(0, (time - _EPOCH) // timedelta(microseconds=1))


def _without_backspaces(frame: re.Match[bytes]) -> bytes:
    return _last_frame(frame[0]) if b"\x08" in frame[0] else frame[0]


def _last_frame(line: bytes) -> bytes:
    # A bar that is wiped, or a cursor that is moved back with nothing drawn after, changes nothing.
    frame = line.rstrip(_BLANK).rpartition(b"\r")[2]
    if b"\x08" not in frame:
        return frame
    shown = bytearray()
    for part in _BACKSPACES.split(frame):
        if part.startswith(b"\x08"):
            del shown[-len(part) :]
        else:
            shown += part
    return bytes(shown)
