"""Passes a root that its trial has left untouched on to a later trial. Linux only.

A root has a link for every neighbour of every folder above the project. To make and delete them
takes longer than a short trial does.
"""

import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from itertools import count, zip_longest
from pathlib import Path

_Entry = tuple[object, ...]


class SpareRoots:
    """The spare roots of one run. Several threads may call it, each with a root of its own."""

    def __init__(self, folder: Path) -> None:
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        self._names = map(folder.joinpath, map(str, count()))
        self._spare: list[tuple[Path, list[_Entry]]] = []
        self._as_built: dict[Path, list[_Entry]] = {}
        self._earlier_processes = _processes()

    def note_built(self, root: Path) -> None:
        """Record the contents of a root that holds nothing of its trial's yet."""
        self._as_built[root] = list(_entries(str(root)))

    def move_to(self, root: Path) -> bool:
        """Rename a spare root to `root`. Return False if there is none."""
        try:
            spare, entries = self._spare.pop()
            spare.rename(root)
        except (IndexError, OSError):
            return False
        self._as_built[root] = entries
        return True

    def keep_if_untouched(self, root: Path) -> bool:
        """Take `root` away if it is as it was built and nothing runs in it. Return whether so."""
        built = self._as_built.pop(root, None)
        try:
            if built is None or self._may_be_in_use(root):
                return False
            if any(a != b for a, b in zip_longest(built, _entries(str(root)))):
                return False
            self._spare.append((root.rename(next(self._names)), built))
        except OSError:
            return False
        return True

    def _may_be_in_use(self, root: Path) -> bool:
        """Look for a process that has outlived its trial, and would write into the next one's."""
        inside = f"{root}/"
        for pid in _processes() - self._earlier_processes:
            with suppress(OSError):  # It has ended, or is another user's.
                if f"{os.readlink(f'/proc/{pid}/cwd')}/".startswith(inside):
                    return True
        return not self._earlier_processes


def _processes() -> set[str]:
    """Return the ids of all processes, or none where there is no /proc."""
    try:
        return set(filter(str.isdigit, os.listdir("/proc")))
    except OSError:
        return set()


def _entries(folder: str) -> Iterator[_Entry]:
    """Yield what would change if anything below the folder were written, added or removed."""
    with os.scandir(folder) as listing:
        entries = list(listing)
    yield os.stat(folder).st_mode, len(entries)
    for entry in entries:
        if entry.is_symlink():
            yield entry.name, os.readlink(entry)
        elif entry.is_dir():
            yield (entry.name,)
            yield from _entries(entry.path)
        else:
            found = entry.stat()
            yield entry.name, found.st_mode, found.st_size, found.st_mtime_ns, found.st_ctime_ns
