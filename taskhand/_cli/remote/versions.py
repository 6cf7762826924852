"""`taskhand agents versions`, `diff` and `traffic`."""

import difflib
import json
from collections.abc import Iterator, Mapping
from typing import Any

import click

from taskhand._cli.display.terminal import dollars, duration, echo, echo_item, echo_json, echo_list, note
from taskhand._cli.remote.connection import RemoteCommand
from taskhand.client import AgentVersion, Client
from taskhand.errors import InvalidInputError

_COLOURS = {"-": "red", "+": "green"}


@click.command("versions", cls=RemoteCommand)
@click.argument("name")
def list_versions(client: Client, as_json: bool, name: str) -> None:
    """List an agent's versions, newest first, with their jobs, failure rate, cost and time."""
    header = ["VERSION", "FIRST SEEN", "SHARE", "JOBS", "FAILED", "COST", "COST/JOB", "TIME/JOB", "RUNNABLE"]
    echo_list(client.versions(name), as_json, header, _row, "It has no versions.")


def _row(one: AgentVersion) -> list[str]:
    return [
        one.version,
        f"{one.first_seen_at.astimezone():%Y-%m-%d %H:%M}",
        f"{one.share:g}%",
        f"{one.jobs:,}",
        f"{one.failures:,} ({one.failures / one.jobs:.1%})" if one.jobs else "",
        dollars(one.cost_usd),
        dollars(one.mean_cost_usd),
        "" if one.mean_seconds is None else duration(one.mean_seconds),
        "yes" if one.runnable else "no",
    ]


@click.command(cls=RemoteCommand)
@click.argument("name")
@click.argument("old", required=False)
@click.argument("new", required=False)
def diff(client: Client, as_json: bool, name: str, old: str | None, new: str | None) -> None:
    """Show what changed between two versions. NEW is by default the newest, and OLD the one before it."""
    if old is None or new is None:
        new, *earlier = (one.version for one in client.versions(name))
        if (old := old or next(iter(earlier), None)) is None:
            raise InvalidInputError(f'"{name}" has only one version, {new}')
    before, after = (dict(_fields(client.version(name, one).definition or {})) for one in (old, new))
    changed = [key for key in before | after if json.dumps(before.get(key)) != json.dumps(after.get(key))]
    if not as_json:
        echo(f"--- {name}@{old}\n+++ {name}@{new}", bold=True)
    for key in changed:
        if as_json:
            echo_json({"field": key, "old": before.get(key), "new": after.get(key)})
            continue
        echo(f"\n{key}", bold=True)
        lines = difflib.unified_diff(_lines(before.get(key)), _lines(after.get(key)), lineterm="")
        for line in list(lines)[3:]:
            echo(line, fg=_COLOURS.get(line[0]))
    if not changed:
        note("They do not differ in anything that this key may see.")


def _fields(definition: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for key, value in definition.items():
        if key == "code":
            yield from ((f"code: {part}", mark) for part, mark in value.items())
        else:
            yield key, value


def _lines(value: Any) -> list[str]:
    if value is None:
        return []
    return (value if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False)).split("\n")


@click.command(cls=RemoteCommand)
@click.argument("name")
@click.argument("shares", nargs=-1, metavar="[VERSION=PERCENT]...")
@click.option("--clear", is_flag=True, help="Let the newest version take all again.")
def traffic(client: Client, as_json: bool, name: str, shares: tuple[str, ...], clear: bool) -> None:
    """Split an agent's new jobs among its versions, or show the split. A version alone takes all."""
    if clear and shares:
        raise InvalidInputError("give either shares or --clear")
    if clear:
        client.clear_traffic(name)
    elif shares:
        client.set_traffic(name, _read_shares(shares))
    split = client.traffic(name)
    lines = [f"{name}@{version} {share:g}%" for version, share in (split or {}).items()]
    echo_item({"traffic": split}, as_json, "\n".join(lines) or f"The newest version of {name} takes all.")


def _read_shares(given: tuple[str, ...]) -> dict[str, float]:
    shares: dict[str, float] = {}
    for one in given:
        version, has_share, share = one.partition("=")
        if version in shares:
            raise InvalidInputError(f"the version {version} is given twice")
        try:
            shares[version] = float(share.removesuffix("%")) if has_share else 100
        except ValueError:
            raise InvalidInputError(f'"{one}" should be VERSION=PERCENT, such as {version}=10') from None
    return shares
