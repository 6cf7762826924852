"""Deleting finished work. The unit is a conversation, since its turns refer to each other's messages."""

import asyncio
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import sqlalchemy as sa

from taskhand._store.batches import loading, reading
from taskhand._store.db.database import Store
from taskhand._store.db.dialect import Dialect
from taskhand._store.db.tables.batches import BATCH
from taskhand._store.db.tables.budgets import BUDGET
from taskhand._store.db.tables.conversations import CONVERSATION, EVENT, MESSAGE
from taskhand._store.db.tables.files import FILE
from taskhand._store.db.tables.jobs import APPROVAL, INBOX, JOB, STEP
from taskhand._store.db.tables.waits import SIGNAL, WAIT
from taskhand._store.db.tables.webhooks import SUBSCRIBER, WEBHOOK
from taskhand._store.db.transaction import Transaction
from taskhand._store.records.files import contents, uses
from taskhand._store.records.memory import entries
from taskhand.errors import ConflictError, ForbiddenError, NotFoundError

MAX_CONVERSATIONS = 500
"""In a busy worker each statement waits its turn, so with much fewer, pruning falls behind intake."""
MAX_EVENTS = 10_000
"""Of one transaction, unless a single conversation has more."""
MAX_WEBHOOKS = 1000

BY_JOB = (STEP, INBOX, SIGNAL, SUBSCRIBER)
BY_CONVERSATION = (MESSAGE, EVENT, APPROVAL, WAIT, BUDGET, WEBHOOK, JOB)

# A batch has yet to copy its job's result, or may continue the job.
_IN_LIVE_BATCH = sa.exists().where(
    BATCH.c.id == JOB.c.batch_id, BATCH.c.finished_at.is_(None) | (BATCH.c.active > 0)
)
_IS_BUSY = sa.exists().where(
    JOB.c.conversation_id == CONVERSATION.c.id, JOB.c.finished_at.is_(None) | _IN_LIVE_BATCH
)


class Pruned(NamedTuple):
    conversations: int = 0
    jobs: int = 0
    batches: int = 0

    def __str__(self) -> str:
        return ", ".join(f"{name}: {number:,}" for name, number in self._asdict().items())


def erase(
    connection: sa.Connection, dialect: Dialect, conversation_id: str, agents: frozenset[str] | None
) -> None:
    """Delete all that the conversation holds. `agents` are the only ones that the caller may use."""
    busy = sa.select(CONVERSATION.c.id).where(CONVERSATION.c.id == conversation_id, _IS_BUSY)
    with locking(connection, dialect, [conversation_id]) as tx:
        try:
            agent = tx.conversation(conversation_id).agent
        except NotFoundError:
            # What agents remember outlives pruning, and must still be erasable.
            if agents is None and entries.erase_conversation(tx, conversation_id):
                return
            raise
        if agents is not None and agent is not None and agent not in agents:
            raise ForbiddenError(f'This key may not use the agent "{agent}".')
        if connection.scalar(busy):
            raise ConflictError(
                "A job of the conversation, or its batch, has not ended. Cancel it first.",
                code="conversation_busy",
            )
        entries.erase_conversation(tx, conversation_id)
        delete(connection, [conversation_id])


async def prune(store: Store, age_seconds: float, *, dry_run: bool = False, shares: bool = False) -> Pruned:
    """Delete what has been finished and untouched for this long. It is safe beside any other work.

    One that `shares` the work passes over what is locked, so that the rates of many workers add up.
    """
    cutoff = await store.read(store.dialect.now) - age_seconds
    conversations = jobs = 0
    after = (0.0, "")
    while page := await store.read(_next_page, cutoff, after):
        after, began = (page[-1].created_at, page[-1].id), time.monotonic()
        # Without a lock first, so that conversations in use are not held up.
        if ids := await store.read(_expired, [row.id for row in page], cutoff):
            if dry_run:
                gone = Pruned(len(ids), await store.read(_count_jobs, ids))
            else:
                gone = await store.read(_prune_some, store.dialect, ids, cutoff, shares)
            conversations, jobs = conversations + gone.conversations, jobs + gone.jobs
        await asyncio.sleep(time.monotonic() - began)  # half the time is left to other work
    ended = await store.read(reading.ended_before, cutoff)
    if dry_run:
        return Pruned(conversations, jobs, len(ended))
    batches = await _prune_batches(store, ended)
    while await store.write(lambda tx: uses.delete_unused(tx, FILE.c.created_at < cutoff)):
        pass
    await contents.sweep(store)
    return Pruned(conversations, jobs, batches)


