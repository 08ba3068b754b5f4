"""From a stream of bytes to whole lines, without the codes that a terminal would take out.

Lines are handed on in blocks, not one by one, so that output with no metric in it costs a few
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
_DRAWING = re.compile(rb"[^\r\n]+")
_BLANK = b" \t\r\x08"
_TIMESTAMP = re.compile(rb"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d+)?(?:Z|[+-]\d\d:\d\d)(?= )")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class Block(NamedTuple):
    """Lines, or a piece of one. Only what begins in `text[start:end]` is new."""

    text: bytes
    start: int
    end: int


class LineSplitter:
    """With `drawings`, a `\\r` ends a line too. Without, a line is only its last drawing."""

    def __init__(self, *, drawings: bool) -> None:
        self._drawings = drawings
        self._unfinished = b""
        # How `_unfinished` begins, if that part of a long line was already handed on.
        self._handed_on = b""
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
        """The length of the part of a chunk that ends lines."""
        end = chunk.rfind(b"\n") + 1
        return max(end, chunk.rfind(b"\r", end) + 1) if self._drawings else end

    def _finish_lines(self, lines: bytes) -> Block:
        text = self._as_displayed(self._unfinished + lines)
        block = Block(text, self._start_of_news(text), len(text))
        self._unfinished = self._handed_on = b""
        return block

    def _shorten(self) -> Iterator[Block]:
        # Blanks at the end may be the start of the next drawing.
        drawn = self._unfinished.rstrip(_BLANK)
        text = self._as_displayed(drawn) + self._unfinished[len(drawn) :]
        if len(text) > _LONG_LINE:
            end = len(text) - OVERLAP
            yield Block(text, self._start_of_news(text), end)
            text = text[end - OVERLAP :]
            self._handed_on = text[:OVERLAP]
        self._unfinished = text

    def _start_of_news(self, text: bytes) -> int:
        return len(self._handed_on) if text.startswith(self._handed_on) else 0

    def _as_displayed(self, text: bytes) -> bytes:
        if b"\x1b" in text:
            text = _ESCAPE.sub(b"", _TO_FIRST_COLUMN.sub(b"\r", text))
        if self._drawings:
            return _DRAWING.sub(_without_backspaces, text) if b"\x08" in text else text
        if b"\r" in text or b"\x08" in text:
            text = b"\n".join(map(_last_drawing, text.split(b"\n")))
        return text


def line_time(text: bytes, line_start: int = 0) -> int | None:
    """The time in RFC 3339 that a line may start with, as in Katib, in microseconds."""
    stamp = _TIMESTAMP.match(text, line_start)
    if not stamp:
        return None
    try:
        time = datetime.fromisoformat(stamp[0].decode())
    except ValueError:
        return None
    return max(0, (time - _EPOCH) // timedelta(microseconds=1))


def _without_backspaces(drawing: re.Match[bytes]) -> bytes:
    return _last_drawing(drawing[0]) if b"\x08" in drawing[0] else drawing[0]


def _last_drawing(line: bytes) -> bytes:
    # A bar that is wiped, or a cursor that is moved back with nothing drawn after, changes nothing.
    drawing = line.rstrip(_BLANK).rpartition(b"\r")[2]
    if b"\x08" not in drawing:
        return drawing
    shown = bytearray()
    for part in _BACKSPACES.split(drawing):
        if part.startswith(b"\x08"):
            del shown[-len(part) :]
        else:
            shown += part
    return bytes(shown)
