"""Conversations, their messages and their events."""

from typing import Any

from taskhand._store.db.tables.columns import (
    Record,
    count,
    document,
    flag,
    identifier,
    partial_index,
    real,
    table_of,
    text,
)

NO_JOB = ""
"""The `job_id` of a message or an event that came over HTTP."""


class ConversationRow(Record, table=True):
    """Its row is the one lock that every write to any of its jobs takes first."""

    __tablename__ = "conversation"

    id: str = identifier(primary_key=True)
    created_at: float = real()
    state: Any = document()
    """Null until first changed: the agent's initial state holds till then."""

    agent: str | None = text(None)
    spec_hash: str | None = text(None)
    state_version: int = count(0)
    events: int = count(0)
    turns: int = count(0)
    open_turns: int = count(0)
    messages: int = count(0)
    history_after: int = count(0)
    """A reset or a load moves this on, so that older jobs still have what they saw."""
    history_loaded: bool = flag()
    """The history was loaded whole, so the agent's initial history does not precede it."""


class MessageRow(Record, table=True):
    """Written once and never changed."""

    __tablename__ = "message"
    __table_args__ = (partial_index("message_history", "conversation_id", "seq", where="seq IS NOT NULL"),)

    conversation_id: str = identifier(primary_key=True)
    job_id: str = identifier(primary_key=True)
    key: str = identifier(primary_key=True)
    seq: int | None = count(None)
    """Its place in the conversation's history; null if it is private to its job."""
    body: Any = document()


class EventRow(Record, table=True):
    __tablename__ = "event"
    __table_args__ = (partial_index("event_job", "job_id", "job_seq", where="job_seq IS NOT NULL"),)

    conversation_id: str = identifier(primary_key=True)
    seq: int = count(primary_key=True)
    job_id: str = identifier(primary_key=True)
    job_seq: int | None = count(None)
    origin_id: str | None = text(None)
    """Set on the copy of a descendant's event in an ancestor's stream."""
    type: str = text()
    step: str | None = identifier(None)
    data: Any = document()
    created_at: float = real()


CONVERSATION, MESSAGE, EVENT = map(table_of, (ConversationRow, MessageRow, EventRow))
CONVERSATION_COLUMNS = tuple(column.name for column in CONVERSATION.c if column.name != "state")
"""Its state is large, and read only on request."""
