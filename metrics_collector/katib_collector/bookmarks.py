"""Saves how far a log was read and sent, so that a restarted sidecar can resume there.

The two bookmarks are `attempt-N.read` and `attempt-N.sent` in the run folder, which outlives a
sidecar. A batch is put in the second before it is sent, so the next sidecar can send the same one
again, and knows the number of the one after it.
"""

import json
import logging
from base64 import b64decode, b64encode
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Self

from google.protobuf.message import DecodeError

from katib_api.rpc.results_pb2 import ReportRequest
from katib_collector.log_segments import delete_behind
from katib_collector.options import Options

# The key of `LogCursor.attempt` in a bookmark file.
_ATTEMPT_KEY = "tally"

_log = logging.getLogger(__name__)


class LogCursor(NamedTuple):
    """An offset in an attempt's log, with all that is needed to resume parsing there."""

    # Where the first line begins that is not in `attempt`.
    line_offset: int = 0
    # A serialized Attempt.
    attempt: bytes = b""
    # The points already taken from that line, as a long one gives some before its end.
    points_of_line: int = 0
    # Output that was deleted before anyone had read it.
    lost_bytes: int = 0
    # Points that are counted in `attempt`, but in no batch.
    dropped_points: int = 0
    # What the reader keeps beside `attempt`, such as the header of a table.
    reader_state: str = ""


class Batch(NamedTuple):
    """One report to the DB manager, and where reading resumes after it."""

    request: ReportRequest
    # How far the log was read, and how far the metrics in it, when this batch was cut.
    log_offset: int
    cursor: LogCursor

    def encode(self) -> bytes:
        cursor = self.cursor._asdict()
        cursor[_ATTEMPT_KEY] = b64encode(cursor.pop("attempt")).decode()
        request = self.request.SerializeToString()
        return b"%b\n%b" % (json.dumps([self.log_offset, cursor, len(request)]).encode(), request)

    @classmethod
    def decode(cls, data: bytes) -> Self:
        head, _, request = data.partition(b"\n")
        log_offset, cursor, length = json.loads(head)
        if length != len(request):
            raise ValueError("it is cut short")
        cursor["attempt"] = b64decode(cursor.pop(_ATTEMPT_KEY))
        return cls(ReportRequest.FromString(request), log_offset, LogCursor(**cursor))

    def without_contents(self) -> Self:
        old = self.request
        bare = ReportRequest(
            trial=old.trial, attempt=old.attempt, reading=old.reading, batch=old.batch
        )
        return self._replace(request=bare)


class Bookmarks:
    """The bookmarks of a pod's log. Metrics files need none, as they can be read again."""

    def __init__(self, options: Options, *, are_saved: bool = True) -> None:
        """Keep the bookmarks in memory only, unless they `are_saved`."""
        self._run_folder = options.run_folder if are_saved else None
        self.is_enabled = options.reads_output
        self._newest: dict[int, LogCursor] = {}
        self._saved_offsets: dict[int, int] = {}
        self._has_failed = False

    def newest_cursor(self, number: int) -> LogCursor:
        return self._newest.get(number, LogCursor())

    def record_read(self, batch: Batch) -> None:
        number = batch.request.attempt.ref.number
        self._newest[number] = batch.cursor
        if self._save("read", batch.without_contents()):
            self._saved_offsets[number] = batch.cursor.line_offset

    def record_sending(self, batch: Batch) -> None:
        path = self._path("sent", batch.request.attempt.ref.number)
        if path and not self._save("sent", batch):
            # Going on from an older one would repeat batch numbers, and those are ignored.
            with suppress(OSError):
                path.unlink()

    def record_stored(self, batch: Batch) -> None:
        """Delete the part of the log that neither bookmark can lead back to."""
        number, offset = batch.request.attempt.ref.number, batch.log_offset
        if self.is_enabled:
            offset = min(offset, batch.cursor.line_offset, self._saved_offsets.get(number, 0))
        if self._run_folder:
            delete_behind(self._run_folder, number, offset)
        if batch.request.attempt.closed:
            self._save("sent", batch.without_contents())

    def last_read(self, number: int) -> Batch | None:
        return self._load("read", number)

    def last_sent(self, number: int) -> Batch | None:
        return self._load("sent", number)

    def _path(self, kind: str, number: int) -> Path | None:
        folder = self._run_folder
        return folder / f"attempt-{number}.{kind}" if folder and self.is_enabled else None

    def _load(self, kind: str, number: int) -> Batch | None:
        if path := self._path(kind, number):
            with suppress(OSError, ValueError, LookupError, TypeError, DecodeError):
                return Batch.decode(path.read_bytes())
        return None

    def _save(self, kind: str, batch: Batch) -> bool:
        path = self._path(kind, batch.request.attempt.ref.number)
        if path is None:
            return False
        temporary = path.with_name(f".{path.name}")
        try:
            temporary.write_bytes(batch.encode())
            temporary.replace(path)
        except OSError as error:
            if not self._has_failed:
                _log.info("Could not write %s: %s. Reading goes on.", path, error.strerror)
            self._has_failed = True
            with suppress(OSError):
                temporary.unlink()
            return False
        return True
