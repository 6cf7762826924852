"""What the API's routes for schedules take and give, shared with the client."""

from datetime import datetime
from typing import Annotated, Any, Literal, NoReturn

from pydantic import BaseModel, Field, StringConstraints, field_validator
from pydantic.json_schema import SkipJsonSchema
from pydantic_core import PydanticCustomError

from taskhand._core import tenancy
from taskhand._core.jsonio import JsonObject
from taskhand._core.schemas.jobs import Failure, JobRequest, Name, Priority, Status

MIN_INTERVAL_SECONDS = 1

IfRunning = Literal["skip", "start"]
TickOutcome = Literal["submitted", "skipped", "delayed", "failed"]


class ScheduleRequest(JobRequest):
    """When to submit a job, and that job's fields."""

    agent: Name
    cron: Annotated[str, StringConstraints(max_length=500)] | None = Field(
        None, description="Minute, hour, day of month, month and day of week: `30 9 * * mon-fri`."
    )
    timezone: Name = Field("UTC", description="Of `cron`, such as `Europe/Paris`.")
    every_seconds: Annotated[float, Field(ge=MIN_INTERVAL_SECONDS, le=366 * 86400)] | None = Field(
        None, description="In place of `cron`."
    )
    if_running: IfRunning = Field("skip", description="What a tick does while an earlier job has not ended.")
    paused: bool | None = Field(None, description="Left out, a schedule that is paused stays so.")

    run_at: SkipJsonSchema[None] = None
    expires_at: SkipJsonSchema[None] = None
    required_capabilities: SkipJsonSchema[list[str]] = Field([])
    complexity: SkipJsonSchema[None] = None

    @field_validator("run_at", "expires_at", "required_capabilities", "complexity", mode="before")
    @classmethod
    def _refuse(cls, _: object) -> NoReturn:
        message = "A schedule names its agent and has times of its own, so it does not take this field"
        raise PydanticCustomError("extra_forbidden", message)

    def job_fields(self) -> JsonObject:
        return self.model_dump(mode="json", include=set(JobRequest.model_fields), exclude_defaults=True)


class Schedule(BaseModel):
    """Submits a job by the clock. From `input` on, its fields are that job's."""

    name: str
    tenant: str = tenancy.DEFAULT
    agent: str
    cron: str | None
    timezone: str
    every_seconds: float | None
    if_running: IfRunning
    paused: bool
    next_at: datetime | None = Field(description="Null while it is paused; past if a tick is overdue.")
    upcoming: list[datetime] = Field(description="The next three ticks.")
    last_job_id: str | None
    last_job_status: Status | None = Field(description="Null once that job has been pruned.")
    last_tick_at: datetime | None
    last_outcome: TickOutcome | None = Field(description="What the last tick came to.")
    error: Failure | None = Field(description="Why the last tick made no job, until it is put again.")
    skipped_ticks: int
    failed_ticks: int
    key_name: str | None = Field(description="The key that put it last, with whose rights it ticks.")
    created_at: datetime
    updated_at: datetime

    input: Any = None
    input_file: str | None = None
    encoding: str | None = None
    files: list[str] = []
    attachments: list[JsonObject] = []
    context: JsonObject = {}
    metadata: JsonObject = {}
    conversation_id: str | None = None
    if_busy: str = "enqueue"
    output_schema: JsonObject | None = None
    user: str | None = None
    memory_scope: str | None = None
    priority: Priority = "normal"
    timeout_seconds: float | None = None
    budget_usd: float | None = None
    webhook_url: str | None = Field(None, description="Only its scheme, host and port.")
    task_type: str | None = None
