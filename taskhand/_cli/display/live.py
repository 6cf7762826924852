"""Following a job from a terminal."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from threading import Timer

import click

from taskhand._cli.display.terminal import EXIT_INTERRUPTED, as_text, echo, echo_json, note, one_line
from taskhand._core.schemas.jobs import Event, Job
from taskhand.client import Client
from taskhand.client._types import raise_unless_succeeded
from taskhand.errors import TaskhandError

STUCK_SECONDS = 2


def progress(event: Event) -> str | None:
    """What a person who waits should hear of this event, if anything."""
    data = event.data
    if event.type == "step.started" and data.get("kind") not in ("model", "approval"):
        return f"[{data.get('kind')} {data.get('name')}]"
    if event.type == "step.finished" and data.get("status") in ("failed", "unknown"):
        return f"[{data.get('name')}: {data['status']}]"
    if event.type == "job.waiting" and data.get("waiting_on") != "approval":
        return f"[waiting: {data.get('reason') or data.get('waiting_on')}]"
    return None


@contextmanager
def noting_if_stuck(client: Client, job_id: str) -> Iterator[None]:
    """A job that no worker can take has no event to say so, and every job is queued for a moment."""
    before = client.get(job_id)

    def look() -> None:
        with suppress(TaskhandError):  # whoever follows the job reports an outage
            job = client.get(job_id)
            if job.waiting_on == "worker" and job.started_at == before.started_at:
                note(f"[waiting: {job.waiting_reason or 'for a worker'}]")

    timer = Timer(STUCK_SECONDS, look)
    timer.daemon = True
    if before.waiting_on == "worker":
        timer.start()
    try:
        yield
    finally:
        timer.cancel()


def print_job(client: Client, job: Job, *, wait: bool, as_json: bool) -> None:
    """Its id, or with `wait` its output. Raises `JobFailedError` if that never comes."""
    if wait:
        job = _follow(client, job)
    for warning in job.warnings:
        note(f"warning: {warning.message} ({warning.code})")
    if as_json:
        echo_json(job)
    if wait:
        raise_unless_succeeded(job)
    if not as_json:
        echo(as_text(job.output, indent=2) if wait else job.id)


def _follow(client: Client, job: Job) -> Job:
    try:
        note(f"job {job.id}")
        with noting_if_stuck(client, job.id):
            for event in client.events(job.id):
                if line := progress(event):
                    note(line)
                elif event.type == "approval.requested":
                    call = f"{event.data['tool']} {one_line(event.data['arguments'], 200)}"
                    note(f"[{call} needs approval: taskhand approvals approve {event.data['id']}]")
        return client.get(job.id)
    except KeyboardInterrupt:
        note(f"The job goes on. To stop it: taskhand jobs cancel {job.id}")
        raise click.exceptions.Exit(EXIT_INTERRUPTED) from None
