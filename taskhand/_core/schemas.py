"""What the API takes and gives, shared with the client."""

from datetime import UTC, datetime
from typing import Annotated, Any, Generic, Literal, TypeVar

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, StringConstraints

from taskhand._core.jsonio import JsonObject
from taskhand._core.messages import MAX_ATTACHMENTS

Status = Literal["queued", "running", "waiting", "succeeded", "failed", "cancelled"]
Priority = Literal["low", "normal", "high", "critical"]
FINAL_STATUSES = ("succeeded", "failed", "cancelled")

Name = Annotated[str, StringConstraints(min_length=1, max_length=200, pattern=r"^[^\x00-\x1f]+$")]
ConversationId = Annotated[str, StringConstraints(min_length=1, max_length=200, pattern=r"^[^\x00-\x1f/]+$")]
Seconds = Annotated[float, Field(gt=0, le=366 * 86400)]
Moment = Annotated[AwareDatetime, Field(lt=datetime(9999, 1, 1, tzinfo=UTC))]
Dollars = Annotated[float, Field(gt=0, le=1e9)]

Item = TypeVar("Item")


class ChatMessage(BaseModel):
    """The basic chat schema, for an agent's input or output."""

    chat_message: str = Field(description="The text of the message.")


class Request(BaseModel):
    """A request body. An unknown field is refused, since it is most likely a misspelt one."""

    model_config = ConfigDict(extra="forbid")


class JobRequest(Request):
    agent: Name | None = Field(None, description="Left out, the most suitable agent is chosen.")
    input: Any = Field(None, description="Text, or JSON that fits the agent's input schema.")
    input_file: Annotated[str, StringConstraints(min_length=1, max_length=1000)] | None = Field(
        None, description="A file in the safe folder, in place of `input`."
    )
    attachments: list[JsonObject] = Field([], max_length=MAX_ATTACHMENTS, description="OpenAI content parts.")
    context: JsonObject = Field({}, description="The model sees this.")
    metadata: JsonObject = Field({}, description="Comes back untouched; the model never sees it.")
    conversation_id: ConversationId | None = None
    if_busy: Literal["enqueue", "reject", "interrupt"] = "enqueue"
    output_schema: JsonObject | None = Field(None, description="A JSON Schema, in place of the agent's.")
    memory_scope: Name | None = None
    priority: Priority = "normal"
    run_at: Moment | None = None
    timeout_seconds: Seconds | None = Field(None, description="Counts only the time spent running.")
    expires_at: Moment | None = Field(None, description="A limit by the wall clock.")
    budget_usd: Dollars | None = Field(None, description="Covers the job and all its descendants.")
    webhook_url: Annotated[str, StringConstraints(max_length=2000)] | None = None
    task_type: Name | None = None
    required_capabilities: list[Name] = Field([], max_length=50)
    complexity: Annotated[float, Field(ge=1, le=10)] | None = Field(None, description="For routing.")


class RetryRequest(Request):
    """Limits that the next attempt has in place of its own."""

    max_steps: Annotated[int, Field(ge=1, le=10_000)] | None = None
    timeout_seconds: Seconds | None = None
    expires_at: Moment | None = None
    budget_usd: Dollars | None = None


class ForkRequest(Request):
    from_step: Annotated[str, StringConstraints(min_length=1, max_length=500)]
    model: Name | None = None
    instructions: str | None = None


class SteerRequest(Request):
    content: Annotated[str, StringConstraints(min_length=1, max_length=100_000)]


class Decision(Request):
    approve: bool
    arguments: JsonObject | None = Field(None, description="Run the tool with these instead.")
    reason: Annotated[str, StringConstraints(max_length=10_000)] | None = None


class TokenRequest(Request):
    agent: Name | None = Field(None, description="By default, the conversation's.")
    expires_in_seconds: Annotated[float, Field(gt=0, le=86400)] = 900
    actions: list[Name] = Field([], max_length=50, description="The actions that the holder may run.")
    memory_scope: Name | None = Field(None, description="For every job that the holder submits.")


