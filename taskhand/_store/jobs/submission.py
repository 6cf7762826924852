"""Making jobs: turns of a conversation, children, and calls of an agent's functions."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import uuid_utils

from taskhand._core import tenancy
from taskhand._core.jobs.kinds import Call
from taskhand._core.jobs.options import JobOptions
from taskhand._core.jsonio import JsonObject, Message
from taskhand._core.spec import AgentSpec
from taskhand._store.db.tables.jobs import JOB, PRIORITIES, JobRow, WholeJob
from taskhand._store.db.transaction import Transaction
from taskhand._store.jobs import lifecycle
from taskhand._store.records import budgets, history, inbox, steps
from taskhand._store.records.files import rows, uses
from taskhand.errors import ConflictError, OverloadedError

MAX_OPEN_TURNS = 1000

_INHERITED = ("tenant", "priority", "expires_at", "budget_id", "key_name")


def new_id() -> str:
    return str(uuid_utils.uuid7())


@dataclass(frozen=True, kw_only=True)
class NewJob:
    """A request that has been checked against its agent's spec."""

    spec: AgentSpec
    id: str = field(default_factory=new_id)
    tenant: str = tenancy.DEFAULT
    kind: Call = "agent"
    input: Any = None
    metadata: JsonObject = field(default_factory=dict)
    options: JobOptions = field(default_factory=JobOptions)
    conversation_id: str | None = None
    """As stored: qualified by the tenant."""
    if_busy: Literal["enqueue", "reject", "interrupt"] = "enqueue"
    history: Sequence[Message] = ()
    """Loaded into the conversation first."""
    files: Sequence[str] = ()
    """The ids of those that it is given, which must exist."""
    history_files: Sequence[str] = ()
    """Of those that its conversation may read besides, if they still exist."""
    results: Sequence[Message] = ()
    """Of the calls that the turn before left to the caller. They are added to the history first."""
    follows_turn: int | None = None
    """Refuse the job unless this is the conversation's latest turn."""
    queue: str | None = None
    priority: int = PRIORITIES["normal"]
    run_at: float | None = None
    timeout_seconds: float | None = None
    expires_at: float | None = None
    budget_usd: float | None = None
    budget_id: str | None = None
    batch_id: str | None = None
    schedule: str | None = None
    webhook_url: str | None = None
    idempotency_key: str | None = None
    request_hash: str | None = None
    key_name: str | None = None


def submit(tx: Transaction, new: NewJob) -> WholeJob:
    """Add a job to its conversation, which the write must lock, or to a new one of its own.

    Gives a copy, since later writes of the group may change the row.
    """
    if new.conversation_id:
        conversation = tx.conversation(new.conversation_id)
    else:
        conversation = tx.add_conversation(tenancy.qualified(new.tenant, new.id))
    if conversation.tenant != new.tenant:
        raise ValueError("A job's conversation must be its tenant's.")
    if new.kind == "agent" or conversation.agent is None:
        conversation.agent, conversation.spec_hash = new.spec.name, new.spec.hash
    if new.kind != "agent":
        job = _add(tx, new, conversation_id=conversation.id)
        lifecycle.enqueue(tx, job)
        return replace(job)
    if new.follows_turn not in (None, conversation.turns):
        raise ConflictError("The conversation has moved on.", code="not_latest_turn")
    if new.history:
        history.replace(tx, conversation, new.history)
    if new.files:
        given = uses.give(tx, new.tenant, conversation.id, new.files)
        new = replace(new, options=replace(new.options, files=[rows.document(file) for file in given]))
    uses.keep(tx, new.tenant, conversation.id, new.history_files)
    history.append(tx, conversation, new.results)
    if conversation.open_turns:
        _make_room(tx, new, conversation.id, conversation.open_turns)
    if conversation.turns:
        tx.flush()  # a turn that has just ended must leave the unique index before the next one enters
    conversation.turns += 1
    conversation.open_turns += 1
    job = _add(tx, new, conversation_id=conversation.id, turn=conversation.turns)
    if conversation.open_turns > 1:
        lifecycle.wait(tx, job, "turn", "An earlier turn of the conversation has not ended.")
    else:
        lifecycle.enqueue(tx, job)
    return replace(job)


def _make_room(tx: Transaction, new: NewJob, conversation_id: str, open_turns: int) -> None:
    if new.if_busy == "reject":
        raise ConflictError(
            'The conversation is in the middle of a turn. Wait, or use if_busy "enqueue" or "interrupt".',
            code="conversation_busy",
        )
    if new.if_busy == "interrupt":
        unfinished = (JOB.c.turn.is_not(None), JOB.c.finished_at.is_(None))
        # Last first, so that none is promoted only to be cancelled.
        for job in reversed(tx.jobs(JOB.c.conversation_id == conversation_id, *unfinished)):
            lifecycle.cancel(tx, job, "A later message interrupted this turn.")
    elif open_turns >= MAX_OPEN_TURNS:
        raise OverloadedError(f"The conversation already has {MAX_OPEN_TURNS} turns waiting.")


def spawn(tx: Transaction, parent: JobRow, *, key: str, new: NewJob, tries: int = 1) -> None:
    """Add a child and its step in the parent's journal. One commit holds both, so no replay makes another."""
    shown = {"job_id": new.id, "input": new.input}
    steps.start(
        tx, parent, key=key, kind="agent", name=new.spec.name, input=shown, tries=tries, status="waiting"
    )
    parent.children += 1
    parent.open_children += 1
    inherited = {name: getattr(parent, name) for name in _INHERITED}
    place = {"parent_id": parent.id, "parent_key": key, "depth": parent.depth + 1}
    child = _add(tx, replace(new, **inherited), conversation_id=parent.conversation_id, **place)
    for content in inbox.unread(tx, parent) if new.options.chunk is not None else ():
        inbox.steer(tx, child, content)
    lifecycle.enqueue(tx, child)


def _add(tx: Transaction, new: NewJob, *, conversation_id: str, **place: Any) -> WholeJob:
    spec = new.spec
    job = WholeJob(
        id=new.id,
        tenant=new.tenant,
        kind=new.kind,
        agent=spec.name,
        spec_hash=spec.hash,
        status="queued",
        input=new.input,
        meta=new.metadata,
        options=replace(new.options, shares_memory=True) if spec.memory_scope else new.options,
        queue=new.queue or spec.queue,
        priority=new.priority,
        max_steps=spec.max_steps,
        timeout_seconds=new.timeout_seconds or spec.timeout_seconds,
        run_at=new.run_at,
        expires_at=new.expires_at,
        budget_usd=new.budget_usd or spec.budget_usd,
        budget_id=new.budget_id,
        batch_id=new.batch_id,
        schedule=new.schedule,
        webhook_url=new.webhook_url,
        idempotency_key=new.idempotency_key,
        request_hash=new.request_hash,
        key_name=new.key_name,
        conversation_id=conversation_id,
        created_at=tx.now,
        **place,
    )
    tx.add_job(job)
    budgets.cover(tx, job)
    tx.emit(job, "job.queued", {})
    if conversation_id == tenancy.qualified(new.tenant, new.id):
        tx.outbox.conversations.discard(conversation_id)  # it is new, so nobody follows it yet
    return job
