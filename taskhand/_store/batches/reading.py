"""Reading batches and their results. Counts are kept on the batch, so none of this grows with its rows."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

import sqlalchemy as sa

from taskhand._core import jsonio, tenancy
from taskhand._core.jsonio import JsonObject
from taskhand._core.schemas.batches import Batch
from taskhand._core.spec import version_of
from taskhand._store.batches import holding
from taskhand._store.db import paging, scope
from taskhand._store.db.dialect import Dialect
from taskhand._store.db.tables.batches import ACTIVE, BATCH, BATCH_ROW, UNSETTLED, BatchRow, ItemRow
from taskhand._store.db.tables.columns import filters, first_record, one_record, records
from taskhand._store.db.tables.fleet import WORKER, WorkerRow
from taskhand._store.db.tables.jobs import JOB
from taskhand._store.records import budgets, steps
from taskhand._store.records.agents import fleet
from taskhand._store.records.documents import document as in_shape

RESULT_PAGE_ROWS = 1000

ROWS_AND_JOBS = BATCH_ROW.outerjoin(JOB, JOB.c.id == BATCH_ROW.c.job_id)

_VISIBLE = BATCH.c.status != "discarded"
_BY_ID = sa.select(BATCH).where(BATCH.c.id == sa.bindparam("id"), _VISIBLE)
_UNSETTLED = sa.select(BATCH).where(sa.text(UNSETTLED))
_WINDOWS = (
    sa.select(
        BATCH_ROW.c.batch_id,
        JOB.c.status,
        JOB.c.waiting_on,
        sa.func.count().label("rows"),
        sa.func.sum(JOB.c.open_children).label("children"),
        sa.func.max(JOB.c.waiting_reason).label("reason"),
    )
    .select_from(ROWS_AND_JOBS)
    .where(sa.text(ACTIVE))
    .group_by(BATCH_ROW.c.batch_id, JOB.c.status, JOB.c.waiting_on)
)
_LARGE = BATCH_ROW.c["cells", "input", "output", "error"]
_LIVE = sa.select(WORKER.c.queues, WORKER.c.concurrency).where(*fleet.IS_LIVE)


@dataclass
class Window:
    """What a batch's active rows are doing."""

    slots: int = 0
    """The workers' slots that they hold or want."""
    children: int = 0
    waiting: Counter[str] = field(default_factory=Counter)
    reasons: dict[str, str | None] = field(default_factory=dict)


def get(connection: sa.Connection, batch_id: str) -> BatchRow:
    return one_record(BatchRow, connection.execute(_BY_ID, {"id": batch_id}), "batch", batch_id)


def find(connection: sa.Connection, batch_id: str) -> BatchRow | None:
    return first_record(BatchRow, connection.execute(_BY_ID, {"id": batch_id}))


def select(connection: sa.Connection, query: sa.Select[*tuple[Any, ...]]) -> list[BatchRow]:
    return records(BatchRow, connection.execute(query))


def unsettled(connection: sa.Connection) -> list[BatchRow]:
    """Those that a feeder must look after."""
    return select(connection, _UNSETTLED)


def page(
    connection: sa.Connection,
    *,
    status: str | None,
    agents: Collection[str] | None,
    before: str | None,
    limit: int,
    only_evals: bool = False,
) -> paging.Page[BatchRow]:
    """Newest first."""
    query = sa.select(BATCH).where(_VISIBLE if status is None else BATCH.c.status == status)
    query = query.where(*filters(BATCH, agent=agents))
    if only_evals:
        query = query.where(BATCH.c.plan.is_not(None))
    if before is not None:
        query = query.where(BATCH.c.id < before)
    return paging.read(
        connection, BatchRow, query.order_by(BATCH.c.id.desc()), limit, *BATCH.c["columns", "notes"]
    )


def ended_before(connection: sa.Connection, cutoff: float) -> list[str]:
    """The ids of the batches that finished or were cancelled before this time."""
    ended = (BATCH.c.finished_at < cutoff, BATCH.c.active == 0, _VISIBLE)
    return list(connection.scalars(sa.select(BATCH.c.id).where(*ended)))


def windows(connection: sa.Connection) -> defaultdict[str, Window]:
    found: defaultdict[str, Window] = defaultdict(Window)
    for group in connection.execute(_WINDOWS):
        window = found[group.batch_id]
        # An active row whose job has ended is about to be retried, or has not been collected yet.
        if group.status == "running" or group.waiting_on in (None, "worker"):
            window.slots += group.rows
        window.children += int(group.children or 0)
        if group.waiting_on is not None:
            window.waiting[group.waiting_on] += group.rows
            window.reasons[group.waiting_on] = group.reason
    return found


