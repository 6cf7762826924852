"""A response's body into a partial reply, as a stream or whole, whichever the server chose to send."""

import asyncio
import json
from collections.abc import AsyncIterator, Callable
from contextlib import nullcontext, suppress
from typing import Any

import aiohttp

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
_DATA = (b"data", "\ufeffdata".encode())
_SHAPE_ERRORS = (ValueError, LookupError, TypeError, AttributeError)


async def refusal(endpoint: Endpoint, wire: Wire, response: aiohttp.ClientResponse) -> ModelError:
    """What a response with an error status says."""
    body = b""
    while len(body) < MAX_ERROR_BYTES and (chunk := await response.content.read(MAX_ERROR_BYTES)):
        body += chunk
    try:
        said = _decode(body)
    except ValueError:
        said = body.decode(errors="replace").strip()
    return failures.refused(endpoint, response.status, said, response.headers, wire.hints)


class _Events:
    """The data of server-sent events. httpx2's parser would be a tenth of a worker's CPU."""

    def __init__(self) -> None:
        self._unended: list[bytes] = []
        self._data: list[bytes] = []

    def feed(self, chunk: bytes) -> list[bytes]:
        lines, end, rest = chunk.rpartition(b"\n")
        if not end:
            self._unended.append(chunk)
            return []
        events, whole, self._unended = [], b"".join([*self._unended, lines, end]), [rest]
        for line in whole.splitlines():
            name, _, value = line.partition(b":")
            if name in _DATA:
                self._data.append(value)
            elif not line:
                if data := b"\n".join(self._data).strip():
                    events.append(data)
                self._data = []
        return events


class Reading:
    def __init__(self, wire: Wire, response: aiohttp.ClientResponse, partial: PartialReply) -> None:
        self._wire, self._response, self._partial = wire, response, partial
        self._reader = wire.reader(partial, response.headers)

    async def run(self) -> None:
        body = b""
        if "text/event-stream" not in self._response.headers.get("content-type", ""):
            body = b"".join([chunk async for chunk in self._chunks()])
            if not body.lstrip().startswith((b"data:", b"event:")):  # as a stream under another label does
                return self._take(body, self._reader.read_whole)
        chunks, events = self._chunks(), _Events()
        is_over = self._take_events(events.feed(body))
        while not is_over and (chunk := await anext(chunks, None)):
            is_over = self._take_events(events.feed(chunk))
        if not is_over:
            # Some servers leave their last event open. If it was cut short, a finished reply still stands.
            with suppress(ModelError) if self._partial.finish_reason else nullcontext():
                self._take_events(events.feed(b"\n\n"))
        elif not self._response.content.at_eof():
            # Only a body read to its end leaves the connection fit for the next call.
            async with asyncio.timeout(_DRAIN_SECONDS):
                async for _ in chunks:
                    pass
        return None

    async def _chunks(self) -> AsyncIterator[bytes]:
        received = 0
        while chunk := await self._response.content.readany():
            received += len(chunk)
            if received > MAX_RESPONSE_BYTES:
                raise self._partial.too_large(f"{MAX_RESPONSE_BYTES:,} bytes")
            yield chunk

    def _take_events(self, events: list[bytes]) -> bool:
        """Whether the reply is over."""
        for data in events:
            if data == b"[DONE]":
                return True
            self._take(data, self._reader.read_event)
            if self._partial.finish_reason and not self._wire.ends_with_done:
                return True
        return False

    def _take(self, body: bytes, read: Callable[[JsonObject], None]) -> None:
        endpoint = self._partial.endpoint
        try:
            document = _decode(body)
            if isinstance(document, list):
                document = document[0]
            if error := self._reader.error_in(document):
                raise failures.refused(endpoint, 200, error, self._response.headers, self._wire.hints)
            read(document)
        except _SHAPE_ERRORS:
            said = failures.quote(endpoint, body.decode(errors="replace"))
            what = f"sent something other than a reply: {said} Check {url_setting(endpoint)}."
            raise failures.unavailable(endpoint, what) from None


def _decode(body: bytes) -> Any:
    """Raises `ValueError`. The slow parser takes what the fast one refuses, such as a lone surrogate."""
    try:
        return loads(body)
    except ValueError:
        try:
            return json.loads(body.decode("utf-8-sig", "replace"), strict=False)
        except RecursionError:
            raise ValueError("the JSON is nested too deeply") from None
