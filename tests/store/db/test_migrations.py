"""The migrations build the schema that the code expects, whichever process comes first."""

import warnings

from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from harness import Process
from taskhand._core.settings import Settings
from taskhand._store import migrate
from taskhand._store.db.dialect import open_dialect
from taskhand._store.db.migrations import VERSION_TABLE
from taskhand._store.db.tables import metadata


def differences(database_url):
    def is_ours(name, *_):
        return not (name or "").startswith(("memory_terms", "job_metadata"))  # each database has its own

    engine = open_dialect(Settings(database_url=database_url)).engine
    with engine.connect() as connection, warnings.catch_warnings(action="ignore"):
        options = {"version_table": VERSION_TABLE, "include_name": is_ours}
        found = compare_metadata(MigrationContext.configure(connection, opts=options), metadata)
    engine.dispose()
    return found


def test_the_migrations_give_the_declared_tables(database_url):
    assert differences(database_url) != []
    migrate(Settings(database_url=database_url))
    assert differences(database_url) == []


def test_processes_that_start_together_on_an_empty_database_all_succeed(database_url, tmp_path):
    started = [
        Process("migrate", env={"TASKHAND_DATABASE_URL": database_url}, cwd=tmp_path) for _ in range(3)
    ]
    for process in started:
        with process:
            assert process.wait() == 0, process.log
    assert differences(database_url) == []
