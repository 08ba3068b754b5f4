"""The local API server: versions, conflicts, a status subresource, watches and garbage collection.

Several processes may share the file. Each row keeps the version of its last change, and a deleted
row stays as a tombstone, so a watch is a query for higher versions.
"""

import asyncio
import json
import sqlite3
import time
import uuid
from collections import defaultdict
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from datetime import UTC, datetime
from itertools import starmap
from pathlib import Path
from typing import Any

from katib_api.jobs.registry import BUILT_IN_KINDS
from katib_api.kube.interface import (
    EVERYTHING,
    Change,
    ClusterError,
    Conflict,
    Expired,
    Key,
    Listing,
    LogTail,
    NotFound,
    Refused,
    Selector,
)
from katib_api.kube.objects import labels_of, owner_uid, timestamp, uid_of, version_of
from katib_api.models.job_fields import value_at
from katib_api.models.kinds import EVENT, POD, Kind, Object
from katib_controller.local.folders import container_log, read_tail
from katib_controller.local.integrity import FORMAT, OBJECTS, CorruptDatabase, explain, sqlite_uri
from katib_controller.local.journal import Journal, Row

_SCHEMA = (
    """CREATE TABLE objects (
        kind TEXT, namespace TEXT, name TEXT,
        uid TEXT NOT NULL, owner TEXT, root TEXT NOT NULL,
        version INTEGER NOT NULL, deleted INTEGER NOT NULL, body TEXT NOT NULL,
        PRIMARY KEY (kind, namespace, name))""",
    "CREATE INDEX objects_by_version ON objects (kind, version)",
    "CREATE INDEX objects_by_uid ON objects (uid)",
    "CREATE INDEX objects_by_owner ON objects (owner)",
    "CREATE TABLE versions (latest INTEGER NOT NULL, compacted INTEGER NOT NULL)",
    "INSERT INTO versions VALUES (1, 0)",
    f"PRAGMA user_version = {FORMAT}",
)
_ROW = "kind, root, version, deleted, body"
# Another process's write wakes nobody here, so watches also poll this often.
_POLL_SECONDS = 0.5
_BUSY_SECONDS = 30
# A checkpoint waits for the disk twice. By default there would be one for every dozen trials.
_PAGES_PER_CHECKPOINT = 4000
_encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


