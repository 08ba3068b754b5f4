"""Brings a database to the schema in `katib_db_manager.tables`.

Importing Alembic is slow, so it happens only when there is an earlier schema to migrate.
"""

import threading
from pathlib import Path

import sqlalchemy as sa

from katib_db_manager.tables import metadata

# Every revision under `versions`, oldest first.
REVISIONS = ("0001",)
# Not Alembic's default, which another program in the same database may use.
VERSION_TABLE = "pykatib_schema_version"
# As Alembic would make it.
_VERSIONS = sa.Table(
    VERSION_TABLE,
    sa.MetaData(),
    sa.Column("version_num", sa.String(32), nullable=False),
    sa.PrimaryKeyConstraint("version_num", name=f"{VERSION_TABLE}_pkc"),
)

# Alembic keeps the running migration in module globals.
_one_at_a_time = threading.Lock()


def stored_revision(connection: sa.Connection) -> str | None:
    """Return the schema's revision, or None in a database that we have not used yet."""
    if not sa.inspect(connection).has_table(VERSION_TABLE):
        return None
    revision: str | None = connection.scalar(sa.select(_VERSIONS.c.version_num))
    return revision


def upgrade(connection: sa.Connection) -> None:
    """Apply the missing revisions, inside the caller's transaction."""
    revision = stored_revision(connection)
    if revision is None:
        _create_tables(connection)
    elif revision != REVISIONS[-1]:
        _migrate(connection)


def _create_tables(connection: sa.Connection) -> None:
    """Create the schema that all revisions in turn would make."""
    _drop_unused_tables(connection)
    _VERSIONS.create(connection, checkfirst=True)
    metadata.create_all(connection, checkfirst=False)
    connection.execute(_VERSIONS.insert(), {"version_num": REVISIONS[-1]})


def _migrate(connection: sa.Connection) -> None:
    with _one_at_a_time:
        from alembic import command, config

        settings = config.Config(attributes={"connection": connection})
        settings.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
        command.upgrade(settings, "head")


def _drop_unused_tables(connection: sa.Connection) -> None:
    """Drop the empty tables that an interrupted first start leaves, as MySQL commits each."""
    present = sa.inspect(connection).get_table_names()
    leftovers = [table for table in metadata.sorted_tables if table.name in present]
    if not any(connection.scalar(sa.select(1).select_from(each).limit(1)) for each in leftovers):
        for table in reversed(leftovers):
            table.drop(connection)
