"""Create the tables for trials, attempts, points, logs and Katib's observations."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects import mysql

revision = "0001"
down_revision = None

_MYSQL = ("mysql", "mariadb")
_ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
_KEY = sa.String(253).with_variant(mysql.VARCHAR(253, collation="utf8mb4_bin"), *_MYSQL)
_TEXT = sa.Text().with_variant(mysql.LONGTEXT(collation="utf8mb4_bin"), *_MYSQL)
_BYTES = sa.LargeBinary().with_variant(mysql.LONGBLOB(), *_MYSQL)


def _owned_by(owner: str, table: str, column: str) -> sa.ForeignKeyConstraint:
    return sa.ForeignKeyConstraint(
        [column], [f"{owner}.id"], name=f"fk_{table}_{column}", ondelete="CASCADE"
    )


def upgrade() -> None:
    op.create_table(
        "pykatib_trials",
        sa.Column("id", _ID, nullable=False),
        sa.Column("uid", _KEY, nullable=False),
        sa.Column("namespace", _KEY, nullable=False),
        sa.Column("name", _KEY, nullable=False),
        sa.Column("start_micros", sa.BigInteger, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_pykatib_trials"),
        sa.UniqueConstraint("uid", name="uq_pykatib_trials_uid"),
        sa.Index("ix_pykatib_trials_name", "name"),
    )
    op.create_table(
        "pykatib_attempts",
        sa.Column("id", _ID, nullable=False),
        sa.Column("trial_id", _ID, nullable=False),
        sa.Column("run", sa.Integer, nullable=False),
        sa.Column("pod_uid", _KEY, nullable=False),
        sa.Column("number", sa.Integer, nullable=False),
        sa.Column("reading", sa.BigInteger, nullable=False),
        sa.Column("batch_count", sa.BigInteger, nullable=False),
        sa.Column("point_count", sa.BigInteger, nullable=False),
        sa.Column("log_length", sa.BigInteger, nullable=False),
        sa.Column("log_skipped", sa.Boolean, nullable=False),
        sa.Column("message", _BYTES, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_pykatib_attempts"),
        _owned_by("pykatib_trials", "pykatib_attempts", "trial_id"),
        sa.UniqueConstraint(
            "trial_id", "run", "pod_uid", "number", name="uq_pykatib_attempts_trial_id"
        ),
    )
    op.create_table(
        "pykatib_points",
        sa.Column("attempt_id", _ID, nullable=False),
        sa.Column("position", sa.BigInteger, nullable=False),
        sa.Column("series_id", sa.Integer, nullable=False),
        sa.Column("value", _TEXT, nullable=False),
        sa.Column("step", sa.BigInteger),
        sa.Column("time_micros", sa.BigInteger, nullable=False),
        sa.PrimaryKeyConstraint("attempt_id", "position", name="pk_pykatib_points"),
        _owned_by("pykatib_attempts", "pykatib_points", "attempt_id"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "pykatib_log_chunks",
        sa.Column("attempt_id", _ID, nullable=False),
        sa.Column("end_offset", sa.BigInteger, nullable=False),
        sa.Column("data", _BYTES, nullable=False),
        sa.PrimaryKeyConstraint("attempt_id", "end_offset", name="pk_pykatib_log_chunks"),
        _owned_by("pykatib_attempts", "pykatib_log_chunks", "attempt_id"),
    )
    op.create_table(
        "pykatib_pod_logs",
        sa.Column("trial_id", _ID, nullable=False),
        sa.Column("pod_uid", _KEY, nullable=False),
        sa.Column("message", _BYTES, nullable=False),
        sa.PrimaryKeyConstraint("trial_id", "pod_uid", name="pk_pykatib_pod_logs"),
        _owned_by("pykatib_trials", "pykatib_pod_logs", "trial_id"),
    )
    op.create_table(
        "pykatib_observations",
        sa.Column("id", _ID, nullable=False),
        sa.Column("trial_id", _ID),
        sa.Column("namespace", _KEY, nullable=False),
        sa.Column("trial_name", _KEY, nullable=False),
        sa.Column("report_digest", _KEY, nullable=False),
        sa.Column("metric", _TEXT, nullable=False),
        sa.Column("value", _TEXT, nullable=False),
        sa.Column("time_micros", sa.BigInteger, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_pykatib_observations"),
        _owned_by("pykatib_trials", "pykatib_observations", "trial_id"),
        sa.Index("ix_pykatib_observations_trial_id", "trial_id"),
        sa.Index("ix_pykatib_observations_trial_name", "trial_name", "report_digest"),
    )
