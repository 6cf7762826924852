"""Batches, and the rows of their files."""

from typing import Any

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

UNSETTLED = "status IN ('preparing', 'running', 'discarded') OR active > 0"
ACTIVE = "state = 'active'"
NEXT = "state = 'next'"
FAILED = "state = 'failed'"


class BatchRow(Record, table=True):
    __tablename__ = "batch"
    __table_args__ = (
        partial_index("batch_unsettled", "id", where=UNSETTLED),
        partial_index("batch_fingerprint", "fingerprint", where="fingerprint IS NOT NULL"),
        partial_index("batch_idempotency", "idempotency_key", where="idempotency_key IS NOT NULL"),
    )

    # Fixed when the batch is made.
    id: str = identifier(primary_key=True)
    agent: str = identifier()
    fingerprint: str | None = identifier(None)
    """Of the file, the agent, the way that the file is read, and the caller."""
    idempotency_key: str | None = identifier(None)
    key_name: str | None = text(None)
    name: str | None = text(None)
    format: str = text()
    columns: str = text()
    """JSON, kept as text because a name may hold NUL."""
    notes: Any = document()
    total: int = count()
    skipped: int = count(0)
    webhook_url: str | None = text(None)
    created_at: float = real()

    # Changed only under the batches' lock.
    status: str = identifier()
    """A `discarded` one is hidden, and waits for its rows to be deleted."""
    spec_hash: str = identifier()
    queue: str = identifier()
    pause_code: str | None = text(None)
    pause_message: str | None = text(None)
    budget_usd: float | None = real(None)
    upload_budget_usd: float | None = real(None)
    """What its latest upload asked for. The same again does not undo a change made since."""
    sampling: bool = flag()
    """Only the rows marked `next` may run."""
    unread_from: int = count(0)
    """No row before this position is `new`."""
    new: int = count(0)
    next: int = count(0)
    active: int = count(0)
    succeeded: int = count(0)
    failed: int = count(0)
    cancelled: int = count(0)
    usage: Any = document()
    streak: Any = document()
    """The positions of the rows that have failed since the last success."""
    busy_seconds: float = real(0.0)
    busy_until: float = real(0.0)
    touched_at: float = real()
    """When rows were last loaded or fed."""
    finished_at: float | None = real(None)


class ItemRow(Record, table=True):
    """A row of the file. It keeps a copy of its result, so that the result outlives the job.

    new, or next (which goes first) -> active -> succeeded | failed | cancelled | next
    """

    __tablename__ = "batch_row"
    __table_args__ = (
        partial_index("batch_row_active", "job_id", where=ACTIVE),
        partial_index("batch_row_next", "batch_id", "position", where=NEXT),
        partial_index("batch_row_failed", "batch_id", "position", where=FAILED),
    )

    batch_id: str = identifier(primary_key=True)
    position: int = count(primary_key=True)
    number: int = count()
    """As the user sees it in the file."""
    cells: str = text()
    """JSON, kept as text because a cell may hold NUL."""
    input: str = text()
    state: str = text()
    job_id: str | None = identifier(None)
    attempt: int | None = count(None)
    """The last attempt of its job whose ending has been counted."""
    output: Any = document()
    error: Any = document()
    usage: Any = document()


BATCH, BATCH_ROW = map(table_of, (BatchRow, ItemRow))
