"""Batches: a backlog of rows in SQL, of which a moving window at a time are ordinary jobs."""

from taskhand._store.batches.loading import delete
from taskhand._store.batches.reading import ended_before

__all__ = ["delete", "ended_before"]
