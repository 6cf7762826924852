"""What agents remember, and the full-text index over it."""

from dataclasses import dataclass
from typing import Annotated, Any

import sqlalchemy as sa

from taskhand._core import tenancy
from taskhand._core.jsonio import JsonObject
from taskhand._store.db.tables.columns import Id, partial_index, table


@dataclass(kw_only=True)
class MemoryRow:
    """Added and deleted, never changed."""

    number: Annotated[int, sa.BigInteger().with_variant(sa.Integer(), "sqlite")]
    """Rises with time. In SQLite it is the rowid, by which the index knows the entry."""
    id: Id
    tenant: Id = tenancy.DEFAULT
    agent: Id
    scope: Id
    """Qualified by the tenant. Its plain form is empty for jobs that have none."""
    kind: str
    """`knowledge` or `task`."""
    content: Any = None
    """The text of knowledge, or the input of a task."""
    tags: list[str]
    outcome: JsonObject | None = None
    job_id: Id | None = None
    conversation_id: Id | None = None
    created_at: float
    terms: str
    """What it is found by, with spaces between: see `taskhand._store.records.memory.index_terms`."""


MEMORY = table(
    "memory",
    MemoryRow,
    "number",
    sa.Index("memory_id", "id", unique=True),
    sa.Index("memory_scope", "agent", "scope", "number"),
    sa.Index("memory_tenant", "tenant", "agent", "number"),
    sa.Index("memory_agent", "agent", "number"),
    partial_index("memory_conversation", "conversation_id", where="conversation_id IS NOT NULL"),
)


TERMS_VECTOR = "array_to_tsvector(string_to_array(terms, ' '))"
"""What PostgreSQL's index `memory_terms` is on. The migration makes it, and SQLite's table of that name."""
