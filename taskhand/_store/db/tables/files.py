"""Stored files, and what keeps each. Their bytes are not in the database."""

from dataclasses import dataclass
from typing import Literal

import sqlalchemy as sa

from taskhand._core import tenancy
from taskhand._store.db.tables.columns import Id, partial_index, table


@dataclass(kw_only=True)
class FileRow:
    """It is there before the first byte and until the last has gone, so no crash leaves bytes unknown."""

    id: Id
    tenant: Id = tenancy.DEFAULT
    status: Literal["writing", "stored", "deleted"] = "writing"
    name: str = ""
    media_type: str = ""
    size: int = 0
    sha256: str = ""
    conversation_id: Id | None = None
    """The one to which it was uploaded."""
    key_name: str | None = None
    idempotency_key: Id | None = None
    created_at: float = 0.0
    due_at: float | None = None
    """When its bytes and its row are to be removed; null while it is `stored`."""


FILE = table(
    "file",
    FileRow,
    "id",
    sa.Index("file_tenant", "tenant", "id"),
    partial_index("file_conversation", "conversation_id", where="conversation_id IS NOT NULL"),
    partial_index("file_idempotency", "idempotency_key", where="idempotency_key IS NOT NULL", unique=True),
    partial_index("file_due", "due_at", where="due_at IS NOT NULL"),
)


@dataclass(kw_only=True)
class FileUseRow:
    """Lets a conversation's jobs and tokens read a file. The file goes with the last that has it."""

    conversation_id: Id
    """Or, for a schedule, `schedule/` and its id."""
    job_id: Id
    """The job that made it, or an ancestor of that; else `NO_JOB`."""
    file_id: Id
    tenant: Id = tenancy.DEFAULT


FILE_USE = table(
    "file_use", FileUseRow, "conversation_id job_id file_id", sa.Index("file_use_file", "file_id")
)
