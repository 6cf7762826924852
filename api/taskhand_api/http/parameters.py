"""The parameters that several routes take, and the refusal of those that a route does not."""

from typing import Annotated

from fastapi import Header, Query, params
from fastapi.dependencies.utils import get_flat_params
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute, APIWebSocketRoute
from starlette.requests import HTTPConnection

from taskhand._core.spelling import did_you_mean

DEFAULT_LIMIT = 100
MAX_LIMIT = 1000
MAX_EVENT_ID = 2**62

Limit = Annotated[
    int, Query(ge=1, le=MAX_LIMIT, description="The most items on a page; fewer if they are large.")
]
Cursor = Annotated[str | None, Query(max_length=300, description="The `next_cursor` of the page before.")]
Filter = Annotated[str | None, Query(max_length=200, description="Only those with this value.")]
After = Annotated[int, Query(ge=0, le=MAX_EVENT_ID, description="Give the events past this id.")]
IdempotencyKey = Annotated[
    str | None,
    Header(min_length=1, max_length=255, description="A repeat with the same key starts nothing new."),
]
ConversationAgent = Annotated[
    str | None, Query(max_length=200, description="The conversation's agent, before its first job.")
]


def query_names(route: APIRoute | APIWebSocketRoute) -> list[str]:
    fields = get_flat_params(route.dependant)
    return [field.alias for field in fields if not isinstance(field.field_info, params.Path | params.Header)]


def refuse_unknown(connection: HTTPConnection, known: list[str]) -> None:
    """A misspelt filter must not list, or erase, what it was meant to leave out."""
    for name in connection.query_params:
        if name not in known and name != "token":  # which any route takes in place of a key
            hint = did_you_mean(name, known) or f" The route takes {', '.join(known) or 'none'}."
            raise RequestValidationError([{"loc": ("query", name), "msg": f"Unknown parameter.{hint}"}])
