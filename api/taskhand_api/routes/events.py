"""The event streams of jobs and of conversations, as a list or as server-sent events."""

from typing import Annotated, Any

from fastapi import Depends, Header, Query, Request, Response

from taskhand._core.schemas.jobs import Event, Page
from taskhand._store.db.tables.columns import unknown
from taskhand._store.records import events
from taskhand_api.access import routing
from taskhand_api.access.auth import ChatReader
from taskhand_api.access.names import ConversationId
from taskhand_api.http.parameters import DEFAULT_LIMIT, MAX_EVENT_ID, After, Limit
from taskhand_api.http.responses import EVENT_STREAM, EventStream, page
from taskhand_api.jobs import control
from taskhand_api.services import Api

router = routing.router("/v1", "events")
_STREAMED: dict[int | str, dict[str, Any]] = {200: {"content": {EVENT_STREAM: {}}}}


async def _start(
    after: After = 0,
    cursor: Annotated[int, Query(ge=0, le=MAX_EVENT_ID, description="The same as `after`.")] = 0,
    last_event_id: Annotated[int, Header(ge=0, le=MAX_EVENT_ID, description="The same as `after`.")] = 0,
) -> int:
    # A reconnecting EventSource repeats its first address, and adds the header.
    return max(after, cursor, last_event_id)


Start = Annotated[int, Depends(_start)]


@router.get("/jobs/{job_id}/events", response_model=Page[Event], responses=_STREAMED)
async def list_job_events(
    api: Api, caller: ChatReader, request: Request, job_id: str, after: Start, limit: Limit = DEFAULT_LIMIT
) -> Response:
    """Under `Accept: text/event-stream`, a stream that ends with the job."""
    job = await control.find_job(api, caller, job_id)
    if not _wants_stream(request):
        found, more = await api.store.read(events.page, "job", job_id, after, limit)
        return page(found, limit, more=more)
    if job.finished_at is not None and after >= job.events:
        return Response(status_code=204, media_type=EVENT_STREAM)  # which tells EventSource not to reconnect
    return EventStream(api.streams.follow_as(caller, job.conversation_id, min(after, job.events), job))


@router.get("/conversations/{conversation_id}/events", response_model=Page[Event], responses=_STREAMED)
async def list_conversation_events(
    api: Api,
    caller: ChatReader,
    request: Request,
    conversation_id: ConversationId,
    after: Start,
    limit: Limit = DEFAULT_LIMIT,
) -> Response:
    """Under `Accept: text/event-stream`, a stream without end, which may be opened before the first turn."""
    conversation, _ = await control.find_conversation(api, caller, conversation_id)
    if _wants_stream(request):
        return EventStream(api.streams.follow_as(caller, conversation_id, after))
    if conversation is None:
        raise unknown("conversation", conversation_id)
    found, more = await api.store.read(events.page, "conversation", conversation_id, after, limit)
    return page(found, limit, more=more)


def _wants_stream(request: Request) -> bool:
    return EVENT_STREAM in request.headers.get("accept", "")
