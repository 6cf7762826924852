"""Reading jobs."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

import sqlalchemy as sa

from taskhand._core.jobs.options import JobOptions
from taskhand._core.schemas.jobs import Turns
from taskhand._store.db import paging, scope
from taskhand._store.db.dialect import Dialect
from taskhand._store.db.tables.columns import filters, first_record, names_of, one_record, unknown
from taskhand._store.db.tables.conversations import CONVERSATION
from taskhand._store.db.tables.jobs import (
    FINISHED,
    HOLDS_TURN,
    JOB,
    RUNNING,
    SENT,
    SHORT_ID,
    VERSION,
    WholeJob,
)
from taskhand._store.records.agents import fleet

CLOCK_SLACK_SECONDS = 600
OPEN_STATUSES = ("queued", "running", "waiting")

_UNINDEXED_ID = JOB.c.id.concat("")
"""To order a few jobs by. In an index's order, the database might look for them among all jobs."""
_CLIENT_METADATA = sa.type_coerce(JOB.c.options, sa.JSON)["client_metadata"]
_LAST_TURN = sa.select(CONVERSATION.c.turns).filter_by(id=JOB.c.conversation_id).correlate(JOB)
_BY_ID = sa.select(JOB).where(JOB.c.id == sa.bindparam("id"))
_NAMES = names_of(WholeJob)
_FLOATS = [column.name for column in JOB.c if isinstance(column.type, sa.Double)]
# PostgreSQL's driver spends more on describing sixty columns than on all the rest.
_AS_ONE_VALUE = _BY_ID.with_only_columns(sa.func.json_build_array(*JOB.c, type_=sa.JSON))

Query = TypeVar("Query", bound=sa.Select[*tuple[Any, ...]])


@dataclass(frozen=True, kw_only=True)
class JobFilter:
    equal: Mapping[str, str | None] = field(default_factory=dict)
    """By column; `None` matches anything."""
    agents: frozenset[str] | None = None
    version: str | None = None
    turns: Turns | None = None
    created_after: float | None = None
    created_before: float | None = None
    finished_after: float | None = None
    short_id: str | None = None
    metadata: Mapping[str, str] = field(default_factory=dict)
    is_clients_metadata: bool = False
    """For a token, which must not be able to guess at the other."""


def get(connection: sa.Connection, job_id: str) -> WholeJob:
    if connection.dialect.name != "postgresql":
        return one_record(WholeJob, connection.execute(_BY_ID, {"id": job_id}), "job", job_id)
    if (values := connection.scalar(_AS_ONE_VALUE, {"id": job_id})) is None:
        raise unknown("job", job_id)
    row = dict(zip(_NAMES, values, strict=True))
    if scope.TENANT.get() not in (None, row["tenant"]):
        raise unknown("job", job_id)
    row |= {name: float(row[name]) for name in _FLOATS if row[name] is not None}  # JSON has 0 for 0.0
    row["options"] = JobOptions.read(row["options"] or {})
    return WholeJob(**row)


def by_idempotency_key(connection: sa.Connection, key: str) -> WholeJob | None:
    return first_record(WholeJob, connection.execute(sa.select(JOB).where(JOB.c.idempotency_key == key)))


def active_turn(connection: sa.Connection, conversation_id: str) -> str | None:
    first = sa.select(JOB.c.id).where(JOB.c.conversation_id == conversation_id, sa.text(HOLDS_TURN))
    job_id: str | None = connection.scalar(first)
    return job_id


def turn(connection: sa.Connection, conversation_id: str, number: int) -> WholeJob | None:
    query = sa.select(JOB).filter_by(conversation_id=conversation_id, turn=number)
    return first_record(WholeJob, connection.execute(query))


