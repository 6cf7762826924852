"""The parameters that several routes take."""

from typing import Annotated

from fastapi import Header, Path, Query

from taskhand._core.schemas import jobs as schemas

DEFAULT_LIMIT = 100
MAX_EVENT_ID = 2**62

Limit = Annotated[int, Query(ge=1, le=1000, description="The most items on a page.")]
Cursor = Annotated[str | None, Query(max_length=300, description="The `next_cursor` of the page before.")]
Filter = Annotated[str | None, Query(max_length=200, description="Only those with this value.")]
After = Annotated[int, Query(ge=0, le=MAX_EVENT_ID, description="Give the events past this id.")]
IdempotencyKey = Annotated[
    str | None,
    Header(min_length=1, max_length=255, description="A repeat with the same key starts nothing new."),
]
ConversationId = Annotated[schemas.ConversationId, Path(description="Chosen by the client.")]
ConversationAgent = Annotated[
    str | None, Query(max_length=200, description="The conversation's agent, before its first job.")
]
