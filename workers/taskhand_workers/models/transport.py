"""The OpenAI SDK, set up for thousands of calls at once and the least CPU for each.

Most of what the SDK spends on a call goes into working out the same URL and headers again, and into
httpx's layers for cookies, redirects and authentication. The two subclasses here leave that out.
"""

from base64 import b64encode
from collections.abc import AsyncIterator
from typing import Any

import aiohttp
import httpx2
from openai import AsyncOpenAI, DefaultAioHttpClient
from openai._models import FinalRequestOptions

from taskhand_workers.models.endpoints import is_openai
from taskhand_workers.models.exchange import Endpoint

CONNECT_TIMEOUT_SECONDS = 10
KEEP_ALIVE_SECONDS = 30
MAX_STALE_CONNECTIONS = 3
MAX_ERROR_BYTES = 64 * 1024

_PLAIN_HEADERS = ("accept", "authorization", "content-type", "user-agent")


class Transport:
    def __init__(self) -> None:
        limits = httpx2.Limits(max_connections=0, keepalive_expiry=KEEP_ALIVE_SECONDS)  # 0: no limit
        self._http = _DirectClient(limits=limits)
        self._routes: dict[tuple[object, ...], _Route] = {}

    async def post(self, endpoint: Endpoint, body: bytes) -> httpx2.Response:
        """The response with its body unread. Raises the SDK's errors."""
        spec, headers = endpoint.spec, endpoint.extra_headers
        key = (
            endpoint.base_url,
            endpoint.api_key,
            spec.base_url,
            spec.api,
            spec.timeout_seconds,
            *headers.items(),
        )
        if key not in self._routes:
            self._routes[key] = _Route(endpoint, self._http)
        return await self._routes[key].send(body)

    async def close(self) -> None:
        await self._http.aclose()


def body_of(response: httpx2.Response) -> AsyncIterator[bytes]:
    if "content-encoding" in response.headers:
        return response.aiter_bytes()
    assert isinstance(response.stream, httpx2.AsyncByteStream)
    return aiter(response.stream)


class _Route(AsyncOpenAI):
    """A client for one URL and one set of headers, which it builds once."""

    def __init__(self, endpoint: Endpoint, http: httpx2.AsyncClient) -> None:
        url = httpx2.URL(endpoint.base_url)
        login = b64encode(f"{url.username}:{url.password}".encode()).decode()
        headers = httpx2.Headers(
            {"authorization": f"Basic {login}" if url.userinfo else f"Bearer {endpoint.api_key}"}
        )
        headers.update(endpoint.extra_headers)
        super().__init__(
            base_url=url.copy_with(userinfo=b"", query=None),
            api_key=endpoint.api_key,
            default_query=dict(url.params),
            default_headers=dict(headers),
            timeout=httpx2.Timeout(None, read=endpoint.spec.timeout_seconds, connect=CONNECT_TIMEOUT_SECONDS),
            max_retries=0,
            http_client=http,
        )
        path = "/chat/completions" if endpoint.spec.api == "chat" else "/responses"
        self._options = FinalRequestOptions.construct(method="post", url=path, content=b"")
        self._template = super()._build_request(self._options)
        # The SDK adds headers from OPENAI_* variables, which are not meant for a model's own server.
        ambient = endpoint.spec.base_url is None or is_openai(endpoint)
        for name in list(self._template.headers):
            wanted = (
                name in headers or name in _PLAIN_HEADERS or (ambient and not name.startswith("x-stainless"))
            )
            if not wanted or name == "content-length":
                del self._template.headers[name]

    async def send(self, body: bytes) -> httpx2.Response:
        options = self._options.model_copy(update={"content": body})
        response = await self.request(httpx2.Response, options, stream=True)
        assert isinstance(response, httpx2.Response)
        if response.headers.get("server") == "llama.cpp":  # it offers to keep connections, then drops them
            self._template.headers["connection"] = "close"
        return response

    def _build_request(self, options: FinalRequestOptions, *, retries_taken: int = 0) -> httpx2.Request:
        assert isinstance(options.content, bytes)
        template, body = self._template, httpx2.ByteStream(options.content)
        request = httpx2.Request(
            "POST", template.url, headers=template.headers, stream=body, extensions=template.extensions
        )
        request.read()
        return request


class _DirectClient(DefaultAioHttpClient):
    """Hands a request straight to the SDK's aiohttp transport, or to the one for the environment's proxy."""

    async def send(self, request: httpx2.Request, **_: Any) -> httpx2.Response:
        response = await self._deliver(request)
        if response.is_success:
            return response
        # The SDK would read an error's body without limit.
        body = b""
        try:
            async for chunk in body_of(response):
                body += chunk
                if len(body) >= MAX_ERROR_BYTES:
                    break
        finally:
            await response.aclose()
        headers = [
            (name, value) for name, value in response.headers.raw if name.lower() != b"content-encoding"
        ]
        return httpx2.Response(response.status_code, headers=headers, content=body, request=request)

    async def _deliver(self, request: httpx2.Request) -> httpx2.Response:
        transport = self._transport_for_url(request.url)
        for _ in range(MAX_STALE_CONNECTIONS):
            try:
                return await transport.handle_async_request(request)
            except httpx2.TransportError as error:
                # A server may close a kept connection just as we take it.
                # The write then fails or is reset, so the request was not read and cannot be paid twice.
                if type(error.__cause__) not in (aiohttp.ClientOSError, aiohttp.ClientConnectionResetError):
                    raise
        return await transport.handle_async_request(request)
