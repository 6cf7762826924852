"""Conversations, their messages and their events."""

from dataclasses import dataclass

import sqlalchemy as sa

from taskhand._core import tenancy
from taskhand._core.jsonio import JsonObject
from taskhand._store.db.tables.columns import Id, names_of, partial_index, table

NO_JOB = ""
"""The `job_id` of a message or an event that came over HTTP."""


@dataclass(kw_only=True)
class ConversationRow:
    """Its row is the one lock that every write to any of its jobs takes first."""

    id: Id
    """Qualified by its tenant."""
    created_at: float

    agent: str | None = None
    spec_hash: str | None = None
    state_version: int = 0
    events: int = 0
    turns: int = 0
    open_turns: int = 0
    messages: int = 0
    history_after: int = 0
    """A reset or a load moves this on, so that older jobs still have what they saw."""
    history_loaded: bool = False
    """The history was loaded whole, so the agent's initial history does not precede it."""
    trail: JsonObject | None = None
    """Its latest routine events: see `trails.py`."""

    @property
    def tenant(self) -> str:
        return tenancy.owner(self.id)


@dataclass(kw_only=True)
class WholeConversation(ConversationRow):
    """With what is large, and read only on request."""

    state: JsonObject | None = None
    """Null until first changed: the agent's initial state holds till then."""


CONVERSATION_COLUMNS = names_of(ConversationRow)
CONVERSATION = table("conversation", WholeConversation, "id", sa.Index("conversation_age", "created_at"))


@dataclass(kw_only=True)
class MessageRow:
    """Written once and never changed."""

    conversation_id: Id
    job_id: Id
    key: Id
    seq: int | None = None
    """Its place in the conversation's history; null if it is private to its job."""
    body: JsonObject


MESSAGE = table(
    "message",
    MessageRow,
    "conversation_id job_id key",
    partial_index("message_history", "conversation_id", "seq", where="seq IS NOT NULL"),
)


@dataclass(kw_only=True)
class EventRow:
    conversation_id: Id
    seq: int
    job_id: Id
    job_seq: int | None = None
    origin_id: str | None = None
    """Set on the copy of a descendant's event in an ancestor's stream."""
    type: str
    step: Id | None = None
    """Only in rows of format 1, and never read."""
    data: JsonObject
    created_at: float


EVENT = table(
    "event",
    EventRow,
    "conversation_id seq job_id",
    partial_index("event_job", "job_id", "job_seq", where="job_seq IS NOT NULL"),
)
