"""The database's tables. Times are seconds since 1970 by the database's clock."""

from taskhand._store.db.tables import (
    batches,
    budgets,
    conversations,
    fleet,
    jobs,
    keys,
    memory,
    samples,
    tallies,
    webhooks,
)
from taskhand._store.db.tables.columns import Record

__all__ = [
    "batches",
    "budgets",
    "conversations",
    "fleet",
    "jobs",
    "keys",
    "memory",
    "metadata",
    "samples",
    "tallies",
    "webhooks",
]

metadata = Record.metadata
