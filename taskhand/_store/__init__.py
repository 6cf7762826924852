"""The database, which is the truth about every job. One file per concept."""

from taskhand._store.database import Store
from taskhand._store.migrations import migrate
from taskhand._store.transaction import Transaction

__all__ = ["Store", "Transaction", "migrate"]
