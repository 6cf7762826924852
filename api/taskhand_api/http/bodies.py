"""Request bodies: bounded in size, depth and silence, and read as JSON whatever type they claim."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, asynccontextmanager
from typing import Any, NamedTuple

from fastapi import Request
from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import ClientDisconnect

from taskhand._core import jsonio
from taskhand._core.jsonio import JsonObject
from taskhand.errors import BadRequestError, TooLargeError

MAX_BODY_BYTES = 8 * 1024 * 1024
SILENCE_SECONDS = 60

# What `sent_file` takes, for the OpenAPI schema.
BINARY_SCHEMA = {"type": "string", "format": "binary"}
_FORM_SCHEMA = {"type": "object", "properties": {"file": BINARY_SCHEMA}, "required": ["file"]}
AS_BYTES: JsonObject = {"application/octet-stream": {"schema": BINARY_SCHEMA}}
AS_FORM: JsonObject = {"multipart/form-data": {"schema": _FORM_SCHEMA}}

_FORM_BYTES = 2**16
_PIECE_BYTES = 2**20
_TOO_LARGE = (
    f"The body is over {MAX_BODY_BYTES:,} bytes. Upload a large file with POST /v1/files and give its id "
    'in "files", as --file does; send many inputs as a batch.'
)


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


class SentFile(NamedTuple):
    name: str | None
    media_type: str | None
    pieces: AsyncIterator[bytes]


@asynccontextmanager
async def sent_file(request: Request, limit: int, too_large: str) -> AsyncIterator[SentFile]:
    """The body, or the `file` of a form, which waits on disk."""
    media_type = request.headers.get("content-type", "")
    if not media_type.lower().startswith("multipart/form-data"):
        yield SentFile(None, media_type, pieces(request, limit, too_large))
        return
    body = pieces(request, limit + _FORM_BYTES, too_large)
    usage = 'A form holds one file, named "file"; options go in the query string.'
    try:
        form = await MultiPartParser(request.headers, body, max_files=1, max_fields=0).parse()
    except (MultiPartException, ValueError) as error:
        raise BadRequestError(f"{usage} This one was refused: {error}") from None
    try:
        if not isinstance(file := form.get("file"), UploadFile):
            raise BadRequestError(usage)
        yield SentFile(file.filename, file.content_type, _pieces_of(file))
    finally:
        await form.close()


async def _pieces_of(file: UploadFile) -> AsyncIterator[bytes]:
    while piece := await file.read(_PIECE_BYTES):
        yield piece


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
