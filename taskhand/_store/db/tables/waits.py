"""What jobs wait for from outside, and the signals that are sent to them."""

from dataclasses import dataclass
from typing import Any, Literal

import sqlalchemy as sa

from taskhand._core import tenancy
from taskhand._core.jsonio import JsonObject
from taskhand._store.db.tables.columns import Id, partial_index, table

WaitKind = Literal["sleep", "signal", "question"]

OPEN = "status = 'open'"
OPEN_QUESTION = "status = 'open' AND kind = 'question'"
UNREAD = "taken_by IS NULL"


@dataclass(kw_only=True)
class WaitRow:
    """The outside of a step that waits. Once the step has ended, only a question's row stays."""

    id: Id
    tenant: Id = tenancy.DEFAULT
    job_id: Id
    conversation_id: Id
    agent: str
    step: Id
    kind: WaitKind
    name: str
    question: str | None = None
    schema: JsonObject | None = None
    status: Literal["open", "answered", "expired", "cancelled"] = "open"
    answer_key: Id | None = None
    """The idempotency key of the message that answered it."""
    created_at: float
    expires_at: float | None = None

    def is_open(self, now: float) -> bool:
        """Its time is up before any worker has looked at it."""
        return self.status == "open" and (self.expires_at is None or self.expires_at > now)


WAIT = table(
    "wait",
    WaitRow,
    "id",
    sa.Index("wait_tenant", "tenant", "status", "id"),
    sa.Index("wait_conversation", "conversation_id"),
    partial_index("wait_open", "job_id", "id", where=OPEN),
    partial_index("wait_question", "id", where=OPEN_QUESTION),
)


@dataclass(kw_only=True)
class SignalRow:
    job_id: Id
    number: int
    """Rises within its job."""
    name: Id
    data: Any = None
    idempotency_key: Id | None = None
    taken_by: Id | None = None
    """The key of the step that has it."""
    created_at: float


SIGNAL = table(
    "signal",
    SignalRow,
    "job_id number",
    partial_index("signal_unread", "job_id", "name", "number", where=UNREAD),
    partial_index(
        "signal_key", "job_id", "idempotency_key", where="idempotency_key IS NOT NULL", unique=True
    ),
)