class LocalCluster:
    def __init__(self, folder: Path, *, is_exclusive: bool = False) -> None:
        """Open the store. If `is_exclusive`, it locks others out, and can read on a full disk."""
        self.folder = folder
        # Set by a node in this process, which may know more of its pods than it has written.
        self.before_listing_pods: Callable[[Selector], Awaitable[None]] | None = None
        self._path = folder / OBJECTS
        self._root: str | None = None
        # By the kind's name: what wakes each watch, and its selector.
        self._watches: defaultdict[str, dict[asyncio.Event, Selector]] = defaultdict(dict)
        self._journal = Journal()
        self._uncommitted: list[Row] = []
        self._failure: ClusterError | None = None
        self._has_failed = asyncio.Event()
        with self._errors():
            self._db = sqlite3.connect(
                sqlite_uri(self._path), uri=True, isolation_level=None, timeout=_BUSY_SECONDS
            )
            try:
                if is_exclusive:
                    self._db.execute("PRAGMA locking_mode = EXCLUSIVE")
                self._prepare()
            except BaseException:
                self._db.close()
                raise

    def close(self) -> None:
        self._db.close()

    def confine_to(self, root: Object) -> None:
        """List and watch only this object and what it owns, so that other runs stay as they are."""
        self._root = uid_of(root)

    async def guard(self) -> None:
        """Wait for the database to fail, and raise that error. Other callers would retry it."""
        await self._has_failed.wait()
        assert self._failure
        raise self._failure

    def one_commit(self) -> AbstractContextManager[None]:
        """Store all the writes in the block, or none. No other task may run meanwhile."""
        return self._transaction()

    def compact(self) -> None:
        with self._transaction():
            self._db.execute("DELETE FROM objects WHERE deleted")
            self._db.execute("UPDATE versions SET compacted = latest")
        self._journal = Journal()

    async def discover(self, api_version: str, kind_name: str) -> Kind:
        for kind in BUILT_IN_KINDS:
            if (kind.api_version, kind.name) == (api_version, kind_name):
                return kind
        raise NotFound(f"nothing runs a {kind_name} on this machine")

    async def get(self, kind: Kind, key: Key) -> Object | None:
        with self._errors():
            found = self._find(kind, key)
            return found.object if found else None

    async def list(self, kind: Kind, selector: Selector = EVERYTHING) -> Listing:
        if kind == POD and self.before_listing_pods:
            await self.before_listing_pods(selector)
        with self._transaction("DEFERRED"):
            (version,) = self._db.execute("SELECT latest FROM versions").fetchone()
            changes = self._changes(kind, selector, self._rows(kind, selector, after=0))
            return Listing([c.object for c in changes if c.type == "updated"], version)

    async def watch(self, kind: Kind, selector: Selector, version: int) -> AsyncGenerator[Change]:
        woken, poll_is_due = asyncio.Event(), True

        def schedule_poll() -> None:
            nonlocal poll_is_due
            poll_is_due = True
            woken.set()

        self._watches[kind.name][woken] = selector
        try:
            while True:
                woken.clear()
                rows = self._journal.after(version)
                if poll_is_due:
                    asyncio.get_running_loop().call_later(_POLL_SECONDS, schedule_poll)
                if poll_is_due or rows is None:
                    poll_is_due = False
                    changes, version = self._read_changes(kind, selector, version)
                else:
                    changes = self._changes(kind, selector, rows)
                    version = rows[-1].version if rows else version
                for change in changes:
                    yield change
                await woken.wait()
        finally:
            del self._watches[kind.name][woken]

    async def create(self, kind: Kind, obj: Object) -> Object:
        key, uid = Key.of(obj), str(uuid.uuid4())
        new = {name: part for name, part in obj.items() if name != "status"}
        now = timestamp(datetime.now(UTC))
        new["metadata"] = {**obj["metadata"], "uid": uid, "generation": 1, "creationTimestamp": now}
        # Events have no time to live here; they go with what they are about.
        owner = obj["involvedObject"]["uid"] if kind == EVENT else owner_uid(obj)
        with self._transaction():
            if self._find(kind, key):
                raise Conflict(f'{kind.plural} "{key.name}" already exists')
            query = "SELECT root FROM objects WHERE uid = ? AND NOT deleted"
            (root,) = self._db.execute(query, (owner,)).fetchone() or (None,)
            is_orphan = owner is not None and root is None
            root = root or (is_orphan and self._root) or uid
            row = self._stamp(kind.name, root, new, deleted=is_orphan)
            self._db.execute(
                "INSERT OR REPLACE INTO objects VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
                (kind.name, *key, uid, owner, root, row.version, is_orphan, row.body),
            )
        return row.object

    async def update(self, kind: Kind, obj: Object) -> Object:
        with self._transaction():
            root, current = self._current(kind, obj)
            has_new_spec = obj.get("spec") != current.get("spec")
            generation = current["metadata"]["generation"] + has_new_spec
            kept = {key: current["metadata"][key] for key in ("uid", "creationTimestamp")}
            new = {key: value for key, value in obj.items() if key != "status"}
            new["metadata"] = {**obj["metadata"], **kept, "generation": generation}
            if "status" in current:
                new["status"] = current["status"]
            return self._replace(kind, root, current, new)

    async def update_status(self, kind: Kind, obj: Object) -> Object:
        with self._transaction():
            root, current = self._current(kind, obj)
            new = {**current, "metadata": dict(current["metadata"]), "status": obj["status"]}
            return self._replace(kind, root, current, new)

    async def delete(self, kind: Kind, obj: Object, *, force: bool = False) -> None:
        with self._transaction():
            descendants = self._db.execute(
                f"""WITH RECURSIVE family (uid) AS (
                    SELECT ?
                    UNION SELECT objects.uid FROM objects JOIN family ON owner = family.uid)
                SELECT {_ROW} FROM objects WHERE uid IN family AND NOT deleted""",
                (uid_of(obj),),
            ).fetchall()
            for last in map(self._journal.shared, starmap(Row, descendants)):
                tombstone = Row(last.kind_name, last.root, self._next_version(), True, last.body)
                tombstone.object = last.object
                self._db.execute(
                    "UPDATE objects SET version = ?, deleted = 1 WHERE uid = ?",
                    (tombstone.version, uid_of(last.object)),
                )
                self._uncommitted.append(tombstone)

    async def read_log(self, pod: Key, container: str) -> LogTail | None:
        found = await self.get(POD, pod)
        return read_tail(container_log(self.folder, found, container)) if found else None

    def follow_log(self, pod: Key, container: str, since: datetime | None) -> AsyncGenerator[bytes]:
        raise Refused("on this machine every trainer is read by a collector")

    def _prepare(self) -> None:
        if self._format() > FORMAT:
            raise ClusterError(f"{self._path} is from a newer pykatib. Upgrade pykatib to open it")
        self._db.execute("PRAGMA synchronous = NORMAL")
        self._db.execute(f"PRAGMA wal_autocheckpoint = {_PAGES_PER_CHECKPOINT}")
        if not self._format():
            self._use_write_ahead_log()
            with self._transaction():
                for statement in () if self._format() else _SCHEMA:
                    self._db.execute(statement)

    def _use_write_ahead_log(self) -> None:
        deadline = time.monotonic() + _BUSY_SECONDS
        while True:
            try:
                self._db.execute("PRAGMA journal_mode = WAL")
                return
            except sqlite3.OperationalError as error:
                # SQLite does not wait by itself when two processes make this switch at once.
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    raise
                time.sleep(0.01)

    def _format(self) -> int:
        return int(self._db.execute("PRAGMA user_version").fetchone()[0])

    def _find(self, kind: Kind, key: Key) -> Row | None:
        found = self._db.execute(
            f"SELECT {_ROW} FROM objects WHERE (kind, namespace, name) = (?, ?, ?) AND NOT deleted",
            (kind.name, *key),
        ).fetchone()
        return Row(*found) if found else None

    def _current(self, kind: Kind, obj: Object) -> tuple[str, Object]:
        """Return the root's UID and the stored object. Raises Conflict if `obj` is out of date."""
        current = self._find(kind, key := Key.of(obj))
        if current is None:
            raise NotFound(f'{kind.plural} "{key.name}" not found')
        if current.version != version_of(obj):
            raise Conflict(f'{kind.plural} "{key.name}" has been modified')
        return current.root, current.object

    def _rows(self, kind: Kind, selector: Selector, after: int) -> Iterator[Row]:
        found = self._db.execute(
            f"""SELECT {_ROW} FROM objects
            WHERE kind = ? AND version > ? AND root = coalesce(?, root) ORDER BY version""",
            (kind.name, after, selector.run or self._root),
        )
        return starmap(Row, found)

    def _read_changes(
        self, kind: Kind, selector: Selector, after: int
    ) -> tuple[Sequence[Change], int]:
        """Return the changes after a version, and the version that they lead up to."""
        with self._transaction("DEFERRED"):
            query = "SELECT latest, compacted FROM versions"
            latest, compacted = self._db.execute(query).fetchone()
            if after < compacted:
                raise Expired(f"version {after} is no longer kept")
            rows = map(self._journal.shared, self._rows(kind, selector, after))
            return self._changes(kind, selector, rows), latest

    def _changes(self, kind: Kind, selector: Selector, rows: Iterable[Row]) -> Sequence[Change]:
        changes = []
        for row in rows:
            if row.kind_name != kind.name or (selector.run or self._root) not in (None, row.root):
                continue
            if selector.namespace in (None, row.object["metadata"]["namespace"]):
                # To a watcher, an object that stops matching is gone.
                is_gone = row.deleted or not matches(row.object, selector)
                changes.append(Change("deleted" if is_gone else "updated", row.object, row.version))
        return changes

    def _replace(self, kind: Kind, root: str, current: Object, new: Object) -> Object:
        if new == current:
            return current
        row = self._stamp(kind.name, root, new, deleted=False)
        row.replaced = current
        self._db.execute(
            "UPDATE objects SET version = ?, body = ? WHERE uid = ?",
            (row.version, row.body, uid_of(new)),
        )
        return row.object

    def _stamp(self, kind_name: str, root: str, obj: Object, *, deleted: bool) -> Row:
        """Give `obj` the next version, and have the watches told once it is committed."""
        version = self._next_version()
        obj["metadata"]["resourceVersion"] = str(version)
        self._uncommitted.append(row := Row(kind_name, root, version, deleted, _encode(obj)))
        return row

    def _next_version(self) -> int:
        self._db.execute("UPDATE versions SET latest = latest + 1")
        return int(self._db.execute("SELECT latest FROM versions").fetchone()[0])

    def _wake_watches(self, row: Row) -> None:
        for woken, selector in self._watches[row.kind_name].items():
            if matches(row.object, selector) or (row.replaced and matches(row.replaced, selector)):
                woken.set()

    @contextmanager
    def _transaction(self, mode: str = "IMMEDIATE") -> Iterator[None]:
        if self._db.in_transaction:
            yield
            return
        self._uncommitted.clear()
        with self._errors(), self._db:
            self._db.execute(f"BEGIN {mode}")
            yield
        self._journal.extend(self._uncommitted)
        for row in self._uncommitted:
            self._wake_watches(row)

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except json.JSONDecodeError as error:
            corrupt = CorruptDatabase(self._path, "an object in it cannot be read")
            raise self._fail(corrupt) from error
        except sqlite3.Error as error:
            failure = explain(self._path, error)
            is_busy = getattr(error, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_BUSY
            raise failure if is_busy else self._fail(failure) from error

    def _fail(self, failure: ClusterError) -> ClusterError:
        self._failure = self._failure or failure
        self._has_failed.set()
        return failure


def matches(obj: Object, selector: Selector) -> bool:
    if not (selector.labels or selector.fields):
        return True
    labels = labels_of(obj)
    fields: dict[str, Any] = {path: value_at(obj, *path.split(".")) for path in selector.fields}
    return fields == selector.fields and all(
        name in labels and value in (None, labels[name]) for name, value in selector.labels.items()
    )
