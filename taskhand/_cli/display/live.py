"""Following a job from a terminal."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from threading import Timer

import click

from taskhand._cli.display.asking import read_answer
from taskhand._cli.display.terminal import EXIT_INTERRUPTED, as_text, echo, echo_json, note, one_line
from taskhand._core.schemas.jobs import Event, Job
from taskhand.client import Client
from taskhand.client._types import raise_unless_succeeded
from taskhand.errors import ConflictError, TaskhandError

STUCK_SECONDS = 2


def progress(event: Event) -> str | None:
    """What a person who waits should hear of this event, if anything."""
    data = event.data
    if event.type == "step.started" and data.get("kind") not in ("model", "approval", "question"):
        return f"[{data.get('kind')} {data.get('name')}]"
    if event.type == "step.finished" and data.get("status") in ("failed", "unknown"):
        return f"[{data.get('name')}: {data['status']}]"
    if event.type == "job.waiting" and data.get("waiting_on") not in ("approval", "question"):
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


def take_answer(client: Client, question_id: str) -> None:
    if (question := client.question(question_id)).status == "open":
        try:
            client.answer(question.id, read_answer(question.question, question.schema))
        except ConflictError as error:  # someone else was quicker
            note(error.message)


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
                elif event.type == "file.saved":
                    note(f"[saved {event.data['name']}: taskhand files download {event.data['id']}]")
                elif event.type == "approval.requested":
                    call = f"{event.data['tool']} {one_line(event.data['arguments'], 200)}"
                    note(f"[{call} needs approval: taskhand approvals approve {event.data['id']}]")
                elif event.type == "question.asked" and sys.stdin.isatty():
                    take_answer(client, event.data["id"])
                elif event.type == "question.asked":
                    asked = one_line(event.data["question"], 200)
                    note(f"[{asked} To answer: taskhand questions answer {event.data['id']} TEXT]")
        return client.get(job.id)
    except (KeyboardInterrupt, EOFError):
        note(f"The job goes on. To stop it: taskhand jobs cancel {job.id}")
        raise click.exceptions.Exit(EXIT_INTERRUPTED) from None
