"""Jobs, and what each records as it runs."""

from typing import Any

import sqlalchemy as sa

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

PRIORITIES = {"critical": 0, "high": 3, "normal": 6, "low": 9}
PRIVATE_QUEUE_PREFIX = "run:"
"""Of the queue of one `taskhand run`, which ends with that process."""

RUNNING = "status = 'running'"
SENT = "status = 'queued' AND sent_at IS NOT NULL"
PARKED = "waiting_on = 'agent_stopped'"
PENDING = "status = 'pending'"
_HOLDS_TURN = "turn IS NOT NULL AND finished_at IS NULL AND (waiting_on IS NULL OR waiting_on <> 'turn')"


class JobRow(Record, table=True):
    __tablename__ = "job"
    __table_args__ = (
        # Invariants: one job per idempotency key, one child per step, one active turn per conversation.
        partial_index("job_idempotency", "idempotency_key", where="idempotency_key IS NOT NULL", unique=True),
        partial_index("job_child", "parent_id", "parent_key", where="parent_id IS NOT NULL", unique=True),
        partial_index("job_active_turn", "conversation_id", where=_HOLDS_TURN, unique=True),
        sa.Index("job_conversation", "conversation_id", "id"),
        sa.Index("job_status", "status", "id"),
        sa.Index("job_agent", "agent", "id"),
        partial_index("job_batch", "batch_id", "id", where="batch_id IS NOT NULL"),
        partial_index("job_finished", "finished_at", where="finished_at IS NOT NULL"),
        partial_index("job_sent", "queue", "priority", "sent_at", where=SENT),
        partial_index("job_running", "worker_id", where=RUNNING),
        partial_index("job_due", "due_at", where="due_at IS NOT NULL"),
        partial_index("job_parked", "agent", where=PARKED),
    )

    # Fixed when the job is made.
    id: str = identifier(primary_key=True)
    kind: str = text("agent")
    """`agent`, or a call of one of its functions: `action` or `suitability`."""
    agent: str = identifier()
    spec_hash: str = identifier()
    conversation_id: str = identifier()
    turn: int | None = count(None)
    parent_id: str | None = identifier(None)
    parent_key: str | None = identifier(None)
    depth: int = count(0)
    batch_id: str | None = identifier(None)
    queue: str = identifier()
    priority: int = count()
    """Celery's: 0 goes first."""
    idempotency_key: str | None = identifier(None)
    request_hash: str | None = text(None)
    key_name: str | None = text(None)
    webhook_url: str | None = text(None)
    created_at: float = real()
    input: Any = document()
    meta: Any = document()
    options: Any = document()
    """The rest of the request: context, attachments, output schema, ..."""

    # Changed only under the conversation's lock.
    status: str = identifier()
    waiting_on: str | None = text(None)
    waiting_reason: str | None = text(None)
    attempt: int = count(1)
    output: Any = document()
    error_code: str | None = text(None)
    error_message: str | None = text(None)
    input_tokens: int = count(0)
    output_tokens: int = count(0)
    cached_tokens: int = count(0)
    reasoning_tokens: int = count(0)
    cost_usd: float | None = real(None)
    max_steps: int = count()
    timeout_seconds: float = real()
    run_seconds: float = real(0.0)
    budget_usd: float | None = real(None)
    budget_id: str | None = identifier(None)
    reserved: Any = document()
    """By step, what its model calls under way have set aside in the budget."""
    history: Any = document()
    """The part of the conversation that it sees, fixed at its first run: a `Span`."""
    epoch: int = count(0)
    """Rises at every claim; a write that names another epoch is refused."""
    worker_id: str | None = identifier(None)
    crashes: int = count(0)
    strikes: int = count(0)
    """Crashes since it last finished a step, less those that it spent waiting to run alone."""
    isolated: bool = flag()
    woken: bool = flag()
    """Something that it may wait for has happened since its claim."""
    memorable: bool = flag()
    """Its agent's memory records it when it succeeds or fails."""
    events: int = count(0)
    unread: int = count(0)
    children: int = count(0)
    open_children: int = count(0)
    descendants: int = count(0)
    """Of a root: the jobs of its tree, at every depth."""
    run_at: float | None = real(None)
    sent_at: float | None = real(None)
    expires_at: float | None = real(None)
    due_at: float | None = real(None)
    """When the reaper must next look at it."""
    claimed_at: float | None = real(None)
    started_at: float | None = real(None)
    finished_at: float | None = real(None)


class StepRow(Record, table=True):
    __tablename__ = "step"

    job_id: str = identifier(primary_key=True)
    key: str = identifier(primary_key=True)
    position: int = count()
    kind: str = text()
    """A `note` is what a job read or did between its visible steps."""
    name: str = text()
    status: str = text()
    tries: int = count(1)
    input: Any = document()
    output: Any = document()
    error: Any = document()
    usage: Any = document()
    started_at: float = real()
    finished_at: float | None = real(None)


class InboxRow(Record, table=True):
    """Steering that the model has not seen yet."""

    __tablename__ = "inbox"

    job_id: str = identifier(primary_key=True)
    position: int = count(primary_key=True)
    content: str = text()


class ApprovalRow(Record, table=True):
    __tablename__ = "approval"
    __table_args__ = (
        sa.Index("approval_conversation", "conversation_id"),
        partial_index("approval_pending", "id", where=PENDING),
        partial_index("approval_expiry", "expires_at", where=PENDING),
    )

    id: str = identifier(primary_key=True)
    job_id: str = identifier()
    conversation_id: str = identifier()
    agent: str = text()
    step: str = text()
    tool: str = text()
    arguments: Any = document()
    why: str | None = text(None)
    status: str = text()
    edited_arguments: Any = document()
    reason: str | None = text(None)
    decided_by: str | None = text(None)
    created_at: float = real()
    expires_at: float | None = real(None)
    decided_at: float | None = real(None)


JOB, STEP, INBOX, APPROVAL = map(table_of, (JobRow, StepRow, InboxRow, ApprovalRow))
JOB_BULK = ("input", "meta", "options")
"""Large, and read only on request."""
JOB_COLUMNS = tuple(column.name for column in JOB.c if column.name not in JOB_BULK)
