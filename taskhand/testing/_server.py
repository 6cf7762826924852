"""The scripted server: real HTTP on a free loopback port, in a thread of its own."""

import asyncio
import inspect
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, Self, TypeAlias

from aiohttp import web

from taskhand._core.jsonio import loads
from taskhand.testing._rendering import render
from taskhand.testing._replies import Reply, http_error, say
from taskhand.testing._request import Api, Request, check

Script: TypeAlias = Sequence[Any] | Callable[[Request], Any]
"""Replies in order, or a sync or async function that gives one. Any value but a `Reply` is said."""

_WIRES: dict[str, Api] = {
    "/v1/chat/completions": "chat",
    "/v1/responses": "responses",
    "/v1/messages": "anthropic",
}
_BACKLOG = 4096


class ScriptedModel:
    """A server with OpenAI's and Anthropic's APIs that answers from a script.

    Leaving its `with` block calls `verify`. A script that is a plain function runs on the server's event
    loop, so it must not block. With `record=False`, `requests` stays empty and memory stays flat.
    """

    def __init__(self, script: Script = (), *, port: int = 0, record: bool = True) -> None:
        self.script = script
        self.port = port
        self.requests: list[Request] = []
        self.calls = 0
        self.in_flight = 0
        self.peak_in_flight = 0
        self.hang_ups = 0
        """How many clients left before the end of their reply."""
        self._record = record
        self._problems: list[str] = []

    @property
    def script(self) -> Script:
        """May be replaced while the server runs."""
        return self._script

    @script.setter
    def script(self, script: Script) -> None:
        self._script: Callable[[Request], Any] | deque[Any] = script if callable(script) else deque(script)

    @property
    def base_url(self) -> str:
        """For an OpenAI client, or a model's `base_url`."""
        return f"http://127.0.0.1:{self.port}/v1"

    @property
    def env(self) -> dict[str, str]:
        """The environment variables that point taskhand at this server."""
        return {
            "OPENAI_BASE_URL": self.base_url,
            "OPENAI_API_KEY": "scripted-key",
            "ANTHROPIC_BASE_URL": self.base_url.removesuffix("/v1"),
            "TASKHAND_MODEL": "scripted",
        }

    def start(self) -> Self:
        """Listen, in a thread. Entering its `with` block calls this."""
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="scripted-model", daemon=True)
        self._thread.start()
        try:
            asyncio.run_coroutine_threadsafe(self._listen(), self._loop).result()
        except OSError:
            self.stop()
            raise
        return self

    def stop(self) -> None:
        """Drop every connection. `start` then listens on the same port again."""
        if not self._loop.is_closed():
            asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()

    def reset(self, script: Script = ()) -> None:
        """Take a new script and forget the calls so far, for a server that several tests share."""
        self.script = script
        self.requests, self._problems = [], []
        self.calls = self.hang_ups = 0
        self.peak_in_flight = self.in_flight

    def verify(self) -> None:
        """Raise `AssertionError` for unused replies, and calls that were invalid, surplus or raised."""
        problems, self._problems = self._problems, []
        if not callable(self._script) and self._script:
            problems.append(f"Missing calls: nobody asked for {len(self._script)} of the script's replies.")
        if problems:
            raise AssertionError("\n".join(dict.fromkeys(problems)))

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        self.stop()
        if error_type is None:
            self.verify()

    async def _listen(self) -> None:
        server = web.Server(self._handle, handler_cancellation=True, access_log=None)
        self._runner = web.ServerRunner(server, shutdown_timeout=0.01)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", self.port, backlog=_BACKLOG).start()
        self.port = self._runner.addresses[0][1]

    async def _handle(self, http: web.BaseRequest) -> web.StreamResponse:
        if http.method != "POST" or http.path not in _WIRES:
            return _whole(http_error(404, f"The scripted model serves POST {', '.join(_WIRES)}."))
        data = await http.content.read()
        self.calls += 1
        try:
            peer = http.get_extra_info("peername", ("", 0))
            request = Request(_WIRES[http.path], loads(data), http.headers, client_port=peer[1])
            if self._record:
                self.requests.append(request)
            check(request)
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            return _whole(self._problem(f"Invalid request: {error!r}"))
        self.in_flight += 1
        self.peak_in_flight = max(self.peak_in_flight, self.in_flight)
        try:
            reply = await self._next_reply(request)
            return await _send(http, reply, render(reply, request, len(data)))
        except (asyncio.CancelledError, ConnectionError):
            request.hung_up_at = time.time()
            self.hang_ups += 1
            raise asyncio.CancelledError from None  # the one ending that aiohttp does not log
        finally:
            self.in_flight -= 1

    async def _next_reply(self, request: Request) -> Reply:
        script = self._script
        if not callable(script) and not script:
            return self._problem(
                f"Surplus call: the script has no reply left for {request.user_text[:200]!r}."
            )
        reply = script if callable(script) else script.popleft()
        try:
            if callable(reply):
                reply = reply(request)
            if inspect.isawaitable(reply):
                reply = await reply
            return reply if isinstance(reply, Reply) else say(reply)
        except Exception as error:
            return self._problem(f"The script raised {error!r}.")

    def _problem(self, message: str) -> Reply:
        # A 400, since a client would retry a 500 and the test would hang rather than fail.
        self._problems.append(message)
        return http_error(400, message)


def _whole(reply: Reply, body: bytes | None = None) -> web.Response:
    headers = {"Content-Type": "application/json", **reply.headers}
    return web.Response(body=reply._body if body is None else body, status=reply._status, headers=headers)


async def _send(http: web.BaseRequest, reply: Reply, rendered: bytes | list[bytes]) -> web.StreamResponse:
    if reply._delay_seconds:
        await asyncio.sleep(reply._delay_seconds)
    if isinstance(rendered, list):
        return await _stream(http, reply, rendered)
    if reply._gate:
        await reply._gate._enter()
    if reply._cut_after is None:
        return _whole(reply, rendered)
    response = web.StreamResponse(headers={"Content-Length": str(len(rendered))})
    await response.prepare(http)
    await response.write(rendered[: len(rendered) // 2])
    http.protocol.force_close()
    return response


async def _stream(http: web.BaseRequest, reply: Reply, chunks: list[bytes]) -> web.StreamResponse:
    headers = {"Content-Type": "text/event-stream", **reply.headers}
    if not reply._gate and reply._cut_after is None and not reply._chunk_delay_seconds:
        return web.Response(body=b"".join(chunks), headers=headers)
    response = web.StreamResponse(headers=headers)
    await response.prepare(http)
    last = len(chunks) - 1  # a hold or a cut past the end still comes before the reply is complete
    for index, chunk in enumerate(chunks):
        if reply._gate and index == min(reply._hold_after, last):
            await reply._gate._enter()
        if reply._cut_after is not None and index == min(reply._cut_after, last):
            http.protocol.force_close()
            break
        if reply._chunk_delay_seconds:
            await asyncio.sleep(reply._chunk_delay_seconds)
        await response.write(chunk)
    return response
