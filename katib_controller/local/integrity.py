"""Checks a state folder's two SQLite databases for corruption, and changes neither.

`objects.db` is always made first, and `metrics.db` before any Trial. So a folder whose first run
was killed early can be told from one that has lost a file.
"""

import json
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from katib_api.kube.interface import ClusterError
from katib_api.models.option_names import state_option

OBJECTS, METRICS = "objects.db", "metrics.db"
# The schema version of objects.db, in its user_version.
FORMAT = 1

_MIN_PAGE_BYTES = 512
# Checking reads every page, and `katib get` should not wait for that.
_MAX_BYTES_FOR_QUICK_COMMANDS = 64 * 2**20


class CorruptDatabase(ClusterError):
    def __init__(self, path: Path, finding: str) -> None:
        super().__init__(
            f"{path} is damaged: {finding}. Nothing was changed. Restore the folder from a backup, "
            f"or choose another with {state_option()}."
        )


def check_integrity(folder: Path, *, thorough: bool) -> None:
    """Raise ClusterError if a database is corrupt, missing or unreadable.

    A runner may be at work in the folder, even making it. Without `thorough`, the pages of a large
    database are not read.
    """
    objects, metrics = folder / OBJECTS, folder / METRICS
    has_metrics = metrics.exists()
    has_trials = False
    with _opened(objects, is_required=has_metrics, thorough=thorough) as db:
        if db and db.execute("PRAGMA user_version").fetchone()[0] == FORMAT:
            if thorough or objects.stat().st_size <= _MAX_BYTES_FOR_QUICK_COMMANDS:
                _check_rows(db, objects)
            has_trials = bool(db.execute("SELECT 1 FROM objects WHERE kind = 'Trial'").fetchone())
    with _opened(metrics, is_required=has_trials, thorough=thorough):
        pass


def sqlite_uri(path: Path) -> str:
    """Return a URI that opens the database, even in a read-only folder. It ends in its query."""
    # To read a database in WAL mode, SQLite makes files beside it, unless told it is immutable.
    is_immutable = not os.access(path.parent, os.W_OK) and not _wal_file(path).exists()
    return path.absolute().as_uri() + ("?immutable=1" if is_immutable else "?")


def explain(path: Path, error: sqlite3.Error) -> ClusterError:
    """Return a ClusterError that gives the cause of an SQLite error, and the fix."""
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
        return CorruptDatabase(path, str(error))
    if code == sqlite3.SQLITE_BUSY:
        return ClusterError(
            f"cannot use {path}: another process has kept it locked. Resume that one if it is "
            "suspended, or end it."
        )
    if code in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR):
        fix = "If the disk is full, free some space and run the same command to go on"
        return ClusterError(f"cannot use {path}: {error}. What has finished is kept. {fix}.")
    return ClusterError(
        f"cannot use {path}: {error}. Check the disk's space and the file's permissions, or "
        f"choose another folder with {state_option()}."
    )


@contextmanager
def _opened(
    path: Path, *, is_required: bool, thorough: bool
) -> Iterator[sqlite3.Connection | None]:
    """Check a database and yield a connection, or None if it has not been made yet."""
    # Before SQLite sees it, which would delete the journal of an empty file.
    size = path.stat().st_size if path.exists() else None
    if not size:
        if is_required:
            raise CorruptDatabase(path, "it is missing" if size is None else "it is empty")
        yield None
        return
    has_wal = _wal_file(path).exists()
    if size < _MIN_PAGE_BYTES or (size % _MIN_PAGE_BYTES and not has_wal):
        raise CorruptDatabase(path, "it is cut short, or is no database")
    # A writer would merge the journal into the file on closing. A reader would leave one behind.
    uri = sqlite_uri(path) + ("&mode=ro" if has_wal else "&mode=rw")
    try:
        with closing(sqlite3.connect(uri, uri=True, timeout=30)) as db:
            if not db.execute("SELECT 1 FROM sqlite_master").fetchall() and is_required:
                raise CorruptDatabase(path, "it has no tables")
            if thorough or size <= _MAX_BYTES_FOR_QUICK_COMMANDS:
                _check_pages(db, path)
            yield db
    except UnicodeDecodeError:
        raise CorruptDatabase(path, "its list of tables cannot be read") from None
    except sqlite3.Error as error:
        raise explain(path, error) from error


def _check_pages(db: sqlite3.Connection, path: Path) -> None:
    # The full check also compares the indexes with the rows, which takes long for many points.
    check = "integrity_check" if path.name == OBJECTS else "quick_check"
    if db.execute(f"PRAGMA {check}(1)").fetchall() != [("ok",)]:
        raise CorruptDatabase(path, "some of its pages are not as they were written")


def _check_rows(db: sqlite3.Connection, path: Path) -> None:
    db.text_factory = lambda text: text.decode(errors="replace")
    for kind, name, uid, body in db.execute("SELECT kind, name, uid, body FROM objects"):
        try:
            is_valid = body.isascii() and json.loads(body)["metadata"]["uid"] == uid
        except (ValueError, LookupError, TypeError):
            is_valid = False
        if not is_valid:
            raise CorruptDatabase(path, f"the {kind} {name} cannot be read")


def _wal_file(path: Path) -> Path:
    return path.with_name(f"{path.name}-wal")