def live_slots(connection: sa.Connection, now: float) -> Counter[str]:
    """By queue."""
    slots: Counter[str] = Counter()
    for queues, concurrency in connection.execute(_LIVE, {"now": now}):
        slots.update(dict.fromkeys(queues, concurrency))
    return slots


def documents(connection: sa.Connection, dialect: Dialect, batches: Sequence[BatchRow]) -> list[JsonObject]:
    """`document`, with what its active rows are doing."""
    found = [document(batch) for batch in batches]
    if any(batch.active or batch.status == "running" for batch in batches):
        window_of = windows(connection)
        live = fleet.live_workers(connection, dialect)
        for batch, shown in zip(batches, found, strict=True):
            window = window_of[batch.id]
            if batch.pause_code in holding.WAITS:
                held = max(0, batch.active - holding.count_moving_rows(connection, batch.id))
                shown["counts"]["running"] -= held
                shown["counts"]["pending"] += held
            else:
                shown |= _waiting(batch, window, live)
            if batch.active and batch.budget_usd and (budget := budgets.get(connection, batch.id)):
                shown["spent_usd"] = budget.spent_usd
    return found


def _waiting(batch: BatchRow, window: Window, workers: Sequence[WorkerRow]) -> JsonObject:
    serving = [worker for worker in workers if batch.queue in worker.queues and worker.concurrency]
    if batch.status == "running" and not any(batch.agent in worker.agents for worker in serving):
        reason = f'No worker serves the queue "{batch.queue}"'
        reason += f' and has the agent "{batch.agent}"' if serving else ""
        if scope.TENANT.get() in (None, tenancy.DEFAULT):
            reason += f". Start one with `taskhand worker --queues {batch.queue}`"
        return {"waiting_on": "worker", "waiting_reason": f"{reason}.", "remaining_seconds": None}
    if not window.waiting or 2 * window.waiting.total() <= batch.active:
        return {}
    ((what, _),) = window.waiting.most_common(1)
    return {"waiting_on": what, "waiting_reason": scope.told(window.reasons[what], what)}


def document(batch: BatchRow) -> JsonObject:
    usage = steps.whole_usage(batch.usage)
    pending = batch.new + batch.next
    dropped = pending if batch.status == "cancelled" else 0
    done, left = batch.succeeded + batch.failed, pending - dropped + batch.active
    to_go = batch.next + batch.active if batch.sampling and batch.status == "running" else left
    cost, why = usage["cost_usd"], scope.told(batch.pause_message, batch.pause_code)
    return in_shape(
        Batch,
        batch,
        agent_version=version_of(batch.spec_hash),
        is_eval=batch.plan is not None,
        pause_reason=batch.pause_code and {"code": batch.pause_code, "message": why},
        waiting_on=None,
        waiting_reason=None,
        counts={
            "pending": pending - dropped,
            "running": batch.active,
            "succeeded": batch.succeeded,
            "failed": batch.failed,
            "cancelled": batch.cancelled + dropped,
            "skipped": batch.skipped,
        },
        usage=usage,
        spent_usd=cost,
        projected_cost_usd=cost * (done + left) / done if done and cost is not None else None,
        remaining_seconds=batch.busy_seconds * to_go / done if done else None,
        columns=jsonio.loads(batch.columns),
        attached=False,
    )


def row_statuses(batch: BatchRow) -> dict[str, str]:
    """What users call each state of this batch's rows."""
    not_begun = "cancelled" if batch.status == "cancelled" else "pending"
    final = {state: state for state in ("succeeded", "failed", "cancelled", "skipped")}
    active = "pending" if batch.pause_code in holding.WAITS else "running"
    return final | {"new": not_begun, "next": not_begun, "active": active}


def rows(
    connection: sa.Connection, batch_id: str, states: Collection[str], after: int, limit: int
) -> paging.Page[ItemRow]:
    """A page of the rows in these states, wherever in the file they are."""
    return paging.read(connection, ItemRow, _rows(batch_id, states, after), limit, *_LARGE)


def results(
    connection: sa.Connection, batch_id: str, states: Collection[str], start: int
) -> tuple[list[ItemRow], int]:
    """The rows in these states among the next few from the position `start`, and where to go on."""
    # A range and not a limit: lacking statistics on a new batch, PostgreSQL would sort it for each page.
    end = start + RESULT_PAGE_ROWS
    query = _rows(batch_id, states, start - 1).where(BATCH_ROW.c.position < end)
    found, more = paging.read(connection, ItemRow, query, RESULT_PAGE_ROWS, *_LARGE)
    return found, found[-1].position + 1 if more else end


def _rows(batch_id: str, states: Collection[str], after: int) -> sa.Select[Any]:
    wanted = (BATCH_ROW.c.batch_id == batch_id, BATCH_ROW.c.state.in_(states), BATCH_ROW.c.position > after)
    return sa.select(BATCH_ROW).where(*wanted).order_by(BATCH_ROW.c.position)
