"""The outbox of webhooks."""

from typing import Any

import sqlalchemy as sa

from taskhand._store.db.tables.columns import (
    Record,
    count,
    document,
    identifier,
    partial_index,
    real,
    table_of,
    text,
)


class WebhookRow(Record, table=True):
    """One message, written in the commit that it tells of."""

    __tablename__ = "webhook"
    __table_args__ = (
        sa.Index("webhook_status", "status", "id"),
        partial_index("webhook_due", "due_at", where="due_at IS NOT NULL"),
        partial_index("webhook_conversation", "conversation_id", where="conversation_id IS NOT NULL"),
        partial_index("webhook_job", "job_id", where="job_id IS NOT NULL"),
        partial_index("webhook_batch", "batch_id", where="batch_id IS NOT NULL"),
    )

    id: str = identifier(primary_key=True)
    type: str = text()
    url: str = text()
    agent: str = text()
    conversation_id: str | None = identifier(None)
    job_id: str | None = identifier(None)
    batch_id: str | None = identifier(None)
    data: Any = document()
    created_at: float = real()

    status: str = identifier()
    claims: int = count(0)
    """Rises at every claim; the result of an earlier one is refused."""
    failures: int = count(0)
    """Its place in the back-off schedule."""
    attempts: Any = document()
    due_at: float | None = real(None)
    """When any worker may take it. A claim moves this on, and that is the lease."""


WEBHOOK = table_of(WebhookRow)
