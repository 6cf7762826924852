"""The shapes of an answer: JSON, a page of a list, and a stream of server-sent events."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncGenerator, Callable, Coroutine, Iterable, Mapping
from operator import itemgetter
from typing import Any, TypeVar

from fastapi import Response
from fastapi.sse import format_sse_event
from starlette.types import Receive, Scope, Send

from taskhand._core import jsonio
from taskhand._core.jsonio import JsonObject
from taskhand._store.db import paging
from taskhand.errors import InvalidInputError

T = TypeVar("T")

SLOW_CLIENT_SECONDS = 30
"""A client that reads nothing for this long is dropped."""
EVENT_STREAM = "text/event-stream"
# The server keeps what it was handed until the client takes it, even after the stream is dropped.
_WRITE_BYTES = 64 * 1024
_HEARTBEAT = format_sse_event(comment="heartbeat")

log = logging.getLogger(__name__)


class Json(Response):
    media_type = "application/json"

    def render(self, content: Any) -> bytes:
        return jsonio.dump_bytes(content)


def page(
    items: Iterable[JsonObject],
    limit: int,
    cursor: str | Callable[[JsonObject], str] = "id",
    *,
    more: bool = False,
) -> Json:
    """`more` says that others follow the items. The next cursor is a field of the last, or is made of it."""
    data, more = paging.take(items, limit, more=more)
    cursor_of = cursor if callable(cursor) else itemgetter(cursor)
    return Json({"data": data, "next_cursor": str(cursor_of(data[-1])) if data and more else None})


def following(items: Mapping[str, T], cursor: str | None) -> list[T]:
    """The rest of a list that is read whole; the cursor is the key of the last item given."""
    if cursor is None:
        return list(items.values())
    if cursor not in items:
        message = "cursor: it is not in this list, which may have changed. Start again without it."
        raise InvalidInputError(message, code="invalid_cursor")
    return list(items.values())[list(items).index(cursor) + 1 :]


def _event_frame(event: JsonObject) -> bytes:
    id = str(event["id"]) if "id" in event else None
    return format_sse_event(data_str=jsonio.dumps(event), event=event["type"], id=id)


class EventStream(Response):
    """Pulls one item at a time, so a slow client holds up only its own stream. `None` is a heartbeat."""

    media_type = EVENT_STREAM

    def __init__(self, items: AsyncGenerator[Any], frame: Callable[[Any], bytes] = _event_frame) -> None:
        self._items, self._frame = items, frame
        self.status_code, self.background = 200, None
        self.init_headers({"Cache-Control": "no-store", "X-Accel-Buffering": "no"})

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
        await converse(scope, self._pump(send), _until_disconnect(receive))

    async def _pump(self, send: Send) -> None:
        async with contextlib.aclosing(self._items) as items:
            async for item in items:
                frame = _HEARTBEAT if item is None else self._frame(item)
                for start in range(0, len(frame), _WRITE_BYTES):
                    piece = frame[start : start + _WRITE_BYTES]
                    async with asyncio.timeout(SLOW_CLIENT_SECONDS):
                        await send({"type": "http.response.body", "body": piece, "more_body": True})
        await send({"type": "http.response.body", "body": b""})


async def converse(scope: Scope, *halves: Coroutine[Any, Any, None]) -> None:
    """Run the sending and the receiving half of a connection, until either ends."""
    tasks = [asyncio.create_task(half) for half in halves]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
    try:
        done.pop().result()
    except TimeoutError:  # returning unfinished makes the server close the connection
        log.warning("Dropped a client of %s, which had stopped reading.", scope["path"])


async def _until_disconnect(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
