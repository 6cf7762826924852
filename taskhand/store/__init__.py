"""The database, which is the truth about every job. One file per concept."""

from taskhand.store.database import Store
from taskhand.store.migrations import migrate
from taskhand.store.transaction import Transaction

__all__ = ["Store", "Transaction", "migrate"]
