"""`taskhand usage`."""

import re
from datetime import UTC, date, datetime, timedelta
from typing import Any

import click

from taskhand._cli.display.terminal import duration, echo_list, note
from taskhand._cli.remote.connection import OperatorCommand
from taskhand._core.jsonio import JsonObject
from taskhand._core.schemas.admin import UsageTotal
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
        raise click.BadParameter(f"{text!r} is neither a day like 2030-01-31 nor days ago like 7d") from None


@click.command(cls=OperatorCommand)
@click.option(
    "--group-by",
    type=click.Choice(("tenant", *_DIMENSIONS)),
    multiple=True,
    help="Repeatable.  [default: day, agent, model]",
)
@click.option(
    "--since", type=_day, metavar="DAY", help="The first day, in UTC: 2030-01-31, or 7d for days ago."
)
@click.option("--until", type=_day, metavar="DAY", help="The last day.")
@click.option("--tenant", metavar="NAME", help="Even one that has been erased.")
@click.option("--agent", metavar="NAME")
@click.option("--model", metavar="NAME")
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV, for a bill.")
def usage(client: Client, as_json: bool, as_csv: bool, group_by: tuple[Any, ...], **filters: Any) -> None:
    """Sum model calls, tokens and cost by tenant, day, agent and model."""
    groups: list[Any] = list(dict.fromkeys(group_by or _DIMENSIONS))
    if as_csv:
        pieces = client.download("/v1/usage", params=filters | {"group_by": groups, "format": "csv"})
        click.echo(b"".join(pieces), nl=False)
        return
    rows = [
        row.model_dump(mode="json", exclude_none=True) for row in client.usage(group_by=groups, **filters)
    ]
    total: JsonObject = {name: sum(row[name] for row in rows) for name in UsageTotal.model_fields}
    if rows and not as_json:
        rows.append(total | {groups[0]: "total"})
    header = [*map(str.upper, groups), *_COUNTS, "WAITED", "COST"]
    echo_list(rows, as_json, header, lambda row: _cells(row, groups), "No model call matches.")
    if total["unpriced_calls"] and not as_json:
        note(f"The cost leaves out {total['unpriced_calls']:,} calls to models with no price.")
    if total["unconfirmed_usd"] and not as_json:
        note(f"Lost or cancelled calls may have cost up to ${total['unconfirmed_usd']:,.6f} more.")


def _cells(row: JsonObject, groups: list[str]) -> list[str]:
    waited = duration(row["rate_limit_seconds"]) if row["rate_limit_seconds"] else "-"
    cost = "-" if row["unpriced_calls"] and not row["cost_usd"] else f"${row['cost_usd']:,.6f}"
    counts = (f"{row[name]:,}" for name in _COUNTS.values())
    return [*(row.get(name, "") for name in groups), *counts, waited, cost]
