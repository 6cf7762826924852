"""A job's changes of status. Every one happens under its conversation's lock.

submit  -> queued, or waiting for its turn
queued  -> running     claimed
running -> waiting     until woken;           then queued
running -> queued      until woken or due: a back-off, a drain, a dead worker
any unfinished -> succeeded | failed | cancelled
"""

from collections.abc import Mapping
from typing import Any, Literal

import sqlalchemy as sa

from taskhand._core.jobs import step_keys
from taskhand._core.jobs.waiting import BEFORE_A_RUN, FOR_NEWS, WaitingOn
from taskhand._core.jsonio import JsonObject
from taskhand._store.db.tables.jobs import APPROVAL, AWAITS_TURN, JOB, PENDING, JobRow
from taskhand._store.db.tables.waits import OPEN, WAIT
from taskhand._store.db.transaction import Transaction
from taskhand._store.records import budgets, counters, history, inbox, steps, webhooks
from taskhand._store.records.agents import versions
from taskhand._store.records.memory import entries

FinalStatus = Literal["succeeded", "failed", "cancelled"]


def enqueue(tx: Transaction, job: JobRow) -> None:
    """Make the job runnable: now, or at its `run_at`."""
    job.status, job.waiting_reason = "queued", None
    if job.run_at is not None and job.run_at > tx.now:
        job.waiting_on, job.sent_at = "run_at", None
        job.due_at = min(job.run_at, job.expires_at or job.run_at)
    else:
        job.waiting_on, job.run_at, job.due_at = "worker", None, job.expires_at
        tx.ring(job)


def requeue(tx: Transaction, job: JobRow, **details: Any) -> None:
    """`enqueue`, with an event that says so."""
    enqueue(tx, job)
    tx.emit(job, "job.queued", details)


def wait(tx: Transaction, job: JobRow, on: WaitingOn, reason: str | None, until: float | None = None) -> None:
    """Hold the job back until it is woken or due."""
    job.status, job.due_at = "waiting", job.expires_at
    if until is not None:
        job.sent_at, job.due_at = None, min(until, job.expires_at or until)
        job.status = "waiting" if on in FOR_NEWS else "queued"
    explain(tx, job, on, reason)


def explain(tx: Transaction, job: JobRow, on: WaitingOn, reason: str | None) -> None:
    """Say why the job is not moving. If it keeps its slot, its next step clears this."""
    job.waiting_on, job.waiting_reason = on, reason
    tx.emit(job, "job.waiting", {"waiting_on": on, "reason": reason})


def wake(tx: Transaction, job: JobRow) -> None:
    """Something that the job may be waiting for has happened."""
    # If it is still running, it may be about to wait for this very thing; `suspend` looks at the flag.
    job.woken = True
    if job.status == "running":
        tx.outbox.woken.add(job.id)
    elif job.status in ("waiting", "queued") and job.waiting_on not in (None, *BEFORE_A_RUN):
        requeue(tx, job)


def leave_worker(tx: Transaction, job: JobRow) -> None:
    """Close the current run; whatever else it writes is refused."""
    budgets.forfeit(tx, job)
    job.isolated = False


def succeed(tx: Transaction, job: JobRow, output: Any) -> None:
    end(tx, job, "succeeded", output=output)


def cancel(tx: Transaction, job: JobRow, message: str = "The job was cancelled.") -> None:
    end(tx, job, "cancelled", error={"code": "cancelled", "message": message})


def fail(tx: Transaction, job: JobRow, code: str, message: str) -> None:
    end(tx, job, "failed", error={"code": code, "message": message})


def end(
    tx: Transaction, job: JobRow, status: FinalStatus, *, output: Any = None, error: JsonObject | None = None
) -> None:
    """The one way to a final status. The first to commit wins: a job that has ended stays as it is."""
    if job.finished_at is not None:
        return
    held_turn = job.turn is not None and job.waiting_on != "turn"
    if job.status == "running":
        leave_worker(tx, job)
        if status != "succeeded":
            tx.outbox.revoked.append((job.id, job.epoch))
    job.status, job.output, job.finished_at = status, output, tx.now
    job.waiting_on = job.waiting_reason = job.due_at = None
    if error is not None:
        job.error_code, job.error_message = error["code"], error["message"]
    if job.open_children:
        for child in tx.jobs(JOB.c.parent_id == job.id, JOB.c.finished_at.is_(None)):
            cancel(tx, child, "Its parent job ended first.")
    if status != "succeeded" and job.started_at is not None:
        if status == "cancelled":  # a failed job may be retried, and ask again
            history.close_unapproved_calls(tx, job)
        close_what_is_open(tx, job)
    inbox.take(tx, job, step_keys.of_attempt(job.attempt, "unread"), in_history=held_turn)
    tx.emit(job, f"job.{status}", {} if error is None else {"error": error})
    tx.outbox.ended.append(job.id)
    counters.count_end(tx, job)
    versions.count(tx, job)
    webhooks.job_ended(tx, job)
    if job.memorable and status != "cancelled":
        entries.add_task(tx, job)
    if job.parent_id is not None:
        _report_to_parent(tx, job, tx.job(job.parent_id), error)
    if job.turn is not None:
        _pass_turn(tx, job, held_turn)


def close_what_is_open(tx: Transaction, job: JobRow, key: str | None = None) -> None:
    """The job's steps, approvals and waits: all, or those within one step."""
    steps.interrupt_open(tx, job, key)
    own = (APPROVAL.c.conversation_id == job.conversation_id, APPROVAL.c.job_id == job.id, sa.text(PENDING))
    cancelled = APPROVAL.update().values(status="cancelled", decided_at=tx.now)
    tx.execute(cancelled.where(*own, steps.within(APPROVAL.c.step, key)))
    waits = (WAIT.c.job_id == job.id, sa.text(OPEN), steps.within(WAIT.c.step, key))
    tx.execute(WAIT.update().where(*waits).values(status="cancelled"))


def tell_ancestors(tx: Transaction, job: JobRow, type: str, data: JsonObject) -> JobRow:
    """Add an event of which whoever watches the root must hear. Gives the root."""
    tx.emit(job, type, data)
    ancestor = job
    while ancestor.parent_id is not None:
        ancestor = tx.job(ancestor.parent_id)
        tx.repeat_event(ancestor, job, type, data)
    return ancestor


def _report_to_parent(
    tx: Transaction, child: JobRow, parent: JobRow, error: Mapping[str, Any] | None
) -> None:
    assert child.parent_key is not None
    steps.finish(
        tx,
        parent,
        key=child.parent_key,
        kind="agent",
        name=child.agent,
        status="failed" if error else "succeeded",
        output=child.output,
        error=error,
    )
    steps.charge(parent, steps.usage_of(child))
    parent.open_children -= 1
    if parent.open_children == 0 or parent.hears_each_child:
        wake(tx, parent)


def _pass_turn(tx: Transaction, job: JobRow, held_turn: bool) -> None:
    conversation = tx.conversation(job.conversation_id)
    conversation.open_turns -= 1
    if held_turn and conversation.open_turns:
        for following in tx.jobs(JOB.c.conversation_id == conversation.id, sa.text(AWAITS_TURN), limit=1):
            requeue(tx, following)
