"""Follows one attempt's part of a metrics file: from its baseline up to the next attempt's.

When the trainer writes the file anew, what was read before no longer counts. So the result is that
of the file's last content, as in Katib, and does not depend on when we happened to look.
"""

import errno
import os
import stat
from collections.abc import Callable, Iterator
from pathlib import Path

from katib_api.jobs import pod_layout
from katib_api.metrics.accumulator import Point
from katib_api.metrics.file_baseline import TAIL_BYTES, Baseline
from katib_api.rpc.results_pb2 import Attempt
from katib_collector.json_lines import JsonLinesReader
from katib_collector.text import TextReader

_CHUNK_BYTES = 64 * 1024

LineReader = TextReader | JsonLinesReader


class MetricsFile:
    """Reads a metrics file. With no `run_folder`, all of the file is the attempt's."""

    def __init__(
        self,
        path: Path,
        new_reader: Callable[[], LineReader],
        run_folder: Path | None = None,
        number: int = 1,
    ) -> None:
        self._path = path
        self._new_reader = new_reader
        self._run_folder = run_folder
        self._number = number
        self._reader = new_reader()
        # Series of an earlier content keep their ids, so that their stored points count for none.
        self._id_offset = 0
        self._start = self._baseline(number) or Baseline()
        self._position = self._start
        self._modified_nanos: int | None = None
        self._unreadable = ""
        self._end_is_lost = False
        self._was_rewritten = False
        self._is_identical_copy = False

    def read(self) -> Iterator[list[Point]]:
        """Yield the points written since the last call, a chunk at a time."""
        try:
            # Opening a named pipe must not block.
            descriptor = os.open(self._path, os.O_RDONLY | os.O_NONBLOCK)
            try:
                yield from self._read_from(descriptor)
            finally:
                os.close(descriptor)
        except FileNotFoundError:
            following = self._baseline(self._number + 1)
            self._end_is_lost = bool(following and following.size != self._position.size)
        except OSError as error:
            self._unreadable = error.strerror or str(error)
        else:
            self._unreadable = ""

    def finish(self, *, last_line_is_whole: bool) -> Iterator[list[Point]]:
        """Read what is left, now that the attempt has ended."""
        yield from self.read()
        was_written = self._modified_nanos not in (None, self._start.modified_nanos)
        if was_written and self._start.size and self._position == self._start:
            # Nothing was added, so the trainer wrote the same content again.
            self._start = self._position = Baseline()
            yield from self.read()
            self._is_identical_copy = bool(self._position.size)
        if last_line_is_whole and not (self._unreadable or self._end_is_lost):
            yield self._renumbered(self._reader.finish())

    def describe(self) -> Attempt:
        attempt = self._reader.describe()
        for series in (*attempt.series, *attempt.unlisted):
            series.id += self._id_offset
        attempt.source = attempt.source or f"the file {self._path}{self._why_empty()}"
        attempt.warnings.extend(self._warnings())
        return attempt

    def _read_from(self, descriptor: int) -> Iterator[list[Point]]:
        status = os.fstat(descriptor)
        if not stat.S_ISREG(status.st_mode):
            raise OSError(errno.EINVAL, "it is not a regular file")
        while True:
            position = self._position
            # Only up to the size it had, or a fast trainer could keep us here for ever.
            length = max(0, min(_CHUNK_BYTES, status.st_size - position.size))
            chunk = os.pread(descriptor, length, position.size)
            is_continued = position.is_prefix_of(descriptor)
            # Asked after the read: if no attempt has followed yet, none wrote these bytes.
            following = self._baseline(self._number + 1)
            if following and not following.is_prefix_of(descriptor):
                # That attempt has replaced the file, so what we have not read by now is gone.
                self._end_is_lost = (
                    following.size != position.size or following.tail != position.tail
                )
                return
            self._modified_nanos = following.modified_nanos if following else status.st_mtime_ns
            if following and not following.size:
                return
            if not is_continued:
                self._restart()
                continue
            if following:
                chunk = chunk[: max(0, following.size - position.size)]
            if not chunk:
                return
            tail = (position.tail + chunk)[-TAIL_BYTES:]
            self._position = Baseline(position.size + len(chunk), tail=tail)
            yield self._renumbered(self._reader.feed(chunk, self._modified_nanos // 1000))

    def _restart(self) -> None:
        attempt = self._reader.describe()
        self._was_rewritten |= bool(attempt.series)
        self._id_offset += len(attempt.series) + len(attempt.unlisted)
        self._reader = self._new_reader()
        self._start = self._position = Baseline()

    def _renumbered(self, points: list[Point]) -> list[Point]:
        offset = self._id_offset
        return [p._replace(series_id=p.series_id + offset) for p in points] if offset else points

    def _baseline(self, number: int) -> Baseline | None:
        if self._run_folder is None:
            return None
        try:
            return Baseline.decode(pod_layout.file_baseline(self._run_folder, number).read_bytes())
        except FileNotFoundError:
            return None

    def _why_empty(self) -> str:
        if self._position != self._start:
            return ""
        if self._unreadable:
            return f" ({self._unreadable})"
        if self._modified_nanos is None:
            return " (no such file)"
        return " (the trainer added nothing to it)" if self._start.size else " (it is empty)"

    def _warnings(self) -> Iterator[str]:
        if self._unreadable:
            yield f"Could not read {self._path}: {self._unreadable}."
        if self._end_is_lost:
            yield (
                f"A later attempt replaced {self._path} before it was read to its end, so later "
                "values may be missing."
            )
        if self._start.size:
            yield (
                f"The first {self._start.size} bytes of {self._path} were there before this "
                "attempt started, and were left out. If they are another trial's, give each trial "
                "a file of its own."
            )
        if self._is_identical_copy:
            yield (
                f"{self._path} ends as it did before the trainer started. It counts because it "
                "was written while the trainer ran."
            )
        if self._was_rewritten:
            yield (
                f"The trainer wrote {self._path} anew, so only its last content counts. Append "
                "to it to keep every value."
            )
