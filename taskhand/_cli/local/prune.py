"""`taskhand prune`."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import click

from taskhand._cli.local.serve import prepare, server_options
from taskhand._cli.values import span
from taskhand._core.settings import Settings
from taskhand._store import Store, migrate
from taskhand._store.db.dialect import open_dialect
from taskhand._store.reports import retention
from taskhand.errors import ConfigError

T = TypeVar("T")


@click.command()
@click.option(
    "--older-than", type=span, metavar="AGE", help="Such as 30d.  [default: TASKHAND_RETENTION_DAYS]"
)
@click.option("--dry-run", is_flag=True, help="Count, and delete nothing.")
@server_options
def prune(older_than: float | None, dry_run: bool, **flags: Any) -> None:
    """Delete finished work past an age. It uses the database directly, and is safe while workers run."""
    settings = prepare(**flags)
    if older_than is None:
        if settings.retention_days is None:
            raise ConfigError("Give an age, such as --older-than 30d, or set TASKHAND_RETENTION_DAYS.")
        older_than = settings.retention_days * span("1d")
    pruned = on_database(settings, partial(retention.prune, age_seconds=older_than, dry_run=dry_run))
    click.echo(f"{'Would delete' if dry_run else 'Deleted'} {pruned}.")


def on_database(settings: Settings, work: Callable[[Store], Awaitable[T]]) -> T:
    """One that exists: SQLite would make an empty one, in which there is nothing to do."""
    url = open_dialect(settings).engine.url if settings.database_url else None
    path = Path(url.database or "") if url else settings.data_dir / "taskhand.db"
    if not (path.is_file() or (url and url.get_backend_name() != "sqlite")):
        raise ConfigError(
            f"There is no database at {path.resolve()}. Run this in the project's folder, "
            "pass --data-dir, or set TASKHAND_DATABASE_URL."
        )
    migrate(settings)

    async def with_store() -> T:
        store = Store(settings, lambda _: None)
        try:
            return await work(store)
        finally:
            await store.close()

    return asyncio.run(with_store())
