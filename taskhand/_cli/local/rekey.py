"""`taskhand rekey`."""

import asyncio
from functools import partial
from typing import Any

import click

from taskhand._cli.local.prune import require_database
from taskhand._cli.local.serve import prepare, server_options
from taskhand._core.settings import Settings
from taskhand._store import Store, migrate
from taskhand._store.records import subscribers
from taskhand._store.records.customers import secrets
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
    require_database(settings)
    migrate(settings)
    opened = asyncio.run(_rekey(settings))
    click.echo(f"Encrypted {sum(opened.values()):,} of {len(opened):,} secrets again.")
    if left := [name for name, is_done in opened.items() if not is_done]:
        raise ConfigError(
            f"No key of TASKHAND_SECRETS_KEY opens {', '.join(left[:20])}. Add the old key, or store anew."
        )


async def _rekey(settings: Settings) -> dict[str, bool]:
    store = Store(settings, lambda _: None)
    opened: dict[str, bool] = {}
    try:
        for tenant in await store.read(secrets.holders):
            done = await store.write(partial(secrets.reseal, settings=settings, tenant=tenant))
            opened |= {f"{tenant}/{name}": is_done for name, is_done in done.items()}
        reseal, after = partial(subscribers.reseal, settings=settings, limit=_AT_ONCE), ""
        while done := await store.write(partial(reseal, after=after)):
            opened |= {f"push configuration {id}": is_done for id, is_done in done.items()}
            after = max(done)
    finally:
        await store.close()
    return opened
