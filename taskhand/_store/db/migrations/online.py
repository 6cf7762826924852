"""Migrating a PostgreSQL that running processes use, without holding them up for long."""

import logging
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

import sqlalchemy as sa

from taskhand._store.db.dialect import Dialect

UNBUILT = "taskhand_unbuilt_index"
"""The table of the indexes that have yet to be built. It exists only while there are some."""

# Longer than `deadlock_timeout`, since only after that does autovacuum give way.
_LOCK_SECONDS = 2
_IN_THE_WAY = ("55P03", "40P01")
_INDEX = re.compile(r'\s*CREATE INDEX (?P<name>\w+) ON (?:\S+\.)?"?(?P<table>\w+)"? (?P<rest>.+)', re.DOTALL)
_IS_VALID = sa.text("SELECT indisvalid FROM pg_index WHERE indexrelid = to_regclass(:name)")

log = logging.getLogger(__name__)


class TablesInUseError(Exception):
    """Nothing has been changed, and the migration may be tried again."""


@contextmanager
def altering(connection: sa.Connection, tables: Collection[str]) -> Iterator[None]:
    """Lock these tables, and leave their new indexes to `build_indexes`, but for unique ones."""
    _lock(connection, tables)
    postponed: list[tuple[str, ...]] = []

    def postpone(_connection: Any, _cursor: Any, statement: str, values: Any, *_: Any) -> tuple[str, Any]:
        if (index := _INDEX.fullmatch(statement)) and index["table"] in tables:
            postponed.append(index.groups())
        elif not any(statement == f"ANALYZE {table}" for _, table, _ in postponed):
            return statement, values
        return "SELECT", values

    sa.event.listen(connection, "before_cursor_execute", postpone, retval=True)
    yield
    sa.event.remove(connection, "before_cursor_execute", postpone)
    if postponed:
        connection.exec_driver_sql(f"CREATE TABLE IF NOT EXISTS {UNBUILT} (name text, of text, rest text)")
        connection.exec_driver_sql(f"INSERT INTO {UNBUILT} VALUES (%s, %s, %s)", postponed)


def _lock(connection: sa.Connection, tables: Collection[str]) -> None:
    """All before any work, and in the writers' order. Taken as they are needed, they would deadlock."""
    names = sorted(tables, key=lambda name: (name != "conversation", name != "job", name))
    quoted = ", ".join(f'"{name}"' for name in names)
    try:
        connection.exec_driver_sql(f"SET LOCAL lock_timeout = '{_LOCK_SECONDS}s'; LOCK TABLE {quoted}")
    except sa.exc.DBAPIError as error:
        if getattr(error.orig, "sqlstate", None) not in _IN_THE_WAY:
            raise
        connection.exec_driver_sql("ROLLBACK")
        raise TablesInUseError from error


def build_indexes(guard: sa.Connection, dialect: Dialect) -> None:
    """Unless another process is at it: they only add speed. What a crash leaves, the next start builds."""
    if not sa.inspect(guard).has_table(UNBUILT, dialect.schema):
        return
    # The lock lasts for a transaction, since one that lasts for a session would stay behind in a pooler.
    dialect.begin(guard)
    try:
        guard.exec_driver_sql(f"LOCK TABLE {UNBUILT} IN SHARE UPDATE EXCLUSIVE MODE NOWAIT")
    except sa.exc.DBAPIError as error:
        if getattr(error.orig, "sqlstate", None) not in (*_IN_THE_WAY, "42P01"):  # or it has just finished
            raise
        guard.exec_driver_sql("ROLLBACK")
        return
    unbuilt = guard.exec_driver_sql(f"SELECT name, of, rest FROM {UNBUILT}").all()
    guard.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = 0")
    log.info("Building %d indexes. Other processes go on meanwhile.", len(unbuilt))
    schema = f'"{dialect.schema}".' if dialect.schema else ""
    with dialect.engine.connect() as builder:
        for name, table, rest in unbuilt:
            if not builder.scalar(_IS_VALID, {"name": schema + name}):
                builder.exec_driver_sql(f"DROP INDEX CONCURRENTLY IF EXISTS {schema}{name}")
                builder.exec_driver_sql(f'CREATE INDEX CONCURRENTLY {name} ON {schema}"{table}" {rest}')
        for table in {table for _, table, _ in unbuilt}:
            builder.exec_driver_sql(f'ANALYZE {schema}"{table}"')
    guard.exec_driver_sql(f"DROP TABLE {UNBUILT}; COMMIT")
