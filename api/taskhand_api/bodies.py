"""Request bodies: bounded in size and depth, and read as JSON whatever type they claim."""

from collections.abc import Callable, Coroutine
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.routing import APIRoute
from starlette.requests import ClientDisconnect

from taskhand._core import jsonio
from taskhand.errors import BadRequestError, TooLargeError
from taskhand_api import auth, problems

MAX_BODY_BYTES = 8 * 1024 * 1024


def parse_json(body: bytes | str) -> Any:
    try:
        return jsonio.parse(body)
    except ValueError as error:
        raise BadRequestError(f"The body is not valid JSON: {error}.", code="invalid_json") from error


async def read_body(request: Request) -> bytes:
    too_large = TooLargeError(f"The body is over {MAX_BODY_BYTES:,} bytes. Use input_file, or a batch.")
    if int(request.headers.get("content-length", 0)) > MAX_BODY_BYTES:
        raise too_large
    body = bytearray()
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > MAX_BODY_BYTES:
                raise too_large
    except ClientDisconnect:
        raise BadRequestError("The connection closed before the body was complete.") from None
    return bytes(body)


class JsonRoute(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()
        if self.body_field is None:
            return handle

        async def read_then_handle(request: Request) -> Response:
            await auth.identify(request)  # first, so that a stranger's body is never read
            body = await read_body(request)
            # `curl -d` claims to send a form.
            headers = [pair for pair in request.scope["headers"] if pair[0] != b"content-type"]
            request.scope["headers"] = [*headers, (b"content-type", b"application/json")]
            parsed = Request(request.scope, request.receive)
            parsed._body, parsed._json = body, parse_json(body) if body else None
            return await handle(parsed)

        return read_then_handle


def router(prefix: str, tag: str) -> APIRouter:
    return APIRouter(prefix=prefix, tags=[tag], route_class=JsonRoute, responses=problems.DOCUMENTED)
