"""Writes files so that a kill at any moment leaves the old content or the new.

A checkpoint is one archive, because a store may receive a folder's files at different times.
"""

from __future__ import annotations

import os
import pickle
import shutil
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

_STATE = "state.pickle"


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """Open a file that takes the place of `path` once it is whole."""
    partial = path.with_name(f"{path.name}.partial")
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def files_in(folder: Path, prefix: str = "") -> dict[str, Path]:
    """Return the files below a folder, by their relative names with `prefix` before them."""
    found = filter(Path.is_file, sorted(folder.rglob("*")))
    return {prefix + path.relative_to(folder).as_posix(): path for path in found}


def copy_files(source: Path, target: Path) -> None:
    for name, path in files_in(source).items():
        with path.open("rb") as original, replacing(target / name) as copy:
            shutil.copyfileobj(original, copy)


def write_checkpoint(path: Path, state: Any, files: Mapping[str, Path]) -> None:
    with replacing(path) as file, zipfile.ZipFile(file, "w", strict_timestamps=False) as archive:
        with archive.open(_STATE, "w", force_zip64=True) as member:
            pickle.dump(state, member)
        for name, source in files.items():
            archive.write(source, name)


def read_state(path: Path) -> Any:
    with zipfile.ZipFile(path) as archive, archive.open(_STATE) as member:
        return pickle.load(member)


def extract_files(path: Path, folder: Path) -> None:
    with zipfile.ZipFile(path) as archive:
        archive.extractall(folder, [name for name in archive.namelist() if name != _STATE])
