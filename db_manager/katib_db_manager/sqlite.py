"""What SQLite needs in order to be durable and to be shared by threads and processes."""

import os
import sqlite3
import threading
import time
from pathlib import Path

import sqlalchemy as sa

from katib_db_manager.errors import DatabaseError

# SQLite has one writer. A process's threads queue here, because its own waiting is unfair polling.
WRITE_LOCK = threading.Lock()

_BUSY_SECONDS = 60
# A check reads every page. Damage in a larger file is reported when a query meets it.
_LARGEST_CHECKED_BYTES = 64 * 2**20
_RESTORE = "It was left as it is. Restore it from a backup, or move it away to start afresh."
_PERMIT = "Give this user write access to the file and its folder, or choose another place."
_FIXES = {
    sqlite3.SQLITE_CORRUPT: f"The file is damaged. {_RESTORE}",
    sqlite3.SQLITE_NOTADB: f"The file is damaged. {_RESTORE}",
    sqlite3.SQLITE_CANTOPEN: _PERMIT,
    sqlite3.SQLITE_READONLY: _PERMIT,
    sqlite3.SQLITE_FULL: "Free some space on its disk.",
    sqlite3.SQLITE_IOERR: "Check that its disk works and has space.",
    sqlite3.SQLITE_BUSY: "Resume or end the other program that is writing to it.",
}


def create_engine(url: sa.URL) -> sa.Engine:
    _prepare_folder(_path(url))
    engine = sa.create_engine(
        url,
        # With no isolation level the driver starts no transaction; `begin` does.
        connect_args={"timeout": _BUSY_SECONDS, "isolation_level": None},
        max_overflow=-1,
    )
    sa.event.listen(engine, "connect", _configure)
    return engine


def begin(connection: sa.Connection, *, to_write: bool) -> None:
    # A transaction that takes the write lock late fails at once if another has it.
    connection.exec_driver_sql("BEGIN IMMEDIATE" if to_write else "BEGIN")


def check_for_damage(connection: sa.Connection) -> None:
    path = _path(connection.engine.url)
    if path.stat().st_size > _LARGEST_CHECKED_BYTES:
        return
    if connection.exec_driver_sql("PRAGMA quick_check(1)").scalar() != "ok":
        raise DatabaseError(f"Cannot use the database {path}: the file is damaged. {_RESTORE}")


def use_write_ahead_log(engine: sa.Engine) -> None:
    """Switch the file to WAL mode for good, so that readers run beside a writer."""
    deadline = time.monotonic() + _BUSY_SECONDS
    while True:
        try:
            with engine.connect() as connection:
                connection.exec_driver_sql("PRAGMA journal_mode = WAL").close()
            return
        except sa.exc.OperationalError as error:
            # SQLite does not wait by itself when two processes make this switch at once.
            if _code(error.orig) != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)


def fix_for(error: BaseException) -> str:
    return _FIXES.get(_code(error), "Check the file and its disk.")


def _code(error: BaseException | None) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def _path(url: sa.URL) -> Path:
    forms = "Write sqlite:///relative/path.db or sqlite:////absolute/path.db."
    if not url.database or url.database == ":memory:" or url.host:
        raise DatabaseError(f"The SQLite URL names no file. {forms}")
    if url.database.startswith("file:") and "uri" in url.query:
        raise DatabaseError(f"SQLite's own file: URIs are not supported. {forms}")
    return Path(url.database)


def _prepare_folder(path: Path) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise DatabaseError(
            f"Cannot make the database's folder {path.parent}: {error.strerror}. "
            "Choose a folder that this user can write to."
        ) from error
    # SQLite would open it read-only, and fail only when the first result arrives.
    for needed in (path.parent, path):
        if os.access(needed, os.F_OK) and not os.access(needed, os.W_OK):
            raise DatabaseError(f"Cannot use the database: {needed} is not writable. {_PERMIT}")


def _configure(connection: sqlite3.Connection, _record: object) -> None:
    # Each commit reaches the disk before it returns: a pod may be deleted once we have replied.
    connection.execute("PRAGMA synchronous = FULL")
    connection.execute("PRAGMA foreign_keys = ON")
    # Some builds overwrite every freed page, which takes as much room again in the journal.
    connection.execute("PRAGMA secure_delete = FAST")
