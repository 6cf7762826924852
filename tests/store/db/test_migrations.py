"""The migrations build the schema that the code expects, whichever process comes first."""

import sqlite3
import threading
import warnings
from contextlib import closing

import psycopg
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from harness import Process, eventually
from taskhand._core.settings import Settings
from taskhand._store import migrate
from taskhand._store.db.dialect import open_dialect
from taskhand._store.db.migrations import VERSION_TABLE
from taskhand._store.db.tables import metadata

from .test_upgrade import RELEASES, restore

WAITING = (
    "SELECT pid, query FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'"
)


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


def test_a_start_waits_for_another_that_is_making_the_sqlite_file(tmp_path):
    url = f"sqlite:///{tmp_path / 'new.db'}"
    with closing(sqlite3.connect(tmp_path / "new.db", check_same_thread=False)) as other:
        other.execute("BEGIN IMMEDIATE")
        threading.Timer(0.5, other.rollback).start()
        migrate(Settings(database_url=url))
    assert differences(url) == []


@pytest.mark.parametrize("database_url", ["postgresql"], indirect=True)
def test_an_upgrade_goes_on_beside_running_processes_and_after_a_crash(postgres_server, database_url):
    def waiting():
        return eventually(lambda: postgres_server.query(WAITING, url=database_url))[0]

    restore(RELEASES[0], database_url)
    env = {"TASKHAND_DATABASE_URL": database_url}
    with psycopg.connect(database_url) as writer, psycopg.connect(database_url) as report:
        report.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT 1")  # stalls an index's build
        writer.execute("SELECT FROM conversation FOR UPDATE")
        with Process("migrate", env=env) as first:
            first.wait_for("A long transaction")
            waiting()
            writer.execute("SET lock_timeout = 500; UPDATE job SET woken = true")  # it would deadlock
            writer.commit()

            eventually(lambda: "CREATE INDEX" in waiting()[1])
            writer.execute("UPDATE job SET woken = false; UPDATE conversation SET trail = NULL")
            writer.commit()
            migrate(Settings(database_url=database_url))  # one that starts meanwhile does not wait
            first.kill()
        postgres_server.query("SELECT pg_terminate_backend(%s)", [waiting()[0]])
    assert differences(database_url) != []
    eventually(lambda: migrate(Settings(database_url=database_url)) or differences(database_url) == [])
    assert postgres_server.query("SELECT FROM pg_index WHERE NOT indisvalid", url=database_url) == []
