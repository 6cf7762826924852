"""The database, which is the truth about every job. One file per concept."""

from taskhand._store.db.database import Store
from taskhand._store.db.migrations import migrate
from taskhand._store.db.transaction import Transaction

__all__ = ["Store", "Transaction", "migrate"]
