"""The fleet's work over time, from samples of the running totals. It adds nothing to a job's writes."""

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Collection
from itertools import accumulate, pairwise
from typing import Literal

import sqlalchemy as sa

from taskhand._core.jsonio import JsonObject, timestamp
from taskhand._core.schemas.jobs import FINAL_STATUSES
from taskhand._store.db import scope
from taskhand._store.db.dialect import Dialect
from taskhand._store.db.tables.columns import filters
from taskhand._store.db.tables.counters import REOPENED, SAMPLE
from taskhand._store.db.tables.jobs import JOB, PRIVATE_QUEUE_PREFIX, RUNNING
from taskhand._store.db.transaction import Transaction
from taskhand._store.jobs import reading
from taskhand._store.records import counters, endings
from taskhand._store.records.agents import fleet
from taskhand._store.reports import failures, metrics, retention

Period = Literal["1h", "6h", "24h", "7d", "30d"]

_MINUTE, _HOUR, _DAY = 60, 3600, 86400
# The length of each period, and of its intervals.
_PERIODS = {
    "1h": (_HOUR, _MINUTE),
    "6h": (6 * _HOUR, 5 * _MINUTE),
    "24h": (_DAY, _HOUR),
    "7d": (7 * _DAY, 3 * _HOUR),
    "30d": (30 * _DAY, 12 * _HOUR),
}
_USED = ("input_tokens", "output_tokens", "unpriced_calls")
_OPEN = (*reading.OPEN_STATUSES, "stalled", "backlog")
_Totals = dict[str, dict[str, int]]
_Agents = Collection[str] | None


