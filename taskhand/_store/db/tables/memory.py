"""What agents remember, and the full-text index over it."""

from typing import Any

import sqlalchemy as sa
from sqlmodel import Field

from taskhand._store.db.tables.columns import (
    Record,
    document,
    identifier,
    partial_index,
    real,
    table_of,
    text,
)


class MemoryRow(Record, table=True):
    """Added and deleted, never changed."""

    __tablename__ = "memory"
    __table_args__ = (
        sa.Index("memory_id", "id", unique=True),
        sa.Index("memory_scope", "agent", "scope", "number"),
        sa.Index("memory_agent", "agent", "number"),
        partial_index("memory_conversation", "conversation_id", where="conversation_id IS NOT NULL"),
    )

    number: int = Field(
        sa_column=sa.Column(sa.BigInteger().with_variant(sa.Integer(), "sqlite"), primary_key=True)
    )
    """Rises with time. In SQLite it is the rowid, by which the index knows the entry."""
    id: str = identifier()
    agent: str = identifier()
    scope: str = identifier()
    """Empty for jobs that have none."""
    kind: str = text()
    """`knowledge` or `task`."""
    content: Any = document()
    """The text of knowledge, or the input of a task."""
    tags: Any = document()
    outcome: Any = document()
    job_id: str | None = identifier(None)
    conversation_id: str | None = identifier(None)
    created_at: float = real()
    terms: str = text()
    """What it is found by, with spaces between: see `taskhand._store.records.memory.index_terms`."""


MEMORY = table_of(MemoryRow)

TERMS_VECTOR = "array_to_tsvector(string_to_array(terms, ' '))"
"""What PostgreSQL's index `memory_terms` is on. The migration makes it, and SQLite's table of that name."""
