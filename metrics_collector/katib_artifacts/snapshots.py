"""Lays out a trial's folder in S3, so that a reader sees each save whole or not at all.

Below the trial's path:

    files/RUN-POD/TIME-NAME  a file, as that pod uploaded it. It is never overwritten.
    index/RUN-POD.json       the folder as that pod last saved it: a record for each name

A save uploads files, then writes the index, and only then deletes what that has replaced. Each pod
has its own index, so replicas need no lock. The folder is the union of the indexes of the last run,
and of two records for one name the higher version counts.
"""

import io
import json
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from katib_api.files.listing import File
from katib_artifacts.bucket import Bucket, Gone, StoreError

FILES, INDEXES = "files/", "index/"
_FORMAT = 1


class Record(NamedTuple):
    # Counts the saves of this name, and then names the writer, to break a tie.
    version: tuple[int, str]
    # None once it is deleted.
    file: File | None
    # None for a link.
    key: str | None = None
    # The number of the user whose file it was.
    owner: int = 0
    # Its writer was cut off. It can be fetched, but no trainer is given it.
    is_partial: bool = False


class Snapshot(NamedTuple):
    # -1 if nothing has been saved.
    run: int
    records: dict[str, Record]


def writer_name(run: int, pod_uid: str) -> str:
    return f"{run}-{pod_uid}"


def run_of(key: str) -> int:
    """Return the run whose pod wrote a file or an index."""
    return int(key.split("/")[1].partition("-")[0])


class Snapshots:
    def __init__(self, bucket: Bucket) -> None:
        self.bucket = bucket
        # By the index's key and ETag.
        self._indexes: dict[tuple[str, str], dict[str, Record]] = {}
        self._listed: dict[str, Record] = {}

    def latest(self) -> Snapshot:
        keys = self.bucket.keys(INDEXES)
        run = max(map(run_of, keys), default=-1)
        listed = [item for item in keys.items() if run_of(item[0]) == run]
        self._indexes = {item: self._indexes.get(item) or self._read(item[0]) for item in listed}
        merged: dict[str, Record] = {}
        for records in self._indexes.values():
            for name, record in records.items():
                merged[name] = max(merged.get(name, record), record, key=lambda one: one.version)
        return Snapshot(run, merged)

    def write(self, writer: str, records: Mapping[str, Record]) -> None:
        listed = {name: _as_json(record) for name, record in records.items()}
        content = json.dumps({"format": _FORMAT, "files": listed}).encode()
        self.bucket.write(f"{INDEXES}{writer}.json", io.BytesIO(content), len(content))

    def files(self) -> list[File]:
        self._listed = self.latest().records
        return sorted(record.file for record in self._listed.values() if record.file)

    def read(self, name: str) -> Iterator[bytes]:
        """Read a file as it was when `files` last listed it, or raise Gone."""
        record = self._listed.get(name)
        if record is None or record.key is None:
            raise Gone(f"There is no file {name!r}.")
        return self.bucket.read(record.key)

    def delete(self) -> None:
        # The indexes first, so that nobody is promised a file that is gone.
        for key in sorted(self.bucket.keys(), key=lambda key: not key.startswith(INDEXES)):
            self.bucket.delete(key)

    def _read(self, key: str) -> dict[str, Record]:
        try:
            index = json.loads(b"".join(self.bucket.read(key)))
            if index["format"] != _FORMAT:
                raise ValueError(f"its format is {index['format']!r:.20}")
            return {name: _from_json(name, record) for name, record in index["files"].items()}
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise StoreError(
                f"The trial's {key} in the store cannot be read: {error}. Put it back as it was, "
                "or delete it."
            ) from error


def _as_json(record: Record) -> dict[str, object]:
    fields: dict[str, object] = {"version": record.version}
    if file := record.file:
        fields |= {"size": file.size, "modifiedNanos": file.modified_ns, "key": record.key}
        fields |= {"executable": file.is_executable, "link": file.link}
        fields |= {"owner": record.owner, "partial": record.is_partial}
    return fields


def _from_json(name: str, fields: dict[str, object]) -> Record:
    match fields:
        case {
            "version": [int(count), str(writer)],
            "size": int(size),
            "modifiedNanos": int(modified),
            "key": str() | None as key,
            "executable": bool(is_executable),
            "link": str() | None as link,
            "owner": int(owner),
            "partial": bool(is_partial),
        }:
            file = File(name, size, modified, is_executable, link)
            return Record((count, writer), file, key, owner, is_partial)
        case {"version": [int(count), str(writer)]} if len(fields) == 1:
            return Record((count, writer), None)
    raise ValueError(f"the record of {name!r} is damaged")
