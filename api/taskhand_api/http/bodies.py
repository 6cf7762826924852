"""Request bodies: bounded in size, depth and silence, and read as JSON whatever type they claim."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any

from fastapi import Request
from starlette.requests import ClientDisconnect

from taskhand._core import jsonio
from taskhand.errors import BadRequestError, TooLargeError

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


async def read_json(request: Request) -> Request:
    """Read here, since FastAPI would turn any error of ours into one vague 400."""
    body = b"".join([piece async for piece in pieces(request, MAX_BODY_BYTES, _TOO_LARGE)])
    # `curl -d` claims to send a form. With no type, FastAPI takes a body as JSON.
    request.scope["headers"] = [pair for pair in request.scope["headers"] if pair[0] != b"content-type"]
    return _ReadRequest(request, body)


class _ReadRequest(Request):
    def __init__(self, request: Request, body: bytes) -> None:
        super().__init__(request.scope, request.receive)
        self._bytes, self._parsed = body, parse_json(body) if body else None

    async def body(self) -> bytes:
        return self._bytes

    async def json(self) -> Any:
        return self._parsed
