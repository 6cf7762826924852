"""The database's tables. Times are seconds since 1970 by the database's clock."""

from taskhand.store.tables import conversations, fleet, jobs
from taskhand.store.tables.columns import Record

__all__ = ["conversations", "fleet", "jobs", "metadata"]

metadata = Record.metadata
