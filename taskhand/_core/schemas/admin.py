"""What the API's routes for keys, memory, usage and webhooks give, shared with the client."""

from datetime import date, datetime
from typing import Any, Literal

from pydantic import BaseModel, Field

from taskhand._core import tenancy
from taskhand._core.schemas.jobs import Failure

Scope = Literal["submit", "read", "approve", "admin"]
WebhookStatus = Literal["pending", "delivered", "failed"]


class Key(BaseModel):
    """An API key, without its secret."""

    name: str
    tenant: str | None = Field(None, description="Null for a key of the operator's.")
    scopes: list[Scope]
    agents: list[str] | None
    created_by: str
    created_at: datetime
    revoked_at: datetime | None


class NewKey(Key):
    """A key that has just been made, with its secret."""

    key: str = Field(repr=False, description="Shown this once: only its hash is stored.")


class Identity(BaseModel):
    """Who the API takes a request's sender for."""

    key_name: str | None
    scopes: list[Scope]
    tenant: str | None = Field(description="The one that it acts as; null for the operator.")


class TaskOutcome(BaseModel):
    """What a job that an agent remembers came to."""

    status: str
    output: Any
    error: Failure | None
    run_seconds: float = Field(description="The time that it spent running.")
    context: Any
    plan: Any
    steps: list[dict[str, str]] = Field(
        description="The `kind`, `name` and `status` of each call of a tool or agent."
    )


class MemoryEntry(BaseModel):
    """A piece of an agent's knowledge, or one of its past tasks."""

    id: str
    tenant: str = tenancy.DEFAULT
    agent: str
    scope: str | None
    kind: Literal["knowledge", "task"]
    content: Any = Field(description="The text of knowledge, or the input of a task.")
    tags: list[str]
    outcome: TaskOutcome | None
    job_id: str | None
    conversation_id: str | None
    created_at: datetime


class UsageTotal(BaseModel):
    """Model calls, tokens and cost, summed."""

    calls: int
    failed_calls: int
    rate_limited_calls: int = Field(description="The failed calls that were answered 429.")
    unpriced_calls: int = Field(description="Calls that `cost_usd` leaves out, as their model has no price.")
    input_tokens: int
    output_tokens: int
    cached_tokens: int
    reasoning_tokens: int
    cost_usd: float
    unconfirmed_usd: float = Field(
        0.0, description="The most that lost or cancelled calls may have cost beyond `cost_usd`."
    )
    rate_limit_seconds: float = Field(description="How long calls waited at the rate limiter, summed.")


class UsageGroup(UsageTotal):
    """Model calls, tokens and cost of one tenant, day, agent and model, as far as it is grouped by them."""

    tenant: str | None = None
    day: date | None = None
    agent: str | None = None
    model: str | None = None


class WebhookAttempt(BaseModel):
    """One try at delivering a webhook."""

    started_at: datetime
    duration_seconds: float
    status_code: int | None
    error: str | None


class WebhookSecret(BaseModel):
    """What signs one tenant's webhooks."""

    secret: str = Field(repr=False)


class Webhook(BaseModel):
    """One message to a `webhook_url`, and the attempts to deliver it."""

    id: str = Field(description="Its `webhook-id` header, the same at every attempt.")
    tenant: str = tenancy.DEFAULT
    type: str
    url: str = Field(description="Only its scheme, host and port.")
    job_id: str | None
    batch_id: str | None
    status: WebhookStatus
    attempts: list[WebhookAttempt]
    next_attempt_at: datetime | None
    created_at: datetime
