"""`taskhand jobs`."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, get_args

import click

from taskhand._cli.display.live import print_job
from taskhand._cli.display.report import print_jobs, print_report, print_step
from taskhand._cli.display.terminal import echo, echo_item, echo_json, echo_table, note, one_line
from taskhand._cli.remote.connection import RemoteGroup
from taskhand._cli.remote.export import replay_script
from taskhand._cli.values import json_value, key_value, moment, positive, stacked
from taskhand._core.schemas.jobs import Job, Status, Turns
from taskhand._core.spelling import did_you_mean
from taskhand.client import Client
from taskhand.errors import ConflictError, InvalidInputError, NotFoundError

# In the order that jobs move, so that none slips past.
_UNFINISHED: Sequence[Status] = ("waiting", "queued", "running")

_filters = stacked(
    click.option("--agent", metavar="NAME"),
    click.option("--conversation", "conversation_id", metavar="ID"),
    click.option("--batch", "batch_id", metavar="ID"),
    click.option("--schedule", metavar="NAME"),
    click.option("--parent", "parent_id", metavar="ID"),
    click.option("--short-id", metavar="END", help="The last 8 characters, as the dashboard shows them."),
    click.option("--error-code", metavar="CODE"),
    click.option("--since", "created_after", type=moment(-1), metavar="TIME", help="Or a span: 2h."),
    click.option("--until", "created_before", type=moment(-1), metavar="TIME"),
    click.option("--metadata", type=key_value, metavar="KEY=VALUE", multiple=True, help="Repeatable."),
)
_selection = stacked(
    click.argument("ids", nargs=-1),
    _filters,
    click.option("--all", "everything", is_flag=True, help="In place of ids or a filter."),
    click.option("--dry-run", is_flag=True, help="Only list the jobs."),
)


@click.group(cls=RemoteGroup)
def jobs() -> None:
    """List, show, steer, signal, cancel, retry, fork and export jobs."""


@jobs.command("list")
@click.option("--status", type=click.Choice(get_args(Status)))
@_filters
@click.option("--turns", type=click.Choice(get_args(Turns)), help="Of conversations; `last` lists each once.")
@click.option("--limit", type=click.IntRange(0), default=20, show_default=True, help="0 lists all.")
def list_jobs(client: Client, as_json: bool, limit: int, **filters: Any) -> None:
    """List jobs, newest first."""
    found = list(client.jobs(limit=limit + 1 if limit else None, **_given(filters)))
    print_jobs(found[: limit or None], as_json)
    if 0 < limit < len(found):
        note(f"These are the newest {limit}. For more, raise --limit.")


@jobs.command()
@click.argument("job_id", metavar="ID")
@click.option("--step", "key", metavar="KEY", help="Only this step, with its exact request and reply.")
@click.option("--full", is_flag=True, help="Cut no text short.")
def show(client: Client, as_json: bool, job_id: str, key: str | None, full: bool) -> None:
    """Print a job's transcript, timeline and cost, and why it is not moving."""
    if key is not None:
        steps = {step.key: step for step in client.steps(job_id, requests=True)}
        if key not in steps:
            raise NotFoundError(f'job {job_id} has no step "{key}".{did_you_mean(key, steps)}')
        (echo_json if as_json else print_step)(steps[key])
        return
    job = client.get(job_id)
    if as_json:
        echo_json({**dict(job), "steps": client.steps(job_id)})
        return
    children = list(client.jobs(parent_id=job.id))[::-1]
    print_report(job, client.steps(job_id), children, client.approvals(job_id=job.id), full=full)
    files = [[id, "given"] for id in job.files]
    if files := files + [[file.id, f"made {file.name}"] for file in client.files.list(job_id=job.id)]:
        echo("\nFiles", bold=True)
        echo_table(["ID", "WHAT"], files)


@jobs.command()
@click.argument("job_id", metavar="ID")
@click.option("--after", type=click.IntRange(0), default=0, metavar="N", help="Start past this event id.")
def events(client: Client, as_json: bool, job_id: str, after: int) -> None:
    """Print a job's events, and follow them until it ends. Live text is included with --json."""
    for event in client.events(job_id, after=after):
        if as_json:
            echo_json(event)
        elif event.id and event.created_at:
            time = f"{event.created_at.astimezone():%H:%M:%S}"
            echo(f"{event.id:>4}  {time}  {one_line(event.type):<18}  {one_line(event.data, 200)}")


@jobs.command()
@click.argument("job_id", metavar="ID")
@click.argument("content", metavar="TEXT")
def steer(client: Client, as_json: bool, job_id: str, content: str) -> None:
    """Give a live job a message, which answers its open question, or else its model sees next."""
    _apply(partial(client.steer, content=content), [job_id], as_json)


