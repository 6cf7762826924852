"""Erasing a tenant: all that is its own, but its usage and the names of its keys.

One commit marks it, and from then on nobody can act as it. The rest is done in small transactions, which
any process may make, so a crash only delays it. Each looks at the mark again: another process may have
finished, and the name may be a new tenant's.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import sqlalchemy as sa

from taskhand._core import tenancy
from taskhand._core.files import safe_folder
from taskhand._store.batches import control, loading
from taskhand._store.db.database import Store
from taskhand._store.db.dialect import Dialect
from taskhand._store.db.tables import metadata
from taskhand._store.db.tables.batches import ACTIVE, BATCH, BATCH_ROW
from taskhand._store.db.tables.columns import records, unknown
from taskhand._store.db.tables.conversations import CONVERSATION, EVENT, MESSAGE
from taskhand._store.db.tables.counters import TENANT_USAGE
from taskhand._store.db.tables.files import FILE
from taskhand._store.db.tables.jobs import JOB, STEP
from taskhand._store.db.tables.keys import KEY
from taskhand._store.db.tables.schedules import SCHEDULE
from taskhand._store.db.tables.tenants import TENANT, TenantRow
from taskhand._store.db.transaction import Transaction
from taskhand._store.jobs import lifecycle
from taskhand._store.records.customers import tenants
from taskhand._store.records.files import contents, uses
from taskhand._store.records.memory import entries
from taskhand._store.reports import retention
from taskhand.errors import ConflictError

T = TypeVar("T")

GRACE_SECONDS = 1.5
"""By then no API process still takes the tenant, or one of its keys, for active."""
ROWS_AT_ONCE = 2000
JOBS_AT_ONCE = 100

_NOT_SWEPT = (KEY, TENANT_USAGE, JOB, BATCH, FILE)
"""Any other table with a column `tenant` is emptied of its rows. The last three have their own way."""


def begin(tx: Transaction, name: str) -> TenantRow:
    if name == tenancy.DEFAULT:
        raise ConflictError("The default tenant cannot be erased.", code="default_tenant")
    if (tenant := tenants.lock(tx, name)) is None:
        raise unknown("tenant", name)
    tenant = replace(tenant, erasing_at=tenant.erasing_at or tx.now)
    tx.update(TENANT, {"name": name, "erasing_at": tenant.erasing_at})
    tx.execute(KEY.update().filter_by(tenant=name, revoked_at=None).values(revoked_at=tx.now))
    return tenant


def unfinished(connection: sa.Connection) -> list[TenantRow]:
    return records(TenantRow, connection.execute(sa.select(TENANT).where(TENANT.c.erasing_at.is_not(None))))


async def finish(store: Store, safe_dir: Path | None, tenant: TenantRow) -> None:
    assert tenant.erasing_at is not None
    await asyncio.sleep(tenant.erasing_at + GRACE_SECONDS - await store.read(store.dialect.now))
    erasure = _Erasure(store, tenant)
    while await erasure.make_pass():
        pass
    if await store.read(lambda connection: connection.scalar(sa.select(erasure.goes_on))):
        await store.write(entries.purge_index)
        await asyncio.to_thread(safe_folder.erase_tenant, safe_dir, tenant.name)
    await store.write(lambda tx: tx.execute(TENANT.delete().where(*erasure.marked)).rowcount)


class _Erasure:
    def __init__(self, store: Store, tenant: TenantRow) -> None:
        self._store, self._name = store, tenant.name
        self.marked = (TENANT.c.name == tenant.name, TENANT.c.erasing_at == tenant.erasing_at)
        self.goes_on = sa.exists().where(*self.marked)

    async def make_pass(self) -> bool:
        """Whether it found anything. What makes jobs goes first, and then the jobs that make the rest."""
        found = await self._sweep(SCHEDULE)
        batches = await self._ids(sa.select(BATCH.c.id).filter_by(tenant=self._name))
        for batch_id in batches:
            await control.write(self._store, partial(_stop_batch, batch_id=batch_id))
        await self._cancel_jobs()
        for batch_id in batches:
            await control.write(self._store, partial(_discard_batch, batch_id=batch_id))
            await loading.purge(self._store, batch_id)
        while await _politely(partial(self._store.read, self._delete_conversations, self._store.dialect)):
            found = True
        for table in metadata.tables.values():
            if "tenant" in table.c and table not in _NOT_SWEPT:
                found |= await self._sweep(table)
        own = FILE.c.tenant == self._name
        while await self._store.write(lambda tx: uses.delete_unused(tx, own, self.goes_on)):
            found = True
        await contents.sweep(self._store, own)
        left = await self._ids(sa.select(JOB.c.id).filter_by(tenant=self._name).limit(1))
        return found or bool(batches or left)

    async def _ids(self, query: sa.Select[Any]) -> Sequence[str]:
        return await self._store.read(lambda connection: connection.scalars(query.where(self.goes_on)).all())

    async def _cancel_jobs(self) -> None:
        """Last first, so that no turn is promoted only to be cancelled."""
        open_jobs = sa.select(JOB.c.id).filter_by(tenant=self._name, finished_at=None, parent_id=None)
        rest = page = open_jobs.order_by(JOB.c.id.desc()).limit(JOBS_AT_ONCE)
        cancel = partial(lifecycle.cancel, message="Its tenant was erased.")
        while ids := await self._ids(rest):
            await asyncio.gather(*(self._store.write_job(id, cancel) for id in ids))
            rest = page.where(JOB.c.id < ids[-1])

    async def _sweep(self, table: sa.Table) -> bool:
        delete, found = _delete_some(table, table.c.tenant == self._name, self.goes_on), False
        while await _politely(partial(self._store.write, lambda tx: tx.execute(delete).rowcount)):
            found = True
        return found

    def _delete_conversations(self, connection: sa.Connection, dialect: Dialect) -> bool:
        """False once there are none, or if a job has come to life and must be cancelled first."""
        first, end = tenancy.bounds(self._name)
        own = (CONVERSATION.c.id > first, CONVERSATION.c.id < end)
        ids = [row.id for row in retention.some_conversations(connection, [CONVERSATION.c.id], *own)]
        if not ids:
            return False
        jobs = sa.select(JOB.c.id).where(JOB.c.conversation_id.in_(ids))
        with retention.locking(connection, dialect, ids):
            if not connection.scalar(sa.select(self.goes_on)) or connection.scalar(
                jobs.where(JOB.c.finished_at.is_(None)).limit(1)
            ):
                return False
            # One conversation may be too long for one transaction.
            for table in (EVENT, MESSAGE, STEP):
                whose = STEP.c.job_id.in_(jobs) if table is STEP else table.c.conversation_id.in_(ids)
                if connection.execute(_delete_some(table, whose)).rowcount == ROWS_AT_ONCE:
                    return True
            retention.delete(connection, ids)
        return True


def _delete_some(table: sa.Table, *conditions: sa.ColumnElement[bool]) -> sa.Delete:
    key = table.primary_key.columns
    some = sa.select(*key).where(*conditions).limit(ROWS_AT_ONCE).correlate(None)
    return table.delete().where(sa.tuple_(*key).in_(some))


async def _politely(step: Callable[[], Awaitable[T]]) -> T:
    began = time.monotonic()
    if result := await step():
        await asyncio.sleep(time.monotonic() - began)  # half the time is left to other work
    return result


def _stop_batch(tx: Transaction, batch_id: str) -> None:
    loading.abandon(tx, batch_id)
    going = BATCH.update().where(BATCH.c.id == batch_id, BATCH.c.status.in_(("running", "paused")))
    tx.execute(going.values(status="cancelled", finished_at=tx.now, pause_code=None, pause_message=None))


def _discard_batch(tx: Transaction, batch_id: str) -> None:
    """With no feeder's help, since there may be no worker."""
    tx.execute(BATCH_ROW.delete().where(BATCH_ROW.c.batch_id == batch_id, sa.text(ACTIVE)))
    tx.execute(BATCH.update().filter_by(id=batch_id).values(status="discarded", active=0))
