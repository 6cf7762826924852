"""What the API's routes for versions and traffic take and give, shared with the client."""

from datetime import datetime
from typing import Annotated

from pydantic import BaseModel, Field, StringConstraints

from taskhand._core.jsonio import JsonObject

MAX_VERSIONS_IN_TRAFFIC = 10

Traffic = Annotated[
    dict[
        Annotated[str, StringConstraints(max_length=100)], Annotated[float, Field(ge=0, le=100, strict=True)]
    ],
    Field(min_length=1, max_length=MAX_VERSIONS_IN_TRAFFIC),
]


class AgentVersion(BaseModel):
    """One definition of an agent. Its figures are of the jobs that have ended, pruned ones too."""

    version: str
    first_seen_at: datetime
    share: float = Field(description="The percentage of new jobs that it takes.")
    runnable: bool = Field(description="Whether a live worker has its code.")
    jobs: int
    failures: int
    cost_usd: float | None = Field(description="With its sub-agents'. Null where no job had a known price.")
    mean_cost_usd: float | None = Field(description="Of a job that had a price.")
    mean_seconds: float | None = Field(description="From a job's first start to its end.")
    definition: JsonObject | None = Field(None, description="Only getting one version gives it.")


class AgentTraffic(BaseModel):
    """How an agent's new jobs are split."""

    traffic: dict[str, float] | None = Field(
        description="Percentages by version; null if the newest takes all."
    )