@jobs.command()
@click.argument("job_id", metavar="ID")
@click.argument("name")
@click.argument("data", type=json_value, metavar="[JSON]", required=False)
@click.option("--idempotency-key", metavar="KEY", help="The same key again sends nothing more.")
def signal(client: Client, as_json: bool, job_id: str, **fields: Any) -> None:
    """Send a job the signal that it waits for, or will."""
    _apply(partial(client.signal, **fields), [job_id], as_json)


@jobs.command()
@_selection
@click.option("--status", type=click.Choice(_UNFINISHED))
def cancel(
    client: Client, as_json: bool, ids: tuple[str, ...], everything: bool, dry_run: bool, **filters: Any
) -> None:
    """Cancel these jobs, or all unfinished ones that match a filter."""
    wanted = _choose(ids, everything, filters)
    statuses = [wanted.pop("status")] if "status" in wanted else _UNFINISHED
    if not ids:
        found = {job.id for status in statuses for job in client.jobs(status=status, **wanted)}
        ids = tuple(sorted(found, reverse=True))  # newest first, or each cancelled turn would start the next
    _apply(client.get if dry_run else client.cancel, ids, as_json)


@jobs.command()
@_selection
@click.option("--max-steps", type=int, help="This and the next three replace the job's limits.")
@click.option("--timeout-seconds", type=positive, metavar="N")
@click.option("--expires-at", type=moment(1), metavar="TIME")
@click.option("--budget-usd", type=positive, metavar="N")
def retry(
    client: Client, as_json: bool, ids: tuple[str, ...], everything: bool, dry_run: bool, **options: Any
) -> None:
    """Continue these failed jobs, or all that match a filter, from their last good step."""
    limits = {
        name: options.pop(name) for name in ("max_steps", "timeout_seconds", "expires_at", "budget_usd")
    }
    wanted = _choose(ids, everything, options)
    if not ids:
        failed = [job.id for job in client.jobs(status="failed", **wanted) if job.turn is not None]
        ids = tuple(reversed(failed))
    _apply(client.get if dry_run else partial(client.retry, **limits), ids, as_json)


@jobs.command()
@click.argument("job_id", metavar="ID")
@click.option("--from-step", metavar="KEY", help="A key from `jobs show`.  [default: the last model step]")
@click.option("--model", help="A model's name, or an entry of taskhand.toml.")
@click.option("--instructions", help="In place of the agent's.")
@click.option("--wait", is_flag=True, help="Print the output, not the id. Exits 1 if the job fails.")
def fork(
    client: Client, as_json: bool, job_id: str, from_step: str | None, wait: bool, **changes: Any
) -> None:
    """Run a job again from a step, as a new job. The steps before it are reused and cost nothing."""
    if from_step is None:
        keys = [step.key for step in client.steps(job_id) if step.kind == "model"]
        if not keys:
            raise ConflictError(f"job {job_id} has not called a model. Name a step with --from-step.")
        from_step = keys[-1]
        note(f"Forking at {from_step}, the last model step. --from-step chooses an earlier one.")
    print_job(client, client.fork(job_id, from_step, **changes), wait=wait, as_json=as_json)


@jobs.command()
@click.argument("job_id", metavar="ID")
@click.option("--out", type=Path, metavar="FILE", help="A new file.  [default: standard output]")
@click.option("--config", default="config", show_default=True, metavar="DIR", help="The agents to test.")
def export(client: Client, as_json: bool, job_id: str, out: Path | None, config: str) -> None:
    """Write a job as a pytest file that replays it offline. No model is called and no tool runs."""
    script = replay_script(client, job_id, config)
    if out is not None:
        try:
            with out.open("x", encoding="utf-8") as file:
                file.write(script)
        except OSError as error:
            raise InvalidInputError(f"cannot write {out}: {error.strerror}") from error
        note(f"Wrote {out}. It holds the job's text, so read it before you share it. Run: pytest {out}")
    if as_json:
        echo_json({"job_id": job_id, "script": script})
    elif out is None:
        echo(script, nl=False)


def _given(filters: dict[str, Any]) -> dict[str, Any]:
    if "" in filters.values():  # an unset shell variable must not widen a filter
        raise InvalidInputError("a filter has an empty value")
    return {
        name: value for name, value in {**filters, "metadata": dict(filters["metadata"])}.items() if value
    }


def _choose(ids: Sequence[str], everything: bool, filters: dict[str, Any]) -> dict[str, Any]:
    wanted = _given(filters)
    if bool(ids) == bool(wanted or everything):
        raise InvalidInputError("give either job ids, or a filter such as --agent NAME, or --all")
    return wanted


def _apply(change: Callable[[str], Job], ids: Sequence[str], as_json: bool) -> None:
    """One job that refuses does not stop the others."""
    refused = 0
    for job_id in ids:
        try:
            job = change(job_id)
        except (ConflictError, NotFoundError) as error:
            refused += 1
            echo(one_line(f"error: {job_id}: {error.message}"), err=True)
        else:
            echo_item(job, as_json, one_line(f"{job.id} {job.agent} {job.status}"))
    if not ids:
        note("No job matches.")
    if refused:
        raise click.exceptions.Exit(1)
