"""An agent's versions: those stored, who can run them, their figures, and the split of traffic."""

import random
import re
import secrets
from collections.abc import Mapping

import sqlalchemy as sa

from taskhand._core.jsonio import fingerprint
from taskhand._core.spec import VERSION_DIGITS, version_of
from taskhand._store.db.dialect import Dialect
from taskhand._store.db.tables.columns import filters
from taskhand._store.db.tables.conversations import CONVERSATION
from taskhand._store.db.tables.counters import VERSION_TOTAL
from taskhand._store.db.tables.fleet import AGENT, SPEC
from taskhand._store.db.tables.jobs import JobRow
from taskhand._store.db.transaction import Transaction
from taskhand._store.records.agents import fleet

_FORM = re.compile(f"[0-9a-f]{{{VERSION_DIGITS}}}")
_SHARD = secrets.randbelow(256)
_AMOUNTS = [column for column in VERSION_TOTAL.c if not column.primary_key]


def stored(connection: sa.Connection, dialect: Dialect, agent: str) -> dict[str, float]:
    """When each was first seen, newest first."""
    own = sa.select(SPEC.c.hash, SPEC.c.created_at).where(dialect.json_text(SPEC.c.body, "name") == agent)
    first: dict[str, float] = {}
    for row in connection.execute(own.order_by(SPEC.c.created_at)):
        first.setdefault(version_of(row.hash), row.created_at)
    return dict(reversed(first.items()))


def is_of(spec_hash: sa.ColumnElement[str], version: str) -> sa.ColumnElement[bool]:
    # Not BETWEEN, whose bounds PostgreSQL does not take with a collation.
    return (spec_hash >= version) & (spec_hash < f"{version}g") if _FORM.fullmatch(version) else sa.false()


def newest_hash(connection: sa.Connection, agent: str, version: str) -> str | None:
    """Several specs are one version if they differ only in what workers added."""
    alike = sa.select(SPEC).where(is_of(SPEC.c.hash, version)).order_by(SPEC.c.created_at.desc())
    return next((row.hash for row in connection.execute(alike).all() if row.body["name"] == agent), None)


def set_traffic(tx: Transaction, agent: str, traffic: Mapping[str, float] | None) -> None:
    tx.update(AGENT, {"name": agent, "traffic": traffic})
    tx.outbox.topics.add(fleet.AGENTS_TOPIC)


def of_conversation(connection: sa.Connection, conversation_id: str) -> str:
    """The version of its latest turn; empty before its first."""
    latest = sa.select(CONVERSATION.c.spec_hash).filter_by(id=conversation_id).where(CONVERSATION.c.turns > 0)
    return version_of(connection.scalar(latest) or "")


def draw(traffic: Mapping[str, float], seed: object = None) -> str:
    """A version, with the chance of its share. One seed always gives the same, in every process."""
    point = 100 * (random.random() if seed is None else int(fingerprint(seed)[:13], 16) / 16**13)
    for version, share in sorted(traffic.items()):
        if (point := point - share) < 0:
            return version
    return max(traffic)


def count(tx: Transaction, job: JobRow, sign: int = 1) -> None:
    """Add a job that has ended. A retry takes it back, so that each job counts once."""
    if job.kind != "agent" or job.finished_at is None:
        return
    amounts = {
        "jobs": 1,
        "failures": job.status == "failed",
        "priced_jobs": job.cost_usd is not None,
        "cost_usd": job.cost_usd or 0.0,
        "started_jobs": job.started_at is not None,
        "seconds": job.finished_at - max(job.started_at or job.finished_at, job.retried_at or 0),
    }
    key = {"agent": job.agent, "version": version_of(job.spec_hash), "tenant": job.tenant, "shard": _SHARD}
    tx.increment(VERSION_TOTAL, key, {name: sign * amount for name, amount in amounts.items()})


def totals(connection: sa.Connection, agent: str, tenant: str | None) -> dict[str, dict[str, float]]:
    """By version, of one tenant's jobs or of all."""
    sums = (sa.cast(sa.func.sum(column), column.type).label(column.name) for column in _AMOUNTS)
    query = sa.select(VERSION_TOTAL.c.version, *sums).filter_by(agent=agent).group_by(VERSION_TOTAL.c.version)
    rows = connection.execute(query.where(*filters(VERSION_TOTAL, tenant=tenant))).mappings()
    # Not below zero, as after the retry of a job that an older worker ended and did not count.
    return {row["version"]: {each.name: max(0, row[each.name]) for each in _AMOUNTS} for row in rows}
