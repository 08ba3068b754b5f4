"""Alembic runs this file, on the connection that `upgrade` gives it."""

from alembic import context

from katib_db_manager.migrations import VERSION_TABLE

context.configure(connection=context.config.attributes["connection"], version_table=VERSION_TABLE)
with context.begin_transaction():
    context.run_migrations()
