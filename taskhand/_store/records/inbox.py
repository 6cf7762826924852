"""Steering: messages sent to a live job, kept until its model has seen them."""

from collections.abc import Sequence

import sqlalchemy as sa

from taskhand._core.jobs import step_keys
from taskhand._core.jsonio import Message
from taskhand._store.db.tables.conversations import MESSAGE
from taskhand._store.db.tables.jobs import INBOX, JOB, JobRow
from taskhand._store.db.transaction import Transaction
from taskhand._store.records import messages
from taskhand.errors import ConflictError, InvalidInputError, OverloadedError

MAX_UNREAD = 100


def steer(tx: Transaction, job: JobRow, content: str) -> None:
    if job.kind != "agent":
        raise ConflictError("Only a job that asks a model can be steered.", code="not_steerable")
    if job.finished_at is not None:
        raise ConflictError("The job has ended; submit the message as a new job.", code="job_ended")
    if job.unread >= MAX_UNREAD:
        raise OverloadedError(f"The job has {MAX_UNREAD} unread messages; wait for it.", code="inbox_full")
    job.unread += 1
    tx.insert(INBOX, {"job_id": job.id, "position": job.unread, "content": content})
    if job.open_children:
        # A chunked job asks no model itself: its chunks that have yet to end hear the message for it.
        is_chunk = (JOB.c.parent_id == job.id, tx.dialect.json_text(JOB.c.options, "chunk").is_not(None))
        for chunk in tx.jobs(*is_chunk, JOB.c.finished_at.is_(None)):
            steer(tx, chunk, content)


def is_repeat(tx: Transaction, job: JobRow, idempotency_key: str, content: str) -> bool:
    """If it is not, it will be next time."""
    key, body = step_keys.sent(idempotency_key), {"role": "user", "content": content}
    same_key = sa.select(MESSAGE.c.body).where(messages.of_job(job), MESSAGE.c.key == key)
    if (earlier := tx.execute(same_key).scalar()) is None:
        messages.add(tx, job, key=key, body=body, in_history=False)
    elif earlier != body:
        message = "This Idempotency-Key was used with another message. Use a new key for a new one."
        raise InvalidInputError(message, code="idempotency_conflict")
    return earlier is not None


def unread(tx: Transaction, job: JobRow) -> Sequence[str]:
    return tx.execute(_waiting(job)).scalars().all() if job.unread else ()


def unseen(connection: sa.Connection, job: JobRow) -> Sequence[str]:
    """What the model has yet to see, or never saw because the job ended first."""
    if job.finished_at is None:
        return connection.scalars(_waiting(job)).all()
    late = MESSAGE.c.key.startswith(step_keys.of_attempt(job.attempt, "unread:"))
    left = connection.execute(sa.select(MESSAGE.c.key, MESSAGE.c.body).where(messages.of_job(job), late))
    return [row.body["content"] for row in sorted(left, key=lambda row: int(row.key.rpartition(":")[2]))]


def _waiting(job: JobRow) -> sa.Select[str]:
    return sa.select(INBOX.c.content).where(INBOX.c.job_id == job.id).order_by(INBOX.c.position)


def take(
    tx: Transaction, job: JobRow, prefix: str, *, first: int = 0, in_history: bool
) -> dict[str, Message]:
    """Move the unread messages into the journal, as `PREFIX:N`."""
    if not (contents := unread(tx, job)):
        return {}
    tx.execute(INBOX.delete().where(INBOX.c.job_id == job.id))
    job.unread = 0
    taken = {f"{prefix}:{n}": {"role": "user", "content": text} for n, text in enumerate(contents, first)}
    for key, body in taken.items():
        messages.add(tx, job, key=key, body=body, in_history=in_history)
    return taken
