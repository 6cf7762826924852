"""Continuing a failed job from its last good step."""

import sqlalchemy as sa

from taskhand._core.jobs import step_keys
from taskhand._core.schemas.jobs import RetryRequest
from taskhand._store.db.tables.conversations import MESSAGE
from taskhand._store.db.tables.jobs import JOB, PRIVATE_QUEUE_PREFIX, STEP, JobRow
from taskhand._store.db.transaction import Transaction
from taskhand._store.jobs import lifecycle
from taskhand._store.records import budgets, inbox, messages, steps
from taskhand.errors import ConflictError


def retry(tx: Transaction, job: JobRow, limits: RetryRequest) -> None:
    if job.status != "failed":
        raise ConflictError(f"Only a failed job can be retried; this one is {job.status}.", code="not_failed")
    if job.turn is None:
        raise ConflictError(
            "A child job cannot be retried alone. Retry its root, or fork it.", code="not_root"
        )
    if job.queue.startswith(PRIVATE_QUEUE_PREFIX):
        raise ConflictError(
            "This job was run by `taskhand run`, not by a worker. Fork it.", code="not_on_a_worker"
        )
    conversation = tx.conversation(job.conversation_id)
    replaced = job.history is not None and job.history["after"] != conversation.history_after
    if job.turn != conversation.turns or conversation.open_turns or replaced:
        raise ConflictError("The conversation has moved on since this turn. Fork it.", code="not_latest_turn")
    conversation.open_turns += 1
    job.max_steps = limits.max_steps or job.max_steps
    job.timeout_seconds = limits.timeout_seconds or job.timeout_seconds
    job.budget_usd = limits.budget_usd or job.budget_usd
    budgets.cover(tx, job)
    if limits.expires_at is not None:
        job.expires_at = limits.expires_at.timestamp()
    elif job.expires_at is not None and job.expires_at <= tx.now:
        job.expires_at = None
    _reopen(tx, job, limits)


def _reopen(tx: Transaction, job: JobRow, limits: RetryRequest) -> None:
    job.error_code = job.error_message = job.finished_at = None
    _restore_unread(tx, job)
    job.attempt += 1
    job.run_seconds, job.strikes = 0.0, 0
    lifecycle.enqueue(tx, job)
    tx.emit(job, "job.queued", {"attempt": job.attempt})
    if job.children:
        _reopen_children(tx, job, limits)


def _restore_unread(tx: Transaction, job: JobRow) -> None:
    """Steering that came too late for the last attempt went to the history; the next one must see it."""
    unread = (messages.of_job(job), MESSAGE.c.key.startswith(step_keys.of_attempt(job.attempt, "unread:")))
    taken = tx.execute(MESSAGE.delete().where(*unread).returning(MESSAGE.c.key, MESSAGE.c.body)).all()
    for message in sorted(taken, key=lambda message: int(message.key.rpartition(":")[2])):
        inbox.steer(tx, job, message.body["content"])


def _reopen_children(tx: Transaction, parent: JobRow, limits: RetryRequest) -> None:
    """Continue the children whose failure the parent did not get past."""
    journal = sa.select(*STEP.c["key", "tries", "input", "error", "heard_at"]).where(
        STEP.c.job_id == parent.id
    )
    by_key = {step.key: step for step in tx.execute(journal)}
    for child in tx.jobs(JOB.c.parent_id == parent.id, JOB.c.status != "succeeded"):
        step = by_key[child.parent_key]
        caller = by_key.get(step.key.rpartition("/")[0])
        answered = caller is not None and (caller.error or {}).get("code") != steps.INTERRUPTED
        if answered or step.heard_at or step_keys.passed(step.key) in by_key:
            continue
        again = {"input": step.input, "tries": step.tries + 1, "status": "waiting"}
        steps.start(tx, parent, key=step.key, kind="agent", name=child.agent, **again)
        parent.waiting_on = "worker"
        steps.charge(parent, steps.usage_of(child), sign=-1)  # it is charged whole when it ends again
        parent.open_children += 1
        child.expires_at = parent.expires_at
        child.max_steps = max(child.max_steps, limits.max_steps or 0)
        child.timeout_seconds = max(child.timeout_seconds, limits.timeout_seconds or 0)
        _reopen(tx, child, limits)
