"""`taskhand tenants`."""

from typing import Any

import click

from taskhand._cli.display.terminal import echo_item, echo_list
from taskhand._cli.remote.connection import OperatorGroup
from taskhand._core import jsonio
from taskhand._core.schemas.tenants import Tenant
from taskhand.client import Client

_HEADER = ["NAME", "STATUS", "WEIGHT", "RUNNING", "BUDGET", "SPENT"]


@click.group(cls=OperatorGroup)
def tenants() -> None:
    """Make, list and erase tenants: one for each customer. This needs a key with the scope admin."""


@tenants.command()
@click.argument("name")
@click.option("--weight", metavar="N", help="Its share, while others have work too.  [default: 1]")
@click.option("--max-running", metavar="N", help="The most of its jobs that run at once, or none.")
@click.option("--monthly-budget", "monthly_budget_usd", metavar="USD", help="The most it may spend, or none.")
def put(client: Client, as_json: bool, name: str, **flags: str | None) -> None:
    """Make a tenant, or change the terms that are given."""
    terms: dict[str, Any] = {
        term: None if text.lower() == "none" else text for term, text in flags.items() if text is not None
    }
    echo_item(client.tenants.put(name, **terms), as_json, f"saved: {name}")


@tenants.command("list")
def list_tenants(client: Client, as_json: bool) -> None:
    """List tenants, with their limits and what each has spent this month."""
    echo_list(client.tenants.list(), as_json, _HEADER, _row, "There are no tenants.")


@tenants.command()
@click.argument("name")
def show(client: Client, as_json: bool, name: str) -> None:
    """Show one tenant."""
    echo_list([client.tenants.get(name)], as_json, _HEADER, _row, "")


@tenants.command()
@click.argument("name")
@click.option("--yes", is_flag=True, help="Do not ask first.")
def erase(client: Client, as_json: bool, name: str, yes: bool) -> None:
    """Revoke its keys, cancel its jobs, and erase all that is its own but its usage."""
    if not yes:
        click.confirm(f"Erase the jobs, conversations, memory and files of {name}?", abort=True, err=True)
    status = "erased" if client.tenants.erase(name) else "erasing"
    click.echo(jsonio.dumps({"name": name, "status": status}) if as_json else f"{status}: {name}")


def _row(tenant: Tenant) -> list[str]:
    running = "-" if tenant.max_running is None else f"up to {tenant.max_running:,}"
    budget = "-" if tenant.monthly_budget_usd is None else f"${tenant.monthly_budget_usd:,.2f}"
    return [tenant.name, tenant.status, f"{tenant.weight:g}", running, budget, f"${tenant.spent_usd:,.6f}"]
