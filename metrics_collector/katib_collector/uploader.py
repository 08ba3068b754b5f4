"""Uploads batches to the DB manager, in a thread that is held only while there are some.

Reading never waits for delivery, because the termination message must be up to date however slow
the database is. So the queue between the two is bounded, and the files are the buffer behind it.
When it overflows, the uploader reads on by itself from its last batch, at the database's pace, and
a submitted batch only tells it that there is more. If there are no bookmarks, or the DB manager has
lost earlier batches, it reads the attempt again from the start.
"""

import logging
import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future
from dataclasses import dataclass, field

from katib_collector.batch_reader import BatchReader
from katib_collector.bookmarks import Batch, Bookmarks
from katib_collector.connection import Connection, Outcome
from katib_collector.sender import Sender

_QUEUE_BYTES = 6 * 1024 * 1024

_log = logging.getLogger(__name__)


@dataclass
class _Backlog:
    """What the DB manager still lacks of one attempt."""

    number: int
    reading_id: int
    sender: Sender
    # Serialized, which is a third of the size.
    queue: deque[bytes] = field(default_factory=deque)
    last_sent: Batch | None = None
    # From then on, the uploader reads the attempt's files itself.
    is_queue_dropped: bool = False
    own_reader: BatchReader | None = None
    has_unread: bool = False
    closed: bool = False


class Uploader:
    """Uploads a pod's batches. `read_again(number, reading_id, after)` opens another reader."""

    def __init__(
        self,
        connection: Connection,
        bookmarks: Bookmarks,
        read_again: Callable[[int, int, Batch | None], BatchReader],
        threads: Executor,
    ) -> None:
        self._connection = connection
        self._bookmarks = bookmarks
        self._read_again = read_again
        self._threads = threads

        # Guards everything below.
        self._changed = threading.Condition()
        self._backlogs: dict[int, _Backlog] = {}
        self._queued_bytes = 0
        # The one upload that is under way, or waits for a thread.
        self._upload: Future[None] | None = None
        self._is_shut_down = False
        self._crash: Exception | None = None

    def begin(self, number: int, reading_id: int, *, is_resumed: bool) -> None:
        """Register an attempt. If it `is_resumed`, uploading goes on from the last batch sent."""
        backlog = _Backlog(
            number, reading_id, Sender(self._connection), is_queue_dropped=is_resumed
        )
        if is_resumed:
            backlog.last_sent = self._bookmarks.last_sent(number)
        with self._changed:
            self._backlogs[number] = backlog

    def submit(self, batch: Batch) -> None:
        """Queue a batch. This never blocks."""
        with self._changed:
            backlog = self._backlogs[batch.request.attempt.ref.number]
            backlog.closed = batch.request.attempt.closed
            if backlog.is_queue_dropped or self._queued_bytes >= _QUEUE_BYTES:
                self._drop_queue(backlog)
            else:
                backlog.queue.append(batch.encode())
                self._queued_bytes += len(backlog.queue[-1])
            self._schedule()

    def raise_if_crashed(self) -> None:
        if self._crash:
            raise self._crash

    def shut_down(self, seconds: float) -> set[int]:
        """Upload for at most `seconds` more, and return the attempts that were not all stored."""
        with self._changed:
            if not self._changed.wait_for(self._is_done, max(seconds, 0)):
                _log.warning("Gave up on the DB manager. The termination message has the result.")
            self._is_shut_down = True
            self._connection.cancel()
            if self._upload and not self._upload.cancel():
                self._changed.wait_for(lambda: self._upload is None)
        self._connection.close()
        return {n for n, backlog in self._backlogs.items() if backlog.queue or backlog.has_unread}

    def _is_done(self) -> bool:
        return bool(self._crash) or not (self._upload or self._oldest_backlog())

    def _oldest_backlog(self) -> _Backlog | None:
        return next((b for b in self._backlogs.values() if b.queue or b.has_unread), None)

    def _drop_queue(self, backlog: _Backlog) -> None:
        self._queued_bytes -= sum(map(len, backlog.queue))
        backlog.queue.clear()
        backlog.is_queue_dropped = backlog.has_unread = True

    def _schedule(self) -> None:
        """Ask for a thread for one batch at a time, so that uploaders share threads fairly."""
        if not (self._upload or self._is_shut_down or self._crash) and self._oldest_backlog():
            try:
                self._upload = self._threads.submit(self._run)
            except RuntimeError as error:  # No thread can be started.
                self._crash = error

    def _run(self) -> None:
        try:
            self._upload_next()
        except Exception as error:
            self._crash = error
        with self._changed:
            self._upload = None
            self._schedule()
            self._changed.notify_all()

    def _upload_next(self) -> None:
        with self._changed:
            backlog = self._oldest_backlog()
            if self._is_shut_down or self._crash or not backlog:
                return
            queued = backlog.queue.popleft() if backlog.queue else b""
            self._queued_bytes -= len(queued)
            backlog.has_unread = False

        batches = [Batch.decode(queued)] if queued else self._read_from_files(backlog)
        delivered = all(self._send(backlog, batch) for batch in batches)

        with self._changed:
            if not delivered:
                self._drop_queue(backlog)
                backlog.own_reader = backlog.last_sent = None
            elif backlog.closed and not (backlog.queue or backlog.has_unread):
                del self._backlogs[backlog.number]

    def _read_from_files(self, backlog: _Backlog) -> Iterator[Batch]:
        if not backlog.own_reader:
            if last := backlog.last_sent:
                yield last  # It may not have arrived, and a repeat is ignored.
            else:
                backlog.reading_id += 1
            reading_id = last.request.reading if last else backlog.reading_id
            backlog.own_reader = self._read_again(backlog.number, reading_id, last)
        yield from backlog.own_reader.read_batches(flush=True)

    def _send(self, backlog: _Backlog, batch: Batch) -> bool:
        self._bookmarks.record_sending(batch)
        if backlog.sender.send(batch.request) is not Outcome.STORED:
            return False
        self._bookmarks.record_stored(batch)
        if self._bookmarks.is_enabled:
            backlog.last_sent = batch.without_contents()
        return True
