"""Holding the rows of a paused batch, and their descendants, before their next model call.

A row's job has a conversation of its own, under its own id, and its descendants share it.
"""

from typing import Any

import sqlalchemy as sa

from taskhand._core import tenancy
from taskhand._core.jobs.waiting import WaitingOn
from taskhand._store.db.tables.batches import ACTIVE, BATCH, BATCH_ROW
from taskhand._store.db.tables.jobs import JOB, PRIORITIES, JobRow
from taskhand._store.db.transaction import Transaction
from taskhand._store.records.budgets import Refusal

AT_CAP = "tenant_budget_exceeded"
WAITS: dict[str | None, WaitingOn] = {
    "requested": "batch_paused",
    "budget_exceeded": "budget",
    AT_CAP: "budget",
}
"""By the code of the pause. After a fault, rows go on to their end: only a failed row can take up an edit."""

_PAUSE = sa.select(BATCH.c.pause_code).where(BATCH.c.id == sa.bindparam("id"))
_PAUSE_OF_ROOT = (
    sa.select(BATCH.c.pause_code)
    .join_from(JOB, BATCH, BATCH.c.id == JOB.c.batch_id)
    .where(JOB.c.id == sa.bindparam("id"), JOB.c.finished_at.is_(None))
)


def refusal(tx: Transaction, job: JobRow) -> Refusal | None:
    """It takes no lock: a job that stops just after a resume is woken by the feeder's next pass."""
    if job.batch_id is not None:
        query, id = _PAUSE, job.batch_id
    elif job.parent_id is not None and job.priority == PRIORITIES["low"]:
        query, id = _PAUSE_OF_ROOT, tenancy.plain(job.conversation_id)
    else:
        return None
    code = tx.shared((query, id), lambda: tx.connection.scalar(query, {"id": id}))
    if code not in WAITS:
        return None
    return Refusal("park", "Its batch is paused. Resume that, and it goes on.", waiting_on=WAITS[code])


def held(connection: sa.Connection, batch_id: str) -> list[str]:
    """The jobs that wait for the batch to be resumed, or for its budget to be raised."""
    stopped = (JOB.c.status == "waiting", JOB.c.waiting_on.in_(WAITS.values()))
    return list(connection.scalars(_of_active_rows(batch_id, JOB.c.id).where(*stopped)))


def count_moving_rows(connection: sa.Connection, batch_id: str) -> int:
    """Those with a job that waits for nothing but a worker, or whose end has yet to be counted."""
    is_working = JOB.c.finished_at.is_(None) | (JOB.c.id == BATCH_ROW.c.job_id)
    rows = _of_active_rows(batch_id, sa.func.count(BATCH_ROW.c.position.distinct()))
    moving = rows.where(is_working, sa.func.coalesce(JOB.c.waiting_on, "worker") == "worker")
    return int(connection.execute(moving).scalar_one())


def _of_active_rows(batch_id: str, column: sa.ColumnElement[Any]) -> sa.Select[Any]:
    root = JOB.alias("root")
    roots = sa.select(column).join_from(BATCH_ROW, root, root.c.id == BATCH_ROW.c.job_id)
    trees = roots.join(JOB, JOB.c.conversation_id == root.c.conversation_id)
    return trees.where(BATCH_ROW.c.batch_id == batch_id, sa.text(ACTIVE))
