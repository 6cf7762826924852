"""Finding questions, and taking a message of a conversation as the answer to one."""

from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from taskhand._core.jobs import answers
from taskhand._core.spec import name_in
from taskhand._store.db import paging
from taskhand._store.db.tables.columns import filters, first_record
from taskhand._store.db.tables.conversations import CONVERSATION, EVENT
from taskhand._store.db.tables.jobs import JOB, JobRow, WholeJob
from taskhand._store.db.tables.waits import OPEN_QUESTION, WAIT, WaitRow
from taskhand._store.db.transaction import Transaction
from taskhand._store.jobs import reading
from taskhand._store.jobs.waiting import waits
from taskhand.errors import InvalidInputError


@dataclass(frozen=True, kw_only=True)
class Message:
    """What a user sent to a conversation, should it turn out to be an answer."""

    conversation_id: str
    agent: str | None
    content: Any
    has_files: bool = False
    idempotency_key: str | None = None
    request_hash: str | None = None
    follows: tuple[str, int] | None = None
    """A turn's id and an event of its own: the message is only for the first question after that."""


def page(
    connection: sa.Connection,
    *,
    status: str,
    job: JobRow | None,
    conversation_id: str | None,
    agents: frozenset[str] | None,
    now: float,
    after: str | None,
    limit: int,
) -> paging.Page[WaitRow]:
    """Oldest first."""
    query = sa.select(WAIT).where(with_status(status, now), *filters(WAIT, conversation_id=conversation_id))
    if job is not None:
        query = query.where(_asked_within(job.conversation_id, job.id, with_status(status, now)))
    if agents is not None:
        own = CONVERSATION.c.id == WAIT.c.conversation_id
        query = query.where(sa.exists().where(own, CONVERSATION.c.agent.in_(agents)))
    if after is not None:
        query = query.where(WAIT.c.id > after)
    return paging.read(connection, WaitRow, query.order_by(WAIT.c.id), limit, *WAIT.c["question", "schema"])


def holding_up(connection: sa.Connection, job: JobRow, now: float) -> WaitRow | None:
    """The oldest open question of the job and its descendants, or of the turn that it waits for."""
    asker = reading.active_turn(connection, job.conversation_id) if job.waiting_on == "turn" else job.id
    return None if asker is None else _oldest_open(connection, job.conversation_id, asker, now)


def answer_within(tx: Transaction, job: JobRow, content: Any) -> bool:
    """Answer the oldest open question of the job and its descendants, if there is one."""
    if (question := tx.read(_oldest_open, job.conversation_id, job.id, tx.now)) is not None:
        waits.answer(tx, question.id, answers.read(question.schema or {}, content))
    return question is not None


def take(tx: Transaction, message: Message) -> WholeJob | None:
    """The turn whose question the message answers, or has answered under its key; else `None`."""
    conversation, key = tx.conversation(message.conversation_id), message.idempotency_key
    if not conversation.turns or not (conversation.open_turns or key):
        return None
    tx.flush()
    if key is not None and (earlier := _answered_before(tx, message)) is not None:
        return earlier
    turn_id = reading.active_turn(tx.connection, conversation.id) if conversation.open_turns else None
    if turn_id is None or (question := _oldest_open(tx.connection, conversation.id, turn_id, tx.now)) is None:
        return None
    # A repeat of the message that began a turn is no answer to what that turn asks.
    if (message.agent and name_in(message.agent) != tx.job(turn_id).agent) or (
        key is not None and reading.by_idempotency_key(tx.connection, key)
    ):
        return None
    if message.follows is not None and not _is_next(tx, turn_id, *message.follows):
        return None
    if message.has_files:
        raise InvalidInputError(
            'A question is open, and an answer holds no file. Answer it, or use if_busy "interrupt".',
            code="invalid_answer",
        )
    waits.answer(tx, question.id, answers.read(question.schema or {}, message.content))
    if key is not None:
        tx.update(WAIT, {"id": question.id, "answer_key": f"{key}:{message.request_hash}"})
    return tx.read(reading.get, turn_id)


def _is_next(tx: Transaction, turn_id: str, job_id: str, after: int) -> bool:
    since = sa.select(EVENT.c.seq).filter_by(job_id=job_id, type="question.answered")
    return turn_id == job_id and tx.execute(since.where(EVENT.c.job_seq > after).limit(1)).first() is None


def _answered_before(tx: Transaction, message: Message) -> WholeJob | None:
    same_key = WAIT.c.answer_key.startswith(f"{message.idempotency_key}:")
    found = sa.select(WAIT.c.job_id, WAIT.c.answer_key).filter_by(conversation_id=message.conversation_id)
    if (earlier := tx.execute(found.where(same_key)).first()) is None:
        return None
    if earlier.answer_key != f"{message.idempotency_key}:{message.request_hash}":
        raise InvalidInputError(
            "This Idempotency-Key was used with another body. Use a new key for a new message.",
            code="idempotency_conflict",
        )
    return tx.read(reading.get, tx.root(tx.job(earlier.job_id)).id)


def _oldest_open(connection: sa.Connection, conversation_id: str, job_id: str, now: float) -> WaitRow | None:
    query = sa.select(WAIT).where(_asked_within(conversation_id, job_id, with_status("open", now)))
    return first_record(WaitRow, connection.execute(query.order_by(WAIT.c.id).limit(1)))


def with_status(status: str, now: float) -> sa.ColumnElement[bool]:
    """A question's time is up before any worker has looked at it."""
    if status == "open":
        in_time = WAIT.c.expires_at.is_(None) | (WAIT.c.expires_at > now)
        return sa.and_(sa.text(OPEN_QUESTION), in_time)
    return sa.and_(WAIT.c.kind == "question", WAIT.c.status == status)


def _asked_within(
    conversation_id: str, job_id: str, wanted: sa.ColumnElement[bool]
) -> sa.ColumnElement[bool]:
    """Walks up from the questions, since they are few and a job's descendants may be many."""
    asked = sa.select(WAIT.c.id, WAIT.c.job_id).where(WAIT.c.conversation_id == conversation_id, wanted)
    line = asked.cte("line", recursive=True)
    line = line.union_all(sa.select(line.c.id, JOB.c.parent_id).where(JOB.c.id == line.c.job_id))
    return WAIT.c.id.in_(sa.select(line.c.id).where(line.c.job_id == job_id))
