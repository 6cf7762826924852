"""`taskhand keys`."""

from contextlib import suppress
from typing import Any

import click

from taskhand._cli.display.terminal import echo_item, echo_list, note
from taskhand._cli.remote.connection import OperatorGroup
from taskhand._cli.values import names
from taskhand._core.schemas.admin import Key
from taskhand._core.spelling import did_you_mean
from taskhand.client import Client
from taskhand.errors import TaskhandError


@click.group(cls=OperatorGroup)
def keys() -> None:
    """Create, list and revoke API keys. This needs a key with the scope admin."""


@keys.command()
@click.argument("name")
@click.option(
    "--scopes",
    type=names,
    multiple=True,
    metavar="A,B",
    help="Any of submit, read, approve and admin.  [default: submit,read]",
)
@click.option("--agents", type=names, multiple=True, metavar="A,B", help="The only agents that it may use.")
@click.option("--tenant", metavar="NAME", help="The only tenant in which it acts.")
def create(
    client: Client, as_json: bool, name: str, tenant: str | None, **flags: tuple[list[Any], ...]
) -> None:
    """Make a key and print it, this once."""
    lists = {flag: [name for part in given for name in part] for flag, given in flags.items() if given}
    key = client.keys.create(name, tenant=tenant, **lists)
    echo_item(key, as_json, key.key)
    if not as_json:
        note(f"The key {name} has the scopes {', '.join(key.scopes)}. It cannot be shown again.")
    if key.agents:
        _warn_of_unknown(client, key.agents)


def _warn_of_unknown(client: Client, agents: list[str]) -> None:
    """No error, since a key may be made before its agent is deployed."""
    with suppress(TaskhandError):  # the key is made, whether or not this caller may list agents
        known = [agent.name for agent in client.agents()]
        for name in agents:
            if name not in known:
                note(f'warning: there is no agent "{name}" at present.{did_you_mean(name, known)}')


@keys.command("list")
def list_keys(client: Client, as_json: bool) -> None:
    """List keys, revoked ones too."""
    header = ["NAME", "SCOPES", "AGENTS", "CREATED", "REVOKED", "TENANT"]
    none = "There are no keys. Make one with `taskhand keys create NAME`."
    echo_list(client.keys.list(), as_json, header, _row, none)


@keys.command()
@click.argument("name")
def revoke(client: Client, as_json: bool, name: str) -> None:
    """End a key, its open streams and its tokens. Its jobs go on."""
    echo_item(client.keys.revoke(name), as_json, f"revoked: {name}")


def _row(key: Key) -> list[str]:
    days = [f"{at:%Y-%m-%d}" if at else "" for at in (key.created_at, key.revoked_at)]
    return [key.name, ",".join(key.scopes), ",".join(key.agents or ["(all)"]), *days, key.tenant or ""]
