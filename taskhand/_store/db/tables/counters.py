"""Running totals. They name no job, so they outlive them."""

from dataclasses import dataclass

import sqlalchemy as sa

from taskhand._core.jsonio import JsonObject
from taskhand._store.db.tables.columns import Id, table


@dataclass(kw_only=True)
class UsageRow:
    """Of the default tenant's model calls."""

    day: int
    """Days since 1970, in UTC."""
    agent: Id
    model: Id
    shard: int
    """Each process adds to rows of its own, so that the fleet's commits do not queue on one."""
    calls: int = 0
    failed_calls: int = 0
    rate_limited_calls: int = 0
    unpriced_calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    reasoning_tokens: int = 0
    cost_usd: float = 0.0
    unconfirmed_usd: float = 0.0
    rate_limit_seconds: float = 0.0


USAGE = table("usage", UsageRow, "day agent model shard")


@dataclass(kw_only=True)
class TenantUsageRow(UsageRow):
    """Of the other tenants'. Processes of 0.1.0 add to `usage` by its key, so that cannot gain a column."""

    tenant: Id


TENANT_USAGE = table(
    "tenant_usage", TenantUsageRow, "day agent model shard tenant", sa.Index("usage_tenant", "tenant", "day")
)


@dataclass(kw_only=True)
class TallyRow:
    """One bucket of a histogram of ended jobs."""

    agent: Id
    measure: Id
    """A final status, for the time from submission or retry to that end; or `queue_wait`."""
    up_to_ms: int
    shard: int
    jobs: int = 0
    total_ms: int = 0
    """Whole numbers: a sum of floats may fall by a rounding, and Prometheus would take that for a reset."""


TALLY = table("tally", TallyRow, "agent measure up_to_ms shard")


@dataclass(kw_only=True)
class ReopenedRow:
    """Endings that a retry took back. The tallies keep them, since Prometheus's counters never fall."""

    minute: int
    """Of the ending, since 1970."""
    agent: Id
    status: Id
    shard: int
    jobs: int = 0


REOPENED = table("reopened", ReopenedRow, "minute agent status shard")


@dataclass(kw_only=True)
class VersionTotalRow:
    """Of ended jobs."""

    agent: Id
    version: Id
    tenant: Id
    shard: int
    jobs: int = 0
    failures: int = 0
    priced_jobs: int = 0
    cost_usd: float = 0.0
    started_jobs: int = 0
    seconds: float = 0.0


VERSION_TOTAL = table("version_total", VersionTotalRow, "agent version tenant shard")


@dataclass(kw_only=True)
class SampleRow:
    """The totals at one time. What happened between two times is the difference of their samples."""

    every_seconds: int
    at: int
    totals: JsonObject
    """By agent, and then by the name of the amount."""


SAMPLE = table("sample", SampleRow, "every_seconds at")


@dataclass(kw_only=True)
class EndingsRow:
    """A tenant's jobs that ended in one minute or hour: see `records/endings.py`."""

    tenant: Id
    every_seconds: int
    at: int
    agent: Id
    status: Id
    up_to_ms: int
    jobs: int = 0
    total_ms: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    nano_usd: int = 0


ENDINGS = table(
    "endings",
    EndingsRow,
    "tenant every_seconds at agent status up_to_ms",
    sa.Index("endings_age", "every_seconds", "at"),
)


@dataclass(kw_only=True)
class EndingsMarkRow:
    """There is one."""

    id: Id
    summed_through: float


ENDINGS_MARK = table("endings_mark", EndingsMarkRow, "id")
