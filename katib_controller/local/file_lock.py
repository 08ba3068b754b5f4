"""Locks between the processes and threads of one machine, which the kernel frees after a kill.

`flock` belongs to an open file. So two threads exclude each other, and a child process that is
given the descriptor keeps the lock for as long as it lives.
"""

import fcntl
import os
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, Self
from weakref import WeakSet

_files: WeakSet[BinaryIO] = WeakSet()


class FileLock:
    """An exclusive lock, whose file is deleted when it is released."""

    def __init__(self, path: Path, file: BinaryIO) -> None:
        self.path = path
        self._file = file
        _files.add(file)

    @classmethod
    def try_acquire(cls, path: Path) -> Self | None:
        """Take the lock, or return None if it is held or being looked at. Raises OSError."""
        while True:
            lock = cls(path, path.open("a+b", buffering=0))
            is_free = try_flock(lock._file, fcntl.LOCK_EX)
            # The last holder may have deleted the file between our opening and locking it.
            if is_free and lock.is_in_place():
                return lock
            lock._file.close()
            if not is_free:
                return None

    def fileno(self) -> int:
        return self._file.fileno()

    def is_in_place(self) -> bool:
        """Return whether the path still leads to the locked file."""
        try:
            return os.path.samestat(os.fstat(self.fileno()), self.path.stat())
        except (FileNotFoundError, NotADirectoryError):
            return False

    def close(self) -> None:
        with suppress(OSError):
            if not self._file.closed and self.is_in_place():
                self.path.unlink()
        self._file.close()


def is_locked(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return not try_flock(file, fcntl.LOCK_SH)
    except OSError:
        return False


def try_flock(file: BinaryIO, mode: int) -> bool:
    try:
        fcntl.flock(file, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _close_in_forked_child() -> None:
    """Keep a user's forked workers from holding a lock after its owner has been killed."""
    for file in list(_files):
        file.close()


os.register_at_fork(after_in_child=_close_in_forked_child)
