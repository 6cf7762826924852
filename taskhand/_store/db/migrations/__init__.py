"""Brings a database up to date. Any process may come first, so each does this when it starts."""

import logging
import time
from contextlib import nullcontext
from pathlib import Path

import sqlalchemy as sa

from taskhand._core.settings import Settings
from taskhand._store.db import outages
from taskhand._store.db.dialect import Dialect, open_dialect
from taskhand._store.db.migrations import online
from taskhand._store.db.tables import metadata
from taskhand.errors import ConfigError, UnavailableError

VERSION_TABLE = "taskhand_version"
_IN_USE_SECONDS = 60
_FOLDER = Path(__file__).parent
_OWNS_PUBLIC_TABLES = sa.text("SELECT 1 FROM pg_tables WHERE schemaname = 'public' AND tableowner = :role")

log = logging.getLogger(__name__)


def migrate(settings: Settings, *, wait_seconds: float = 0) -> None:
    """Raises `UnavailableError` if the database stays out of reach for `wait_seconds`."""
    deadline = time.monotonic() + wait_seconds
    warned = False
    while True:
        try:
            return _migrate(settings)
        except UnavailableError as error:
            if time.monotonic() >= deadline:
                raise
            if not warned:
                log.warning("%s Trying for %g s.", error, wait_seconds)
            warned = True
            time.sleep(0.25)


def _migrate(settings: Settings) -> None:
    dialect = open_dialect(settings)
    try:
        with dialect.engine.connect() as connection:
            _upgrade_when_free(connection, dialect)
            online.build_indexes(connection, dialect)
    except sa.exc.DBAPIError as error:
        if dialect.is_outage(error):
            raise outages.unavailable(outages.reason(error)) from error
        raise ConfigError(
            f"The database cannot be set up ({outages.reason(error)}). "
            "Check TASKHAND_DATABASE_URL and TASKHAND_DATABASE_SCHEMA."
        ) from error
    finally:
        dialect.engine.dispose()


def _is_behind(connection: sa.Connection, schema: str | None) -> bool:
    """A database that is ahead is left alone: in a rolling upgrade, old processes run on the new schema."""
    if not sa.inspect(connection).has_table(VERSION_TABLE, schema):
        return True
    stored = connection.scalar(sa.table(VERSION_TABLE, sa.column("version_num"), schema=schema).select())
    return (stored or "") < max(path.name[:4] for path in _FOLDER.glob("versions/[0-9]*.py"))


def _upgrade_when_free(connection: sa.Connection, dialect: Dialect) -> None:
    deadline = time.monotonic() + _IN_USE_SECONDS
    while _is_behind(connection, dialect.schema):
        try:
            return _upgrade(connection, dialect)
        except online.TablesInUseError:
            advice = "A long transaction, such as a backup, keeps the database from being upgraded."
            if time.monotonic() > deadline:
                raise UnavailableError(f"{advice} Let it end.", code="database_unavailable") from None
            log.warning("%s Trying again.", advice)
            time.sleep(2)  # for those who were held up behind this try
    return None


def _upgrade(connection: sa.Connection, dialect: Dialect) -> None:
    from alembic import command  # slow to import, and seldom needed
    from alembic.config import Config

    dialect.begin(connection)
    dialect.lock_name(connection, "migrate")
    inspector = sa.inspect(connection)
    # IF NOT EXISTS would need the right to create it, even where it exists.
    if dialect.schema and not inspector.has_schema(dialect.schema):
        if connection.scalar(_OWNS_PUBLIC_TABLES, {"role": dialect.schema}):
            raise ConfigError(
                "TASKHAND_DATABASE_SCHEMA is the name of a role that has tables in `public`. PostgreSQL "
                "would look in the new schema first for that role's queries, so choose another name."
            )
        connection.execute(sa.schema.CreateSchema(dialect.schema))
    found = set(inspector.get_table_names(dialect.schema))
    # Another program's Alembic would take our tables for leftovers, and write a migration that drops them.
    if VERSION_TABLE not in found and (taken := found & {*metadata.tables, "alembic_version"}):
        raise ConfigError(
            f"The database has tables of another program ({', '.join(sorted(taken))}). Give taskhand a "
            "PostgreSQL schema of its own, with TASKHAND_DATABASE_SCHEMA=taskhand, or another database."
        )
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(_FOLDER).replace("%", "%%"))
    ours = found & {*metadata.tables, online.UNBUILT}
    if _is_behind(connection, dialect.schema):  # another process may have come first
        with online.altering(connection, ours) if ours and dialect.name == "postgresql" else nullcontext():
            command.upgrade(config, "head")
    connection.exec_driver_sql("COMMIT")
