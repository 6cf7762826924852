"""Conversations and their state."""

import sqlalchemy as sa

from taskhand._core import jsonio, validation
from taskhand._core.jsonio import JsonObject
from taskhand._core.spec import AgentSpec
from taskhand._store.db.tables.columns import first_record, one_record
from taskhand._store.db.tables.conversations import CONVERSATION, ConversationRow, WholeConversation
from taskhand._store.db.tables.jobs import JobRow
from taskhand._store.db.transaction import Transaction
from taskhand._store.records import states
from taskhand.errors import InvalidInputError, TooLargeError

MAX_STATE_BYTES = 256 * 1024

_BY_ID = sa.select(CONVERSATION).where(CONVERSATION.c.id == sa.bindparam("id"))


def find(connection: sa.Connection, id: str) -> WholeConversation | None:
    return first_record(WholeConversation, connection.execute(_BY_ID, {"id": id}))


def get(connection: sa.Connection, id: str) -> WholeConversation:
    return one_record(WholeConversation, connection.execute(_BY_ID, {"id": id}), "conversation", id)


def check_state(spec: AgentSpec | None, state: JsonObject) -> None:
    if spec is not None and spec.state_schema and (fault := validation.violation(spec.state_schema, state)):
        raise InvalidInputError(f"Invalid state: {fault}", code="invalid_state")
    if len(jsonio.dump_bytes(state)) > MAX_STATE_BYTES:
        raise TooLargeError(f"The state is over {MAX_STATE_BYTES:,} bytes. Keep large data elsewhere.")


def set_state(
    tx: Transaction,
    conversation: ConversationRow,
    state: JsonObject,
    *,
    version: int,
    job: JobRow | None = None,
) -> bool:
    """Replace the state that was read at `version`. False if another writer came between: read again."""
    if conversation.state_version != version:
        return False
    data = states.event_data(tx, conversation, state)
    conversation.state_version += 1
    tx.execute(CONVERSATION.update().where(CONVERSATION.c.id == conversation.id).values(state=state))
    tx.emit(job or conversation, states.CHANGED, data)
    return True
