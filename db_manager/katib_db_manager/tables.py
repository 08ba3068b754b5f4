"""The tables, in types that mean the same on SQLite, PostgreSQL and MySQL.

A change here needs a revision under `migrations/versions`. Times are microseconds since the epoch.
"""

import hashlib
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import mysql

from katib_db_manager.errors import BadRequest

_KEY_LENGTH = 253  # The longest name that Kubernetes allows.
_MYSQL = ("mysql", "mariadb")
# MySQL would otherwise take `Loss` for `loss`.
_EXACT = "utf8mb4_bin"
# A row travels to MySQL in one packet. The limit holds on every engine, so that they act alike.
ROW_BYTES = 2**20


def check_size(what: str, size: int) -> None:
    if size > ROW_BYTES:
        raise BadRequest(f"{what} has {size:,} bytes, and the limit is {ROW_BYTES:,}.")


def storable(text: str) -> str:
    """Replace NUL, which PostgreSQL refuses, so that every engine stores the same."""
    return text.replace("\0", "\N{REPLACEMENT CHARACTER}")


def new_id(inserted: sa.CursorResult[Any]) -> int:
    assert inserted.inserted_primary_key
    return int(inserted.inserted_primary_key[0])


class _Key(sa.TypeDecorator[str]):
    """A name to look rows up by. It is stored as its digest if an index cannot hold it, or if it
    ends in a space, which MySQL would ignore.
    """

    impl = sa.String(_KEY_LENGTH).with_variant(
        mysql.VARCHAR(_KEY_LENGTH, collation=_EXACT), *_MYSQL
    )
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: sa.Dialect) -> str | None:
        if value is None:
            return None
        if len(value) <= _KEY_LENGTH and "\0" not in value and not value.endswith(" "):
            return value
        return hashlib.sha256(value.encode()).hexdigest()


class _Text(sa.TypeDecorator[str]):
    """A column type for any text that a trainer may print."""

    impl = sa.Text().with_variant(mysql.LONGTEXT(collation=_EXACT), *_MYSQL)
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: sa.Dialect) -> str | None:
        return value and storable(value)


# SQLite numbers rows by itself only in a column of type INTEGER, which has 64 bits there.
_ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
_BYTES = sa.LargeBinary().with_variant(mysql.LONGBLOB(), *_MYSQL)


def _foreign_key(name: str, column: str) -> sa.Column[int]:
    return sa.Column(name, _ID, sa.ForeignKey(column, ondelete="CASCADE"), nullable=False)


metadata = sa.MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "uq": "uq_%(table_name)s_%(column_0_name)s",
        "ix": "ix_%(table_name)s_%(column_0_name)s",
    }
)

trials = sa.Table(
    "pykatib_trials",
    metadata,
    sa.Column("id", _ID, primary_key=True),
    sa.Column("uid", _Key, nullable=False, unique=True),
    sa.Column("namespace", _Key, nullable=False),
    sa.Column("name", _Key, nullable=False, index=True),
    # Tells the newest among trials of one name.
    sa.Column("start_micros", sa.BigInteger, nullable=False),
)

attempts = sa.Table(
    "pykatib_attempts",
    metadata,
    sa.Column("id", _ID, primary_key=True),
    _foreign_key("trial_id", "pykatib_trials.id"),
    sa.Column("run", sa.Integer, nullable=False),
    sa.Column("pod_uid", _Key, nullable=False),
    sa.Column("number", sa.Integer, nullable=False),
    sa.Column("reading", sa.BigInteger, nullable=False),
    sa.Column("batch_count", sa.BigInteger, nullable=False),
    sa.Column("point_count", sa.BigInteger, nullable=False),
    # Output since the start, or since the last gap if `log_skipped`.
    sa.Column("log_length", sa.BigInteger, nullable=False),
    sa.Column("log_skipped", sa.Boolean, nullable=False),
    # An Attempt message, so that a new field needs no migration.
    sa.Column("message", _BYTES, nullable=False),
    sa.UniqueConstraint("trial_id", "run", "pod_uid", "number"),
)

points = sa.Table(
    "pykatib_points",
    metadata,
    _foreign_key("attempt_id", "pykatib_attempts.id"),
    sa.Column("position", sa.BigInteger, nullable=False),
    sa.Column("series_id", sa.Integer, nullable=False),
    sa.Column("value", _Text, nullable=False),
    sa.Column("step", sa.BigInteger),
    sa.Column("time_micros", sa.BigInteger, nullable=False),
    sa.PrimaryKeyConstraint("attempt_id", "position"),
    sqlite_with_rowid=False,
)

log_chunks = sa.Table(
    "pykatib_log_chunks",
    metadata,
    _foreign_key("attempt_id", "pykatib_attempts.id"),
    sa.Column("end_offset", sa.BigInteger, nullable=False),
    sa.Column("data", _BYTES, nullable=False),
    sa.PrimaryKeyConstraint("attempt_id", "end_offset"),
)

# From StoreLog. They are apart from the attempts so that they can never be scored.
pod_logs = sa.Table(
    "pykatib_pod_logs",
    metadata,
    _foreign_key("trial_id", "pykatib_trials.id"),
    sa.Column("pod_uid", _Key, nullable=False),
    # A GetLogsReply message.
    sa.Column("message", _BYTES, nullable=False),
    sa.PrimaryKeyConstraint("trial_id", "pod_uid"),
)

# From Katib's ReportObservationLog, which gives only a name.
observations = sa.Table(
    "pykatib_observations",
    metadata,
    sa.Column("id", _ID, primary_key=True),
    # Null until a trial of this name is known.
    sa.Column("trial_id", _ID, sa.ForeignKey("pykatib_trials.id", ondelete="CASCADE"), index=True),
    # Empty while the caller's namespace is not known.
    sa.Column("namespace", _Key, nullable=False),
    sa.Column("trial_name", _Key, nullable=False),
    # Or, in a row imported from Katib's table, its id there.
    sa.Column("report_digest", _Key, nullable=False),
    sa.Column("metric", _Text, nullable=False),
    sa.Column("value", _Text, nullable=False),
    sa.Column("time_micros", sa.BigInteger, nullable=False),
    sa.Index(None, "trial_name", "report_digest"),
)
