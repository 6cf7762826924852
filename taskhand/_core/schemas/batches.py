"""What the API's batch routes take and give, shared with the client."""

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, Field

from taskhand._core import tenancy
from taskhand._core.jsonio import JsonObject
from taskhand._core.schemas.jobs import Dollars, Failure, Request, Usage

BatchStatus = Literal["preparing", "running", "paused", "finished", "cancelled"]
RowStatus = Literal["pending", "running", "succeeded", "failed", "cancelled", "skipped"]
Delimiter = Literal[",", ";", "|", "tab"]

MAX_SAMPLE_ROWS = 1000


class ResumeRequest(Request):
    budget_usd: Dollars | None = Field(None, description="The new budget, with what is already spent.")


class BudgetRequest(Request):
    budget_usd: Dollars = Field(description="The new budget, with what is already spent.")


class BatchCounts(BaseModel):
    """Rows by status. They add up to the total."""

    pending: int
    running: int = Field(description="Rows whose job has been made and has not ended.")
    succeeded: int
    failed: int
    cancelled: int
    skipped: int


class Batch(BaseModel):
    """One agent on every row of a file."""

    id: str
    tenant: str = tenancy.DEFAULT
    agent: str
    agent_version: str = Field("", description="The version that its next rows run.")
    is_eval: bool = Field(False, description="Then /v1/evals has its report, under the same id.")
    name: str | None = Field(None, description="The file's name.")
    status: BatchStatus
    pause_reason: Failure | None = Field(None, description="Why it is paused, and what to do about it.")
    waiting_on: str | None = Field(None, description="What most of its running rows are waiting on.")
    waiting_reason: str | None = None
    total: int
    counts: BatchCounts
    usage: Usage = Field(description="Of the rows whose job has ended.")
    spent_usd: float | None = Field(None, description="Under a budget, this includes the unfinished rows.")
    budget_usd: float | None = None
    projected_cost_usd: float | None = Field(None, description="For all rows, at the mean cost so far.")
    remaining_seconds: float | None = Field(
        None, description="At the pace so far; during a sample, to its end."
    )
    format: str
    delimiter: str | None = Field(None, description="The file's, which its CSV results keep.")
    columns: list[str]
    notes: list[str] = Field(
        description="What was left out of the file, such as a title; an edit of the agent."
    )
    spec_hash: str
    key_name: str | None = None
    attached: bool = Field(False, description="The upload found this batch, and made no new one.")
    agent_changed: bool = Field(
        False, description="In the answer to an upload or a retry: the batch keeps an earlier agent."
    )
    created_at: datetime
    finished_at: datetime | None = None


class RowResult(BaseModel):
    """A row as it stands, as in a JSON Lines result. An eval's has its score too."""

    position: int = Field(description="Its place in the batch, from 0.")
    row: int = Field(description="Its number in the file.")
    cells: JsonObject
    input: Any
    status: RowStatus
    output: Any
    error: Failure | None
    cost_usd: float | None
    job_id: str | None


class PreviewRow(BaseModel):
    """A row of a file, and what the agent would get for it."""

    row: int = Field(description="Its number in the file.")
    cells: JsonObject
    input: Any = Field(description="Null if the row cannot run.")


class BadRow(BaseModel):
    """Why a row of a file cannot run."""

    row: int
    column: str | None
    message: str


class BatchPreview(BaseModel):
    """How a file would be read."""

    format: str
    delimiter: str | None
    columns: list[str]
    notes: list[str]
    total: int
    rows: list[PreviewRow] = Field(description="The first few.")
    bad_rows: int
    errors: list[BadRow] = Field(description="The first 100 of the bad rows.")
    earlier: Batch | None = Field(description="The batch that `attach` would give.")
