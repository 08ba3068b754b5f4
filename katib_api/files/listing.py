"""Lists a folder of a trial's files, and places their names under another folder."""

import os
import stat
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple


class File(NamedTuple):
    """A regular file or a symbolic link."""

    # Relative, with slashes.
    name: str
    size: int
    modified_ns: int
    is_executable: bool = False
    # Where it points, if it is a link.
    link: str | None = None

    @classmethod
    def of(cls, name: str, status: os.stat_result, link: str | None = None) -> "File":
        return cls(name, status.st_size, status.st_mtime_ns, bool(status.st_mode & 0o100), link)


class UnsafeName(ValueError):
    """A stored name would lead outside its folder."""


def list_files(
    folder: Path, on_denied: Callable[[str], object] | None = None, prefix: str = ""
) -> Iterator[File]:
    """Yield the files below a folder by name, following no link. A trainer may be changing them.

    `on_denied` gets the name of each folder that may not be read, in place of a PermissionError.
    """
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except (FileNotFoundError, NotADirectoryError):
        return
    except PermissionError:
        if on_denied is None:
            raise
        on_denied(prefix)
        return
    for entry in entries:
        with suppress(FileNotFoundError):
            name, status = prefix + entry.name, entry.stat(follow_symlinks=False)
            if stat.S_ISDIR(status.st_mode):
                yield from list_files(Path(entry), on_denied, f"{name}/")
            elif stat.S_ISLNK(status.st_mode):
                yield File.of(name, status, os.readlink(entry))  # noqa: PTH115 - Path edits it.
            elif stat.S_ISREG(status.st_mode):
                yield File.of(name, status)


def path_inside(folder: Path, name: str) -> Path:
    """Return the path of a stored name under `folder`, or raise UnsafeName.

    The path itself may be a link, so replace it or open it without following.
    """
    path = folder / name
    if "\0" in name or {"", ".", ".."} & set(name.split("/")):
        raise UnsafeName(f"{name!r} is not the name of a file in a folder")
    if not Path(os.path.realpath(path.parent)).is_relative_to(os.path.realpath(folder)):
        raise UnsafeName(f"{name!r} leads through a link to outside the folder")
    return path
