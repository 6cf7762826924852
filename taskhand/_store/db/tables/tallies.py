"""Running totals of ended jobs."""

from taskhand._store.db.tables.columns import Record, count, identifier, table_of


class TallyRow(Record, table=True):
    """One bucket of a histogram. It names no job, so it outlives them."""

    __tablename__ = "tally"

    agent: str = identifier(primary_key=True)
    measure: str = identifier(primary_key=True)
    """A final status, for the time from submission to that end; or `queue_wait`."""
    up_to_ms: int = count(primary_key=True)
    shard: int = count(primary_key=True)
    """Each process adds to rows of its own, so that the fleet's commits do not queue on one."""
    jobs: int = count(0)
    total_ms: int = count(0)
    """Whole numbers: a sum of floats may fall by a rounding, and Prometheus would take that for a reset."""


TALLY = table_of(TallyRow)
