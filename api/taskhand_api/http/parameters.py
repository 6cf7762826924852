"""The parameters that several routes take, and the refusal of those that a route does not."""

from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin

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


def query_names(route: APIRoute | APIWebSocketRoute) -> dict[str, bool]:
    """Each with whether it may be repeated."""
    return {
        field.alias: _is_list(field.field_info.annotation)
        for field in get_flat_params(route.dependant)
        if not isinstance(field.field_info, params.Path | params.Header)
    }


def _is_list(annotation: Any) -> bool:
    origin = get_origin(annotation)
    return (
        any(map(_is_list, get_args(annotation)))
        if origin in (Annotated, Union, UnionType)
        else origin is list
    )


def refuse_unknown(connection: HTTPConnection, known: dict[str, bool]) -> None:
    """A misspelt or repeated filter must not list, or erase, other things than it was meant to."""
    for name in connection.query_params:
        if name == "token":  # which any route takes in place of a key
            continue
        if name not in known:
            hint = did_you_mean(name, known) or f" The route takes {', '.join(sorted(known)) or 'none'}."
            raise RequestValidationError([{"loc": ("query", name), "msg": f"Unknown parameter.{hint}"}])
        if not known[name] and len(set(connection.query_params.getlist(name))) > 1:
            raise RequestValidationError([{"loc": ("query", name), "msg": "It takes only one value."}])
