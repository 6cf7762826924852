"""`taskhand tenants`."""

import sys
from typing import Any

import click

from taskhand._cli.display.terminal import echo_item, echo_list
from taskhand._cli.remote.connection import OperatorGroup, RemoteCommand
from taskhand._core.schemas.tenants import Tenant
from taskhand.client import Client
from taskhand.errors import InvalidInputError

_HEADER = ["NAME", "STATUS", "WEIGHT", "RUNNING", "BUDGET", "SPENT", "SECRETS"]


@click.group(cls=OperatorGroup)
def tenants() -> None:
    """Make, list and erase tenants: one for each customer. This needs a key with the scope admin."""


@tenants.command()
@click.argument("name")
@click.option("--weight", metavar="N", help="Its share, while others have work too.  [default: 1]")
@click.option("--max-running", metavar="N", help="The most of its jobs that run at once, or none.")
@click.option("--monthly-budget", "monthly_budget_usd", metavar="USD", help="The most it may spend, or none.")
@click.option("--webhook-url", metavar="URL", help="Is called at 80% of that budget, or none.")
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
    echo_item({"name": name, "status": status}, as_json, f"{status}: {name}")


@tenants.command("put-secret")
@click.argument("tenant")
@click.argument("name")
@click.argument("value", nargs=-1, metavar="")  # or click would quote it in its error
def put_secret(client: Client, as_json: bool, tenant: str, name: str, value: tuple[str, ...]) -> None:
    """Store a secret. Its value is read from stdin, or asked for."""
    if value or "=" in name:
        raise InvalidInputError("A value is no argument, since others can read those. Send it on stdin.")
    client.tenants.put_secret(tenant, name, _read_secret(name))
    echo_item({"name": name, "status": "saved"}, as_json, f"saved: {name}")


@tenants.command("delete-secret")
@click.argument("tenant")
@click.argument("name")
def delete_secret(client: Client, as_json: bool, tenant: str, name: str) -> None:
    """Delete a secret."""
    client.tenants.delete_secret(tenant, name)
    echo_item({"name": name, "status": "deleted"}, as_json, f"deleted: {name}")


@tenants.command("webhook-secret", cls=RemoteCommand)
def webhook_secret(client: Client, as_json: bool) -> None:
    """Print the secret that signs a tenant's webhooks. That tenant's own key is enough."""
    secret = client.webhooks.secret()
    echo_item({"secret": secret}, as_json, secret)


def _read_secret(name: str) -> str:
    if sys.stdin.isatty():
        return str(click.prompt(name, hide_input=True, err=True))
    try:
        return sys.stdin.buffer.read().decode("utf-8-sig").removesuffix("\n").removesuffix("\r")
    except UnicodeDecodeError:
        raise InvalidInputError("A secret is UTF-8 text. Put anything else in Base64.") from None


def _row(tenant: Tenant) -> list[str]:
    running = "-" if tenant.max_running is None else f"up to {tenant.max_running:,}"
    budget = "-" if tenant.monthly_budget_usd is None else f"${tenant.monthly_budget_usd:,.2f}"
    spent, secrets = f"${tenant.spent_usd:,.6f}", ",".join(tenant.secrets) or "-"
    return [tenant.name, tenant.status, f"{tenant.weight:g}", running, budget, spent, secrets]