async def _prune_batches(store: Store, ids: Sequence[str]) -> int:
    deleted = 0
    for batch_id in ids:
        with suppress(ConflictError, NotFoundError):  # it was retried, or another worker came first
            await loading.delete(store, batch_id)
            deleted += 1
    while await store.write(_delete_orphaned_webhooks):
        pass
    return deleted


def _delete_orphaned_webhooks(tx: Transaction) -> int:
    """Those of a deleted batch, once they are no longer being tried."""
    orphans = sa.select(WEBHOOK.c.id).where(
        WEBHOOK.c.batch_id.is_not(None),
        WEBHOOK.c.due_at.is_(None),
        ~sa.exists().where(BATCH.c.id == WEBHOOK.c.batch_id),
    )
    return tx.execute(WEBHOOK.delete().where(WEBHOOK.c.id.in_(orphans.limit(MAX_WEBHOOKS)))).rowcount


def _next_page(connection: sa.Connection, cutoff: float, after: tuple[float, str]) -> list[sa.Row[Any]]:
    # By age alone: given the other conditions too, PostgreSQL would join whole tables for each page.
    order = CONVERSATION.c["created_at", "id"]
    old = (order.created_at >= after[0], order.created_at < cutoff, sa.tuple_(*order) > after)
    return some_conversations(connection, order, *old)


def some_conversations(
    connection: sa.Connection, order: Iterable[sa.ColumnElement[Any]], *conditions: sa.ColumnElement[bool]
) -> list[sa.Row[Any]]:
    """The first that match, as many as one transaction should delete."""
    found = sa.select(*CONVERSATION.c["id", "created_at", "events"]).where(*conditions)
    rows: list[sa.Row[Any]] = []
    room = MAX_EVENTS
    for row in connection.execute(found.order_by(*order).limit(MAX_CONVERSATIONS)).all():
        if (room := room - row.events) < 0 and rows:
            break
        rows.append(row)
    return rows


def _expired(connection: sa.Connection, ids: Sequence[str], cutoff: float) -> Sequence[str]:
    # Whatever happens in a conversation, a job's end included, adds an event.
    touched = sa.exists().where(
        EVENT.c.conversation_id == CONVERSATION.c.id,
        EVENT.c.seq == CONVERSATION.c.events,
        EVENT.c.created_at >= cutoff,
    )
    undelivered = sa.exists().where(
        WEBHOOK.c.conversation_id == CONVERSATION.c.id, WEBHOOK.c.due_at.is_not(None)
    )
    is_internal = CONVERSATION.c.id.contains("/")  # a row that only serves as a lock
    is_old = CONVERSATION.c.created_at + 0 < cutoff  # not by its index, which would give all old ones
    old = sa.select(CONVERSATION.c.id).where(CONVERSATION.c.id.in_(ids), is_old)
    return connection.scalars(old.where(~is_internal, ~touched, ~_IS_BUSY, ~undelivered)).all()


def _count_jobs(connection: sa.Connection, ids: Sequence[str]) -> int:
    return connection.execute(sa.select(sa.func.count()).where(JOB.c.conversation_id.in_(ids))).scalar_one()


def _prune_some(
    connection: sa.Connection, dialect: Dialect, ids: Sequence[str], cutoff: float, shares: bool
) -> Pruned:
    with locking(connection, dialect, ()):
        wanted = sa.select(CONVERSATION.c.id).where(CONVERSATION.c.id.in_(ids)).order_by(CONVERSATION.c.id)
        ids = connection.scalars(wanted.with_for_update(skip_locked=shares)).all()
        # Look again under the lock: a turn or a retry may have come since.
        still = _expired(connection, ids, cutoff)
        pruned = Pruned(len(still), _count_jobs(connection, still))
        delete(connection, still)
        return pruned


def delete(connection: sa.Connection, ids: Sequence[str]) -> None:
    jobs = sa.select(JOB.c.id).where(JOB.c.conversation_id.in_(ids))
    uses.release(connection, ids)
    for table in BY_JOB:
        connection.execute(table.delete().where(table.c.job_id.in_(jobs)))
    for table in BY_CONVERSATION:
        connection.execute(table.delete().where(table.c.conversation_id.in_(ids)))
    connection.execute(CONVERSATION.delete().where(CONVERSATION.c.id.in_(ids)))


@contextmanager
def locking(connection: sa.Connection, dialect: Dialect, ids: Sequence[str]) -> Iterator[Transaction]:
    """Apart from the group commit, whose other writes would go on using rows that have been deleted."""
    dialect.begin(connection)
    try:
        tx = Transaction(connection, dialect)
        tx.lock(ids, (), ())
        yield tx
        connection.exec_driver_sql("COMMIT")
    except BaseException:
        connection.invalidate()  # which rolls back, whatever state it is in
        raise
