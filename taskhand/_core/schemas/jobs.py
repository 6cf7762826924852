"""What the API takes and gives, shared with the client."""

import warnings
from datetime import UTC, datetime
from typing import Annotated, Any, Generic, Literal, TypeVar

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, StringConstraints

from taskhand._core import tenancy
from taskhand._core.chat.messages import MAX_ATTACHMENTS
from taskhand._core.files.decoding import Encoding
from taskhand._core.files.references import MAX_FILES_OF_JOB
from taskhand._core.jsonio import JsonObject

Status = Literal["queued", "running", "waiting", "succeeded", "failed", "cancelled"]
Turns = Literal["all", "last"]
Priority = Literal["low", "normal", "high", "critical"]
QuestionStatus = Literal["open", "answered", "expired", "cancelled"]
FINAL_STATUSES = ("succeeded", "failed", "cancelled")

Name = Annotated[str, StringConstraints(min_length=1, max_length=200, pattern=r"^[^\x00-\x1f]+$")]
ConversationId = Annotated[str, StringConstraints(min_length=1, max_length=200, pattern=r"^[^\x00-\x1f/]+$")]
WebhookUrl = Annotated[str, StringConstraints(max_length=2000)]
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
    agent: Name | None = Field(None, description="`AGENT` or `AGENT@VERSION`. Left out, the most suitable.")
    input: Any = Field(None, description="Text, or JSON that fits the agent's input schema.")
    input_file: Annotated[str, StringConstraints(min_length=1, max_length=1000)] | None = Field(
        None, description="A file in the safe folder, in place of `input`."
    )
    encoding: Encoding | None = Field(
        None, description="If `input_file` is not UTF-8: cp1252, shift_jis, ..."
    )
    files: list[Name] = Field([], max_length=MAX_FILES_OF_JOB, description="Ids from `POST /v1/files`.")
    attachments: list[JsonObject] = Field([], max_length=MAX_ATTACHMENTS, description="OpenAI content parts.")
    context: JsonObject = Field({}, description="The model sees this.")
    metadata: JsonObject = Field({}, description="Comes back untouched; the model never sees it.")
    conversation_id: ConversationId | None = Field(
        None, description="Chosen by you; the first job creates it."
    )
    if_busy: Literal["enqueue", "reject", "interrupt"] = Field(
        "enqueue", description="What to do while another turn of the conversation is open."
    )
    output_schema: JsonObject | None = Field(None, description="A JSON Schema, in place of the agent's.")
    user: Name | None = Field(None, description="The person whom it is for. Their jobs share a memory.")
    memory_scope: Name | None = Field(
        None, description="Whose memory it uses, in place of its user's or its conversation's; or `shared`."
    )
    priority: Priority = "normal"
    run_at: Moment | None = Field(None, description="Start no sooner.")
    timeout_seconds: Seconds | None = Field(None, description="Counts only the time spent running.")
    expires_at: Moment | None = Field(None, description="A limit by the wall clock.")
    budget_usd: Dollars | None = Field(None, description="Covers the job and all its descendants.")
    webhook_url: WebhookUrl | None = Field(None, description="Is called when the job ends.")
    task_type: Name | None = Field(None, description="For routing: matched with agents' specializations.")
    required_capabilities: list[Name] = Field([], max_length=50, description="The agent must have every one.")
    complexity: Annotated[float, Field(ge=1, le=10)] | None = Field(None, description="For routing.")


class RetryRequest(Request):
    """Limits that the next attempt has in place of its own."""

    max_steps: Annotated[int, Field(ge=1, le=10_000)] | None = Field(None, description="Counts rounds.")
    timeout_seconds: Seconds | None = None
    expires_at: Moment | None = None
    budget_usd: Dollars | None = None


class ForkRequest(Request):
    from_step: Annotated[str, StringConstraints(min_length=1, max_length=500)] = Field(
        description="The key of the first step to run again."
    )
    model: Name | None = Field(None, description="An entry of taskhand.toml, or another model of the server.")
    instructions: str | None = Field(None, description="In place of the agent's system prompt.")


class SteerRequest(Request):
    content: Annotated[str, StringConstraints(min_length=1, max_length=100_000)]


class Decision(Request):
    approve: bool
    arguments: JsonObject | None = Field(None, description="Run the tool with these instead.")
    reason: Annotated[str, StringConstraints(max_length=10_000)] | None = Field(
        None, description="The model is told why a call was rejected."
    )


class Answer(Request):
    answer: Any = Field(description="JSON that fits the question's schema.")


class TokenRequest(Request):
    agent: Name | None = Field(None, description="By default, the conversation's.")
    expires_in_seconds: Annotated[float, Field(gt=0, le=86400)] = 900
    actions: list[Name] = Field([], max_length=50, description="The actions that the holder may run.")
    user: Name | None = Field(None, description="For every job that the holder submits.")
    memory_scope: Name | None = Field(None, description="For every job that the holder submits.")
    metadata: JsonObject = Field(
        {}, description="Of every job and action of the holder, who can neither read nor change it."
    )


class ActionResult(BaseModel):
    result: Any


class Usage(BaseModel):
    """Tokens and what they cost."""

    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = Field(0, description="The part of `input_tokens` read from the server's cache.")
    reasoning_tokens: int = Field(0, description="The part of `output_tokens` spent on reasoning.")
    cost_usd: float | None = Field(None, description="Null where the model has no known price.")
    unconfirmed_usd: float = Field(
        0.0, description="The most that lost or cancelled calls may have cost beyond `cost_usd`."
    )


