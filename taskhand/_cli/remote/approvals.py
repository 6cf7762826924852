"""`taskhand approvals`."""

from datetime import UTC, datetime
from typing import Any, get_args

import click

from taskhand._cli.display.terminal import as_text, duration, echo_item, echo_list
from taskhand._cli.remote.connection import RemoteGroup
from taskhand._cli.values import json_object
from taskhand._core.schemas.jobs import Approval
from taskhand.client import Client

_STATUSES = get_args(Approval.model_fields["status"].annotation)


@click.group(cls=RemoteGroup)
def approvals() -> None:
    """List and decide the tool calls that wait for a person."""


@approvals.command("list")
@click.option("--status", type=click.Choice(_STATUSES), default="pending", show_default=True)
@click.option("--job", "job_id", metavar="ID")
@click.option("--conversation", "conversation_id", metavar="ID")
def list_approvals(client: Client, as_json: bool, status: str, **filters: str | None) -> None:
    """List approvals, each with its whole arguments."""
    found = client.approvals(status=status, **filters)
    header = ["ID", "AGENT", "AGE", "TOOL", "ARGUMENTS", "NOTE"]
    echo_list(found, as_json, header, _row, f"No approval is {status}.")


@approvals.command()
@click.argument("approval_id", metavar="ID")
@click.option("--arguments", type=json_object, metavar="JSON", help="Run the tool with these instead.")
@click.option("--reason", help="Recorded with the decision.")
def approve(client: Client, as_json: bool, approval_id: str, **decision: Any) -> None:
    """Let a tool call run."""
    _print(client.approve(approval_id, **decision), as_json)


@approvals.command()
@click.argument("approval_id", metavar="ID")
@click.option("--reason", help="The model sees this.")
def reject(client: Client, as_json: bool, approval_id: str, reason: str | None) -> None:
    """Refuse a tool call. The job goes on without it."""
    _print(client.reject(approval_id, reason=reason), as_json)


def _print(approval: Approval, as_json: bool) -> None:
    echo_item(approval, as_json, f"{approval.status}: {approval.tool} {_arguments(approval)}")


def _arguments(approval: Approval) -> str:
    return as_text(approval.arguments if approval.edited_arguments is None else approval.edited_arguments)


def _row(approval: Approval) -> list[str]:
    age = duration(max(0, (datetime.now(UTC) - approval.created_at).total_seconds()))
    decided_by = approval.decided_by and f"by {approval.decided_by}"
    remark = "; ".join(filter(None, (approval.why, decided_by, approval.reason)))
    return [approval.id, approval.agent, age, approval.tool, _arguments(approval), remark]