def sample(tx: Transaction) -> float:
    """Record the totals, unless this minute has them. Gives the seconds until the next is due."""
    for every, kept in counters.KEPT_SECONDS.items():
        series, at = SAMPLE.c.every_seconds == every, int(tx.now // every * every)
        latest = tx.execute(sa.select(sa.func.max(SAMPLE.c.at)).where(series)).scalar()
        if latest is None or latest < at:
            # The first is empty, so that a job that ended just before it is counted too.
            totals = {} if latest is None else _totals(tx.connection)
            tx.execute(SAMPLE.delete().where(series, SAMPLE.c.at < at - kept))
            tx.upsert(SAMPLE, {"every_seconds": every, "at": at, "totals": totals})
            if every == _HOUR:
                tx.execute(REOPENED.delete().where(REOPENED.c.minute < (at - kept) // _MINUTE))
    return _MINUTE - tx.now % _MINUTE


def sum_endings(connection: sa.Connection, dialect: Dialect) -> bool:
    """Whether there are more to sum. Apart from the group commit, which it would hold up."""
    with retention.locking(connection, dialect, ()) as tx:
        has_more = endings.advance(tx)
        tx.finish()
        return has_more


def _totals(connection: sa.Connection) -> _Totals:
    totals: _Totals = defaultdict(dict)
    for (agent, measure), buckets in counters.tallies(connection).items():
        if measure in FINAL_STATUSES:
            totals[agent][measure] = sum(count for count, _ in buckets.values())
        if measure == "succeeded":
            for up_to_ms, (count, total_ms) in buckets.items():
                totals[agent] |= {f"jobs:{up_to_ms}": count, f"ms:{up_to_ms}": total_ms}
    for used in counters.usage(connection, ["agent"]):
        # In whole numbers, so that equal totals differ by exactly nothing.
        cost = {"nano_usd": round(used["cost_usd"] * 1e9)}
        totals[used["agent"]] |= {name: used[name] for name in _USED} | cost
    return dict(totals)


def read(connection: sa.Connection, dialect: Dialect, period: Period, agents: _Agents) -> JsonObject:
    now = dialect.now(connection)
    length, interval = _PERIODS[period]
    last = int(now // interval * interval)
    starts = range(last - length + interval, last + 1, interval)
    if (tenant := scope.TENANT.get()) is None:
        marks = [_sum(totals, agents) for totals in _totals_at(connection, starts)]
        _take_back_retried(connection, starts, marks, agents)
    else:
        within = endings.by_interval(connection, tenant, starts, _series(starts), agents)
        marks = list(accumulate((within[at] for at in starts), initial=Counter()))
    ended = reading.JobFilter(agents=None if agents is None else frozenset(agents), finished_after=starts[0])
    return {
        "interval_seconds": interval,
        "total": _work(starts[0], marks[-1] - marks[0]),
        "intervals": [_work(at, b - a) for at, (a, b) in zip(starts, pairwise(marks), strict=True)],
        **failures.by_cause(connection, dialect, ended),
        **_open_jobs(connection, now, agents),
    }


def _totals_at(connection: sa.Connection, starts: range) -> list[_Totals]:
    """At each start, and now. While no worker ran they stood still, so the next sample serves."""
    series = SAMPLE.c.every_seconds == _series(starts)
    times = connection.scalars(sa.select(SAMPLE.c.at).where(series).order_by(SAMPLE.c.at)).all()
    chosen = [times[index] for start in starts if (index := bisect_left(times, start)) < len(times)]
    rows = connection.execute(sa.select(SAMPLE).where(series, SAMPLE.c.at.in_(chosen)))
    samples = {row.at: row.totals for row in rows}
    current = _totals(connection)
    unsampled = [current if times else {}] * (len(starts) - len(chosen))
    return [*(samples[at] for at in chosen), *unsampled, current]


def _take_back_retried(
    connection: sa.Connection, starts: range, marks: list[Counter[str]], agents: _Agents
) -> None:
    """So that a job counts once, as it stands now, and not at the end of each attempt."""
    group = (REOPENED.c.minute, REOPENED.c.status)
    reopened = sa.select(*group, sa.func.sum(REOPENED.c.jobs))
    reopened = reopened.where(REOPENED.c.minute >= starts[0] // _MINUTE, *filters(REOPENED, agent=agents))
    for minute, status, jobs in connection.execute(reopened.group_by(*group)):
        for mark in marks[bisect_right(starts, minute * _MINUTE) :]:
            mark[status] -= int(jobs)
    # A sample is taken just after its time, so it may hold an ending that belongs to the next interval.
    for later, mark in pairwise(reversed(marks)):
        for status in FINAL_STATUSES:
            mark[status] = min(mark[status], later[status])


def _series(starts: range) -> int:
    return _MINUTE if starts.step < _HOUR else _HOUR


def _sum(totals: _Totals, agents: _Agents) -> Counter[str]:
    summed: Counter[str] = Counter()
    for agent, amounts in totals.items():
        if agents is None or agent in agents:
            summed.update(amounts)
    return summed


def _work(start: float, amounts: Counter[str]) -> JsonObject:
    bounds = sorted(int(name.removeprefix("jobs:")) for name in amounts if name.startswith("jobs:"))
    buckets = [(bound, amounts[f"jobs:{bound}"], amounts[f"ms:{bound}"]) for bound in bounds]
    return {
        "start_at": timestamp(start),
        **{name: amounts[name] for name in (*FINAL_STATUSES, *_USED)},
        "cost_usd": amounts["nano_usd"] / 1e9,
        "p50_seconds": _percentile(buckets, 0.5),
        "p95_seconds": _percentile(buckets, 0.95),
    }


def _percentile(buckets: list[tuple[int, int, int]], share: float) -> float | None:
    """Takes a bucket's jobs to lie evenly around their mean, as far as its nearer bound."""
    rank = share * sum(count for _, count, _ in buckets)
    for upper, count, total_ms in buckets:
        if rank <= count:
            lower = max((bound for bound in counters.BOUNDS_MS if bound < upper), default=0)
            mean = total_ms / count
            reach = max(0, min(mean - lower, upper - mean))
            place = min(max(rank, 0.5), count - 0.5) / count  # a lone job is at its mean
            return (mean + reach * (2 * place - 1)) / 1000
        rank -= count
    return None


def _open_jobs(connection: sa.Connection, now: float, agents: _Agents) -> JsonObject:
    queues: dict[str, JsonObject] = {}
    is_stalled = sa.case((sa.text(RUNNING), JOB.c.worker_id.not_in(fleet.with_lease(now))), else_=sa.false())
    groups = metrics.OPEN_JOBS.add_columns(sa.func.count().filter(is_stalled).label("stalled"))
    for group in connection.execute(groups.where(*scope.only(JOB))):
        # Not in the query, where SQLite would turn to the agent's index and read all of its jobs.
        if agents is not None and group.agent not in agents:
            continue
        empty = {"name": group.queue, "oldest_seconds": None} | dict.fromkeys(_OPEN, 0)
        queue = queues.setdefault(group.queue, empty)
        queue[group.status] += group.jobs - group.stalled
        queue["stalled"] += group.stalled
        if (group.status, group.waiting_on) == ("queued", "worker"):
            queue["backlog"] += group.jobs
            queue["oldest_seconds"] = max(queue["oldest_seconds"] or 0.0, now - (group.oldest or now))
    return {"queues": [queues[name] for name in sorted(queues) if not name.startswith(PRIVATE_QUEUE_PREFIX)]}
