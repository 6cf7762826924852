"""Jobs, and what each records as it runs."""

from dataclasses import dataclass
from typing import Annotated, Any, TypedDict

import sqlalchemy as sa

from taskhand._core import tenancy
from taskhand._core.jobs.kinds import Call
from taskhand._core.jobs.options import JobOptions
from taskhand._core.jobs.waiting import WaitingOn
from taskhand._core.jsonio import JsonObject
from taskhand._store.db.tables.columns import DOCUMENT, Id, names_of, partial_index, table

PRIORITIES = {"critical": 0, "high": 3, "normal": 6, "low": 9}
PRIVATE_QUEUE_PREFIX = "run:"
"""Of the queue of one `taskhand run`, which ends with that process."""

SET_ASIDE = 0.0
"""As a step's `heard_at`: left by a failed attempt. A retry may skip it, and redoes it if it failed."""

RUNNING = "status = 'running'"
SENT = "status = 'queued' AND sent_at IS NOT NULL"
FAILED = "status = 'failed'"
PARKED = "waiting_on = 'agent_stopped'"
PENDING = "status = 'pending'"
OPEN_OF_SCHEDULE = "schedule IS NOT NULL AND finished_at IS NULL"
FINISHED = "finished_at IS NOT NULL"
AWAITS_TURN = "waiting_on = 'turn'"
VERSION = "substr(spec_hash, 1, 12)"
SHORT_ID = "substr(id, 29)"
"""Its last eight characters."""
HOLDS_TURN = "turn IS NOT NULL AND finished_at IS NULL AND (waiting_on IS NULL OR waiting_on <> 'turn')"


class Span(TypedDict):
    """A stretch of history. Messages never change, so it means the same for ever."""

    after: int
    through: int
    initial: bool
    """Whether the agent's initial history comes first."""


class _StoredOptions(sa.TypeDecorator[JobOptions]):
    impl = DOCUMENT
    cache_ok = True

    def process_result_value(self, value: JsonObject | None, dialect: sa.Dialect) -> JobOptions:
        return JobOptions.read(value or {})


@dataclass(kw_only=True)
class JobRow:
    # Fixed when the job is made.
    id: Id
    tenant: Id = tenancy.DEFAULT
    kind: Call = "agent"
    agent: Id
    spec_hash: Id
    """But a run that has other code than this spec's moves it to one that says so."""
    conversation_id: Id
    turn: int | None = None
    parent_id: Id | None = None
    parent_key: Id | None = None
    depth: int = 0
    batch_id: Id | None = None
    queue: Id
    priority: int
    """Celery's: 0 goes first."""
    idempotency_key: Id | None = None
    request_hash: str | None = None
    key_name: str | None = None
    webhook_url: str | None = None
    created_at: float

    # Changed only under the conversation's lock.
    status: Id
    waiting_on: WaitingOn | None = None
    waiting_reason: str | None = None
    attempt: int = 1
    output: Any = None
    error_code: str | None = None
    error_message: str | None = None
    warnings: dict[str, str] | None = None
    """By code, what the model did not see, in this job or a descendant."""
    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    reasoning_tokens: int = 0
    cost_usd: float | None = None
    unconfirmed_usd: float = 0.0
    max_steps: int
    timeout_seconds: float
    run_seconds: float = 0.0
    budget_usd: float | None = None
    budget_id: Id | None = None
    reserved: dict[str, JsonObject] | None = None
    """By step, its model calls under way: what each has set aside, and is charged if it is lost."""
    history: Span | None = None
    """The part of the conversation that it sees, fixed at its first run."""
    epoch: int = 0
    """Rises at every claim; a write that names another epoch is refused."""
    worker_id: Id | None = None
    crashes: int = 0
    strikes: int = 0
    """Crashes since it last finished a step, less those that it spent waiting to run alone."""
    isolated: bool = False
    woken: bool = False
    """Something that it may wait for has happened since its claim."""
    hears_each_child: bool | None = None
    """It is woken as each of its children ends, and not only by the last."""
    memorable: bool = False
    """Its agent's memory records it when it succeeds or fails."""
    events: int = 0
    unread: int = 0
    children: int = 0
    open_children: int = 0
    descendants: int = 0
    """Of a root: the jobs of its tree, at every depth."""
    run_at: float | None = None
    sent_at: float | None = None
    expires_at: float | None = None
    due_at: float | None = None
    """When the reaper must next look at it."""
    claimed_at: float | None = None
    started_at: float | None = None
    retried_at: float | None = None
    finished_at: float | None = None


