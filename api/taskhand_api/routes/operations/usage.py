"""/v1/usage"""

import csv
import io
from datetime import date
from typing import Annotated, Literal

import sqlalchemy as sa
from fastapi import Query, Response
from pydantic import BaseModel, Field

from taskhand._core.schemas.admin import UsageGroup, UsageTotal
from taskhand._store.records import counters
from taskhand.errors import InvalidInputError, TooLargeError
from taskhand_api.access import routing
from taskhand_api.access.auth import Reader
from taskhand_api.http.parameters import DEFAULT_LIMIT, Filter, Limit
from taskhand_api.http.responses import Json
from taskhand_api.services import Api

MAX_CSV_ROWS = 200_000
_DOWNLOAD = {"Content-Disposition": 'attachment; filename="usage.csv"'}

Day = Annotated[date | None, Query(description="A day in UTC, which is included.")]

router = routing.router("/v1/usage", "usage")


class UsagePage(BaseModel):
    data: list[UsageGroup]
    next_cursor: str | None
    total: UsageTotal = Field(description="Over all pages.")


@router.get("", response_model=UsagePage, responses={200: {"content": {"text/csv": {}}}})
async def get_usage(
    api: Api,
    caller: Reader,
    group_by: Annotated[
        list[counters.Dimension] | None, Query(description="By default: day, agent, model.")
    ] = None,
    since: Day = None,
    until: Day = None,
    tenant: Filter = None,
    agent: Filter = None,
    model: Filter = None,
    format: Annotated[Literal["json", "csv"], Query(description="CSV has all pages in one.")] = "json",
    limit: Limit = DEFAULT_LIMIT,
    cursor: Annotated[int, Query(ge=0, le=10**9, description="The `next_cursor` of the page before.")] = 0,
) -> Response:
    """Model calls, tokens and cost, including those of jobs that have been deleted."""
    caller.require_agent(agent)
    if since and until and since > until:
        raise InvalidInputError(f"since ({since}) is after until ({until}).", code="invalid_request")
    wanted = counters.UsageFilter(
        since, until, caller.agents if agent is None else {agent}, model, None if tenant is None else {tenant}
    )
    groups = list(dict.fromkeys(group_by or counters.DIMENSIONS))
    if format == "csv":
        return Response(
            await api.store.read(_as_csv, groups, wanted), media_type="text/csv", headers=_DOWNLOAD
        )
    rows = await api.store.read(counters.usage, groups, wanted, offset=cursor, limit=limit + 1)
    [total] = await api.store.read(counters.usage, (), wanted)
    next_cursor = str(cursor + limit) if len(rows) > limit else None
    return Json({"data": rows[:limit], "next_cursor": next_cursor, "total": total})


def _as_csv(connection: sa.Connection, groups: list[counters.Dimension], wanted: counters.UsageFilter) -> str:
    rows = counters.usage(connection, groups, wanted, limit=MAX_CSV_ROWS + 1)
    if len(rows) > MAX_CSV_ROWS:
        raise TooLargeError(f"That is over {MAX_CSV_ROWS:,} rows. Ask for fewer days or fewer groups.")
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow([*groups, *counters.AMOUNTS])
    for row in rows:  # with no exponent, and none of the noise in which sums of floats end
        writer.writerow(f"{value:.9f}" if isinstance(value, float) else value for value in row.values())
    return text.getvalue()
