"""The TFRecord framing: length (8 bytes), its checksum (4), the record, its checksum (4)."""

import re
import struct
from collections.abc import Callable
from contextlib import suppress
from typing import TypeAlias

from google_crc32c import value as crc32c

# A record is held twice over while it is parsed, and the sidecar has 64 MiB in all.
LARGEST_RECORD = 4 * 1024 * 1024

_HEADER = struct.Struct("<QI")
_CHECKSUM_BYTES = 4
_PLAUSIBLE_HEADER = re.compile(rb"(?!\0{4}).{4}\0{4}.{4}", re.DOTALL)
# An Event whose first field after the time and the step is a summary.
_SUMMARY = re.compile(rb"(?:\x09.{8})?(?:\x10[\x80-\xff]*[\0-\x7f])?\x2a", re.DOTALL)
_SUMMARY_PREFIX_BYTES = 21

# What unpacks a record, its checksum and the next header, and how far it is to that header.
_Layout: TypeAlias = tuple[Callable[[bytes, int], tuple[bytes, int, bytes]], int]


class RecordSplitter:
    """Finds every good record, also after a damaged one."""

    def __init__(self) -> None:
        self.damaged = False
        self.skipped_large_summary = False
        self._parts: list[bytes] = []
        # Negative while the rest of an oversized record is being passed over.
        self._buffered = 0
        self._needed = _HEADER.size

    def feed(self, chunk: bytes) -> list[bytes]:
        if self._buffered >= 0:
            self._parts.append(chunk)
        elif len(chunk) > -self._buffered:
            self._parts.append(chunk[-self._buffered :])
        self._buffered += len(chunk)
        return self._split(at_end=False) if self._buffered >= self._needed else []

    def finish(self) -> list[bytes]:
        """Return the good records that lie within the length claimed by a half-written one."""
        return self._split(at_end=True) if self._buffered > 0 else []

    def _split(self, at_end: bool) -> list[bytes]:
        # Each record is unpacked together with the next header, so the last needs a dummy one.
        data = b"".join([*self._parts, bytes(_HEADER.size)])
        end = len(data) - _HEADER.size
        self._parts.clear()
        records: list[bytes] = []
        position, self._needed = 0, _HEADER.size
        while True:
            position = _take_good_records(data, position, records)
            start = position + _HEADER.size
            if start > end:
                break
            if (length := _length(data[position:start])) is not None:
                after = start + length + _CHECKSUM_BYTES
                oversized = length > LARGEST_RECORD
                wanted = start + _SUMMARY_PREFIX_BYTES if oversized else after
                if wanted > end:
                    if not at_end:
                        self._needed = wanted - position
                        break
                elif oversized:
                    self.skipped_large_summary |= bool(_SUMMARY.match(data, start, end))
                    position = after
                    continue
            # The length cannot be trusted either: a writer may have died mid-record.
            self.damaged = True
            position = _next_plausible_header(data, position + 1, end)
        self._parts.append(data[position:end])
        self._buffered = end - position
        return records


def _take_good_records(data: bytes, position: int, records: list[bytes]) -> int:
    """Append records up to one that is cut short, damaged or oversized. Return its position."""
    header = data[position : position + _HEADER.size]
    layouts: dict[bytes, _Layout | None] = {}
    with suppress(struct.error):
        while layout := layouts.get(header) or layouts.setdefault(header, _layout(header)):
            unpack, size = layout
            record, checksum, header = unpack(data, position)
            # `_masked`, without the cost of a call.
            if ((crc32c(record) * 0x1_0000_0001 >> 15) + 0xA282EAD8) & 0xFFFFFFFF != checksum:
                break
            records.append(record)
            position += size
    return position


def _layout(header: bytes) -> _Layout | None:
    length = _length(header)
    if length is None or length > LARGEST_RECORD:
        return None
    layout = struct.Struct(f"<{_HEADER.size}x{length}sI{_HEADER.size}s")
    return layout.unpack_from, layout.size - _HEADER.size


def _length(header: bytes) -> int | None:
    length: int
    length, checksum = _HEADER.unpack(header)
    return length if _masked(crc32c(header[:8])) == checksum else None


def _masked(crc: int) -> int:
    # Two copies side by side, so that the shift is a rotation.
    return ((crc * 0x1_0000_0001 >> 15) + 0xA282EAD8) & 0xFFFFFFFF


def _next_plausible_header(data: bytes, position: int, end: int) -> int:
    found = _PLAUSIBLE_HEADER.search(data, position, end)
    return found.start() if found else max(position, end - _HEADER.size + 1)
