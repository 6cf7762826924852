"""Counts and durations of ended jobs, kept in the statement that ends them."""

import secrets
from bisect import bisect_left

import sqlalchemy as sa

from taskhand._store.db.tables.jobs import JobRow
from taskhand._store.db.tables.tallies import TALLY
from taskhand._store.db.transaction import Transaction

QUEUE_WAIT = "queue_wait"
BOUNDS_MS = (10, 50, 250, 1000, 2500, 5000, 10_000, 30_000, 60_000, 300_000, 900_000, 3_600_000)

_BUCKETS = (*BOUNDS_MS, 2**62)
_SHARD = 1 + secrets.randbelow(2**31)
_MERGED = 0
_MERGE_SIZE = 2000
_BUCKET_KEY = (TALLY.c.agent, TALLY.c.measure, TALLY.c.up_to_ms)
_Sums = dict[tuple[str, str, int], list[int]]


def count_end(tx: Transaction, job: JobRow) -> None:
    if job.kind != "agent":
        return
    _observe(tx, job.agent, job.status, tx.now - job.created_at)
    if job.sent_at is not None and job.claimed_at is not None and job.claimed_at >= job.sent_at:
        _observe(tx, job.agent, QUEUE_WAIT, job.claimed_at - job.sent_at)


def _observe(tx: Transaction, agent: str, measure: str, seconds: float) -> None:
    def begin() -> _Sums:
        tx.before_commit(lambda: _add(tx, sums, _SHARD))
        return {}

    sums = tx.shared(TALLY, begin)
    milliseconds = max(0, round(seconds * 1000))
    amounts = sums.setdefault((agent, measure, _BUCKETS[bisect_left(_BUCKETS, milliseconds)]), [0, 0])
    amounts[0] += 1
    amounts[1] += milliseconds


def _add(tx: Transaction, sums: _Sums, shard: int) -> None:
    for (agent, measure, up_to_ms), (jobs, total_ms) in sorted(sums.items()):
        key = {"agent": agent, "measure": measure, "up_to_ms": up_to_ms, "shard": shard}
        tx.increment(TALLY, key | {"jobs": jobs, "total_ms": total_ms})


def merge(tx: Transaction) -> None:
    """Fold the processes' rows into one per bucket, so that restarts do not make the table grow."""
    key = TALLY.primary_key.columns
    idle = sa.select(*key).where(TALLY.c.shard != _MERGED).limit(_MERGE_SIZE)
    taken = TALLY.delete().where(sa.tuple_(*key).in_(idle.with_for_update(skip_locked=True)))
    sums: _Sums = {}
    for row in tx.execute(taken.returning(TALLY)).all():
        amounts = sums.setdefault((row.agent, row.measure, row.up_to_ms), [0, 0])
        amounts[0] += row.jobs
        amounts[1] += row.total_ms
    _add(tx, sums, _MERGED)


def totals(connection: sa.Connection) -> dict[tuple[str, str], dict[int, tuple[int, int]]]:
    """By agent and measure, and then by bucket: the jobs, and the sum of their milliseconds."""
    sums = sa.select(*_BUCKET_KEY, sa.func.sum(TALLY.c.jobs), sa.func.sum(TALLY.c.total_ms))
    found: dict[tuple[str, str], dict[int, tuple[int, int]]] = {}
    for agent, measure, up_to_ms, jobs, total_ms in connection.execute(sums.group_by(*_BUCKET_KEY)):
        found.setdefault((agent, measure), {})[up_to_ms] = (int(jobs), int(total_ms))
    return found
