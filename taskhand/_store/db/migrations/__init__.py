"""Brings a database up to date. Any process may come first, so each does this when it starts."""

import logging
import time
from pathlib import Path

import sqlalchemy as sa

from taskhand._core.settings import Settings
from taskhand._store.db.dialect import open_dialect
from taskhand._store.db.writer import database_unavailable
from taskhand.errors import ConfigError, UnavailableError

VERSION_TABLE = "taskhand_version"
_FOLDER = Path(__file__).parent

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
            if _is_behind(connection):
                from alembic import command  # slow to import, and seldom needed
                from alembic.config import Config

                config = Config(attributes={"connection": connection})
                config.set_main_option("script_location", str(_FOLDER).replace("%", "%%"))
                dialect.begin(connection)
                dialect.lock_name(connection, "migrate")
                command.upgrade(config, "head")
                connection.exec_driver_sql("COMMIT")
    except sa.exc.DBAPIError as error:
        if dialect.is_outage(error):
            raise database_unavailable(error) from error
        reason = str(error.orig).partition("\n")[0]
        raise ConfigError(
            f"The database cannot be set up ({reason}). Check TASKHAND_DATABASE_URL."
        ) from error
    finally:
        dialect.engine.dispose()


def _is_behind(connection: sa.Connection) -> bool:
    """A database that is ahead is left alone: in a rolling upgrade, old processes run on the new schema."""
    if not sa.inspect(connection).has_table(VERSION_TABLE):
        return True
    stored = connection.exec_driver_sql(f"SELECT version_num FROM {VERSION_TABLE}").scalar() or ""
    return stored < max(path.name[:4] for path in _FOLDER.glob("versions/[0-9]*.py"))
