"""Tells which files a trainer has finished writing, and whether it is in the midst of a checkpoint.

A checkpoint is often several files, so a save waits while any file is being written that began
with the latest changes. One that began well before them is a log, and holds nothing up.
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
_TOGETHER_SECONDS = 2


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


class Writes:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._files: dict[str, File] = {}
        # For each busy name, when it was first and last seen to change.
        self._busy: dict[str, tuple[float, float]] = {}
        # The latest start of a change that has ended.
        self._latest_start = float("-inf")

    def scan(self, now: float, cut_off: Collection[str] = ()) -> Scan:
        """Look at the folder. `cut_off` names files whose writer was killed while it had them."""
        unreadable: list[str] = []
        files = {file.name: file for file in list_files(self._folder, unreadable.append)}
        changed = {name for name, _ in files.items() ^ self._files.items()}
        self._files = files
        for name in changed:
            self._busy[name] = self._busy.get(name, (now,))[0], now
        unfinished = set(files.keys() & cut_off)
        for name, (start, last) in list(self._busy.items()):
            if name in files and self._may_be_open(files[name], now - last):
                unfinished.add(name)
            if name not in changed and name not in unfinished:
                del self._busy[name]
                self._latest_start = max(self._latest_start, start)
        in_checkpoint = (
            name
            for name, (start, last) in self._busy.items()
            if start >= self._latest_start - _TOGETHER_SECONDS
            and (now - last < STALL_SECONDS or name in cut_off)
        )
        busy = frozenset(self._busy.keys() | unfinished)
        return Scan(files, frozenset(unfinished), busy, frozenset(in_checkpoint), unreadable)

    def _may_be_open(self, file: File, idle_seconds: float) -> bool:
        if file.link is not None:
            return False
        is_open = is_open_for_writing(self._folder / file.name)
        return idle_seconds < STALL_SECONDS if is_open is None else is_open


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
