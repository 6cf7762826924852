"""`taskhand schedules`."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any, get_args
from zoneinfo import ZoneInfo

import click

from taskhand._cli.display.live import print_job
from taskhand._cli.display.terminal import echo, echo_item, echo_json, echo_list, one_line
from taskhand._cli.remote.connection import RemoteGroup
from taskhand._cli.remote.submit import job_flags, job_from_flags
from taskhand._cli.values import span
from taskhand._core.schemas.schedules import IfRunning, Schedule
from taskhand.client import Client

_name = click.argument("name")


@click.group(cls=RemoteGroup)
def schedules() -> None:
    """Submit jobs by the clock."""


@schedules.command()
@_name
@click.argument("agent")
@click.option("--cron", metavar="EXPRESSION", help='Such as "30 9 * * mon-fri".')
@click.option("--timezone", metavar="ZONE", help="Of --cron, such as Europe/Paris.  [default: UTC]")
@click.option("--every", "every_seconds", type=span, metavar="SPAN", help="Or an interval, such as 15m.")
@click.option("--if-running", type=click.Choice(get_args(IfRunning)), help="[default: skip]")
@click.option("--paused/--no-paused", default=None, help="[default: as it was]")
@job_flags
def put(client: Client, as_json: bool, name: str, agent: str, **flags: Any) -> None:
    """Make or replace a schedule, and print its next three times. The input is as for `submit`."""
    _print(client.schedules.put(name, agent, **job_from_flags(**flags)), as_json)


@schedules.command("list")
def list_schedules(client: Client, as_json: bool) -> None:
    """List schedules, with what the last tick of each came to."""
    header = ["NAME", "AGENT", "WHEN", "NEXT", "LAST JOB", "PROBLEM"]
    none = "There are no schedules. Make one with `taskhand schedules put`."
    echo_list(client.schedules.list(), as_json, header, _row, none)


@schedules.command()
@_name
def show(client: Client, as_json: bool, name: str) -> None:
    """Print a schedule, its next three times and its last tick."""
    _print(client.schedules.get(name), as_json)


@schedules.command()
@_name
def pause(client: Client, as_json: bool, name: str) -> None:
    """Stop its ticks. Its jobs go on."""
    echo_item(client.schedules.pause(name), as_json, f"paused: {name}")


@schedules.command()
@_name
def resume(client: Client, as_json: bool, name: str) -> None:
    """Tick again from now on."""
    _print(client.schedules.resume(name), as_json)


@schedules.command()
@_name
@click.option("--wait", is_flag=True, help="Print the output, not the id. Exits 1 if the job fails.")
def run(client: Client, as_json: bool, name: str, wait: bool) -> None:
    """Submit its job now, and print the id."""
    print_job(client, client.schedules.run(name), wait=wait, as_json=as_json)


@schedules.command()
@_name
def delete(client: Client, as_json: bool, name: str) -> None:
    """Delete a schedule. Its jobs stay."""
    client.schedules.delete(name)
    echo_item({"deleted": name}, as_json, f"deleted: {name}")


def _print(schedule: Schedule, as_json: bool) -> None:
    if as_json:
        return echo_json(schedule)
    for label, value in _facts(schedule):
        if value:
            echo(f"{label:<13}{one_line(value, 500)}")
    return None


def _facts(schedule: Schedule) -> Iterator[tuple[str, Any]]:
    yield "schedule", schedule.name
    yield "agent", schedule.agent
    yield "input", schedule.input_file or schedule.input
    yield "when", _when(schedule)
    yield "if running", schedule.if_running
    times = [_time(schedule, at) for at in schedule.upcoming] or ["paused"]
    yield from zip(["next", "", ""], times, strict=False)
    if schedule.last_tick_at:
        yield "last tick", f"{_time(schedule, schedule.last_tick_at)}, {schedule.last_outcome}"
    yield "error", schedule.error and schedule.error.message
    yield "last job", schedule.last_job_id and f"{schedule.last_job_id}, {_last_job(schedule)}"
    yield "skipped", schedule.skipped_ticks
    yield "failed", schedule.failed_ticks
    yield "key", schedule.key_name


def _row(schedule: Schedule) -> list[str]:
    next_at = _time(schedule, schedule.next_at) if schedule.next_at else "paused"
    problem = schedule.error.code if schedule.error else "skipped" * (schedule.last_outcome == "skipped")
    return [schedule.name, schedule.agent, _when(schedule), next_at, _last_job(schedule), problem]


def _last_job(schedule: Schedule) -> str:
    return schedule.last_job_status or ("pruned" if schedule.last_job_id else "")


def _when(schedule: Schedule) -> str:
    if (seconds := schedule.every_seconds) is None:
        return f"{schedule.cron} ({schedule.timezone})"
    whole = ((size, unit) for size, unit in ((86400, "d"), (3600, "h"), (60, "m")) if seconds % size == 0)
    size, unit = next(whole, (1, "s"))
    return f"every {seconds / size:.10g}{unit}"


def _time(schedule: Schedule, at: datetime) -> str:
    """In the zone of its cron, so that a person can check the one against the other."""
    return f"{at.astimezone(ZoneInfo(schedule.timezone) if schedule.cron else None):%a %Y-%m-%d %H:%M:%S %Z}"