class Failure(BaseModel):
    """Why a job or a step has no result. `code` is stable, and `message` is for people."""

    code: str
    message: str


with warnings.catch_warnings():
    warnings.filterwarnings("ignore", 'Field name "schema"')  # a method that Pydantic has deprecated

    class Question(BaseModel):
        """What a job has asked a person."""

        id: str
        tenant: str = tenancy.DEFAULT
        job_id: str
        conversation_id: str
        agent: str
        step: str
        question: str
        schema: JsonObject = Field(description="The answer's JSON Schema.")  # type: ignore[assignment]
        status: QuestionStatus
        created_at: datetime
        expires_at: datetime | None = None


class JobWarning(BaseModel):
    """Something to read its result with, such as a text that was cut. `code` is stable, for programs."""

    code: str
    message: str


class Job(BaseModel):
    """One run of an agent on one input, as it stood when it was read."""

    id: str
    tenant: str = tenancy.DEFAULT
    agent: str
    agent_version: str = Field("", description="The version of the agent that runs it.")
    status: Status
    waiting_on: str | None = Field(None, description="Why it is not moving, such as `worker` or `approval`.")
    waiting_reason: str | None = Field(None, description="Why it is not moving, in words.")
    question: Question | None = Field(
        None, description="The open question that holds it up. Only submitting or getting one job gives it."
    )
    unread_messages: list[str] = Field(
        [], description="Steering that its model has not seen. Only getting one job gives it."
    )
    attempt: int = Field(1, description="1, plus its retries.")
    input: Any = None
    input_file: str | None = None
    encoding: str | None = None
    files: list[str] = Field([], description="The ids of the files that it was given.")
    context: JsonObject = {}
    output_schema: JsonObject | None = Field(None, description="The job's own, in place of its agent's.")
    output: Any = None
    error: Failure | None = None
    warnings: list[JobWarning] = Field([], description="Its own and its descendants'; one for each code.")
    conversation_id: str
    turn: int | None = Field(None, description="Its place in the conversation.")
    parent_id: str | None = None
    batch_id: str | None = None
    schedule: str | None = Field(None, description="The name of the schedule that submitted it.")
    forked_from: str | None = None
    user: str | None = None
    metadata: JsonObject = {}
    client_metadata: JsonObject = Field({}, description="What a conversation's token sent as `metadata`.")
    usage: Usage = Field(Usage(), description="Its own and its descendants'.")
    queue: str = "default"
    priority: Priority = "normal"
    worker: str | None = Field(None, description="The worker that ran it last.")
    crashes: int = Field(0, description="How often its worker was lost.")
    key_name: str | None = Field(None, description="The name of the key that submitted it.")
    scores: dict[str, float] | None = Field(None, description="Each agent's suitability, if it was routed.")
    created_at: datetime
    started_at: datetime | None = None
    retried_at: datetime | None = Field(None, description="When its latest attempt was asked for.")
    finished_at: datetime | None = None


class Step(BaseModel):
    """One recorded call that a job made, such as to its model or a tool."""

    key: str = Field(description="Unique in the job, such as `round:0/model`.")
    kind: str = Field(description="`model`, `tool`, `agent`, `code`, ...")
    name: str
    status: Literal["started", "waiting", "succeeded", "failed", "unknown"]
    input: Any = None
    output: Any = None
    error: Failure | None = None
    traceback: str | None = None
    partial_text: str | None = Field(None, description="What a model had said when its job was cancelled.")
    usage: Usage | None = None
    started_at: datetime
    finished_at: datetime | None = None


class Event(BaseModel):
    """Something that happened in a job or a conversation. Ignore the types that you do not know."""

    id: int | None = Field(None, description="Counts from 1 in each stream; live events have none.")
    type: str = Field(description="Such as `job.started` or `text.delta`.")
    job_id: str | None = None
    data: JsonObject = {}
    created_at: datetime | None = None


class Approval(BaseModel):
    """A tool call that waits for a person, and their decision once it is made."""

    id: str
    tenant: str = tenancy.DEFAULT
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
    """A tool or an action, as a model or a client sees it."""

    name: str
    description: str
    parameters: JsonObject
    idempotent: bool
    approval: bool


class AgentInfo(BaseModel):
    """An agent's current definition, and how busy it is."""

    name: str
    description: str
    instructions: str = Field(description="Its system prompt: what a fork's `instructions` replace.")
    strategy: str
    queue: str
    status: Literal["idle", "busy", "error", "stopped", "offline"]
    problem: str | None = None
    workers: int = Field(description="Live workers that carry it. 0 for a tenant, as `load` is.")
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
    version: str = Field("", description="The newest, or the one with most of its traffic.")
    spec_hash: str = Field(description="Changes with its definition.")


class WorkerInfo(BaseModel):
    """A worker process, as it last reported itself."""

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
    """A short-lived key for one conversation."""

    token: str = Field(repr=False)
    expires_at: datetime


class Page(BaseModel, Generic[Item]):
    data: list[Item]
    next_cursor: str | None = Field(
        None, description="Pass it as `cursor` for the next page; null on the last."
    )


class ProblemDetails(BaseModel):
    """RFC 9457."""

    type: str = "about:blank"
    title: str
    status: int
    detail: str
    code: str = Field(description="Stable, for programs.")
