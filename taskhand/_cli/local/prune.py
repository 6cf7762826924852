"""`taskhand prune`."""

import asyncio
from pathlib import Path
from typing import Any

import click

from taskhand._cli.local.serve import prepare, server_options
from taskhand._cli.values import span
from taskhand._core.settings import Settings
from taskhand._store import Store, migrate
from taskhand._store.db.dialect import open_dialect
from taskhand._store.reports import retention
from taskhand.errors import ConfigError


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
    require_database(settings)
    migrate(settings)
    pruned = asyncio.run(_prune(settings, older_than, dry_run))
    click.echo(f"{'Would delete' if dry_run else 'Deleted'} {pruned}.")


def require_database(settings: Settings) -> None:
    """SQLite would make an empty one, in which there is nothing to prune."""
    path = settings.data_dir / "taskhand.db"
    if settings.database_url is not None:
        url = open_dialect(settings).engine.url
        if url.get_backend_name() != "sqlite":
            return
        path = Path(url.database or "")
    if not path.is_file():
        raise ConfigError(
            f"There is no database at {path.resolve()}. Run this in the project's folder, "
            "pass --data-dir, or set TASKHAND_DATABASE_URL."
        )


async def _prune(settings: Settings, age_seconds: float, dry_run: bool) -> retention.Pruned:
    store = Store(settings, lambda _: None)
    try:
        return await retention.prune(store, age_seconds, dry_run=dry_run)
    finally:
        await store.close()
