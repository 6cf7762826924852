"""Counting the rows whose jobs have ended, and deciding from them whether the batch may go on."""

from typing import Any

import sqlalchemy as sa

from taskhand._core.jsonio import JsonObject
from taskhand._core.spec import differ_only_in_code, version_of
from taskhand._store.batches import control, trials
from taskhand._store.batches.reading import ROWS_AND_JOBS
from taskhand._store.db.tables.batches import ACTIVE, BATCH_ROW, BatchRow
from taskhand._store.db.tables.jobs import JOB
from taskhand._store.db.transaction import Transaction
from taskhand._store.records import steps

MAX_FAILURES_IN_A_ROW = 20

NOT_THE_ROWS_FAULT = ("insufficient_quota", "model_auth", "model_not_found", "model_not_configured")
_ENDED = (
    sa.select(
        *BATCH_ROW.c["batch_id", "position", "job_id", "usage", "expected", "trial"],
        BATCH_ROW.c.attempt.label("counted"),
        *JOB.c["status", "attempt", "output", "error_code", "error_message"],
        *JOB.c[tuple(steps.NO_USAGE)],
        *JOB.c[
            "children", "run_seconds", "started_at", "retried_at", "claimed_at", "finished_at", "spec_hash"
        ],
    )
    .select_from(ROWS_AND_JOBS)
    .where(sa.text(ACTIVE), JOB.c.id.is_(None) | JOB.c.finished_at.is_not(None))
)


def ended_rows(tx: Transaction) -> list[Any]:
    """The active rows of all batches whose job has ended or is gone, in the order of their endings."""
    return sorted(tx.execute(_ENDED), key=lambda row: row.finished_at or 0)


def awaits_retry(row: Any) -> bool:
    """Whether the row is active for another attempt, which its job has yet to begin."""
    return row.counted is not None and (row.attempt or 0) <= row.counted


def collect(tx: Transaction, batch: BatchRow, row: Any) -> None:
    if row.status is None or awaits_retry(row):
        return control.move(tx, batch, row.position, "active", "cancelled")
    _note_other_code(batch, row.spec_hash)
    usage = steps.usage_of(row)
    # A job's usage includes that of its earlier attempts, which is already counted.
    batch.usage = steps.add_usage(batch.usage, usage)
    if row.usage is not None:
        batch.usage = steps.add_usage(batch.usage, row.usage, sign=-1)
    began = max(batch.busy_until, row.claimed_at or row.finished_at)
    batch.busy_seconds += max(0.0, row.finished_at - began)
    batch.busy_until = max(batch.busy_until, row.finished_at)
    error = row.error_code and {"code": row.error_code, "message": row.error_message}
    result = {"attempt": row.attempt, "output": row.output, "error": error, "usage": usage}
    state = row.status
    if plan := trials.plan_of(batch):
        state, result = trials.outcome(plan, row, result)
    control.move(tx, batch, row.position, "active", state, **result)
    if state == "failed" and batch.status != "cancelled":
        _judge_failure(tx, batch, row, result["error"])
    elif state == "succeeded" and batch.pause_code != "failures":
        batch.streak = []
    return None


def _note_other_code(batch: BatchRow, spec_hash: str) -> None:
    pinned = trials.spec_hashes(batch)
    is_other = version_of(spec_hash) not in map(version_of, pinned)
    if is_other and any(differ_only_in_code(spec_hash, one) for one in pinned):
        note = ran_as(version_of(spec_hash))
        batch.notes = batch.notes if note in batch.notes else [*batch.notes, note]


def ran_as(version: str) -> str:
    return f"Some rows ran as the version {version}, whose code or model differs."


def _judge_failure(tx: Transaction, batch: BatchRow, row: Any, error: JsonObject) -> None:
    if error["code"] in NOT_THE_ROWS_FAULT:
        control.put_back(tx, batch, [row.position])
        control.pause(tx, batch, error["code"], error["message"])
        return
    batch.streak = [*batch.streak, row.position]
    if batch.status == "running" and len(batch.streak) >= MAX_FAILURES_IN_A_ROW:
        if batch.new or batch.next or control.first_failures(tx, batch):
            last = f"{error['code']}: {error['message']}"
            message = f"{MAX_FAILURES_IN_A_ROW} rows failed one after another, the last with {last}"
            control.pause(tx, batch, "failures", message)
        else:
            batch.streak = []


def conclude(tx: Transaction, batch: BatchRow) -> None:
    """End or pause the batch if it has nothing more that it may run."""
    if batch.finished_at is not None or (batch.pause_code == "failures" and batch.streak):
        return
    if not (batch.active or batch.next or batch.new):
        control.end(tx, batch, "finished")
    elif batch.sampling and not (batch.active or batch.next):
        control.pause(tx, batch, "sample", "The sample is done. Resume to run the other rows.")
    elif batch.status == "running" and control.is_out_of_money(tx, batch):
        message = (
            f"The budget of ${batch.budget_usd:g} has too little left for another call, which first "
            "reserves enough for a long answer; a lower max_tokens lowers that. Resume with a higher budget."
        )
        control.pause(tx, batch, "budget_exceeded", message)
