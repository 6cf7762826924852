"""Putting a batch's rows in, and taking them out again, a few at a time so that others may write between."""

import asyncio
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

import sqlalchemy as sa

from taskhand._core.spec import VERSION_DIGITS, Pin, version_of
from taskhand._store.batches import collecting, control, reading
from taskhand._store.db.database import Store
from taskhand._store.db.dialect import Row
from taskhand._store.db.tables.batches import BATCH, BATCH_ROW, BatchRow
from taskhand._store.db.tables.jobs import FINISHED, JOB, VERSION
from taskhand._store.db.transaction import Transaction
from taskhand._store.records import budgets
from taskhand._store.records.agents import versions
from taskhand.errors import ConflictError, InvalidInputError, UnavailableError

T = TypeVar("T")

_JOBS_LOOKED_AT = 1000

DELETE_STEP_ROWS = 2000


@dataclass(frozen=True, kw_only=True)
class Claim:
    """Which earlier batch an upload would rather have than a new one."""

    fingerprint: str
    idempotency_key: str | None
    attach: bool
    spec_hash: str
    pin: Pin | None = None
    versions: Mapping[str, str] = field(default_factory=dict)
    """By agent, the one that a sub-agent would run as now."""


async def politely(store: Store, write: Callable[[], "asyncio.Future[T]"]) -> T:
    """One of a long series of writes."""
    began = time.monotonic()
    result = await write()
    if store.dialect.name == "sqlite":  # its one lock has no queue: others get it only while it is free
        await asyncio.sleep(time.monotonic() - began)
    return result


def find_earlier(connection: sa.Connection, claim: Claim) -> BatchRow | None:
    loaded = sa.select(BATCH).where(BATCH.c.status.not_in(("preparing", "discarded")))
    if claim.idempotency_key is not None:
        for batch in reading.select(connection, loaded.filter_by(idempotency_key=claim.idempotency_key)):
            if batch.fingerprint != claim.fingerprint:
                message = "This Idempotency-Key was used with another upload. Use a new key for a new batch."
                raise InvalidInputError(message, code="idempotency_conflict")
            return batch
    if claim.attach:
        alike = versions.is_of(BATCH.c.spec_hash, version_of(claim.spec_hash))
        if claim.pin != "named":
            alike |= BATCH.c.spec_hash.endswith(claim.spec_hash[VERSION_DIGITS:])
        same = loaded.filter_by(fingerprint=claim.fingerprint).where(alike)
        for newer, batch in enumerate(reading.select(connection, same.order_by(BATCH.c.id.desc()))):
            # A full run goes on with mended code, and must not be paid for again.
            goes_on = not (newer or batch.finished_at or batch.sampling or batch.plan)
            if goes_on or _is_current(connection, batch, claim):
                return None if batch.status == "cancelled" else batch
    return None


def _is_current(connection: sa.Connection, batch: BatchRow, claim: Claim) -> bool:
    """Whether its agent, and each that its latest rows called, has run in it as today's version."""
    version = version_of(claim.spec_hash)
    if version != version_of(batch.spec_hash) and collecting.ran_as(version) not in batch.notes:
        return False
    latest = sa.select(JOB.c.conversation_id).filter_by(batch_id=batch.id).order_by(JOB.c.id.desc())
    called = sa.select(*JOB.c["agent", "spec_hash"]).where(
        JOB.c.conversation_id.in_(latest.limit(_JOBS_LOOKED_AT).correlate(None)),
        JOB.c.parent_id.is_not(None),
        JOB.c.agent.in_(claim.versions.keys() - {batch.agent}),
        sa.type_coerce(JOB.c.options, sa.JSON)["pin"].as_string().is_(None),
    )
    ran = {(agent, version_of(hash)) for agent, hash in connection.execute(called.distinct())}
    unseen = {claim.versions[agent] for agent, _ in ran} - {version for _, version in ran}
    return all(_a_row_called(connection, batch.id, version) for version in unseen)


