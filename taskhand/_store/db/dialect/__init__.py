"""How SQLite and PostgreSQL differ. Only memory's full-text index has SQL of its own for each."""

import sqlalchemy as sa

from taskhand._core.settings import Settings
from taskhand._store.db.dialect.base import Dialect, Row
from taskhand._store.db.dialect.postgres import Postgres
from taskhand._store.db.dialect.sqlite import Sqlite
from taskhand.errors import ConfigError

__all__ = ["Dialect", "Row", "open_dialect"]


def open_dialect(settings: Settings) -> Dialect:
    if settings.database_url is None:
        settings.data_dir.mkdir(parents=True, exist_ok=True)
        return Sqlite(sa.URL.create("sqlite", database=str(settings.data_dir.resolve() / "taskhand.db")))
    try:
        url = sa.make_url(settings.database_url)
    except (sa.exc.ArgumentError, ValueError):
        url = sa.URL.create("unknown")
    if url.get_backend_name() in ("postgresql", "postgres"):
        return Postgres(
            url.set(drivername="postgresql+psycopg"), settings.database_schema, settings.lease_seconds
        )
    if url.get_backend_name() == "sqlite" and url.database not in (None, "", ":memory:"):
        return Sqlite(url.set(drivername="sqlite"))
    raise ConfigError("TASKHAND_DATABASE_URL must be postgresql://USER:PASSWORD@HOST/NAME or sqlite:///FILE.")
