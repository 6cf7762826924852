"""`taskhand usage`."""

import re
from datetime import UTC, date, datetime, timedelta

import click

from taskhand._cli.remote import RemoteCommand
from taskhand._cli.terminal import duration, echo_json, echo_table, note
from taskhand._core.jsonio import JsonObject
from taskhand.client import Client

_DIMENSIONS = ("day", "agent", "model")
_COUNTS = {
    "CALLS": "calls",
    "FAILED": "failed_calls",
    "INPUT": "input_tokens",
    "CACHED": "cached_tokens",
    "OUTPUT": "output_tokens",
    "REASONING": "reasoning_tokens",
}


def _day(text: str) -> date:
    try:
        if ago := re.fullmatch(r"(\d+)d", text):
            return datetime.now(UTC).date() - timedelta(int(ago[1]))
        return date.fromisoformat(text)
    except (ValueError, OverflowError):
        raise ValueError(f"{text!r} is neither a day like 2030-01-31 nor days ago like 7d") from None


@click.command(cls=RemoteCommand)
@click.option("--by", type=click.Choice(_DIMENSIONS), multiple=True, help="Repeatable.  [default: all three]")
@click.option(
    "--since", type=_day, metavar="DAY", help="The first day, in UTC: 2030-01-31, or 7d for days ago."
)
@click.option("--until", type=_day, metavar="DAY", help="The last day.")
@click.option("--agent", metavar="NAME")
@click.option("--model", metavar="NAME")
def usage(client: Client, as_json: bool, by: tuple[str, ...], **filters: date | str | None) -> None:
    """Sum model calls, tokens and cost by day, agent and model."""
    groups = list(dict.fromkeys(by or _DIMENSIONS))
    params: JsonObject = {name: str(value) for name, value in filters.items() if value is not None}
    params |= {"group_by": groups, "limit": 1000}
    page = client.request("GET", "/v1/usage", params=params)
    rows, total = page["data"], page["total"]
    while page["next_cursor"]:
        page = client.request("GET", "/v1/usage", params=params | {"cursor": page["next_cursor"]})
        rows += page["data"]
    if as_json:
        for row in rows:
            echo_json(row)
    elif not rows:
        note("No model call matches.")
    else:
        header = [*map(str.upper, groups), *_COUNTS, "WAITED", "COST"]
        echo_table(header, [_cells(row, groups) for row in (*rows, total | {groups[0]: "total"})])
        if total["unpriced_calls"]:
            note(f"The cost leaves out {total['unpriced_calls']:,} calls to models with no price.")


def _cells(row: JsonObject, groups: list[str]) -> list[str]:
    waited = duration(row["rate_limit_seconds"]) if row["rate_limit_seconds"] else "-"
    cost = "-" if row["unpriced_calls"] and not row["cost_usd"] else f"${row['cost_usd']:,.6f}"
    counts = (f"{row[name]:,}" for name in _COUNTS.values())
    return [*(row.get(name, "") for name in groups), *counts, waited, cost]
