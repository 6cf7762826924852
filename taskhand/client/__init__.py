"""The client of the HTTP API. Its logic is written once, as coroutines that `Client` runs in place."""

from taskhand._core.schemas.admin import (
    Identity,
    Key,
    MemoryEntry,
    NewKey,
    TaskOutcome,
    UsageGroup,
    UsageTotal,
    Webhook,
    WebhookAttempt,
)
from taskhand._core.schemas.batches import Batch, BatchCounts, BatchPreview
from taskhand._core.schemas.evals import Eval
from taskhand._core.schemas.jobs import (
    AgentInfo,
    Approval,
    ConversationToken,
    Failure,
    JobWarning,
    Question,
    ToolInfo,
    Usage,
    WorkerInfo,
)
from taskhand._core.schemas.schedules import Schedule
from taskhand._core.schemas.tenants import Tenant
from taskhand._core.schemas.versions import AgentVersion
from taskhand.client._admin import AsyncKeys, AsyncMemory, AsyncWebhooks
from taskhand.client._async import AsyncClient
from taskhand.client._batches import AsyncBatches
from taskhand.client._blocking import (
    Batches,
    Client,
    Conversation,
    Evals,
    Files,
    Keys,
    Memory,
    Schedules,
    Tenants,
    Turn,
    Webhooks,
)
from taskhand.client._conversation import AsyncConversation, AsyncTurn
from taskhand.client._evals import AsyncEvals
from taskhand.client._files import AsyncFiles
from taskhand.client._schedules import AsyncSchedules
from taskhand.client._tenants import AsyncTenants, TenantTerms
from taskhand.client._types import BatchOptions, EvalOptions, JobOptions, Reply, TypedJob

__all__ = [
    "AgentInfo",
    "AgentVersion",
    "Approval",
    "AsyncBatches",
    "AsyncClient",
    "AsyncConversation",
    "AsyncEvals",
    "AsyncFiles",
    "AsyncKeys",
    "AsyncMemory",
    "AsyncSchedules",
    "AsyncTenants",
    "AsyncTurn",
    "AsyncWebhooks",
    "Batch",
    "BatchCounts",
    "BatchOptions",
    "BatchPreview",
    "Batches",
    "Client",
    "Conversation",
    "ConversationToken",
    "Eval",
    "EvalOptions",
    "Evals",
    "Failure",
    "Files",
    "Identity",
    "JobWarning",
    "JobOptions",
    "Key",
    "Keys",
    "Memory",
    "MemoryEntry",
    "NewKey",
    "Question",
    "Reply",
    "Schedule",
    "Schedules",
    "TaskOutcome",
    "Tenant",
    "TenantTerms",
    "Tenants",
    "ToolInfo",
    "Turn",
    "TypedJob",
    "Usage",
    "UsageGroup",
    "UsageTotal",
    "Webhook",
    "WebhookAttempt",
    "Webhooks",
    "WorkerInfo",
]
