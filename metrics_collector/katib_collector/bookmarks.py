"""Where reading and sending can go on from, once the start of an attempt's log is deleted.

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

_log = logging.getLogger(__name__)


class Place(NamedTuple):
    """A place in an attempt's log, and what was found before it."""

    # Of the first line that is not in `tally`.
    line_offset: int = 0
    # A serialized Attempt.
    tally: bytes = b""
    # A long line gives points before its end.
    points_of_line: int = 0
    # Deleted before anyone had read them.
    lost_bytes: int = 0
    # They are in `tally`, but in no batch.
    dropped_points: int = 0
    # What the reader keeps beside the tally, such as the header of a table.
    reader_state: str = ""


class Batch(NamedTuple):
    request: ReportRequest
    # How far the log was read, and how far the metrics in it, when this batch was cut.
    log_offset: int
    place: Place

    def encode(self) -> bytes:
        place = {**self.place._asdict(), "tally": b64encode(self.place.tally).decode()}
        request = self.request.SerializeToString()
        return b"%b\n%b" % (json.dumps([self.log_offset, place, len(request)]).encode(), request)

    @classmethod
    def decode(cls, data: bytes) -> Self:
        head, _, request = data.partition(b"\n")
        log_offset, place, length = json.loads(head)
        if length != len(request):
            raise ValueError("it is cut short")
        place["tally"] = b64decode(place["tally"])
        return cls(ReportRequest.FromString(request), log_offset, Place(**place))

    def without_contents(self) -> Self:
        old = self.request
        bare = ReportRequest(
            trial=old.trial, attempt=old.attempt, reading=old.reading, batch=old.batch
        )
        return self._replace(request=bare)


class Bookmarks:
    """Keeps none for metrics in the trainer's own files, which can be read again from the start."""

    def __init__(self, options: Options, *, are_saved: bool = True) -> None:
        """Unless they `are_saved`, the run folder is left as it is."""
        self._run_folder = options.run_folder if are_saved else None
        self.are_kept = options.reads_output
        self._newest: dict[int, Place] = {}
        self._saved_offsets: dict[int, int] = {}
        self._has_failed = False

    def newest_place(self, number: int) -> Place:
        return self._newest.get(number, Place())

    def note_read(self, batch: Batch) -> None:
        number = batch.request.attempt.ref.number
        self._newest[number] = batch.place
        if self._save("read", batch.without_contents()):
            self._saved_offsets[number] = batch.place.line_offset

    def note_sending(self, batch: Batch) -> None:
        path = self._path("sent", batch.request.attempt.ref.number)
        if path and not self._save("sent", batch):
            # Going on from an older one would repeat batch numbers, and those are ignored.
            with suppress(OSError):
                path.unlink()

    def note_stored(self, batch: Batch) -> None:
        """Deletes the part of the log that neither bookmark can lead back to."""
        number, offset = batch.request.attempt.ref.number, batch.log_offset
        if self.are_kept:
            offset = min(offset, batch.place.line_offset, self._saved_offsets.get(number, 0))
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
        return folder / f"attempt-{number}.{kind}" if folder and self.are_kept else None

    def _load(self, kind: str, number: int) -> Batch | None:
        if path := self._path(kind, number):
            with suppress(OSError, ValueError, LookupError, TypeError, DecodeError):
                return Batch.decode(path.read_bytes())
        return None

    def _save(self, kind: str, batch: Batch) -> bool:
        path = self._path(kind, batch.request.attempt.ref.number)
        if path is None:
            return False
        draft = path.with_name(f".{path.name}")
        try:
            draft.write_bytes(batch.encode())
            draft.replace(path)
        except OSError as error:
            if not self._has_failed:
                _log.info("Could not write %s: %s. Reading goes on.", path, error.strerror)
            self._has_failed = True
            with suppress(OSError):
                draft.unlink()
            return False
        return True
