"""Steering: messages sent to a live job, kept until its model has seen them."""

import sqlalchemy as sa

from taskhand._core.jsonio import Message
from taskhand._store import steps
from taskhand._store.tables.jobs import INBOX, JobRow
from taskhand._store.transaction import Transaction
from taskhand.errors import ConflictError, OverloadedError

MAX_UNREAD = 100


def steer(tx: Transaction, job: JobRow, content: str) -> None:
    if job.kind != "agent":
        raise ConflictError("Only a job that asks a model can be steered.", code="not_steerable")
    if job.finished_at is not None:
        raise ConflictError("The job has ended; submit the message as a new job.", code="job_ended")
    if job.unread >= MAX_UNREAD:
        raise OverloadedError(f"The job has {MAX_UNREAD} unread messages; wait for it.", code="inbox_full")
    job.unread += 1
    tx.execute(INBOX.insert().values(job_id=job.id, position=job.unread, content=content))


def take(
    tx: Transaction, job: JobRow, prefix: str, *, first: int = 0, in_history: bool
) -> dict[str, Message]:
    """Move the unread messages into the journal, as `PREFIX:N`."""
    own = INBOX.c.job_id == job.id
    contents = tx.execute(sa.select(INBOX.c.content).where(own).order_by(INBOX.c.position)).scalars().all()
    tx.execute(INBOX.delete().where(own))
    job.unread = 0
    taken = {f"{prefix}:{n}": {"role": "user", "content": text} for n, text in enumerate(contents, first)}
    for key, body in taken.items():
        steps.add_message(tx, job, key=key, body=body, in_history=in_history)
    return taken
