"""Follows a pod's attempts, one after the other, until it is told to stop."""

import logging
import math
import queue
import time
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import suppress
from typing import BinaryIO, Self

import grpc

from katib_api.jobs import pod_layout
from katib_api.metrics.summary import encode_summary
from katib_api.rpc.results_pb2 import Attempt, ReportRequest
from katib_collector.attempts import AttemptWatcher, LaunchedAttempt, PodLifetime, has_begun
from katib_collector.batch_reader import BatchReader
from katib_collector.bookmarks import Batch, Bookmarks
from katib_collector.connection import Connection
from katib_collector.options import Options, parse_options
from katib_collector.prometheus import Scraper
from katib_collector.scrape_file import scrape_file
from katib_collector.uploader import Uploader

# inotify does not see what other machines write to a shared volume, and a poll costs microseconds.
_POLL_SECONDS = 0.1
# Under `katib run`, a trainer's own files are polled less often the longer they are idle.
_FILE_POLL_SECONDS = 1.0, 30.0
_FILE_POLL_SHARE = 0.1
_UNDELIVERED = "The pod ended before all was stored, so the curve and the log may be incomplete."

_log = logging.getLogger(__name__)


class Sidecar:
    """Reads a pod's attempts, uploads them, and writes the termination message.

    In a pod, call `run`. `stop` may be called from any thread or a signal handler, also before
    `run`.

    `katib run` calls `start`, `poll` and `finish` from shared threads, and gives its sidecars one
    `shared_channel`, as a socket for each would use up its open files. They are never restarted,
    and so save no bookmarks.
    """

    _uploader: Uploader

    def __init__(
        self,
        options: Options,
        echo: BinaryIO | None = None,
        token: str = "",
        shared_channel: grpc.Channel | None = None,
    ) -> None:
        self._options = options
        self._connection = Connection(options.db_manager, token, shared_channel)
        self._bookmarks = Bookmarks(options, are_saved=shared_channel is None)
        self._echo_stream = echo
        # Unlike an Event, a SimpleQueue cannot deadlock when a signal handler interrupts its user.
        self._wakeups: queue.SimpleQueue[None] = queue.SimpleQueue()
        self._stopped_at: float | None = None
        self._closed: list[Attempt] = []
        self._reader: BatchReader | None = None
        # The attempts that the termination message shows, serialized.
        self._summarised: list[bytes] | None = None
        self._scraper: Scraper | None = None
        self._last_batch_time = time.monotonic()

    @classmethod
    def from_arguments(cls, argv: list[str], shared_channel: grpc.Channel | None = None) -> Self:
        """Build a sidecar from the arguments of `katib collect`. Raises ValueError."""
        return cls(parse_options(argv), shared_channel=shared_channel)

    def run(self) -> None:
        """Return after `stop`, once everything is delivered or the grace period is over."""
        with ThreadPoolExecutor(1, "katib-uploader") as upload_threads:
            self.start(upload_threads)
            while self._stopped_at is None:
                self.poll(flush=False)
                with suppress(queue.Empty):
                    self._wakeups.get(timeout=_POLL_SECONDS)
            self.finish()

    def stop(self) -> None:
        """Make `run` read once more, write the termination message, deliver and return."""
        if self._stopped_at is None:
            self._stopped_at = time.monotonic()
        self._wakeups.put(None)

    def start(self, upload_threads: Executor) -> None:
        self._uploader = Uploader(
            self._connection, self._bookmarks, self._read_again, upload_threads
        )
        if folder := self._options.scrape_folder:
            self._scraper = Scraper(
                self._options, lambda: scrape_file(folder, len(self._closed) + 1)
            )
            self._scraper.start()

    def poll(self, *, flush: bool) -> None:
        """Read what is new, and send it at once if `flush`. An error ends the sidecar."""
        try:
            self._read(flush)
            self._uploader.raise_if_crashed()
            if self._scraper:
                self._scraper.raise_if_crashed()
        except BaseException:
            self._shut_down(0)
            raise

    def seconds_between_reads(self) -> float:
        """Return for how long new values may go unread."""
        return self._reader.seconds_between_reads() if self._reader else math.inf

    def seconds_to_next_poll(self) -> float | None:
        """Return when to poll again, or None if only output or the trainer's exit calls for it."""
        if self._options.reads_output:
            return None
        shortest, longest = _FILE_POLL_SECONDS
        if (seconds := self.seconds_between_reads()) < shortest:
            return seconds
        idle_seconds = time.monotonic() - self._last_batch_time
        return min(max(idle_seconds * _FILE_POLL_SHARE, shortest), longest)

    def finish(self) -> None:
        """Read to the end, write the termination message, and deliver within the grace period."""
        self.stop()
        assert self._stopped_at is not None
        seconds_left = 0.0
        try:
            self._read(flush=True)
            self._write_summary()
            seconds_left = self._stopped_at + self._options.grace_seconds - time.monotonic()
        finally:
            undelivered = self._shut_down(seconds_left)
        if undelivered:
            for attempt in self._attempts():
                if attempt.ref.number in undelivered:
                    attempt.warnings.append(_UNDELIVERED)
            self._write_summary()
        self._uploader.raise_if_crashed()

    def _shut_down(self, seconds_to_deliver: float) -> set[int]:
        """Stop scraping and uploading, and return the attempts that were not all stored."""
        if self._scraper:
            self._scraper.stop()
        return self._uploader.shut_down(seconds_to_deliver)

    def _is_stopping(self) -> bool:
        return self._stopped_at is not None

    def _read(self, flush: bool) -> None:
        while reader := self._reader or self._begin_next_attempt():
            for batch in reader.read_batches(flush=flush):
                self._bookmarks.record_read(batch)
                if self._needs_summary(batch.request):
                    self._write_summary()
                self._uploader.submit(batch)
                self._last_batch_time = time.monotonic()
            if not reader.attempt.closed:
                return
            self._closed.append(reader.attempt)
            self._reader = None
            if folder := self._options.run_folder:
                with suppress(OSError):
                    pod_layout.summary_marker(folder, len(self._closed)).touch()

    def _needs_summary(self, batch: ReportRequest) -> bool:
        """Return whether to write the termination message for this batch.

        We may be killed at any time, so no summary may show an earlier attempt as the last.
        """
        number = batch.attempt.ref.number
        if batch.attempt.closed:
            return not self._has_begun(number + 1)
        return self._is_stopping() or (number > 1 and batch.batch == 0)

    def _begin_next_attempt(self) -> BatchReader | None:
        number = len(self._closed) + 1
        if self._has_begun(number):
            # From the clock, so that it is higher than any of a sidecar that ran before us.
            reading_id = time.time_ns() // 1000
            after = self._bookmarks.last_read(number)
            watcher = self._watch(number, after)
            self._reader = BatchReader(
                self._options, number, watcher, reading_id, after=after, echo=self._echo
            )
            self._uploader.begin(number, reading_id, is_resumed=after is not None)
        return self._reader

    def _read_again(self, number: int, reading_id: int, after: Batch | None) -> BatchReader:
        return BatchReader(
            self._options,
            number,
            self._watch(number, after),
            reading_id,
            after=after,
            newest_cursor=lambda: self._bookmarks.newest_cursor(number),
        )

    def _has_begun(self, number: int) -> bool:
        run_folder = self._options.run_folder
        return has_begun(run_folder, number) if run_folder else number == 1

    def _watch(self, number: int, after: Batch | None) -> AttemptWatcher:
        if not self._options.run_folder:
            return PodLifetime(self._is_stopping)
        offset = min(after.log_offset, after.cursor.line_offset) if after else 0
        return LaunchedAttempt(self._options.run_folder, number, offset)

    def _echo(self, output: bytes) -> None:
        if not self._echo_stream:
            return
        try:
            self._echo_stream.write(output)
            self._echo_stream.flush()
        except (OSError, ValueError) as error:
            _log.warning("The trainer's output is no longer echoed: %s", error)
            self._echo_stream = None

    def _attempts(self) -> list[Attempt]:
        return [*self._closed, self._reader.attempt] if self._reader else self._closed

    def _write_summary(self) -> None:
        attempts = [attempt.SerializeToString() for attempt in self._attempts()]
        if attempts == self._summarised:
            return
        summary = encode_summary(self._attempts(), by_importance=self._options.metrics)
        try:
            # In place, not by renaming: the kubelet mounts this one file.
            self._options.termination_message.write_text(summary)
            self._summarised = attempts
        except OSError as error:
            self._summarised = None
            _log.warning("Could not write the termination message: %s", error)
