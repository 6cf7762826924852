"""What the reaper looks for, and how it mends each thing. Every worker does this; there is no leader."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from taskhand._store.db.dialect import Dialect
from taskhand._store.db.tables.conversations import CONVERSATION
from taskhand._store.db.tables.fleet import AGENT, WORKER
from taskhand._store.db.tables.jobs import APPROVAL, JOB, PARKED, PENDING, PRIORITIES, RUNNING, SENT, JobRow
from taskhand._store.db.tables.schedules import SCHEDULE
from taskhand._store.db.transaction import Transaction
from taskhand._store.jobs import lifecycle

SUSPECT_STRIKES = 2
"""After this many crashes without progress, a job runs with no other suspect on its worker."""
MAX_STRIKES = 5
PASS_SIZE = 2000

_NOW: sa.BindParameter[float] = sa.bindparam("now")
_NO_EPOCH = sa.literal_column("0", sa.Integer()).label("epoch")


def _finding(kind: str, *columns: sa.ColumnElement[Any]) -> sa.Select[*tuple[Any, ...]]:
    return sa.select(sa.literal_column(f"'{kind}'").label("kind"), *columns).limit(
        sa.literal_column(str(PASS_SIZE))
    )


_NO_APPROVAL = sa.literal_column("''", sa.Text()).label("approval_id")
_LOOKS = (
    _finding("orphan", JOB.c.id, JOB.c.epoch, _NO_APPROVAL)
    .join_from(WORKER, JOB, JOB.c.worker_id == WORKER.c.id)
    .where(WORKER.c.expires_at < _NOW, sa.text(RUNNING)),
    _finding("due", JOB.c.id, _NO_EPOCH, _NO_APPROVAL).where(JOB.c.due_at <= _NOW).order_by(JOB.c.due_at),
    _finding("startable", JOB.c.id, _NO_EPOCH, _NO_APPROVAL)
    .join_from(AGENT, JOB, JOB.c.agent == AGENT.c.name)
    .where(~AGENT.c.stopped, sa.text(PARKED)),
    _finding("expired", APPROVAL.c.job_id, _NO_EPOCH, APPROVAL.c.id).where(
        APPROVAL.c.expires_at <= _NOW, sa.text(PENDING)
    ),
    _finding("tick", SCHEDULE.c.id, _NO_EPOCH, _NO_APPROVAL)
    .where(SCHEDULE.c.due_at <= _NOW)
    .order_by(SCHEDULE.c.due_at),
)
_SURVEY = sa.union_all(*(sa.select(look.subquery()) for look in _LOOKS))
_STRAYS = _finding("orphan", JOB.c.id, JOB.c.epoch, _NO_APPROVAL).where(
    sa.text(RUNNING), ~sa.exists().where(WORKER.c.id == JOB.c.worker_id)
)
_UNLOCKED = (
    sa.select(JOB.c.id)
    .join_from(JOB, CONVERSATION, JOB.c.conversation_id == CONVERSATION.c.id)
    .where(JOB.c.id.in_(sa.bindparam("ids", expanding=True)))
    .with_for_update(read=True, key_share=True, skip_locked=True, of=CONVERSATION)
)
_ON_LIST = (sa.text(SENT), JOB.c.queue == sa.bindparam("queue"))
_OLDEST_SENT = sa.select(
    *(
        sa.select(sa.func.min(JOB.c.sent_at)).where(*_ON_LIST, JOB.c.priority == priority).scalar_subquery()
        for priority in PRIORITIES.values()
    )
)


@dataclass(frozen=True, slots=True)
class Finding:
    kind: str
    job_id: str
    epoch: int
    approval_id: str


@dataclass(frozen=True, slots=True)
class Survey:
    now: float
    findings: list[Finding]
    due_schedule_ids: list[str]
    oldest_sent: dict[tuple[str, int], float]
    """By queue and priority, when the message of the longest-waiting job was sent."""


def survey(connection: sa.Connection, dialect: Dialect, queues: Sequence[str]) -> Survey:
    now = dialect.now(connection)
    oldest = {
        (queue, priority): sent_at
        for queue in queues
        for priority, sent_at in zip(
            PRIORITIES.values(), connection.execute(_OLDEST_SENT, {"queue": queue}).one(), strict=True
        )
        if sent_at is not None
    }
    rows = connection.execute(_SURVEY, {"now": now}).all()
    findings = [Finding(*row) for row in rows if row.kind != "tick"]
    return Survey(now, findings, [row.id for row in rows if row.kind == "tick"], oldest)


def strays(connection: sa.Connection) -> list[Finding]:
    """Jobs whose worker has no row: it was forgotten as long silent, claimed them, and died. This reads
    every running job, so it is not part of each survey."""
    return [Finding(*row) for row in connection.execute(_STRAYS)]


def unlocked(connection: sa.Connection, job_ids: Collection[str]) -> set[str]:
    """Those that can be mended without waiting. A process frozen inside a transaction keeps its locks for
    a while, and a writer that waited for one would hold up every other job of its worker."""
    return set(connection.scalars(_UNLOCKED, {"ids": list(job_ids)}))


def sent_before(connection: sa.Connection, queue: str, priority: int, before: float) -> list[str]:
    query = sa.select(JOB.c.id).where(*_ON_LIST, JOB.c.priority == priority, JOB.c.sent_at < before)
    return list(connection.scalars(query.order_by(JOB.c.sent_at).limit(PASS_SIZE), {"queue": queue}))


def resend(tx: Transaction, job: JobRow, before: float) -> None:
    # Look again under the lock: a worker may have claimed it, or another reaper sent it.
    if job.status == "queued" and job.sent_at is not None and job.sent_at < before:
        tx.ring(job)


def rescue(tx: Transaction, job: JobRow, epoch: int) -> None:
    """Move a job off its dead worker, or fail it if it seems to be the killer."""
    if job.status != "running" or job.epoch != epoch:
        return
    job.crashes += 1
    if job.strikes < SUSPECT_STRIKES or job.isolated:
        job.strikes += 1
    if job.strikes >= MAX_STRIKES:
        message = (
            f"Its worker died {job.strikes} times in one step. Look for a tool that exits, "
            "runs out of memory or blocks the event loop; then retry the job."
        )
        lifecycle.fail(tx, job, "worker_crashed", message)
        return
    lifecycle.leave_worker(tx, job)
    lifecycle.requeue(tx, job, reason=f"The worker {job.worker_id} fell silent.", crashes=job.crashes)


def attend(tx: Transaction, job: JobRow) -> None:
    """Act on a timer that has run out."""
    if job.due_at is None or job.due_at > tx.now:
        return
    if job.expires_at is not None and job.expires_at <= tx.now:
        lifecycle.fail(tx, job, "expired", "The job did not end before its expires_at.")
    else:
        lifecycle.enqueue(tx, job)


def unpark(tx: Transaction, job: JobRow) -> None:
    if job.waiting_on == "agent_stopped":
        lifecycle.requeue(tx, job)