def page(
    connection: sa.Connection, dialect: Dialect, wanted: JobFilter, *, before: str | None, limit: int
) -> paging.Page[WholeJob]:
    """Newest first."""
    query = matching(dialect, sa.select(JOB), wanted)
    if before is not None:
        query = query.where(JOB.c.id < before)
    if wanted.version is not None or wanted.short_id is not None or wanted.metadata:
        query = _finished_and_open(query, limit + 1)
    large = JOB.c["input", "output", "meta", "options", "error_message"]
    order = JOB.c.id if wanted.equal.get("parent_id") is None else _UNINDEXED_ID
    return paging.read(connection, WholeJob, query.order_by(order.desc()), limit, *large)


def _finished_and_open(query: sa.Select[Any], limit: int) -> sa.Select[Any]:
    """The same first rows, for a filter whose index has only finished jobs."""
    ids = query.with_only_columns(JOB.c.id).where(*scope.only(JOB)).limit(limit)
    finished = ids.where(sa.text(FINISHED)).order_by(JOB.c.id.desc())
    others = ids.where(JOB.c.status.in_(OPEN_STATUSES)).order_by(_UNINDEXED_ID.desc())
    both = sa.union_all(*(sa.select(part.correlate(None).subquery()) for part in (finished, others)))
    return sa.select(JOB).where(JOB.c.id.in_(both))


def matching(dialect: Dialect, query: Query, wanted: JobFilter) -> Query:
    query = query.where(*filters(JOB, kind="agent", agent=wanted.agents), *filters(JOB, **wanted.equal))
    metadata = _CLIENT_METADATA if wanted.is_clients_metadata else JOB.c.meta
    query = query.where(*(dialect.json_has(metadata, key, value) for key, value in wanted.metadata.items()))
    if wanted.version is not None:
        query = query.where(sa.literal_column(VERSION) == wanted.version)
    if wanted.turns is not None:
        query = query.where(JOB.c.turn.is_not(None), JOB.c.batch_id.is_(None))
    if wanted.turns == "last":
        query = query.where(JOB.c.turn == _LAST_TURN.scalar_subquery())
    # An id begins with its time, so a range of ids, with slack for clocks, spares an index.
    if wanted.created_after is not None:
        query = query.where(JOB.c.created_at >= wanted.created_after)
        query = query.where(JOB.c.id >= id_prefix(wanted.created_after - CLOCK_SLACK_SECONDS))
    if wanted.created_before is not None:
        query = query.where(JOB.c.created_at < wanted.created_before)
        query = query.where(JOB.c.id < id_prefix(wanted.created_before + CLOCK_SLACK_SECONDS))
    if wanted.finished_after is not None:
        query = query.where(JOB.c.finished_at >= wanted.finished_after)
    if wanted.short_id is not None:
        query = query.where(sa.literal_column(SHORT_ID) == wanted.short_id[-8:])
        query = query.where(JOB.c.id.endswith(wanted.short_id, autoescape=True))
    return query


def id_prefix(at: float) -> str:
    """Sorts before every id made at or after this time, and after every earlier one."""
    digits = f"{min(max(int(at * 1000), 0), 2**48 - 1):012x}"
    return f"{digits[:8]}-{digits[8:]}"


def backlogs(connection: sa.Connection) -> dict[str, int]:
    """By tenant, the jobs that wait for a worker."""
    query = sa.select(JOB.c.tenant, sa.func.count()).where(sa.text(SENT)).group_by(JOB.c.tenant)
    return dict(connection.execute(query).all())


def load(
    connection: sa.Connection, dialect: Dialect, tenant: str | None = None
) -> dict[tuple[str, str], int]:
    """By agent and status, the jobs that are running or wait for a worker."""
    query = sa.select(JOB.c.agent, JOB.c.status, sa.func.count()).where(sa.text(f"(({RUNNING}) OR ({SENT}))"))
    is_held = JOB.c.worker_id.in_(fleet.with_lease(dialect.now(connection)))
    query = query.where(sa.case((sa.text(RUNNING), is_held), else_=sa.true()))
    if tenant is not None:
        query = query.where(JOB.c.tenant.concat("") == tenant)  # not by its index, which has ended jobs too
    return {
        (agent, status): n
        for agent, status, n in connection.execute(query.group_by(JOB.c.agent, JOB.c.status))
    }
