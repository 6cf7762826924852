"""Reading jobs as tasks. Nothing is stored for a task but its job."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import sqlalchemy as sa

from taskhand._core import tenancy
from taskhand._core.jobs import a2a
from taskhand._core.jsonio import JsonObject
from taskhand._store.db import scope
from taskhand._store.db.tables.columns import unknown
from taskhand._store.db.tables.conversations import EVENT
from taskhand._store.db.tables.jobs import JOB, WholeJob
from taskhand._store.db.tables.waits import WAIT, WaitRow
from taskhand._store.jobs import reading
from taskhand._store.jobs.waiting import questions

RECEIVED = "a2a.message"
"""The event for a message that named its task."""
ASKED, ANSWERED = "question.asked", "question.answered"
MAX_HISTORY = 100

_IN_A_JOB = EVENT.c.job_seq.is_not(None)
_CLAIMED_AT = sa.func.coalesce(JOB.c.claimed_at, JOB.c.created_at)
_SINCE_CLAIM = sa.select(sa.func.max(EVENT.c.created_at)).where(
    EVENT.c.job_id == JOB.c.id,
    _IN_A_JOB,
    EVENT.c.type.in_((ASKED, ANSWERED)),
    EVENT.c.created_at > _CLAIMED_AT,
)
_CHANGED_AT = sa.func.coalesce(JOB.c.finished_at, _SINCE_CLAIM.scalar_subquery(), _CLAIMED_AT)


@dataclass(frozen=True)
class Task:
    job: WholeJob
    """As this attempt has it, or left it."""
    changed_at: float
    question: WaitRow | None = None
    is_retried: bool = False

    @property
    def id(self) -> str:
        return a2a.task_id(self.job.id, self.job.attempt)

    @property
    def context_id(self) -> str:
        return tenancy.plain(self.job.conversation_id)

    @property
    def has_ended(self) -> bool:
        return self.job.finished_at is not None

    @property
    def has_stopped(self) -> bool:
        return self.has_ended or self.question is not None

    @property
    def status(self) -> JsonObject:
        job, asked = self.job, self.question
        if self.has_ended:
            why = a2a.failure(self.id, job.error_code, scope.told(job.error_message, job.error_code))
            return a2a.status(a2a.FINAL_STATES[job.status], self.changed_at, why)
        if asked is not None:
            question = a2a.question(asked.id, asked.question, asked.schema)
            return a2a.status(a2a.INPUT_REQUIRED, self.changed_at, question)
        return a2a.status(a2a.SUBMITTED if job.started_at is None else a2a.WORKING, self.changed_at)


def get(connection: sa.Connection, id: str, agent: str, now: float) -> Task:
    job_id, attempt = a2a.parse_task_id(id)
    job = reading.get(connection, job_id)
    if job.turn is None or job.agent != agent or attempt > job.attempt:
        raise unknown("task", id)
    if attempt < job.attempt:  # only a failure is retried
        failures = _events(job, "job.failed").order_by(EVENT.c.job_seq)
        if (end := connection.execute(failures.offset(attempt - 1).limit(1)).first()) is None:
            raise unknown("task", id)
        error = {f"error_{name}": end.data["error"][name] for name in ("code", "message")}
        failed = replace(
            job, attempt=attempt, status="failed", output=None, finished_at=end.created_at, **error
        )
        return Task(failed, end.created_at, is_retried=True)
    if job.finished_at is not None or job.started_at is None:
        return Task(job, job.finished_at or job.created_at)
    changed_at = connection.scalar(sa.select(_CHANGED_AT).where(JOB.c.id == job.id))
    return Task(job, changed_at or job.started_at, questions.holding_up(connection, job, now))


def _events(job: WholeJob, *types: str) -> sa.Select[Any]:
    return sa.select(EVENT).where(EVENT.c.job_id == job.id, _IN_A_JOB, EVENT.c.type.in_(types))


def dialogue(connection: sa.Connection, task: Task, messages: int) -> list[sa.Row[Any]]:
    """The events of at least its last so many messages, oldest first. An answer may have two."""
    query = _events(task.job, ASKED, ANSWERED, RECEIVED).order_by(EVENT.c.job_seq.desc())
    if task.is_retried:
        query = query.where(EVENT.c.created_at <= task.changed_at)
    return list(connection.execute(query.limit(2 * messages + 1)))[::-1]


def has_received(connection: sa.Connection, job: WholeJob, key: str) -> bool:
    same = _events(job, RECEIVED).where(EVENT.c.data["key"].as_string() == key)
    return connection.execute(same.limit(1)).first() is not None


class Place(NamedTuple):
    """Of a task in a list."""

    changed_at: float
    job_id: str
    attempt: int = 1


@dataclass(frozen=True, kw_only=True)
class Filter:
    tenant: str
    agent: str
    conversation_id: str | None
    state: str | None
    since: float | None


def page(
    connection: sa.Connection, wanted: Filter, now: float, before: Place | None, limit: int
) -> tuple[list[Place], int]:
    """The last changed first, and how many there are on all pages."""
    prefix = a2a.key_prefix(wanted.tenant, wanted.agent)
    conditions = [JOB.c.idempotency_key > prefix, JOB.c.idempotency_key < f"{prefix}~"]
    if wanted.conversation_id is not None:
        conditions.append(JOB.c.conversation_id == wanted.conversation_id)
    if wanted.state is not None:
        conditions.append(_state(now) == wanted.state)
    if wanted.since is not None:  # a time is shown rounded, to the microsecond
        conditions.append(math.nextafter(wanted.since - 5e-7, 0) <= _CHANGED_AT)
    total = connection.scalar(sa.select(sa.func.count()).select_from(JOB).where(*conditions)) or 0
    if before is not None:
        conditions.append(sa.tuple_(_CHANGED_AT, JOB.c.id) < (before.changed_at, before.job_id))
    query = sa.select(_CHANGED_AT, JOB.c.id, JOB.c.attempt).where(*conditions)
    rows = connection.execute(query.order_by(_CHANGED_AT.desc(), JOB.c.id.desc()).limit(limit))
    return [Place(*row) for row in rows], total


def _state(now: float) -> sa.ColumnElement[str]:
    # Of a conversation's unfinished turns, only the one that has started can have asked.
    asks = sa.exists().where(
        WAIT.c.conversation_id == JOB.c.conversation_id, questions.with_status("open", now)
    )
    return sa.case(
        *((JOB.c.status == status, state) for status, state in a2a.FINAL_STATES.items()),
        (JOB.c.started_at.is_(None), a2a.SUBMITTED),
        (asks, a2a.INPUT_REQUIRED),
        else_=a2a.WORKING,
    )
