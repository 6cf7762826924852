"""Reading the event stream of a job or of a conversation."""

from collections.abc import Iterator, Sequence
from typing import Any

import sqlalchemy as sa

from taskhand._core.jsonio import JsonObject, timestamp
from taskhand._store.db.tables.conversations import CONVERSATION, EVENT, MESSAGE
from taskhand._store.db.tables.jobs import JOB
from taskhand._store.records import states

# A model's text and a job's output are stored once, and joined to their events here.
_TEXT = sa.select(MESSAGE.c.body).where(
    MESSAGE.c.conversation_id == EVENT.c.conversation_id,
    MESSAGE.c.job_id == EVENT.c.job_id,
    MESSAGE.c.key == EVENT.c.step,
)
_OUTPUT = sa.select(JOB.c.output).where(JOB.c.id == EVENT.c.job_id, EVENT.c.type == "job.succeeded")
_EVENTS = sa.select(
    EVENT, _TEXT.scalar_subquery().label("message"), _OUTPUT.scalar_subquery().label("output")
)
_ID: sa.BindParameter[str] = sa.bindparam("id")
_AFTER: sa.BindParameter[int] = sa.bindparam("after")
_LIMIT: sa.BindParameter[int] = sa.bindparam("limit")
_OF_JOB = (
    _EVENTS.where(EVENT.c.job_id == _ID, EVENT.c.job_seq > _AFTER).order_by(EVENT.c.job_seq).limit(_LIMIT)
)
_OF_CONVERSATION = (
    _EVENTS.where(EVENT.c.conversation_id == _ID, EVENT.c.seq > _AFTER, EVENT.c.origin_id.is_(None))
    .order_by(EVENT.c.seq)
    .limit(_LIMIT)
)
_LAST_ID = sa.select(CONVERSATION.c.events).where(CONVERSATION.c.id == _ID)


def of_job(connection: sa.Connection, job_id: str, after: int, limit: int) -> list[JsonObject]:
    rows = connection.execute(_OF_JOB, {"id": job_id, "after": after, "limit": limit})
    return [_event(row, row.job_seq) for row in _with_states(connection, rows.all())]


def of_conversation(
    connection: sa.Connection, conversation_id: str, after: int, limit: int
) -> list[JsonObject]:
    rows = connection.execute(_OF_CONVERSATION, {"id": conversation_id, "after": after, "limit": limit})
    return [_event(row, row.seq) for row in _with_states(connection, rows.all())]


def last_id(connection: sa.Connection, conversation_id: str) -> int:
    """0 for a conversation that has not begun, or has been deleted."""
    return connection.scalar(_LAST_ID, {"id": conversation_id}) or 0


def _with_states(connection: sa.Connection, rows: Sequence[sa.Row[Any]]) -> Iterator[sa.Row[Any]]:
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


def _has_changes(row: sa.Row[Any]) -> bool:
    return row.type == states.CHANGED and "state" not in row.data


def _event(row: sa.Row[Any], id: int) -> JsonObject:
    data = row.data
    if row.type == "job.succeeded":
        data["output"] = row.output
    elif row.message is not None and (data["kind"], data["status"]) == ("model", "succeeded"):
        data["text"] = row.message.get("content") or ""
    job_id = row.origin_id or row.job_id or None
    return {
        "id": id,
        "type": row.type,
        "job_id": job_id,
        "data": data,
        "created_at": timestamp(row.created_at),
    }
