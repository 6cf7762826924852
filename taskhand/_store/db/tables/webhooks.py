"""The outbox of webhooks, and the subscribers of A2A tasks."""

from dataclasses import dataclass, field

import sqlalchemy as sa

from taskhand._core import tenancy
from taskhand._core.jsonio import JsonObject
from taskhand._store.db.tables.columns import Id, partial_index, table


@dataclass(kw_only=True)
class WebhookRow:
    """One message, written in the commit that it tells of."""

    id: Id
    tenant: Id = tenancy.DEFAULT
    type: str
    url: str
    agent: str
    conversation_id: Id | None = None
    job_id: Id | None = None
    batch_id: Id | None = None
    subscriber_id: Id | None = None
    """Set for a push notification, whose `data` is the whole body."""
    data: JsonObject | None = None
    """Read only by the worker that sends it."""
    created_at: float

    status: Id
    claims: int = 0
    """Rises at every claim; the result of an earlier one is refused."""
    failures: int = 0
    """Its place in the back-off schedule."""
    attempts: list[JsonObject] = field(default_factory=list)
    due_at: float | None = None
    """When any worker may take it. A claim moves this on, and that is the lease."""


WEBHOOK = table(
    "webhook",
    WebhookRow,
    "id",
    sa.Index("webhook_tenant", "tenant", "id"),
    sa.Index("webhook_status", "status", "id"),
    partial_index("webhook_due", "due_at", where="due_at IS NOT NULL"),
    partial_index("webhook_conversation", "conversation_id", where="conversation_id IS NOT NULL"),
    partial_index("webhook_job", "job_id", where="job_id IS NOT NULL"),
    partial_index("webhook_batch", "batch_id", where="batch_id IS NOT NULL"),
)


@dataclass(kw_only=True)
class SubscriberRow:
    """A push configuration."""

    id: Id
    tenant: Id
    job_id: Id
    attempt: int
    key_name: str | None
    name: str
    """The id that its maker knows."""
    url: str
    scheme: str
    sealed: str | None
    """The headers that hold its credentials, encrypted as a tenant's secrets are."""


SUBSCRIBER = table("subscriber", SubscriberRow, "id", sa.Index("subscriber_job", "job_id"))
