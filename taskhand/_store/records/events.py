"""Reading the event stream of a job or of a conversation."""

from collections.abc import Iterator, Sequence
from itertools import islice
from operator import attrgetter
from typing import Any, Literal

import sqlalchemy as sa

from taskhand._core.jsonio import JsonObject, timestamp
from taskhand._store.db import paging, scope, trails
from taskhand._store.db.tables.columns import records
from taskhand._store.db.tables.conversations import CONVERSATION, EVENT, MESSAGE, EventRow
from taskhand._store.db.tables.jobs import JOB
from taskhand._store.records import states

Of = Literal["job", "conversation"]

_ID: sa.BindParameter[str] = sa.bindparam("id")
_AFTER: sa.BindParameter[int] = sa.bindparam("after")
_LIMIT: sa.BindParameter[int] = sa.bindparam("limit")
_HEAD = sa.select(*CONVERSATION.c["id", "events", "trail"])
_HEADS = {
    "job": _HEAD.join(JOB, JOB.c.conversation_id == CONVERSATION.c.id).where(JOB.c.id == _ID),
    "conversation": _HEAD.where(CONVERSATION.c.id == _ID),
}
# No further than the trail was read, or an event that has since joined it would be passed over.
_KNOWN = sa.select(EVENT).where(EVENT.c.seq <= sa.bindparam("through"))
_ROWS = {
    "job": _KNOWN.where(EVENT.c.job_id == _ID, EVENT.c.job_seq > _AFTER).order_by(EVENT.c.job_seq),
    "conversation": _KNOWN.where(
        EVENT.c.conversation_id == _ID, EVENT.c.seq > _AFTER, EVENT.c.origin_id.is_(None)
    ).order_by(EVENT.c.seq),
}
_SOME_ROWS = {of: query.limit(_LIMIT) for of, query in _ROWS.items()}
_ID_IN = {"job": attrgetter("job_seq"), "conversation": attrgetter("seq")}
# A model's text and a job's output are stored once, and put into their events here.
_MESSAGE = sa.select(MESSAGE.c.body).where(
    *(MESSAGE.c[name] == sa.bindparam(name) for name in ("conversation_id", "job_id", "key"))
)
_OUTPUT = sa.select(JOB.c.output).where(JOB.c.id == _ID)
_LAST_ID = sa.select(CONVERSATION.c.events).where(CONVERSATION.c.id == _ID)


def read(connection: sa.Connection, of: Of, id: str, after: int, limit: int) -> list[JsonObject]:
    return list(_documents(connection, of, _read(connection, of, id, after, limit).items))


def page(connection: sa.Connection, of: Of, id: str, after: int, limit: int) -> paging.Page[JsonObject]:
    """For a list. A stream asks for few events at a time, and so needs no measuring."""
    rows, more = _read(connection, of, id, after, limit, is_measured=True)
    return paging.take(_documents(connection, of, rows), limit, more=more)


def last_id(connection: sa.Connection, conversation_id: str) -> int:
    """0 for a conversation that has not begun, or has been deleted."""
    return connection.scalar(_LAST_ID, {"id": conversation_id}) or 0


def seq_of(connection: sa.Connection, job_id: str, job_seq: int) -> int:
    """The id that a job's event has in its conversation; 0 if there is none."""
    return next((row.seq for row in _read(connection, "job", job_id, job_seq - 1, 1).items), 0)


def _read(
    connection: sa.Connection, of: Of, id: str, after: int, limit: int, *, is_measured: bool = False
) -> paging.Page[EventRow]:
    if (head := connection.execute(_HEADS[of], {"id": id}).first()) is None:
        return paging.Page([], more=False)
    wanted: dict[str, Any] = {"id": id, "after": after, "through": head.events}
    if is_measured:
        rows, more = paging.read(connection, EventRow, _ROWS[of].params(wanted), limit, EVENT.c.data)
    else:
        rows = records(EventRow, connection.execute(_SOME_ROWS[of], wanted | {"limit": limit}))
        more = len(rows) == limit
    id_of = _ID_IN[of]
    if head.trail is not None and (of == "conversation" or head.trail["job_id"] == id):
        trail = trails.as_row(head.id, head.trail)
        if not more or id_of(trail) < id_of(rows[-1]):  # it may be among the rows too, if it has just moved
            rows = sorted({id_of(row): row for row in (*rows, trail)}.values(), key=id_of)
    found = (event for row in rows for event in trails.unpack(row) if id_of(event) > after)
    return paging.Page(list(islice(found, limit)), more or next(found, None) is not None)


def _documents(connection: sa.Connection, of: Of, rows: Sequence[EventRow]) -> Iterator[JsonObject]:
    return (_event(connection, of, row) for row in _with_states(connection, rows))


def _with_states(connection: sa.Connection, rows: Sequence[EventRow]) -> Iterator[EventRow]:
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
            row.data = {"state": state}
        yield row


def _has_changes(row: EventRow) -> bool:
    return row.type == states.CHANGED and "state" not in row.data


def _event(connection: sa.Connection, of: Of, row: EventRow) -> JsonObject:
    data = row.data
    if row.type == "job.succeeded":
        data["output"] = connection.scalar(_OUTPUT, {"id": row.job_id})
    elif row.type == "step.finished" and (data["kind"], data["status"]) == ("model", "succeeded"):
        place = {"conversation_id": row.conversation_id, "job_id": row.job_id, "key": data["step"]}
        if (message := connection.scalar(_MESSAGE, place)) is not None:
            data["text"] = message.get("content") or ""
    elif scope.TENANT.get() is not None:  # a tenant learns nothing of workers or model servers
        if row.type == "job.started":
            data["worker"] = None
        elif row.type == "job.queued" and "crashes" in data:
            data["reason"] = "Its worker fell silent."
        elif row.type == "job.waiting":
            data["reason"] = scope.told(data["reason"], data["waiting_on"])
        elif row.type == "job.failed":
            data["error"] = scope.told_error(data["error"])
    return {
        "id": _ID_IN[of](row),
        "type": row.type,
        "job_id": row.origin_id or row.job_id or None,
        "data": data,
        "created_at": timestamp(row.created_at),
    }
