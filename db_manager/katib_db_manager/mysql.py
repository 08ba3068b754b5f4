"""The MySQL and MariaDB backend. `postgresql` has the same functions."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager

import sqlalchemy as sa

from katib_db_manager.errors import DatabaseError

# It serves MariaDB too, and tells the two apart by itself.
DRIVER = "mysql+pymysql"

_LOCK_SECONDS = 60
_CONNECTION_DEFAULTS = {
    "connect_timeout": 10,
    "read_timeout": 2 * _LOCK_SECONDS,
    "write_timeout": 2 * _LOCK_SECONDS,
    "charset": "utf8mb4",
    # The timeout frees the locks of a DB manager that vanished. Only InnoDB has transactions.
    "init_command": "SET SESSION wait_timeout = 300, default_storage_engine = InnoDB",
}
# Too many connections, shutting down, and the ways of not being reached.
_NOT_UP_CODES = (1040, 1053, 2002, 2003, 2005, 2006, 2013)
_DEADLOCK_CODE = 1213
# Holds the largest row that we write, once it is escaped. The driver splits longer inserts.
_PACKET_BYTES = 4 * 2**20


def connect_args(url: sa.URL) -> dict[str, object]:
    if url.get_driver_name() != "pymysql":
        return {}
    args = {name: value for name, value in _CONNECTION_DEFAULTS.items() if name not in url.query}
    # The driver would encode it as Latin-1.
    password = url.normalized_query.get("password", (url.password or "",))[-1]
    return {**args, "password": password.encode()}


def is_transient(error: BaseException) -> bool:
    """Return whether waiting could cure this failure to connect."""
    return _code(error) in _NOT_UP_CODES


def is_deadlock(error: BaseException) -> bool:
    return _code(error) == _DEADLOCK_CODE


def configuration_problem(connection: sa.Connection) -> str | None:
    """Return why this database could not store every report, with the fix, or None."""
    database, packet = connection.exec_driver_sql("SELECT database(), @@max_allowed_packet").one()
    if database is None:
        return "the URL names only the server. Add /DATABASE to it."
    if packet < _PACKET_BYTES:
        return f"the server's max_allowed_packet is {packet}. Raise it to {_PACKET_BYTES} or more."
    return None


@contextmanager
def transaction(connection: sa.Connection, lock_name: str | None) -> Iterator[None]:
    """Open a transaction that excludes all others with this `lock_name`."""
    if lock_name is None:
        with connection.begin():
            yield
        return
    # A lock belongs to the whole server, and its name has at most 64 characters.
    key = hashlib.sha256(f"{connection.engine.url.database}/{lock_name}".encode()).hexdigest()
    try:
        with connection.begin():
            if not connection.scalar(sa.select(sa.func.get_lock(key, _LOCK_SECONDS))):
                raise DatabaseError(
                    f"Another connection to the database has held a lock for {_LOCK_SECONDS} s. "
                    "Find it with SHOW PROCESSLIST."
                )
            yield
    finally:
        # It outlasts the transaction, but not the connection.
        if not connection.invalidated:
            connection.execute(sa.select(sa.func.release_lock(key)))


def _code(error: BaseException) -> object:
    return error.args[0] if error.args else None
