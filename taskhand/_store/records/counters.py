"""Running totals of model calls and of ended jobs, kept in the commits that record those."""

import secrets
from bisect import bisect_left
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any, Literal

import sqlalchemy as sa

from taskhand._core import tenancy
from taskhand._core.jsonio import JsonObject, timestamp
from taskhand._store.db import scope
from taskhand._store.db.tables.columns import filters
from taskhand._store.db.tables.counters import REOPENED, TALLY, TENANT_USAGE, USAGE
from taskhand._store.db.tables.jobs import JobRow
from taskhand._store.db.transaction import Transaction

Dimension = Literal["tenant", "day", "agent", "model"]

DIMENSIONS: tuple[Dimension, ...] = ("day", "agent", "model")
AMOUNTS = tuple(column.name for column in USAGE.c if not column.primary_key)
QUEUE_WAIT = "queue_wait"
BOUNDS_MS = (10, 50, 250, 1000, 2500, 5000, 10_000, 30_000, 60_000, 300_000, 900_000, 3_600_000)
KEPT_SECONDS = {60: 7 * 3600, 3600: 31 * 86400}
"""For how long the figures of each minute are kept, and those of each hour."""

_SHARD = 1 + secrets.randbelow(2**31)
_USAGE_SHARDS = 1024
_FIRST_DAY = date(1970, 1, 1)
_BUCKETS = (*BOUNDS_MS, 2**62)
_BUCKET_KEY = (TALLY.c.agent, TALLY.c.measure, TALLY.c.up_to_ms)
_ALL_USAGE = sa.union_all(
    sa.select(TENANT_USAGE),
    sa.select(USAGE, sa.cast(sa.literal_column(f"'{tenancy.DEFAULT}'"), sa.Text()).label("tenant")),
).subquery()
_MERGED = 0
_MERGE_SIZE = 2000


@dataclass(frozen=True, slots=True)
class UsageFilter:
    since: date | None = None
    until: date | None = None
    """Both days are included."""
    agents: Collection[str] | None = None
    model: str | None = None
    tenants: Collection[str] | None = None


_EVERYTHING = UsageFilter()


def count_call(
    tx: Transaction, job: JobRow, model: str, used: Mapping[str, Any] | None, error_code: str | None = None
) -> None:
    """`used` is `None` for a call that the server never began."""
    amounts = {name: amount or 0 for name, amount in (used or {}).items()}
    amounts["failed_calls"] = error_code is not None
    amounts["rate_limited_calls"] = error_code == "rate_limited"
    amounts["unpriced_calls"] = used is not None and used["cost_usd"] is None
    count_usage(tx, job, model, calls=1, **amounts)


def count_usage(tx: Transaction, job: JobRow, model: str, **amounts: float) -> None:
    key = {"day": int(tx.now // 86400), "agent": job.agent, "model": model, "shard": _SHARD % _USAGE_SHARDS}
    if job.tenant == tenancy.DEFAULT:
        tx.increment(USAGE, key, amounts)
    else:
        tx.increment(TENANT_USAGE, key | {"tenant": job.tenant}, amounts)


def set_aside(tx: Transaction, tenant: str) -> None:
    """Keep an erased tenant's usage on the bill, and off that of a new tenant which takes its name."""
    former = f"{tenant} (before {timestamp(tx.now)})"  # no tenant's name has a space
    tx.execute(TENANT_USAGE.update().filter_by(tenant=tenant).values(tenant=former))


def usage(
    connection: sa.Connection,
    group_by: Sequence[Dimension] = (),
    wanted: UsageFilter = _EVERYTHING,
    *,
    offset: int = 0,
    limit: int | None = None,
) -> list[JsonObject]:
    """The `AMOUNTS` of each group, in order; with no `group_by`, one row."""
    groups = [_ALL_USAGE.c[name] for name in group_by]
    sums = [
        sa.cast(sa.func.coalesce(sa.func.sum(_ALL_USAGE.c[name]), 0), _ALL_USAGE.c[name].type).label(name)
        for name in AMOUNTS
    ]
    query = sa.select(*groups, *sums).group_by(*groups).order_by(*groups).offset(offset).limit(limit)
    query = query.where(*filters(_ALL_USAGE, tenant=scope.TENANT.get()))
    query = query.where(*filters(_ALL_USAGE, agent=wanted.agents, model=wanted.model, tenant=wanted.tenants))
    if wanted.since is not None:
        query = query.where(_ALL_USAGE.c.day >= (wanted.since - _FIRST_DAY).days)
    if wanted.until is not None:
        query = query.where(_ALL_USAGE.c.day <= (wanted.until - _FIRST_DAY).days)
    rows = [dict(row) for row in connection.execute(query).mappings()]
    if "day" in group_by:
        for row in rows:
            row["day"] = (_FIRST_DAY + timedelta(row["day"])).isoformat()
    return rows


def count_end(tx: Transaction, job: JobRow) -> None:
    if job.kind != "agent":
        return
    _observe(tx, job.agent, job.status, tx.now - (job.retried_at or job.created_at))
    if job.sent_at is not None and job.claimed_at is not None and job.claimed_at >= job.sent_at:
        _observe(tx, job.agent, QUEUE_WAIT, job.claimed_at - job.sent_at)


def count_reopening(tx: Transaction, job: JobRow) -> None:
    if job.kind == "agent" and job.finished_at is not None:
        key = {"minute": int(job.finished_at // 60), "agent": job.agent, "status": job.status}
        tx.increment(REOPENED, key | {"shard": _SHARD}, {"jobs": 1})


def _observe(tx: Transaction, agent: str, measure: str, seconds: float) -> None:
    milliseconds = max(0, round(seconds * 1000))
    key = {"agent": agent, "measure": measure, "up_to_ms": _BUCKETS[bisect_left(_BUCKETS, milliseconds)]}
    tx.increment(TALLY, key | {"shard": _SHARD}, {"jobs": 1, "total_ms": milliseconds})


def merge_tallies(tx: Transaction) -> None:
    """Fold the processes' rows into one per bucket, so that restarts do not make the table grow."""
    key = TALLY.primary_key.columns
    idle = sa.select(*key).where(TALLY.c.shard != _MERGED).limit(_MERGE_SIZE)
    taken = TALLY.delete().where(sa.tuple_(*key).in_(idle.with_for_update(skip_locked=True)))
    for row in tx.execute(taken.returning(TALLY)).all():
        bucket = {"agent": row.agent, "measure": row.measure, "up_to_ms": row.up_to_ms, "shard": _MERGED}
        tx.increment(TALLY, bucket, {"jobs": row.jobs, "total_ms": row.total_ms})


def tallies(connection: sa.Connection) -> dict[tuple[str, str], dict[int, tuple[int, int]]]:
    """By agent and measure, and then by bucket: the jobs, and the sum of their milliseconds."""
    sums = sa.select(*_BUCKET_KEY, sa.func.sum(TALLY.c.jobs), sa.func.sum(TALLY.c.total_ms))
    found: dict[tuple[str, str], dict[int, tuple[int, int]]] = {}
    for agent, measure, up_to_ms, jobs, total_ms in connection.execute(sums.group_by(*_BUCKET_KEY)):
        found.setdefault((agent, measure), {})[up_to_ms] = (int(jobs), int(total_ms))
    return found
