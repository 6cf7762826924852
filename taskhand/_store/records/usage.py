"""Totals of model calls by day, agent and model, kept in the commits that record the calls."""

import secrets
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any, Literal

import sqlalchemy as sa

from taskhand._core.jsonio import JsonObject
from taskhand._store.db.tables.budgets import USAGE
from taskhand._store.db.tables.jobs import JobRow
from taskhand._store.db.transaction import Transaction

Dimension = Literal["day", "agent", "model"]

DIMENSIONS: tuple[Dimension, ...] = ("day", "agent", "model")
AMOUNTS = tuple(column.name for column in USAGE.c if not column.primary_key)

_SHARD = secrets.randbelow(1024)
_FIRST_DAY = date(1970, 1, 1)
_Sums = dict[tuple[str, str], dict[str, float]]


@dataclass(frozen=True, slots=True)
class UsageFilter:
    since: date | None = None
    until: date | None = None
    """Both days are included."""
    agents: Collection[str] | None = None
    model: str | None = None


_EVERYTHING = UsageFilter()


def count_call(
    tx: Transaction, job: JobRow, model: str, used: Mapping[str, Any] | None, error_code: str | None = None
) -> None:
    """`used` is `None` for a call that the server never began."""
    amounts = _amounts(tx, job.agent, model)
    amounts["calls"] += 1
    amounts["failed_calls"] += error_code is not None
    amounts["rate_limited_calls"] += error_code == "rate_limited"
    if used is not None:
        amounts["unpriced_calls"] += used["cost_usd"] is None
        for name, amount in used.items():
            amounts[name] += amount or 0


def count_wait(tx: Transaction, job: JobRow, model: str, seconds: float) -> None:
    _amounts(tx, job.agent, model)["rate_limit_seconds"] += seconds


def _amounts(tx: Transaction, agent: str, model: str) -> dict[str, float]:
    def begin() -> _Sums:
        tx.before_commit(write)
        return {}

    def write() -> None:
        # Last and in order, so that two processes that drew the same shard cannot deadlock.
        for (agent, model), amounts in sorted(sums.items()):
            key = {"day": int(tx.now // 86400), "agent": agent, "model": model, "shard": _SHARD}
            tx.increment(USAGE, key | amounts)

    sums = tx.shared(USAGE, begin)
    return sums.setdefault((agent, model), dict.fromkeys(AMOUNTS, 0))


def totals(
    connection: sa.Connection,
    group_by: Sequence[Dimension] = (),
    wanted: UsageFilter = _EVERYTHING,
    *,
    offset: int = 0,
    limit: int | None = None,
) -> list[JsonObject]:
    """The `AMOUNTS` of each group, in order; with no `group_by`, one row."""
    groups = [USAGE.c[name] for name in group_by]
    sums = [
        sa.cast(sa.func.coalesce(sa.func.sum(USAGE.c[name]), 0), USAGE.c[name].type).label(name)
        for name in AMOUNTS
    ]
    query = sa.select(*groups, *sums).group_by(*groups).order_by(*groups).offset(offset).limit(limit)
    if wanted.since is not None:
        query = query.where(USAGE.c.day >= (wanted.since - _FIRST_DAY).days)
    if wanted.until is not None:
        query = query.where(USAGE.c.day <= (wanted.until - _FIRST_DAY).days)
    if wanted.agents is not None:
        query = query.where(USAGE.c.agent.in_(wanted.agents))
    if wanted.model is not None:
        query = query.where(USAGE.c.model == wanted.model)
    rows = [dict(row) for row in connection.execute(query).mappings()]
    if "day" in group_by:
        for row in rows:
            row["day"] = (_FIRST_DAY + timedelta(row["day"])).isoformat()
    return rows
