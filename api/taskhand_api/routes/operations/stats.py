"""/v1/stats"""

from datetime import datetime

from fastapi import Response
from pydantic import BaseModel, Field

from taskhand._store.reports import failures, stats
from taskhand_api.access import routing
from taskhand_api.access.auth import Reader
from taskhand_api.http.parameters import Filter
from taskhand_api.http.responses import Json
from taskhand_api.jobs.filters import WantedJobs
from taskhand_api.services import Api

router = routing.router("/v1/stats", "stats")


class Work(BaseModel):
    """The jobs that ended, and the model calls that were made, in a span of time. A retry undoes an end."""

    start_at: datetime
    succeeded: int
    failed: int
    cancelled: int
    p50_seconds: float | None = Field(description="From submission or retry to success; an estimate.")
    p95_seconds: float | None
    input_tokens: int
    output_tokens: int
    cost_usd: float
    unpriced_calls: int = Field(description="Calls of a model with no known price, left out of the cost.")


class FailureCause(BaseModel):
    code: str
    agent: str
    jobs: int
    job_id: str = Field(description="The newest of them.")
    message: str = Field(description="That job's error message.")


class QueueStats(BaseModel):
    name: str
    queued: int
    backlog: int = Field(description="The queued jobs that wait for a worker, and not for a time.")
    oldest_seconds: float | None = Field(description="How long the first of those has waited.")
    running: int
    stalled: int = Field(description="Jobs whose worker is silent. They do not count as running.")
    waiting: int


class Failures(BaseModel):
    failures: list[FailureCause] = Field(description="Of the jobs that are failed now.")
    more_failures: bool = Field(description="There are more than `failures` counts.")


class Stats(Failures):
    interval_seconds: int
    total: Work
    intervals: list[Work] = Field(description="Oldest first. The last is still under way.")
    queues: list[QueueStats] = Field(description="Those with unfinished jobs.")
    flower_url: str | None


@router.get("", response_model=Stats)
async def get_stats(
    api: Api,
    caller: Reader,
    period: stats.Period = "1h",
    agent: Filter = None,
) -> Response:
    """Throughput, failures, latency and spend over the period that ends now, and each queue's backlog."""
    caller.require_agent(agent)
    found = await api.store.read(stats.read, api.store.dialect, period, [agent] if agent else caller.agents)
    return Json(found | {"flower_url": api.settings.flower_url if caller.is_operator else None})


@router.get("/failures", response_model=Failures)
async def get_failures(api: Api, caller: Reader, wanted: WantedJobs) -> Response:
    """The failed jobs by cause, among those that `GET /v1/jobs` lists for the same filters."""
    return Json(await api.store.read(failures.by_cause, api.store.dialect, wanted))
