"""Tells which files a trainer has finished writing, and whether it is in the midst of a checkpoint.

A checkpoint is often several files, so a save waits while any of them is being written. A log holds
nothing up. It is known by growing slowly, or by having begun long before the latest changes.
"""

import fcntl
import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from katib_api.files.listing import File, list_files

# How long a writer may stall in the midst of a file, and still be taken to be at work on it.
STALL_SECONDS = 5
# Files that begin to change within this time belong together.
_TOGETHER_SECONDS = 60
_LOG_BYTES_PER_SECOND = 100_000


@dataclass(frozen=True)
class Scan:
    files: dict[str, File]
    # They may be half written.
    unfinished: frozenset[str]
    # Those, and the names that have changed or gone since the scan before.
    busy: frozenset[str]
    # The busy ones that seem to be part of a checkpoint.
    in_checkpoint: frozenset[str]
    # The folders that could not be read.
    unreadable: list[str]


@dataclass
class _Change:
    """When a file was seen to change: first, last, and last in a way that no log does."""

    start: float
    last: float
    last_stride: float


class Writes:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._files: dict[str, File] = {}
        self._scanned_at = float("-inf")
        self._busy: dict[str, _Change] = {}
        # The latest start of a change that has ended.
        self._latest_start = float("-inf")

    def scan(self, now: float, cut_off: Collection[str] = ()) -> Scan:
        """Look at the folder. `cut_off` names files whose writer was killed while it had them."""
        unreadable: list[str] = []
        files = {file.name: file for file in list_files(self._folder, unreadable.append)}
        changed = {name for name, _ in files.items() ^ self._files.items()}
        for name in changed:
            change = self._busy.setdefault(name, _Change(now, now, now))
            change.last = now
            if not _grows_slowly(self._files.get(name), files.get(name), now - self._scanned_at):
                change.last_stride = now
        unfinished = set(files.keys() & cut_off)
        for name, change in list(self._busy.items()):
            if name in cut_off and self._scanned_at - change.last_stride < STALL_SECONDS:
                change.last_stride = now  # It stays what it was when its writer died.
            if name in files and self._may_be_open(files[name], now - change.last):
                unfinished.add(name)
            if name not in changed and name not in unfinished:
                del self._busy[name]
                self._latest_start = max(self._latest_start, change.start)
        self._files, self._scanned_at = files, now
        in_checkpoint = (
            name
            for name, change in self._busy.items()
            if change.start >= self._latest_start - _TOGETHER_SECONDS
            and now - change.last_stride < STALL_SECONDS
        )
        busy = frozenset(self._busy.keys() | unfinished)
        return Scan(files, frozenset(unfinished), busy, frozenset(in_checkpoint), unreadable)

    def _may_be_open(self, file: File, idle_seconds: float) -> bool:
        if file.link is not None:
            return False
        is_open = is_open_for_writing(self._folder / file.name)
        return idle_seconds < STALL_SECONDS if is_open is None else is_open


def _grows_slowly(before: File | None, after: File | None, seconds: float) -> bool:
    growth = after.size - before.size if before and after else 0
    return 0 < growth < seconds * _LOG_BYTES_PER_SECOND


def is_open_for_writing(path: Path) -> bool | None:
    """Return whether any process is writing the file, or None if that cannot be told.

    Linux refuses a read lease on such a file, whichever container the writer is in. The caller
    must ignore SIGIO, which is sent if a writer comes while the lease is held.
    """
    try:
        with open_file(path) as descriptor, as_user(os.fstat(descriptor).st_uid):
            fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
    except BlockingIOError:
        return True
    except (OSError, AttributeError):
        return None
    return False


@contextmanager
def open_file(path: Path) -> Iterator[int]:
    """Open for reading, whatever the trainer may have put in the file's place meanwhile."""
    descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


@contextmanager
def as_user(user: int) -> Iterator[None]:
    """Act as a file's owner, if we may. We are root where the pod does not name its user."""
    own = os.geteuid()
    with suppress(OSError):
        os.seteuid(user)
    try:
        yield
    finally:
        os.seteuid(own)
