"""One attempt at a model call. Retrying, falling back and recording are the caller's."""

import asyncio
from collections.abc import AsyncIterator, Callable
from typing import Any

import aiohttp
import httpx2
import openai

from taskhand._core.jsonio import JsonObject, dump_bytes
from taskhand_workers.models import failures, pricing
from taskhand_workers.models.endpoints import setting, url_setting
from taskhand_workers.models.events import EventParser, decode
from taskhand_workers.models.exchange import Endpoint, ModelError, ModelRequest, Reply
from taskhand_workers.models.transport import Transport, body_of
from taskhand_workers.models.wires import asking, chat, responses
from taskhand_workers.models.wires.draft import Draft

MAX_RESPONSE_BYTES = 64 * 2**20
"""On the wire, where a stream spends about 250 bytes on each token."""

_DRAIN_SECONDS = 1
_NETWORK_ERRORS = (openai.APIConnectionError, httpx2.HTTPError, aiohttp.ClientError, OSError)
_SHAPE_ERRORS = (ValueError, LookupError, TypeError, AttributeError)


class ModelClient:
    """Holds the connections to every model server. Use it on one event loop."""

    def __init__(self) -> None:
        self._transport = Transport()
        # What replies have shown about a server and model, by `Ask.origin`.
        self._refuses_max_tokens: set[str] = set()
        self._thinks_untagged: dict[str, bool] = {}
        self._is_llama_cpp: set[str] = set()

    async def call(self, endpoint: Endpoint, request: ModelRequest, on_text: Callable[[str], None]) -> Reply:
        """Ask once. Raises `ModelError`; cancelling closes the connection.

        The pieces given to `on_text` add up to the reply's content, with two exceptions that show only at
        the end: reasoning with no opening tag, the first time that a model sends it, and nulls dropped from
        the answer to a strict schema.
        """
        await pricing.load_prices(endpoint)
        ask = asking.prepare(endpoint, request)
        if endpoint.spec.api == "chat":
            body = chat.build(
                endpoint, request, ask, refuses_max_tokens=ask.origin in self._refuses_max_tokens
            )
        else:
            body = responses.build(endpoint, ask)
            if ask.format and ask.origin in self._is_llama_cpp:  # it obeys only the other wire's format
                body.setdefault("response_format", chat.response_format(ask.format))
        draft = Draft(
            endpoint, request, ask, on_text, starts_thinking=self._thinks_untagged.get(ask.origin, False)
        )
        try:
            await self._exchange(endpoint, ask.origin, body, draft)
            reply = draft.finish()
        except ModelError as error:
            if draft.began or draft.counts:
                error.usage = draft.usage()
            elif (
                "max_tokens" in body
                and error.code == "model_bad_request"
                and "max_completion_tokens" in error.message
            ):
                self._refuses_max_tokens.add(ask.origin)  # a reasoning model behind a proxy
                return await self.call(endpoint, request, on_text)
            raise
        if draft.thinks_untagged is not None:
            self._thinks_untagged[ask.origin] = draft.thinks_untagged
        return reply

    async def close(self) -> None:
        await self._transport.close()

    async def _exchange(self, endpoint: Endpoint, origin: str, body: JsonObject, draft: Draft) -> None:
        # Causes are dropped throughout: a logged traceback would show the server's words unscrubbed.
        try:
            response = await self._transport.post(endpoint, dump_bytes(body))
        except openai.APIStatusError as error:
            raise failures.refused(endpoint, error.status_code, error.body, error.response.headers) from None
        except _NETWORK_ERRORS as error:
            raise _unreachable(endpoint, error) from None
        try:
            await _Reading(response, draft).run()
        except _NETWORK_ERRORS as error:
            if draft.finish_reason is None:  # otherwise only the usage is lost, and the reply is paid for
                draft.began = True
                raise _unreachable(endpoint, error) from None
        finally:
            await response.aclose()
        if endpoint.spec.api == "responses" and response.headers.get("server") == "llama.cpp":
            self._is_llama_cpp.add(origin)
            if draft.used_its_cap():
                draft.finish_reason = "length"  # it calls a response that was cut off "completed"


class _Reading:
    """A response's body, read into a draft as a stream or whole, whichever the server chose to send."""

    def __init__(self, response: httpx2.Response, draft: Draft) -> None:
        self._response, self._draft, self._endpoint = response, draft, draft.endpoint
        self._reader = chat.Reader(draft) if draft.endpoint.spec.api == "chat" else responses.Reader(draft)
        self._events = EventParser()
        self._received = 0

    async def run(self) -> None:
        chunks = body_of(self._response)
        if "text/event-stream" in self._response.headers.get("content-type", ""):
            return await self._stream(chunks)
        body = b"".join([self._counted(chunk) async for chunk in chunks])
        if body.lstrip().startswith((b"data:", b"event:")):
            return self._feed(body + b"\n")
        try:
            self._take(decode(body), self._reader.read_whole)
        except _SHAPE_ERRORS:
            raise self._unreadable(body) from None
        return None

    async def _stream(self, chunks: AsyncIterator[bytes]) -> None:
        ends_with_done = isinstance(self._reader, chat.Reader)
        async for chunk in chunks:
            self._feed(self._counted(chunk))
            if self._events.done or (self._draft.finish_reason and not ends_with_done):
                # Only a body read to its end leaves the connection fit for the next call.
                async with asyncio.timeout(_DRAIN_SECONDS):
                    async for _ in chunks:
                        pass
                return
        self._feed(b"\n")

    def _feed(self, chunk: bytes) -> None:
        try:
            for event in self._events.feed(chunk):
                self._take(event, self._reader.read_event)
        except _SHAPE_ERRORS:
            raise self._unreadable(chunk) from None

    def _take(self, document: Any, read: Callable[[JsonObject], None]) -> None:
        if isinstance(document, list):
            document = document[0]
        if error := self._reader.error_in(document):
            raise failures.refused(self._endpoint, 200, error, self._response.headers)
        read(document)

    def _counted(self, chunk: bytes) -> bytes:
        self._received += len(chunk)
        if self._received > MAX_RESPONSE_BYTES:
            raise self._draft.too_large(f"{MAX_RESPONSE_BYTES:,} bytes")
        return chunk

    def _unreadable(self, data: bytes) -> ModelError:
        said = failures.quote(self._endpoint, data.decode(errors="replace"))
        what = f"sent something other than a reply: {said} Check {url_setting(self._endpoint)}."
        return failures.unavailable(self._endpoint, what)


def _unreachable(endpoint: Endpoint, error: BaseException) -> ModelError:
    while error.__cause__ and not isinstance(error, aiohttp.ClientError):
        error = error.__cause__
    if isinstance(error, aiohttp.SocketTimeoutError):
        advice = f"If it is only slow, raise {setting(endpoint, 'timeout_seconds')}."
        return failures.unavailable(endpoint, f"was silent for {endpoint.spec.timeout_seconds:g} s. {advice}")
    said = failures.quote(endpoint, str(error) or type(error).__name__)
    if isinstance(error, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError):
        return failures.unavailable(endpoint, f"cannot be reached: {said} Check {url_setting(endpoint)}.")
    return failures.unavailable(endpoint, f"broke off the connection: {said}")