class ActionResult(BaseModel):
    result: Any


class Usage(BaseModel):
    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = Field(0, description="The part of `input_tokens` read from the server's cache.")
    reasoning_tokens: int = Field(0, description="The part of `output_tokens` spent on reasoning.")
    cost_usd: float | None = Field(None, description="Null where the model has no known price.")


class Failure(BaseModel):
    code: str
    message: str


class Job(BaseModel):
    id: str
    agent: str
    status: Status
    waiting_on: str | None = None
    waiting_reason: str | None = Field(None, description="Why it is not moving, in words.")
    attempt: int = 1
    input: Any = None
    input_file: str | None = None
    context: JsonObject = {}
    output_schema: JsonObject | None = Field(None, description="The job's own, in place of its agent's.")
    output: Any = None
    error: Failure | None = None
    conversation_id: str
    turn: int | None = None
    parent_id: str | None = None
    batch_id: str | None = None
    forked_from: str | None = None
    metadata: JsonObject = {}
    usage: Usage = Field(Usage(), description="Its own and its descendants'.")
    queue: str = "default"
    priority: Priority = "normal"
    worker: str | None = Field(None, description="The worker that ran it last.")
    crashes: int = 0
    key_name: str | None = Field(None, description="The name of the key that submitted it.")
    scores: dict[str, float] | None = Field(None, description="Each agent's suitability, if it was routed.")
    created_at: datetime
    started_at: datetime | None = None
    finished_at: datetime | None = None


class Step(BaseModel):
    key: str
    kind: str = Field(description="`model`, `tool`, `agent`, `code`, ...")
    name: str
    status: Literal["started", "waiting", "succeeded", "failed", "unknown"]
    input: Any = None
    output: Any = None
    error: Failure | None = None
    traceback: str | None = None
    usage: Usage | None = None
    started_at: datetime
    finished_at: datetime | None = None


class Event(BaseModel):
    id: int | None = Field(None, description="Counts from 1 in each stream; live events have none.")
    type: str
    job_id: str | None = None
    data: JsonObject = {}
    created_at: datetime | None = None


class Approval(BaseModel):
    id: str
    job_id: str
    conversation_id: str
    agent: str
    step: str
    tool: str
    arguments: JsonObject
    why: str | None = Field(None, description="Set where the tool itself does not ask for approval.")
    status: Literal["pending", "approved", "rejected", "expired", "cancelled"]
    edited_arguments: JsonObject | None = None
    reason: str | None = None
    decided_by: str | None = None
    created_at: datetime
    expires_at: datetime | None = None
    decided_at: datetime | None = None


class ToolInfo(BaseModel):
    name: str
    description: str
    parameters: JsonObject
    idempotent: bool
    approval: bool


class AgentInfo(BaseModel):
    name: str
    description: str
    strategy: str
    queue: str
    status: Literal["idle", "busy", "error", "stopped", "offline"]
    problem: str | None = None
    workers: int = Field(description="Live workers that carry it.")
    running: int
    queued: int
    load: float = Field(description="Its running and queued jobs over those workers' slots.")
    input_schema: JsonObject | None
    output_schema: JsonObject | None
    state_schema: JsonObject | None
    tools: list[str]
    actions: list[ToolInfo]
    capabilities: list[str]
    specializations: list[str]
    spec_hash: str


class WorkerInfo(BaseModel):
    id: str
    status: Literal["alive", "draining", "silent"]
    queues: list[str]
    concurrency: int
    running: int
    agents: list[str]
    problems: list[str] = Field(description="Faults in its config folder, as `file:line: message`.")
    started_at: datetime
    seen_at: datetime


class ConversationToken(BaseModel):
    token: str
    expires_at: datetime


class Page(BaseModel, Generic[Item]):
    data: list[Item]
    next_cursor: str | None = None


class ProblemDetails(BaseModel):
    """RFC 9457."""

    type: str = "about:blank"
    title: str
    status: int
    detail: str
    code: str
