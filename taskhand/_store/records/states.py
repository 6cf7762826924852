"""The states that a conversation has had, as its `state.changed` events store them.

An event's data is the whole `{"state"}`, or `{"changes", "since", "bytes"}`: the changes from the state
before, the `seq` of an earlier event that is whole, and the size of all changes since that one. The state is
stored whole again once the events since then outweigh it, so neither storing nor reading costs more than
about twice the least that it could.
"""

from collections.abc import Iterator

import sqlalchemy as sa

from taskhand._core import json_changes, jsonio
from taskhand._core.jsonio import JsonObject
from taskhand._store.db.tables.conversations import CONVERSATION, EVENT, ConversationRow
from taskhand._store.db.transaction import Transaction

CHANGED = "state.changed"

_EVENT_BYTES = 200
"""What any event's row weighs."""
_ALWAYS_WHOLE_BYTES = 1000

_CHANGES = sa.select(EVENT.c.seq, EVENT.c.data).where(
    EVENT.c.conversation_id == sa.bindparam("id"),
    EVENT.c.seq.between(sa.bindparam("first"), sa.bindparam("last")),
    EVENT.c.type == CHANGED,
)
_IN_ORDER = _CHANGES.order_by(EVENT.c.seq)
_LATEST = _CHANGES.order_by(EVENT.c.seq.desc()).limit(1)
_CURRENT = sa.select(CONVERSATION.c.state).where(CONVERSATION.c.id == sa.bindparam("id"))


def event_data(tx: Transaction, conversation: ConversationRow, state: JsonObject) -> JsonObject:
    """For the conversation's next event. Call it before its row takes the new state."""
    whole, size = {"state": state}, len(jsonio.dump_bytes(state))
    if size <= _ALWAYS_WHOLE_BYTES:
        return whole
    last = conversation.events
    recent = {"id": conversation.id, "first": last - size // _EVENT_BYTES, "last": last}
    if (latest := tx.execute(_LATEST, recent).first()) is None:
        return whole
    changes = json_changes.between(tx.execute(_CURRENT, {"id": conversation.id}).scalar_one(), state)
    since = latest.data.get("since", latest.seq)
    changed = latest.data.get("bytes", 0) + len(jsonio.dump_bytes(changes))
    if changed + (last - since) * _EVENT_BYTES >= size:
        return whole
    return {"changes": changes, "since": since, "bytes": changed}


def replay(
    connection: sa.Connection, conversation_id: str, since: int, through: int
) -> Iterator[tuple[int, JsonObject]]:
    """Each state with its event's `seq`; none if the conversation has just been erased."""
    state = None
    for seq, data in connection.execute(
        _IN_ORDER, {"id": conversation_id, "first": since, "last": through}
    ).all():
        state = data["state"] if "state" in data else json_changes.apply(state, data["changes"])
        yield seq, state


def before(connection: sa.Connection, conversation_id: str, seq: int) -> JsonObject | None:
    """The state when that event came, or `None` if it had never been changed."""
    latest = connection.execute(_LATEST, {"id": conversation_id, "first": 0, "last": seq - 1}).first()
    if latest is None:
        return None
    states = replay(connection, conversation_id, latest.data.get("since", latest.seq), latest.seq)
    return next((state for at, state in states if at == latest.seq), None)
