"""Writing a job's journal: its steps and its messages."""

from collections.abc import Mapping
from typing import Any

import sqlalchemy as sa

from taskhand._core.jsonio import JsonObject, as_text
from taskhand._core.schemas.jobs import Usage
from taskhand._store.db.tables.columns import first_record
from taskhand._store.db.tables.jobs import STEP, JobRow, StepRow
from taskhand._store.db.transaction import Transaction

NOTE = "note"
INTERRUPTED = "interrupted"
"""The error code of a step that was open when its job ended; a retry takes it up as after a crash."""

NO_USAGE: Mapping[str, Any] = Usage.model_validate({}).model_dump()
WITHDRAWN = {"code": INTERRUPTED, "message": "The workflow cancelled this step."}

_ALWAYS = ("input_tokens", "output_tokens")
_CUT_SHORT = {"code": INTERRUPTED, "message": "The job ended before this step did."}


def start(
    tx: Transaction,
    job: JobRow,
    *,
    key: str,
    kind: str,
    name: str,
    input: Any,
    tries: int = 1,
    status: str = "started",
) -> None:
    job.waiting_on = job.waiting_reason = None
    tx.emit(job, "step.started", {"step": key, "kind": kind, "name": name, "tries": tries})
    row = {"job_id": job.id, "key": key, "name": name, "status": status, "tries": tries, "input": input}
    row |= {"error": None, "finished_at": None, "heard_at": None}
    if tries == 1:
        tx.insert(STEP, row | {"kind": kind, "position": job.events, "started_at": tx.now})
    else:
        tx.update(STEP, row)


def finish(
    tx: Transaction,
    job: JobRow,
    *,
    key: str,
    kind: str,
    name: str,
    status: str,
    output: Any = None,
    error: Mapping[str, Any] | None = None,
    usage: JsonObject | None = None,
) -> None:
    row = {"job_id": job.id, "key": key, "status": status, "output": output, "error": error}
    tx.update(STEP, row | {"usage": usage and _in_brief(usage), "finished_at": tx.now})
    tx.emit(job, "step.finished", {"step": key, "kind": kind, "name": name, "status": status})
    job.strikes = 0


def amend(tx: Transaction, job: JobRow, *, key: str, **columns: Any) -> None:
    """Change a step that is still open."""
    tx.update(STEP, {"job_id": job.id, "key": key, **columns})


def keep_partial_text(tx: Transaction, *, job_id: str, key: str, text: str) -> None:
    """What a model had said when its job was cancelled. It is only shown, and never replayed."""
    if tx.has_job(job_id) and (job := tx.job(job_id)).status == "cancelled":
        cut_short = STEP.update().where(STEP.c.job_id == job.id, STEP.c.key == key, STEP.c.status == "failed")
        tx.execute(cut_short.values(output={"partial_text": text}))


def note(tx: Transaction, job: JobRow, *, key: str, value: Any = None) -> None:
    """Record something for the replay alone: it has no events and is not listed among the steps."""
    row = {"job_id": job.id, "key": key, "kind": NOTE, "name": "", "status": "succeeded", "tries": 1}
    tx.upsert(STEP, row | {"output": value, "position": job.events, "started_at": tx.now})


def within(column: sa.ColumnElement[Any], key: str | None) -> sa.ColumnElement[bool]:
    """Whether a key is this one or lies inside it, as a range that an index serves. Any lies in `None`."""
    if key is None:
        return sa.true()
    return sa.and_(column >= key, column < f"{key}0", (column == key) | (column > f"{key}/"))


def warn(tx: Transaction, job: JobRow, *, code: str, message: str) -> None:
    """Show it on the job, and on the ancestors whose results rest on that job's."""
    job.warnings = (job.warnings or {}) | {code: message}
    inherited = {code: f"In the job {job.id}: {message}"}
    while job.parent_id is not None:
        job = tx.job(job.parent_id)
        job.warnings = inherited | (job.warnings or {})


def interrupt_open(tx: Transaction, job: JobRow, key: str | None) -> None:
    """Close the steps in whose midst the job ends, or those within one that is withdrawn."""
    is_open = (STEP.c.job_id == job.id, within(STEP.c.key, key), STEP.c.status.in_(("started", "waiting")))
    columns = STEP.c["key", "kind", "name", "status", "usage"]
    for step in tx.execute(sa.select(*columns).where(*is_open).order_by(STEP.c.position)).all():
        finish(
            tx,
            job,
            key=step.key,
            kind=step.kind,
            name=step.name,
            status="unknown" if (step.kind, step.status) == ("tool", "started") else "failed",
            error=_CUT_SHORT if key is None else WITHDRAWN,
            usage=step.usage,
        )


def find(connection: sa.Connection, job_id: str, key: str) -> StepRow | None:
    return first_record(StepRow, connection.execute(sa.select(STEP).filter_by(job_id=job_id, key=key)))


def outcome_text(step: StepRow) -> str:
    if step.status == "succeeded":
        return as_text(step.output)
    return f"{'Outcome unknown' if step.status == 'unknown' else 'Error'}: {step.failure['message']}"


def usage_of(job: JobRow) -> JsonObject:
    return {name: getattr(job, name) for name in NO_USAGE}


def whole_usage(stored: Mapping[str, Any] | None) -> JsonObject:
    """With the amounts that its writer left out or did not know of."""
    return {**NO_USAGE, **(stored or {})}


def _in_brief(usage: JsonObject) -> JsonObject:
    """`whole_usage` puts the rest back."""
    return {name: amount for name, amount in usage.items() if name in _ALWAYS or amount != NO_USAGE[name]}


def add_usage(total: Mapping[str, Any] | None, more: Mapping[str, Any], sign: int = 1) -> JsonObject:
    total = total or {}
    summed = {name: total.get(name, zero) for name, zero in NO_USAGE.items()}
    for name, amount in summed.items():
        if more.get(name) is not None:
            summed[name] = (amount or 0) + sign * more[name]
    return summed


def charge(job: JobRow, usage: Mapping[str, Any], sign: int = 1) -> None:
    vars(job).update(add_usage(vars(job), usage, sign))
