"""`taskhand rekey`."""

import asyncio
from functools import partial
from typing import Any

import click

from taskhand._cli.local.prune import on_database
from taskhand._cli.local.serve import prepare, server_options
from taskhand._core.settings import Settings
from taskhand._store import Store
from taskhand._store.db.tables.jobs import JOB
from taskhand._store.records.customers import secrets, webhook_urls
from taskhand.errors import ConfigError

_AT_ONCE = 200


@click.command()
@server_options
def rekey(**flags: Any) -> None:
    """Encrypt every secret again, with the first key of TASKHAND_SECRETS_KEY.

    It uses the database directly, and is safe while workers run, once they all have that key.
    """
    settings = prepare(**flags)
    secrets.cipher(settings)
    opened = on_database(settings, partial(_rekey, settings))
    click.echo(f"Encrypted {sum(opened.values()):,} of {len(opened):,} secrets again.")
    if left := [name for name, is_done in opened.items() if not is_done]:
        raise ConfigError(
            f"No key of TASKHAND_SECRETS_KEY opens {', '.join(left[:20])}. Add the old key, or store anew."
        )


async def _rekey(settings: Settings, store: Store) -> dict[str, bool]:
    opened: dict[str, bool] = {}
    for tenant in await store.read(secrets.holders):
        done = await store.write(partial(secrets.reseal, settings=settings, tenant=tenant))
        opened |= {f"{tenant}/{name}": is_done for name, is_done in done.items()}
    for column in webhook_urls.COLUMNS:
        reseal, after = partial(webhook_urls.reseal, settings=settings, column=column), ""
        what = "credentials" if column.name == "sealed" else "webhook_url"
        while rows := await store.read(webhook_urls.holders, column, after, _AT_ONCE):
            writes = (
                store.write(partial(reseal, row=row), job_id=row.id if column.table is JOB else None)
                for row in rows
            )
            for row, is_done in zip(rows, await asyncio.gather(*writes), strict=True):
                if is_done is not None:
                    opened[f"the {what} of {column.table.name} {row.id}"] = is_done
            after = rows[-1].id
    return opened
