"""/v1/usage"""

from datetime import date
from typing import Annotated

from fastapi import Query, Response
from pydantic import BaseModel, Field

from taskhand._core.schemas.admin import UsageGroup, UsageTotal
from taskhand._store.records import counters
from taskhand.errors import InvalidInputError
from taskhand_api.access import routing
from taskhand_api.access.auth import Reader
from taskhand_api.http.parameters import DEFAULT_LIMIT, Filter, Limit
from taskhand_api.http.responses import Json
from taskhand_api.services import Api

Day = Annotated[date | None, Query(description="A day in UTC, which is included.")]

router = routing.router("/v1/usage", "usage")


class UsagePage(BaseModel):
    data: list[UsageGroup]
    next_cursor: str | None
    total: UsageTotal = Field(description="Over all pages.")


@router.get("", response_model=UsagePage)
async def get_usage(
    api: Api,
    caller: Reader,
    group_by: Annotated[
        list[counters.Dimension] | None, Query(description="By default: day, agent, model.")
    ] = None,
    since: Day = None,
    until: Day = None,
    agent: Filter = None,
    model: Filter = None,
    limit: Limit = DEFAULT_LIMIT,
    cursor: Annotated[int, Query(ge=0, le=10**9, description="The `next_cursor` of the page before.")] = 0,
) -> Response:
    """Model calls, tokens and cost, including those of jobs that have been deleted."""
    caller.require_access(agent)
    if since and until and since > until:
        raise InvalidInputError(f"since ({since}) is after until ({until}).", code="invalid_request")
    wanted = counters.UsageFilter(since, until, caller.agents if agent is None else {agent}, model)
    groups = list(dict.fromkeys(group_by or counters.DIMENSIONS))
    rows = await api.store.read(counters.usage, groups, wanted, offset=cursor, limit=limit + 1)
    [total] = await api.store.read(counters.usage, (), wanted)
    next_cursor = str(cursor + limit) if len(rows) > limit else None
    return Json({"data": rows[:limit], "next_cursor": next_cursor, "total": total})
