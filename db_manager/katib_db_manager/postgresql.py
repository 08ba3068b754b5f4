"""The PostgreSQL backend. `mysql` has the same functions."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager

import sqlalchemy as sa

DRIVER = "postgresql+psycopg"

# libpq would wait without end for a server whose node is gone.
_CONNECTION_DEFAULTS = {
    "connect_timeout": "10",
    "keepalives_idle": "30",
    "keepalives_interval": "10",
    "tcp_user_timeout": "60000",
    "client_encoding": "utf8",
    "application_name": "pykatib",
}
# A failure to connect comes without a code. Words in another language only mean a longer wait.
_REFUSALS = (
    "authentication failed",
    "no password supplied",
    "does not exist",
    "permission denied for",
    "pg_hba.conf",
    "invalid",
)
_CONFLICT_CODES = ("40001", "40P01")  # Serialization failure, deadlock.
# The idle timeout ends the transaction of a DB manager that vanished while it held locks.
_LIMIT_WAITS = sa.text(
    "SELECT set_config('lock_timeout', '60s', true), "
    "set_config('idle_in_transaction_session_timeout', '60s', true)"
)


def connect_args(url: sa.URL) -> dict[str, object]:
    if url.drivername != DRIVER:
        return {}
    return {name: value for name, value in _CONNECTION_DEFAULTS.items() if name not in url.query}


def is_transient(error: BaseException) -> bool:
    """Return whether waiting could cure this failure to connect."""
    return not any(words in str(error) for words in _REFUSALS)


def is_deadlock(error: BaseException) -> bool:
    return getattr(error, "sqlstate", None) in _CONFLICT_CODES


def configuration_problem(connection: sa.Connection) -> str | None:
    """Return why this database could not store every report, with the fix, or None."""
    encoding = connection.exec_driver_sql("SHOW server_encoding").scalar()
    if encoding != "UTF8":
        return f"its encoding is {encoding}. Name a database that was made with ENCODING 'UTF8'."
    return None


@contextmanager
def transaction(connection: sa.Connection, lock_name: str | None) -> Iterator[None]:
    """Open a transaction that excludes all others with this `lock_name`."""
    with connection.begin():
        connection.execute(_LIMIT_WAITS)
        if lock_name is not None:
            key = int.from_bytes(hashlib.sha256(lock_name.encode()).digest()[:8], signed=True)
            connection.execute(sa.select(sa.func.pg_advisory_xact_lock(sa.cast(key, sa.BIGINT))))
        yield
