"""Batches: a backlog of rows in SQL, of which a moving window at a time are ordinary jobs."""
