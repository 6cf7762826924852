"""`taskhand keys`."""

from collections.abc import Iterator
from contextlib import suppress

import click

from taskhand._cli.remote import RemoteGroup
from taskhand._cli.terminal import echo, echo_json, echo_table, note
from taskhand._core.jsonio import JsonObject
from taskhand._core.spelling import did_you_mean
from taskhand.client import Client
from taskhand.client._session import route
from taskhand.errors import TaskhandError


@click.group(cls=RemoteGroup)
def keys() -> None:
    """Create, list and revoke API keys. This needs a key with the scope admin."""


@keys.command()
@click.argument("name")
@click.option(
    "--scope",
    "--scopes",
    "scopes",
    multiple=True,
    metavar="A,B",
    help="Any of submit, read, approve and admin.  [default: submit,read]",
)
@click.option(
    "--agent", "--agents", "agents", multiple=True, metavar="A,B", help="The only agents that it may use."
)
def create(
    client: Client, as_json: bool, name: str, scopes: tuple[str, ...], agents: tuple[str, ...]
) -> None:
    """Make a key and print it, this once."""
    lists = {field: _split(given) for field, given in (("scopes", scopes), ("agents", agents)) if given}
    key = client.request("POST", route("keys"), json={"name": name, **lists})
    if as_json:
        echo_json(key)
    else:
        echo(key["key"])
        note(f"The key {name} has the scopes {', '.join(key['scopes'])}. It cannot be shown again.")
    if key["agents"]:
        _warn_of_unknown(client, key["agents"])


def _warn_of_unknown(client: Client, names: list[str]) -> None:
    """No error, since a key may be made before its agent is deployed."""
    with suppress(TaskhandError):  # the key is made, whether or not this caller may list agents
        known = [agent.name for agent in client.agents()]
        for name in names:
            if name not in known:
                note(f'warning: there is no agent "{name}" at present.{did_you_mean(name, known)}')


@keys.command("list")
def list_keys(client: Client, as_json: bool) -> None:
    """List keys, revoked ones too."""
    found = list(_all(client))
    if as_json:
        for key in found:
            echo_json(key)
    elif not found:
        note("There are no keys. Make one with `taskhand keys create NAME`.")
    else:
        echo_table(["NAME", "SCOPES", "AGENTS", "CREATED", "REVOKED"], [_row(key) for key in found])


@keys.command()
@click.argument("name")
def revoke(client: Client, as_json: bool, name: str) -> None:
    """End a key, its open streams and its tokens. Its jobs go on."""
    key = client.request("DELETE", route("keys", name))
    if as_json:
        echo_json(key)
    else:
        echo(f"revoked: {name}")


def _split(values: tuple[str, ...]) -> list[str]:
    return [name for value in values for part in value.split(",") if (name := part.strip())]


def _all(client: Client) -> Iterator[JsonObject]:
    cursor = ""
    while cursor is not None:
        page = client.request("GET", route("keys"), params={"cursor": cursor})
        yield from page["data"]
        cursor = page["next_cursor"]


def _row(key: JsonObject) -> list[str]:
    days = [(key[field] or "")[:10] for field in ("created_at", "revoked_at")]
    return [key["name"], ",".join(key["scopes"]), ",".join(key["agents"] or ["(all)"]), *days]
