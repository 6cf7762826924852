"""Each tenant's ended jobs, summed by minute and by hour, so that its overview need not read them all.

The sums follow the jobs at a distance, and add nothing to a job's writes. A mark says how far they have come.
"""

from collections import Counter, defaultdict
from collections.abc import Collection
from typing import Any

import sqlalchemy as sa

from taskhand._store.db import scope
from taskhand._store.db.tables.columns import filters
from taskhand._store.db.tables.counters import ENDINGS, ENDINGS_MARK
from taskhand._store.db.tables.jobs import JOB, JobRow
from taskhand._store.db.tables.tenants import TENANT
from taskhand._store.db.transaction import Transaction
from taskhand._store.records.counters import BOUNDS_MS, KEPT_SECONDS

LAG_SECONDS = 60
"""By then, the commit that ended a job has been made."""
JOBS_AT_ONCE = 5000

_GROUP = ("agent", "status", "up_to_ms")
_SPENT = ("input_tokens", "output_tokens", "nano_usd")
_AMOUNTS = ("jobs", "total_ms", *_SPENT)
_MARK = sa.select(ENDINGS_MARK.c.summed_through)
_NOT_ERASED = JOB.c.tenant.not_in(sa.select(TENANT.c.name).where(TENANT.c.erasing_at.is_not(None)))


def _whole(number: sa.ColumnElement[Any]) -> sa.ColumnElement[int]:
    return sa.cast(sa.func.round(number), sa.BigInteger)


def _of_root(amount: sa.ColumnElement[Any]) -> sa.ColumnElement[Any]:
    """A root's usage includes its descendants'."""
    return sa.case((JOB.c.parent_id.is_(None), amount), else_=0)


_MS = (JOB.c.finished_at - sa.func.coalesce(JOB.c.retried_at, JOB.c.created_at)) * 1000
_SECOND = _whole(JOB.c.finished_at - 0.4999995)  # SQLite may lack `floor`
_EACH_JOB = sa.select(
    *JOB.c["tenant", "agent", "status"],
    _SECOND.label("at"),
    sa.case(*((ms >= _MS, ms) for ms in BOUNDS_MS), else_=2**30).label("up_to_ms"),
    sa.literal_column("1").label("jobs"),
    _whole(_MS).label("total_ms"),
    *(_of_root(JOB.c[name]).label(name) for name in ("input_tokens", "output_tokens")),
    _whole(_of_root(sa.func.coalesce(JOB.c.cost_usd, 0) * 1e9)).label("nano_usd"),
).where(JOB.c.kind == "agent")


def _summed(rows: sa.Subquery, every: int, *names: str) -> sa.Select[Any]:
    group = (rows.c.at - rows.c.at % sa.literal_column(str(every))).label("at"), *rows.c[names]
    sums = (sa.cast(sa.func.sum(rows.c[name]), sa.BigInteger).label(name) for name in _AMOUNTS)
    return sa.select(*group, *sums).group_by(*group)


def _add(tx: Transaction, sign: int, *conditions: sa.ColumnElement[bool]) -> None:
    for every, kept in KEPT_SECONDS.items():
        jobs = _EACH_JOB.where(*conditions, JOB.c.finished_at > tx.now - kept, _NOT_ERASED)
        for row in tx.execute(_summed(jobs.subquery(), every, "tenant", *_GROUP)).mappings().all():
            key = {name: row[name] for name in ("tenant", "at", *_GROUP)} | {"every_seconds": every}
            tx.increment(ENDINGS, key, {name: sign * row[name] for name in _AMOUNTS})


def advance(tx: Transaction) -> bool:
    """Sum the next jobs, and say whether more are due. It needs a transaction of its own."""
    after: float = tx.execute(_MARK.with_for_update()).scalar_one()
    due = (tx.now - LAG_SECONDS) // 60 * 60
    if after >= due:
        return False
    ended = sa.select(JOB.c.finished_at).where(JOB.c.finished_at > after).order_by(JOB.c.finished_at)
    through = min(due, tx.execute(ended.offset(JOBS_AT_ONCE - 1).limit(1)).scalar() or due)
    _add(tx, 1, JOB.c.finished_at > after, JOB.c.finished_at <= through)
    tx.execute(ENDINGS_MARK.update().values(summed_through=through))
    for every, kept in KEPT_SECONDS.items():
        tx.execute(
            ENDINGS.delete().where(ENDINGS.c.every_seconds == every, ENDINGS.c.at < int(tx.now - kept))
        )
    return through < due


def take_back(tx: Transaction, job: JobRow) -> None:
    """Before a retry, so that a job counts once, as it stands now."""
    mark = tx.shared(_MARK, lambda: tx.execute(_MARK.with_for_update(read=True)).scalar_one())
    if job.finished_at is not None and job.finished_at <= mark:
        _add(tx, -1, JOB.c.id == job.id)


def by_interval(
    connection: sa.Connection, tenant: str, starts: range, every: int, agents: Collection[str] | None
) -> dict[int, Counter[str]]:
    """From the sums for each `every` seconds, and from the jobs that have ended since."""
    # The mark is read twice: as a number to plan by, and again in the one snapshot with the sums.
    since = max(starts[0], connection.execute(_MARK).scalar_one())
    jobs = _EACH_JOB.where(JOB.c.finished_at >= since, JOB.c.finished_at > _MARK.scalar_subquery())
    jobs = jobs.where(*scope.only(JOB))
    sums = sa.select(*ENDINGS.c[tuple(jobs.selected_columns.keys())]).where(ENDINGS.c.at >= starts[0])
    rows = sa.union_all(jobs, sums.filter_by(tenant=tenant, every_seconds=every)).subquery()
    query = _summed(rows, starts.step, "status", "up_to_ms")
    within: dict[int, Counter[str]] = defaultdict(Counter)
    for row in connection.execute(query.where(*filters(rows, agent=agents))):
        amounts = within[min(row.at, starts[-1])]
        amounts.update({row.status: row.jobs, **{name: getattr(row, name) for name in _SPENT}})
        if row.status == "succeeded":
            amounts.update({f"jobs:{row.up_to_ms}": row.jobs, f"ms:{row.up_to_ms}": row.total_ms})
    return within
