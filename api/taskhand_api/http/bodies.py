"""Request bodies: bounded in size, depth and silence, and read as JSON whatever type they claim."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Coroutine
from contextlib import aclosing
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.routing import APIRoute
from starlette.requests import ClientDisconnect

from taskhand._core import jsonio
from taskhand.errors import BadRequestError, TooLargeError
from taskhand_api.access import auth
from taskhand_api.http import problems

MAX_BODY_BYTES = 8 * 1024 * 1024
SILENCE_SECONDS = 60

_TOO_LARGE = f"The body is over {MAX_BODY_BYTES:,} bytes. Use input_file, or a batch."


def parse_json(body: bytes | str) -> Any:
    try:
        return jsonio.parse(body)
    except ValueError as error:
        raise BadRequestError(f"The body is not valid JSON: {error}.", code="invalid_json") from error


async def pieces(request: Request, limit: int, too_large: str) -> AsyncGenerator[bytes]:
    """The body as it arrives, up to `limit` bytes."""
    if int(request.headers.get("content-length", 0)) > limit:
        raise TooLargeError(too_large)
    size = 0
    async with aclosing(request.stream()) as stream:
        while piece := await _next_piece(stream):
            size += len(piece)
            if size > limit:
                raise TooLargeError(too_large)
            yield piece


async def _next_piece(stream: AsyncGenerator[bytes]) -> bytes:
    try:
        async with asyncio.timeout(SILENCE_SECONDS):
            return await anext(stream)
    except (ClientDisconnect, TimeoutError):
        raise BadRequestError("The body stopped before it was complete.") from None


class JsonRoute(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()
        if self.body_field is None:
            return handle

        async def read_then_handle(request: Request) -> Response:
            await auth.identify(request)  # first, so that a stranger's body is never read
            body = b"".join([piece async for piece in pieces(request, MAX_BODY_BYTES, _TOO_LARGE)])
            # `curl -d` claims to send a form.
            headers = [pair for pair in request.scope["headers"] if pair[0] != b"content-type"]
            request.scope["headers"] = [*headers, (b"content-type", b"application/json")]
            parsed = Request(request.scope, request.receive)
            parsed._body, parsed._json = body, parse_json(body) if body else None
            return await handle(parsed)

        return read_then_handle


def router(prefix: str, tag: str) -> APIRouter:
    return APIRouter(prefix=prefix, tags=[tag], route_class=JsonRoute, responses=problems.DOCUMENTED)
