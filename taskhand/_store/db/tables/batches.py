"""Batches, and the rows of their files."""

from dataclasses import dataclass, field
from typing import Any

import sqlalchemy as sa

from taskhand._core import tenancy
from taskhand._core.jsonio import JsonObject
from taskhand._core.spec import Pin
from taskhand._store.db.tables.columns import Id, partial_index, table

UNSETTLED = "status IN ('preparing', 'running', 'discarded') OR active > 0"
ACTIVE = "state = 'active'"
NEXT = "state = 'next'"
FAILED = "state = 'failed'"


@dataclass(kw_only=True)
class BatchRow:
    # Fixed when the batch is made.
    id: Id
    tenant: Id = tenancy.DEFAULT
    agent: Id
    fingerprint: Id | None = None
    """Of the file, the agent, the way that the file is read, and the caller."""
    idempotency_key: Id | None = None
    key_name: str | None = None
    name: str | None = None
    format: str
    columns: str
    """JSON, kept as text because a name may hold NUL."""
    delimiter: str | None = None
    decimal_mark: str | None = None
    """This and `delimiter` are the file's, where it showed them."""
    notes: list[str]
    total: int
    skipped: int = 0
    webhook_url: str | None = None
    pin: Pin | None = None
    plan: JsonObject | None = None
    """An eval's variants and scoring."""
    created_at: float

    # Changed only under the batches' lock.
    status: Id
    """A `discarded` one is hidden, and waits for its rows to be deleted."""
    spec_hash: Id
    queue: Id
    pause_code: str | None = None
    pause_message: str | None = None
    budget_usd: float | None = None
    upload_budget_usd: float | None = None
    """What its latest upload asked for. The same again does not undo a change made since."""
    sampling: bool = False
    """Only the rows marked `next` may run."""
    unread_from: int = 0
    """No row before this position is `new`."""
    new: int = 0
    next: int = 0
    active: int = 0
    succeeded: int = 0
    failed: int = 0
    cancelled: int = 0
    usage: JsonObject | None = None
    streak: list[int] = field(default_factory=list)
    """The positions of the rows that have failed since the last success. A pause for them keeps them."""
    busy_seconds: float = 0.0
    busy_until: float = 0.0
    touched_at: float
    """When rows were last loaded or fed."""
    finished_at: float | None = None


BATCH = table(
    "batch",
    BatchRow,
    "id",
    sa.Index("batch_tenant", "tenant", "id"),
    partial_index("batch_unsettled", "id", where=UNSETTLED),
    partial_index("batch_fingerprint", "fingerprint", where="fingerprint IS NOT NULL"),
    partial_index("batch_idempotency", "idempotency_key", where="idempotency_key IS NOT NULL"),
)


@dataclass(kw_only=True)
class ItemRow:
    """A row of the file. It keeps a copy of its result, so that the result outlives the job.

    new, or next (which goes first) -> active -> succeeded | failed | cancelled | next
    """

    batch_id: Id
    position: int
    number: int
    """As the user sees it in the file."""
    cells: str
    """JSON, kept as text because a cell may hold NUL."""
    input: str
    state: str
    job_id: Id | None = None
    attempt: int | None = None
    """The last attempt of its job whose ending has been counted."""
    output: Any = None
    error: JsonObject | None = None
    usage: JsonObject | None = None
    expected: Any = None
    trial: JsonObject | None = None
    """This and `expected` are an eval's: see `batches/trials.py`."""


BATCH_ROW = table(
    "batch_row",
    ItemRow,
    "batch_id position",
    partial_index("batch_row_active", "job_id", where=ACTIVE),
    partial_index("batch_row_next", "batch_id", "position", where=NEXT),
    partial_index("batch_row_failed", "batch_id", "position", where=FAILED),
)
