"""The query parameters that choose jobs, for a list of them and for a count of their failures."""

import re
from typing import Annotated

from fastapi import Depends, Query
from pydantic import AwareDatetime
from starlette.requests import HTTPConnection

from taskhand._core.schemas.jobs import Turns
from taskhand._store.jobs.reading import JobFilter
from taskhand.errors import InvalidInputError
from taskhand_api.access.auth import identify
from taskhand_api.access.names import ConversationFilter, ScheduleFilter
from taskhand_api.http.parameters import Filter

Moment = Annotated[AwareDatetime | None, Query(description="A time with its zone, in ISO 8601.")]
ShortId = Annotated[str | None, Query(min_length=8, max_length=200, description="The end of a job's id.")]
_TURNS = "No sub-agents or rows of batches. `last` gives one job for each conversation: its latest turn."
_METADATA = r"Each is `key:value`. In the key, write `\:` for a colon and `\\` for a backslash."
_PAIR = re.compile(r"((?:\\.|[^\\:])*+):(.*)", re.DOTALL)


def _key_and_value(pair: str) -> tuple[str, str]:
    if (found := _PAIR.fullmatch(pair)) is None:
        raise InvalidInputError("metadata: write each filter as key:value.", code="invalid_request")
    return re.sub(r"\\([\\:])", r"\1", found[1]), found[2]


async def _job_filter(
    connection: HTTPConnection,
    agent: Filter = None,
    parent_id: Filter = None,
    batch_id: Filter = None,
    schedule: ScheduleFilter = None,
    conversation_id: ConversationFilter = None,
    turns: Annotated[Turns | None, Query(description=_TURNS)] = None,
    error_code: Filter = None,
    created_after: Moment = None,
    created_before: Moment = None,
    finished_after: Moment = None,
    short_id: ShortId = None,
    metadata: Annotated[list[str] | None, Query(max_length=10, description=_METADATA)] = None,
) -> JobFilter:
    caller = await identify(connection)
    caller.require_access(agent, conversation_id)
    name, at, version = (agent or "").partition("@")
    equal = {"agent": agent and name, "error_code": error_code, "schedule": schedule}
    return JobFilter(
        equal=equal | {"parent_id": parent_id, "batch_id": batch_id, "conversation_id": conversation_id},
        agents=caller.agents,
        turns=turns,
        version=version if at else None,
        created_after=created_after.timestamp() if created_after else None,
        created_before=created_before.timestamp() if created_before else None,
        finished_after=finished_after.timestamp() if finished_after else None,
        short_id=short_id,
        metadata=dict(map(_key_and_value, metadata or ())),
        is_clients_metadata=caller.grant is not None,
    )


WantedJobs = Annotated[JobFilter, Depends(_job_filter)]
