"""A worker's side of a job: claiming it, writing under the claim, and giving it up."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from taskhand._core.jobs import step_keys
from taskhand._core.jobs.waiting import FOR_NEWS, WaitingOn
from taskhand._core.jsonio import JsonObject, Message
from taskhand._store.db.tables.columns import records
from taskhand._store.db.tables.conversations import MESSAGE
from taskhand._store.db.tables.fleet import AGENT
from taskhand._store.db.tables.jobs import JOB, STEP, JobRow, StepRow, WholeJob
from taskhand._store.db.tables.tenants import TENANT
from taskhand._store.db.transaction import Request, Transaction
from taskhand._store.jobs import lifecycle, shares
from taskhand._store.records import history, inbox, messages

Entry = Callable[[Transaction, JobRow], Any]
"""A change that a run makes, applied only while it still owns the job."""

_STOPPED = sa.select(AGENT.c.stopped).where(AGENT.c.name == JOB.c.agent).scalar_subquery().label("stopped")
_TERMS = [
    sa.select(term).where(TENANT.c.name == JOB.c.tenant).scalar_subquery().label(term.name)
    for term in TENANT.c["weight", "max_running"]
]
_REQUESTS = sa.select(*JOB.c["id", "input", "meta", "options"], _STOPPED, *_TERMS).where(
    JOB.c.id.in_(sa.bindparam("ids", expanding=True))
)


@dataclass(frozen=True, slots=True)
class Claim:
    job: WholeJob
    conversation_spec_hash: str
    state_version: int
    share: shares.Share
    secrets_set_at: float | None


@dataclass(frozen=True, slots=True)
class Recorded:
    """What a run learns from each of its commits."""

    result: Any
    unread: int
    state_version: int
    secrets_set_at: float | None


def claim(tx: Transaction, job_id: str, worker_id: str) -> Claim | str:
    """Take the job if it is due; else give its status, for a message that was late or repeated."""
    if not tx.has_job(job_id):
        return "unknown"
    job = tx.job(job_id)
    if job.status != "queued" or job.sent_at is None:
        return job.status
    if job.expires_at is not None and job.expires_at <= tx.now:
        return "expired"  # the reaper fails it
    if job_id not in tx.requests:
        tx.requests = _read_requests(tx)
    request = tx.requests[job_id]
    if request.is_stopped:
        lifecycle.wait(tx, job, "agent_stopped", f'The agent "{job.agent}" is stopped.')
        return job.status
    share = shares.Share(request.weight or 1, request.max_running)
    if not shares.admit(tx, job, share.max_running):
        job.waiting_reason = f"Its tenant runs at most {share.max_running:,} jobs at once (max_running)."
        return shares.AT_LIMIT
    conversation = tx.conversation(job.conversation_id)
    if job.history is None:
        job.history = history.span(conversation) if job.turn is not None else history.NO_HISTORY
    job.status, job.waiting_on, job.waiting_reason = "running", None, None
    job.epoch += 1
    job.worker_id, job.woken = worker_id, False
    job.claimed_at, job.started_at = tx.now, job.started_at or tx.now
    tx.emit(job, "job.started", {"worker": worker_id, "attempt": job.attempt})
    asked: JsonObject = {"input": request.input, "meta": request.meta, "options": request.options}
    whole = WholeJob(**vars(job) | asked)
    spec_hash, terms = conversation.spec_hash or job.spec_hash, tx.terms[job.tenant]
    return Claim(whole, spec_hash, conversation.state_version, share, terms.secrets_set_at)


def _read_requests(tx: Transaction) -> dict[str, Request]:
    """One query for all the claims of the group."""
    queued = [job.id for job in tx.locked_jobs() if job.status == "queued"]
    return {row.id: Request._make(row[1:]) for row in tx.peek(_REQUESTS, {"ids": queued})}


def record(
    tx: Transaction, job_id: str, epoch: int, entries: Sequence[Entry], seconds: float = 0
) -> Recorded | str:
    """Apply a run's entries if it still owns the job; else give the job's status."""
    if not tx.has_job(job_id):
        return "unknown"
    job = tx.job(job_id)
    if job.status != "running" or job.epoch != epoch:
        return job.status
    job.run_seconds, result = seconds, None
    for entry in entries:
        result = entry(tx, job)
    return Recorded(
        result,
        job.unread,
        tx.conversation(job.conversation_id).state_version,
        tx.terms[job.tenant].secrets_set_at,
    )


def take_steering(
    tx: Transaction, job: JobRow, before_key: str, first: int, otherwise: Entry | None
) -> dict[str, Message]:
    """With the job's success as `otherwise`, a message is either heard or refused, and never lost."""
    taken = inbox.take(tx, job, step_keys.steering(before_key), first=first, in_history=True)
    if not taken and otherwise is not None:
        otherwise(tx, job)
    return taken


def suspend(
    tx: Transaction, job: JobRow, on: WaitingOn, reason: str | None, delay_seconds: float | None = None
) -> None:
    """Give the job up until it is woken, or the delay is over."""
    lifecycle.leave_worker(tx, job)
    if delay_seconds == 0:
        lifecycle.requeue(tx, job, reason=reason)
        return
    if delay_seconds is None or on in FOR_NEWS:
        job.strikes = 0
    lifecycle.wait(tx, job, on, reason, delay_seconds and tx.now + delay_seconds)
    # Look again under the lock: it may have happened since the run decided to wait,
    # and then nothing else would wake the job.
    if job.woken:
        lifecycle.wake(tx, job)


def isolate(tx: Transaction, job: JobRow) -> None:
    """From here a crash counts against this suspect, since no other runs on its worker."""
    job.isolated = True


def load_journal(connection: sa.Connection, job: JobRow) -> tuple[dict[str, StepRow], dict[str, Any]]:
    """The job's steps and messages by key, in one query."""
    as_step = {"key": MESSAGE.c.key, "output": MESSAGE.c.body}
    said = sa.select(*(as_step.get(column.name, sa.null()) for column in STEP.c)).where(messages.of_job(job))
    rows = records(
        StepRow, connection.execute(sa.select(STEP).where(STEP.c.job_id == job.id).union_all(said))
    )
    return (
        {row.key: row for row in rows if row.kind},
        messages.whole({row.key: row.output for row in rows if not row.kind}),
    )
