"""An attempt's log as the launcher writes it: in segments, so that its start can be deleted.

The first segment has the log's own name, and each later one adds its offset in the whole, as in
`attempt-1.log.4194390`. Each begins with a line. The launcher deletes the oldest when the log grows
too large, read or not, but always leaves one, even if empty, that tells where the log ends.
"""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from katib_api.jobs import pod_layout

_CHUNK_BYTES = 64 * 1024
# Enough to send an ordinary log again from its start, and any log's tail.
_SEGMENTS_KEPT_BEHIND = 3


class Output(NamedTuple):
    """A chunk of a log."""

    # Beyond the end of the last chunk, if what lay between was deleted.
    offset: int
    data: bytes
    written_micros: int


class LogReader:
    def __init__(self, run_folder: Path, number: int, offset: int) -> None:
        self.path = pod_layout.attempt_log(run_folder, number)
        self._offset = offset

    def read(self) -> Iterator[Output]:
        """Yield what was written since the last call. Raises OSError."""
        segments = _segments(self.path)
        while segments:
            start, path = segments.pop(0)
            if segments and segments[0][0] <= self._offset:
                continue
            try:
                yield from self._read_segment(start, path)
            except FileNotFoundError:
                segments = [later for later in _segments(self.path) if later[0] > start]

    def _read_segment(self, start: int, path: Path) -> Iterator[Output]:
        with path.open("rb", buffering=0) as file:
            status = os.fstat(file.fileno())
            written_micros = status.st_mtime_ns // 1000
            if start > self._offset:
                self._offset = start
                yield Output(start, b"", written_micros)
            file.seek(self._offset - start)
            # Only up to the size it had, or a fast trainer could keep us here for ever.
            while (left := start + status.st_size - self._offset) > 0:
                if not (chunk := file.read(min(left, _CHUNK_BYTES))):
                    break
                self._offset += len(chunk)
                yield Output(self._offset - len(chunk), chunk, written_micros)


def delete_behind(run_folder: Path, number: int, offset: int) -> None:
    """Delete the segments that are well before `offset`."""
    with suppress(OSError):  # The launcher's limit still holds.
        segments = _segments(pod_layout.attempt_log(run_folder, number))
        begun = [path for start, path in segments if start <= offset]
        for path in begun[: -_SEGMENTS_KEPT_BEHIND - 1]:
            path.unlink(missing_ok=True)


def _segments(log: Path) -> list[tuple[int, Path]]:
    try:
        paths = list(log.parent.iterdir())
    except FileNotFoundError:
        return []
    later = [path for path in paths if path.stem == log.name and path.suffix[1:].isdecimal()]
    first = [(0, log)] if log in paths else []
    return first + sorted((int(path.suffix[1:]), path) for path in later)
