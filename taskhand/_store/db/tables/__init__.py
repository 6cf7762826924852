"""The database's tables. Times are seconds since 1970 by the database's clock."""

from taskhand._store.db.tables import (  # noqa: F401  (each adds its tables to `metadata`)
    batches,
    budgets,
    conversations,
    counters,
    files,
    fleet,
    jobs,
    keys,
    memory,
    schedules,
    tenants,
    waits,
    webhooks,
)
from taskhand._store.db.tables.columns import metadata

__all__ = ["metadata"]
