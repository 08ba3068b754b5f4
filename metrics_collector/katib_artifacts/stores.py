"""Lists, reads and deletes a trial's folder, on a claim or in S3."""

import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Protocol

from katib_api.files.listing import File, list_files, path_inside
from katib_artifacts.bucket import CHUNK_BYTES, Bucket
from katib_artifacts.snapshots import Snapshots


class StoredFolder(Protocol):
    """Its methods raise StoreError, OSError or UnsafeName, whose messages are for the user."""

    def files(self) -> list[File]: ...

    def read(self, name: str) -> Iterator[bytes]: ...

    def delete(self) -> None: ...


def stored_folder(store: str, path: str) -> StoredFolder:
    """Open the folder at `path` in a store, which is an s3:// URL or where a claim is mounted."""
    if store.startswith("s3://"):
        return Snapshots(Bucket(store, path))
    return _OnClaim(path_inside(Path(store), path))


class _OnClaim:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def files(self) -> list[File]:
        return list(list_files(self._folder))

    def read(self, name: str) -> Iterator[bytes]:
        descriptor = os.open(path_inside(self._folder, name), os.O_RDONLY | os.O_NOFOLLOW)
        with os.fdopen(descriptor, "rb") as file:
            while chunk := file.read(CHUNK_BYTES):
                yield chunk

    def delete(self) -> None:
        with suppress(FileNotFoundError):
            shutil.rmtree(self._folder)
