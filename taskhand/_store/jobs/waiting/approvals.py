"""Approvals: tool calls that wait for a person. The decision is written into the job's journal."""

from dataclasses import replace

import sqlalchemy as sa

from taskhand._core.jobs import step_keys
from taskhand._core.jsonio import JsonObject
from taskhand._store.db import paging
from taskhand._store.db.tables.columns import filters, one_record
from taskhand._store.db.tables.conversations import CONVERSATION
from taskhand._store.db.tables.jobs import APPROVAL, PENDING, ApprovalRow, JobRow
from taskhand._store.db.transaction import Transaction
from taskhand._store.jobs import lifecycle
from taskhand._store.records import steps, webhooks
from taskhand._store.records.documents import approval_document
from taskhand.errors import ConflictError


def request(
    tx: Transaction,
    job: JobRow,
    *,
    id: str,
    step: str,
    tool: str,
    arguments: JsonObject,
    why: str | None,
    timeout_seconds: float | None,
    tries: int,
) -> None:
    shown: JsonObject = {"id": id, "step": step, "tool": tool, "arguments": arguments, "why": why}
    steps.start(
        tx,
        job,
        key=step_keys.approval(step),
        kind="approval",
        name=tool,
        input=shown,
        tries=tries,
        status="waiting",
    )
    row: JsonObject = {
        "tenant": job.tenant,
        "job_id": job.id,
        "conversation_id": job.conversation_id,
        "agent": job.agent,
        "status": "pending",
    }
    expires_at = tx.now + timeout_seconds if timeout_seconds else None
    approval = ApprovalRow(**shown | row, created_at=tx.now, expires_at=expires_at)
    tx.insert(APPROVAL, vars(approval))
    root = lifecycle.tell_ancestors(tx, job, "approval.requested", shown | {"job_id": job.id})
    webhooks.person_wanted(tx, root, "approval.requested", approval_document(approval))


def decide(
    tx: Transaction,
    approval_id: str,
    status: str,
    *,
    arguments: JsonObject | None = None,
    reason: str | None = None,
    decided_by: str | None = None,
) -> ApprovalRow:
    """The write must lock the approval's job."""
    approval = tx.read(get, approval_id)
    if approval.status != "pending":
        raise ConflictError(f"The approval is already {approval.status}.", code="already_decided")
    if status != "expired" and approval.expires_at is not None and approval.expires_at <= tx.now:
        raise ConflictError("The approval is already expired.", code="already_decided")
    decision: JsonObject = {
        "status": status,
        "edited_arguments": arguments,
        "reason": reason,
        "decided_by": decided_by,
    }
    tx.update(APPROVAL, {"id": approval_id, "decided_at": tx.now, **decision})
    job = tx.job(approval.job_id)
    shown = {"id": approval_id, "step": approval.step, "tool": approval.tool, "status": status}
    tx.emit(job, "approval.decided", shown)
    key = step_keys.approval(approval.step)
    steps.finish(tx, job, key=key, kind="approval", name=approval.tool, status="succeeded", output=decision)
    lifecycle.wake(tx, job)
    return replace(approval, decided_at=tx.now, **decision)


def get(connection: sa.Connection, approval_id: str) -> ApprovalRow:
    found = connection.execute(sa.select(APPROVAL).filter_by(id=approval_id))
    return one_record(ApprovalRow, found, "approval", approval_id)


def page(
    connection: sa.Connection,
    *,
    status: str,
    job_id: str | None,
    conversation_id: str | None,
    agents: frozenset[str] | None,
    after: str | None,
    limit: int,
    by_decision: bool = False,
) -> paging.Page[ApprovalRow]:
    """Oldest first, or `by_decision` the latest to be decided."""
    query = sa.select(APPROVAL).where(
        sa.text(PENDING) if status == "pending" else APPROVAL.c.status == status
    )
    query = query.where(*filters(APPROVAL, job_id=job_id, conversation_id=conversation_id))
    if agents is not None:  # by the conversation's agent, since a child's approval is its root's business
        own = CONVERSATION.c.id == APPROVAL.c.conversation_id
        query = query.where(sa.exists().where(own, CONVERSATION.c.agent.in_(agents)))
    if by_decision:
        place = APPROVAL.c["decided_at", "id"]
        query = query.where(APPROVAL.c.decided_at.is_not(None)).order_by(*(one.desc() for one in place))
        if after is not None:
            query = query.where(sa.tuple_(*place) < (get(connection, after).decided_at, after))
    else:
        query = query.where(*([] if after is None else [APPROVAL.c.id > after])).order_by(APPROVAL.c.id)
    large = APPROVAL.c["arguments", "edited_arguments", "reason"]
    return paging.read(connection, ApprovalRow, query, limit, *large)
