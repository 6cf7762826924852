"""Reading the event stream of a job or of a conversation."""

from collections.abc import Iterator, Sequence
from types import SimpleNamespace
from typing import Any, Literal

import sqlalchemy as sa

from taskhand._core.jsonio import JsonObject, timestamp
from taskhand._store.db import paging, scope
from taskhand._store.db.tables.conversations import CONVERSATION, EVENT, MESSAGE
from taskhand._store.db.tables.jobs import JOB
from taskhand._store.records import states

_Row = sa.Row[Any] | SimpleNamespace

# A model's text and a job's output are stored once, and joined to their events here.
_TEXT = sa.select(MESSAGE.c.body).where(
    MESSAGE.c.conversation_id == EVENT.c.conversation_id,
    MESSAGE.c.job_id == EVENT.c.job_id,
    MESSAGE.c.key == EVENT.c.step,
)
_OUTPUT = sa.select(JOB.c.output).where(JOB.c.id == EVENT.c.job_id, EVENT.c.type == "job.succeeded")
_MESSAGE = _TEXT.correlate(EVENT).scalar_subquery()
_RESULT = _OUTPUT.correlate(EVENT).scalar_subquery()
_EVENTS = sa.select(EVENT, _MESSAGE.label("message"), _RESULT.label("output"))
_ID: sa.BindParameter[str] = sa.bindparam("id")
_AFTER: sa.BindParameter[int] = sa.bindparam("after")
_LIMIT: sa.BindParameter[int] = sa.bindparam("limit")
_ALL_OF_JOB = _EVENTS.where(EVENT.c.job_id == _ID, EVENT.c.job_seq > _AFTER).order_by(EVENT.c.job_seq)
_ALL_OF_CONVERSATION = _EVENTS.where(
    EVENT.c.conversation_id == _ID, EVENT.c.seq > _AFTER, EVENT.c.origin_id.is_(None)
).order_by(EVENT.c.seq)
_OF_JOB, _OF_CONVERSATION = _ALL_OF_JOB.limit(_LIMIT), _ALL_OF_CONVERSATION.limit(_LIMIT)
_LAST_ID = sa.select(CONVERSATION.c.events).where(CONVERSATION.c.id == _ID)


def of_job(connection: sa.Connection, job_id: str, after: int, limit: int) -> list[JsonObject]:
    rows = connection.execute(_OF_JOB, {"id": job_id, "after": after, "limit": limit})
    return [_event(row, row.job_seq) for row in _with_states(connection, rows.all())]


def of_conversation(
    connection: sa.Connection, conversation_id: str, after: int, limit: int
) -> list[JsonObject]:
    rows = connection.execute(_OF_CONVERSATION, {"id": conversation_id, "after": after, "limit": limit})
    return [_event(row, row.seq) for row in _with_states(connection, rows.all())]


def page(
    connection: sa.Connection, of: Literal["job", "conversation"], id: str, after: int, limit: int
) -> paging.Page[JsonObject]:
    """For a list. A stream asks for few events at a time, and so needs no measuring."""
    query = (_ALL_OF_JOB if of == "job" else _ALL_OF_CONVERSATION).params(id=id, after=after)
    rows, more = paging.read(connection, SimpleNamespace, query, limit, EVENT.c.data, _MESSAGE, _RESULT)
    whole = (_event(row, row.job_seq if of == "job" else row.seq) for row in _with_states(connection, rows))
    found, left_off = paging.take(whole, limit)
    return paging.Page(found, more or left_off)


def last_id(connection: sa.Connection, conversation_id: str) -> int:
    """0 for a conversation that has not begun, or has been deleted."""
    return connection.scalar(_LAST_ID, {"id": conversation_id}) or 0


def _with_states(connection: sa.Connection, rows: Sequence[_Row]) -> Iterator[_Row]:
    """With the whole state in each event that stores only its changes."""
    last = {row.data["since"]: row.seq for row in rows if _has_changes(row)}
    replays = {
        since: states.replay(connection, rows[0].conversation_id, since, seq) for since, seq in last.items()
    }
    for row in rows:
        if _has_changes(row):
            state = next((state for seq, state in replays[row.data["since"]] if seq == row.seq), None)
            if state is None:
                return  # the conversation has just been erased
            row.data.clear()
            row.data["state"] = state
        yield row


def _has_changes(row: _Row) -> bool:
    return row.type == states.CHANGED and "state" not in row.data


def _event(row: _Row, id: int) -> JsonObject:
    data = row.data
    if row.type == "job.succeeded":
        data["output"] = row.output
    elif row.message is not None and (data["kind"], data["status"]) == ("model", "succeeded"):
        data["text"] = row.message.get("content") or ""
    elif scope.TENANT.get() is not None:  # a tenant learns nothing of workers
        if row.type == "job.started":
            data["worker"] = None
        elif row.type == "job.queued" and "crashes" in data:
            data["reason"] = "Its worker fell silent."
    job_id = row.origin_id or row.job_id or None
    return {
        "id": id,
        "type": row.type,
        "job_id": job_id,
        "data": data,
        "created_at": timestamp(row.created_at),
    }
