"""Continuing a failed job from its last good step."""

import sqlalchemy as sa

from taskhand._core.jobs import step_keys
from taskhand._core.schemas.jobs import RetryRequest
from taskhand._store.db.tables.conversations import MESSAGE
from taskhand._store.db.tables.jobs import JOB, PRIVATE_QUEUE_PREFIX, STEP, JobRow
from taskhand._store.db.transaction import Transaction
from taskhand._store.jobs import lifecycle
from taskhand._store.records import budgets, counters, endings, inbox, messages, steps
from taskhand._store.records.agents import versions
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
    _pass_limits_down(tx, job, limits)
    _reopen(tx, job)


def _pass_limits_down(tx: Transaction, parent: JobRow, limits: RetryRequest) -> None:
    for child in _failed_children(tx, parent):
        child.expires_at = parent.expires_at
        child.max_steps = max(child.max_steps, limits.max_steps or 0)
        child.timeout_seconds = max(child.timeout_seconds, limits.timeout_seconds or 0)
        _pass_limits_down(tx, child, limits)


def _failed_children(tx: Transaction, parent: JobRow, *only: sa.ColumnElement[bool]) -> list[JobRow]:
    failed = (JOB.c.parent_id == parent.id, JOB.c.status.in_(("failed", "cancelled")))
    return tx.jobs(*failed, *only) if parent.children else []


def _reopen(tx: Transaction, job: JobRow) -> None:
    versions.count(tx, job, sign=-1)
    counters.count_reopening(tx, job)
    endings.take_back(tx, job)
    job.retried_at = tx.now
    job.error_code = job.error_message = job.finished_at = None
    _restore_unread(tx, job)
    job.attempt += 1
    job.run_seconds, job.strikes = 0.0, 0
    lifecycle.requeue(tx, job, attempt=job.attempt)
    if job.children:
        _reopen_children(tx, job)


def _restore_unread(tx: Transaction, job: JobRow) -> None:
    """Steering that came too late for the last attempt went to the history; the next one must see it."""
    unread = (messages.of_job(job), MESSAGE.c.key.startswith(step_keys.of_attempt(job.attempt, "unread:")))
    taken = tx.execute(MESSAGE.delete().where(*unread).returning(MESSAGE.c.key, MESSAGE.c.body)).all()
    for message in sorted(taken, key=lambda message: int(message.key.rpartition(":")[2])):
        inbox.steer(tx, job, message.body["content"])


def _reopen_children(tx: Transaction, parent: JobRow) -> None:
    """Continue the children whose failure the parent did not get past."""
    journal = sa.select(*STEP.c["key", "error", "heard_at"]).where(STEP.c.job_id == parent.id)
    by_key = {step.key: step for step in tx.execute(journal)}
    for child in _failed_children(tx, parent):
        step = by_key[child.parent_key]
        caller = by_key.get(step.key.rpartition("/")[0])
        answered = caller is not None and (caller.error or {}).get("code") != steps.INTERRUPTED
        if answered or step.heard_at or step_keys.passed(step.key) in by_key:
            continue
        if parent.hears_each_child:  # a workflow, which may have cancelled the call, or not make it again
            steps.amend(tx, parent, key=step.key, error=step.error | {"code": steps.INTERRUPTED})
        else:
            reopen_child(tx, parent, step.key)
            parent.waiting_on = "worker"


def reopen_child(tx: Transaction, parent: JobRow, key: str) -> bool:
    """Continue this step's child. A call that was refused has none, and nor has a fork's copy of a step."""
    children = _failed_children(tx, parent, JOB.c.parent_key == key)
    if not children:
        return False
    [child] = children
    step = tx.execute(sa.select(*STEP.c["tries", "input"]).filter_by(job_id=parent.id, key=key)).one()
    again = {"input": step.input, "tries": step.tries + 1, "status": "waiting"}
    steps.start(tx, parent, key=key, kind="agent", name=child.agent, **again)
    steps.charge(parent, steps.usage_of(child), sign=-1)  # it is charged whole when it ends again
    parent.open_children += 1
    _reopen(tx, child)
    return True
