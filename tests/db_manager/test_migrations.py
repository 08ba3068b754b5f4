import gzip
import shutil
from contextlib import closing
from pathlib import Path

import sqlalchemy as sa
from alembic.script import ScriptDirectory
from sqlalchemy.schema import CreateIndex, CreateTable

from katib_db_manager import migrations
from katib_db_manager.database import Database
from tests.db_manager.conftest import refusal, serving
from tests.fixtures.stored import GENERATIONS, restore

SCRIPTS = ScriptDirectory(str(Path(migrations.__file__).parent))
OLDEST_FIRST = list(SCRIPTS.walk_revisions())[::-1]


def test_every_revision_is_listed():
    assert tuple(script.revision for script in OLDEST_FIRST) == migrations.REVISIONS


def test_the_oldest_database_is_migrated_to_the_schema_of_a_new_one(engine, url, sql):
    def migrate_and_drop():
        """Return the statements that would make the schema, as the database describes it."""
        found = sa.MetaData()
        with closing(Database(url)) as database, database.reading() as connection:
            found.reflect(connection)
            dialect = connection.dialect
        for table in reversed(found.sorted_tables):
            sql(f"DROP TABLE {table.name}")
        statements = [CreateTable(table) for table in found.sorted_tables]
        statements += [CreateIndex(each) for table in found.sorted_tables for each in table.indexes]
        texts = (str(statement.compile(dialect=dialect)) for statement in statements)
        return sorted(sorted(line.strip(" \t,") for line in text.splitlines()) for text in texts)

    restore(url, gzip.decompress((GENERATIONS[0] / f"{engine}.gz").read_bytes()))
    migrated = migrate_and_drop()

    assert migrated == migrate_and_drop() != []


def test_alembic_goes_on_from_a_schema_that_was_made_without_it(url, sql, tmp_path, monkeypatch):
    with serving(url) as client:
        client.report("1")
    later = Path(shutil.copytree(SCRIPTS.dir, tmp_path / "later"))
    (later / "versions" / "next.py").write_text(
        "from alembic import op\n"
        f"revision, down_revision = 'next', {migrations.REVISIONS[-1]!r}\n"
        "def upgrade(): op.execute('CREATE TABLE added AS SELECT 7 AS number')\n"
    )
    monkeypatch.setattr(migrations, "__file__", str(later / "__init__.py"))
    monkeypatch.setattr(migrations, "REVISIONS", (*migrations.REVISIONS, "next"))

    with serving(url) as client:
        assert client.values() == ["1"]
    assert sql(f"SELECT * FROM added, {migrations.VERSION_TABLE}") == [(7, "next")]


def test_other_programs_tables_are_left_alone(url, sql):
    sql("CREATE TABLE observation_logs AS SELECT 'tune-1' AS trial_name")
    sql("CREATE TABLE alembic_version AS SELECT 'theirs' AS version_num")

    with serving(url) as client:
        assert client.katib_get("tune-1") == []
        client.katib_report(("2024-01-31T12:00:00Z", "loss", "1"), name="tune-1")
        client.katib_delete("tune-1")

    assert sql("SELECT * FROM observation_logs, alembic_version") == [("tune-1", "theirs")]


def test_a_first_migration_that_was_cut_short_is_done_again(url, sql):
    with serving(url):
        sql(f"DELETE FROM {migrations.VERSION_TABLE}")
        sql("DROP TABLE pykatib_observations")

    with serving(url) as client:
        client.report("1")
        assert client.values() == ["1"]


def test_tables_with_results_are_never_taken_for_leftovers(client, url, sql):
    client.report("1")
    sql(f"DELETE FROM {migrations.VERSION_TABLE}")

    assert "already exists" in refusal(url)
    assert client.values() == ["1"]