@dataclass(kw_only=True)
class WholeJob(JobRow):
    """With its request, which is large and read only when it is needed."""

    input: Any
    meta: JsonObject
    options: Annotated[JobOptions, _StoredOptions()]
    schedule: Id | None = None


JOB_COLUMNS = names_of(JobRow)
JOB = table(
    "job",
    WholeJob,
    "id",
    # Invariants: one job per idempotency key, one child per step, one active turn per conversation.
    partial_index("job_idempotency", "idempotency_key", where="idempotency_key IS NOT NULL", unique=True),
    partial_index("job_child", "parent_id", "parent_key", where="parent_id IS NOT NULL", unique=True),
    partial_index("job_active_turn", "conversation_id", where=HOLDS_TURN, unique=True),
    sa.Index("job_conversation", "conversation_id", "id"),
    sa.Index("job_status", "status", "id"),
    sa.Index("job_agent", "agent", "id"),
    sa.Index("job_tenant", "tenant", "id"),
    partial_index("job_batch", "batch_id", "id", where="batch_id IS NOT NULL"),
    partial_index("job_schedule", "schedule", "id", where="schedule IS NOT NULL"),
    partial_index("job_schedule_open", "schedule", where=OPEN_OF_SCHEDULE),
    partial_index("job_finished", "finished_at", where=FINISHED),
    # Of finished jobs alone, to be written once and not at every step. PostgreSQL has `job_metadata` too.
    partial_index("job_version", sa.text(VERSION), "id", where=FINISHED),
    partial_index("job_short_id", sa.text(SHORT_ID), where=FINISHED),
    partial_index("job_error", "error_code", "id", where="error_code IS NOT NULL"),
    partial_index("job_next_turn", "conversation_id", "turn", where=AWAITS_TURN),
    # It holds all that the overview reads of a failure. SQLite picks it only with the status.
    partial_index(
        "job_failed", "status", "finished_at", "tenant", "kind", "agent", "error_code", "id", where=FAILED
    ),
    partial_index("job_sent", "queue", "priority", "sent_at", where=SENT),
    partial_index("job_running", "worker_id", where=RUNNING),
    partial_index("job_tenant_sent", "queue", "tenant", "priority", "sent_at", where=SENT),
    partial_index("job_tenant_running", "tenant", "queue", where=RUNNING),
    partial_index("job_due", "due_at", where="due_at IS NOT NULL"),
    partial_index("job_parked", "agent", where=PARKED),
)


@dataclass(kw_only=True)
class StepRow:
    job_id: Id
    key: Id
    position: int
    kind: str
    """A `note` is what a job read or did between its visible steps."""
    name: str
    status: str
    tries: int = 1
    input: Any = None
    output: Any = None
    error: JsonObject | None = None
    usage: JsonObject | None = None
    started_at: float
    finished_at: float | None = None
    heard_at: float | None = None
    """When the Python code that asked for it got its result, which orders a replay; or `SET_ASIDE`."""

    @property
    def failure(self) -> JsonObject:
        """The `error` of a step that is known to have one."""
        assert self.error is not None
        return self.error


STEP = table("step", StepRow, "job_id key")


@dataclass(kw_only=True)
class InboxRow:
    """Steering that the model has not seen yet."""

    job_id: Id
    position: int
    content: str


INBOX = table("inbox", InboxRow, "job_id position")


@dataclass(kw_only=True)
class ApprovalRow:
    id: Id
    tenant: Id = tenancy.DEFAULT
    job_id: Id
    conversation_id: Id
    agent: str
    step: str
    tool: str
    arguments: JsonObject
    why: str | None = None
    status: str
    edited_arguments: JsonObject | None = None
    reason: str | None = None
    decided_by: str | None = None
    created_at: float
    expires_at: float | None = None
    decided_at: float | None = None


APPROVAL = table(
    "approval",
    ApprovalRow,
    "id",
    sa.Index("approval_tenant", "tenant", "status", "id"),
    sa.Index("approval_conversation", "conversation_id"),
    partial_index("approval_pending", "id", where=PENDING),
    partial_index("approval_decided", "status", "decided_at", "id", where="decided_at IS NOT NULL"),
    partial_index("approval_expiry", "expires_at", where=PENDING),
)
