"""Bringing the jobs that began before their batch had a budget within it, with what they have spent."""

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from taskhand._store.batches.reading import ROWS_AND_JOBS
from taskhand._store.db.tables.batches import ACTIVE, BATCH_ROW, BatchRow
from taskhand._store.db.tables.budgets import BUDGET
from taskhand._store.db.tables.jobs import JOB, JobRow
from taskhand._store.db.transaction import Transaction
from taskhand._store.records import budgets

_OUTERMOST_BUDGET = sa.func.coalesce(BUDGET.c.parent_id, JOB.c.budget_id, "")
_UNCOVERED = (
    sa.select(*BATCH_ROW.c["batch_id", "position", "job_id"])
    .select_from(ROWS_AND_JOBS.outerjoin(BUDGET, BUDGET.c.id == JOB.c.id))
    .where(sa.text(ACTIVE), JOB.c.id.is_not(None), BATCH_ROW.c.batch_id != _OUTERMOST_BUDGET)
)


def uncovered(tx: Transaction, batches: Sequence[BatchRow]) -> Sequence[Any]:
    """Until such a row is covered, it must not be collected, and its batch must start no other."""
    budgeted = [batch.id for batch in batches if batch.budget_usd is not None and batch.active]
    return tx.execute(_UNCOVERED.where(BATCH_ROW.c.batch_id.in_(budgeted))).all() if budgeted else ()


def cover(tx: Transaction, batch: BatchRow, job: JobRow, position: int) -> None:
    """Under the job's lock. What the row had cost when it was last collected is in the budget already."""
    if batch.budget_usd is None or job.budget_id == batch.id:
        return
    own = sa.select(BATCH_ROW.c.usage).filter_by(batch_id=batch.id, position=position, job_id=job.id)
    if (row := tx.execute(own).first()) is not None:
        budgets.take_in(tx, job, batch.id, counted_usd=(row.usage or {}).get("cost_usd") or 0.0)
