"""A response's body into a partial reply, as a stream or whole, whichever the server chose to send."""

import asyncio
import codecs
import json
from collections.abc import AsyncIterator, Callable
from typing import Any

import aiohttp
import httpx2

from taskhand._core.jsonio import JsonObject, loads
from taskhand_workers.models import failures
from taskhand_workers.models.endpoints import url_setting
from taskhand_workers.models.exchange import Endpoint, ModelError
from taskhand_workers.models.wires.partial import PartialReply
from taskhand_workers.models.wires.wire import Wire

MAX_RESPONSE_BYTES = 64 * 2**20
"""On the wire, where a stream spends about 250 bytes on each token."""
MAX_ERROR_BYTES = 64 * 1024

_DRAIN_SECONDS = 1
_SHAPE_ERRORS = (ValueError, LookupError, TypeError, AttributeError)
_Utf8Decoder = codecs.getincrementaldecoder("utf-8")
_EVENTS = httpx2.Headers({"content-type": "text/event-stream"})
_ANY_REQUEST = httpx2.Request("POST", "/")  # `EventSource` wants one for its errors


async def refusal(endpoint: Endpoint, wire: Wire, response: aiohttp.ClientResponse) -> ModelError:
    """What a response with an error status says."""
    body = b""
    while len(body) < MAX_ERROR_BYTES and (chunk := await response.content.read(MAX_ERROR_BYTES)):
        body += chunk
    text = body.decode(errors="replace").strip()
    try:
        said = _decode(text)
    except ValueError:
        said = text
    return failures.refused(endpoint, response.status, said, response.headers, wire.hints)


class _TextResponse(httpx2.Response):
    """Text for `EventSource`, past httpx2's layers of decoding: they add a fifth to the CPU of each token."""

    def __init__(self, text: AsyncIterator[str]) -> None:
        content = (piece.encode() async for piece in text)
        super().__init__(200, headers=_EVENTS, content=content, request=_ANY_REQUEST)
        self._arriving = text

    def aiter_text(self, chunk_size: int | None = None) -> AsyncIterator[str]:
        return self._arriving


class Reading:
    def __init__(self, wire: Wire, response: aiohttp.ClientResponse, partial: PartialReply) -> None:
        self._wire, self._response, self._partial = wire, response, partial
        self._reader = wire.reader(partial, response.headers)

    async def run(self) -> None:
        if "text/event-stream" in self._response.headers.get("content-type", ""):
            return await self._stream(_TextResponse(self._text()))
        body = "".join([piece async for piece in self._text()])
        if body.lstrip().startswith(("data:", "event:")):  # a stream under another label
            return await self._stream(httpx2.Response(200, headers=_EVENTS, text=body, request=_ANY_REQUEST))
        return self._take(body, self._reader.read_whole)

    async def _text(self) -> AsyncIterator[str]:
        received, decoder = 0, _Utf8Decoder("replace")
        while chunk := await self._response.content.readany():
            received += len(chunk)
            if received > MAX_RESPONSE_BYTES:
                raise self._partial.too_large(f"{MAX_RESPONSE_BYTES:,} bytes")
            yield decoder.decode(chunk)
        yield "\n\n"  # some servers leave their last event open

    async def _stream(self, response: httpx2.Response) -> None:
        events = aiter(httpx2.EventSource(response, None))
        async for event in events:
            data = event.data.strip()
            if data == "[DONE]":
                break
            if data:
                self._take(data, self._reader.read_event)
            if self._partial.finish_reason and not self._wire.ends_with_done:
                break
        # Only a body read to its end leaves the connection fit for the next call.
        async with asyncio.timeout(_DRAIN_SECONDS):
            async for _ in events:
                pass

    def _take(self, text: str, read: Callable[[JsonObject], None]) -> None:
        endpoint = self._partial.endpoint
        try:
            document = _decode(text)
            if isinstance(document, list):
                document = document[0]
            if error := self._reader.error_in(document):
                raise failures.refused(endpoint, 200, error, self._response.headers, self._wire.hints)
            read(document)
        except _SHAPE_ERRORS:
            said = failures.quote(endpoint, text)
            what = f"sent something other than a reply: {said} Check {url_setting(endpoint)}."
            raise failures.unavailable(endpoint, what) from None


def _decode(text: str) -> Any:
    """Raises `ValueError`. The slow parser takes what the fast one refuses, such as a lone surrogate."""
    try:
        return loads(text)
    except ValueError:
        try:
            return json.loads(text.removeprefix("\ufeff"), strict=False)
        except RecursionError:
            raise ValueError("the JSON is nested too deeply") from None