def _a_row_called(connection: sa.Connection, batch_id: str, version: str) -> bool:
    """An early one may have been retried."""
    ended = (sa.literal_column(VERSION) == version, sa.text(FINISHED))
    conversations = sa.select(JOB.c.conversation_id).where(*ended).correlate(None)
    rows = sa.select(JOB.c.id).where(JOB.c.conversation_id.in_(conversations), JOB.c.batch_id == batch_id)
    return connection.scalar(rows.limit(1)) is not None


def notes_on_earlier(connection: sa.Connection, claim: Claim) -> list[str]:
    """Why an upload that asked to attach has a batch of its own, and what may still be spending."""
    loaded = sa.select(BATCH).where(BATCH.c.status.in_(("running", "paused", "finished")))
    latest = loaded.filter_by(fingerprint=claim.fingerprint).order_by(BATCH.c.id.desc()).limit(1)
    return [
        f"The agent has changed since batch {batch.id} of this file, so its results are not used. "
        + ("That one runs on until it is cancelled." if batch.status == "running" else "That one is kept.")
        for batch in (reading.select(connection, latest) if claim.attach else ())
        if not _is_current(connection, batch, claim)
    ]


def create(tx: Transaction, **columns: Any) -> None:
    tx.insert(BATCH, vars(BatchRow(status="preparing", created_at=tx.now, touched_at=tx.now, **columns)))


def add_rows(tx: Transaction, batch_id: str, rows: Sequence[Row]) -> None:
    touch = BATCH.update().filter_by(id=batch_id, status="preparing").values(touched_at=tx.now)
    if not tx.execute(touch).rowcount:
        raise _given_up()
    for row in rows:
        tx.insert(BATCH_ROW, row | {"batch_id": batch_id})


def start(
    tx: Transaction, batch_id: str, claim: Claim, budget_usd: float | None, sample: int | None
) -> BatchRow:
    """Let a loaded batch run, unless the same upload through another request got there first."""
    if not tx.execute(sa.select(BATCH.c.id).filter_by(id=batch_id, status="preparing")).first():
        raise _given_up()
    if earlier := find_earlier(tx.connection, claim):
        abandon(tx, batch_id)
        return earlier
    with control.changing(tx, batch_id) as batch:
        batch.status = "running"
        batch.sampling = sample is not None
        control.attach(tx, batch, budget_usd, sample)
    return batch


def _given_up() -> UnavailableError:
    return UnavailableError("The upload stalled, and was given up. Send it again.", code="upload_stalled")


def abandon(tx: Transaction, batch_id: str, silent_since: float = float("inf")) -> None:
    """Give up an upload. A feeder deletes its rows."""
    unfinished = BATCH.update().filter_by(id=batch_id, status="preparing")
    tx.execute(unfinished.where(BATCH.c.touched_at < silent_since).values(status="discarded"))
    tx.outbox.topics.add(control.TOPIC)


async def delete(store: Store, batch_id: str) -> None:
    """Delete a batch that has ended, and its rows, but not its jobs. If cut short, a feeder goes on."""

    def hide(tx: Transaction, batch: BatchRow) -> None:
        if batch.finished_at is None or batch.active:
            raise ConflictError("The batch has not ended. Cancel it first.", code="batch_not_ended")
        batch.status = "discarded"

    await control.change(store, batch_id, hide)
    await purge(store, batch_id)


async def purge(store: Store, batch_id: str) -> None:
    step = partial(control.write, store, partial(_delete_some, batch_id=batch_id))
    while await politely(store, step):
        pass


def _delete_some(tx: Transaction, batch_id: str) -> bool:
    own = BATCH_ROW.c.batch_id == batch_id
    first = tx.execute(sa.select(sa.func.min(BATCH_ROW.c.position)).where(own)).scalar()
    if first is None:
        budgets.delete(tx, batch_id)
        tx.execute(BATCH.delete().filter_by(id=batch_id))
        return False
    tx.execute(BATCH_ROW.delete().where(own, BATCH_ROW.c.position < first + DELETE_STEP_ROWS))
    return True
