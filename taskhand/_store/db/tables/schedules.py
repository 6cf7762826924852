"""Schedules."""

from dataclasses import dataclass

import sqlalchemy as sa

from taskhand._core import tenancy
from taskhand._core.jobs.timetable import Timetable
from taskhand._core.jsonio import JsonObject
from taskhand._core.schemas.schedules import IfRunning, TickOutcome
from taskhand._store.db.tables.columns import Id, partial_index, table


@dataclass(kw_only=True)
class ScheduleRow:
    id: Id
    tenant: Id = tenancy.DEFAULT
    name: Id
    """Qualified by the tenant, as a job's `schedule` is."""
    created_at: float

    # Set by each put.
    agent: Id
    request: JsonObject
    """The body that `POST /v1/jobs` would take."""
    cron: str | None
    timezone: str
    every_seconds: float | None
    if_running: IfRunning
    key_name: str | None
    updated_at: float

    next_at: float | None = None
    """Null while it is paused."""
    due_at: float | None = None
    """When a worker must next look at it: `next_at`, or later for a tick that is delayed."""
    last_job_id: Id | None = None
    last_tick_at: float | None = None
    last_outcome: TickOutcome | None = None
    error: JsonObject | None = None
    skipped_ticks: int = 0
    failed_ticks: int = 0

    @property
    def timetable(self) -> Timetable:
        return Timetable(self.cron, self.timezone, self.every_seconds)


SCHEDULE = table(
    "schedule",
    ScheduleRow,
    "id",
    sa.Index("schedule_tenant", "tenant", "name"),
    sa.Index("schedule_name", "name", unique=True),
    partial_index("schedule_due", "due_at", where="due_at IS NOT NULL"),
)
