"""HTTP to model servers, for thousands of calls at once. The OpenAI SDK would double the CPU of a short one.

A request is sent once. Even after a reset the server may have read it, so only a recorded try may repeat it.
"""

from base64 import b64encode
from dataclasses import dataclass
from functools import cached_property

import aiohttp
import httpx2
from yarl import URL

from taskhand._core import outbound
from taskhand_workers.models.exchange import Endpoint
from taskhand_workers.models.wires.wire import Wire

CONNECT_TIMEOUT_SECONDS = 10
KEEP_ALIVE_SECONDS = 30

_HEADERS = {"accept": "application/json", "content-type": "application/json", "user-agent": "taskhand"}


@dataclass(slots=True)
class _Route:
    """What the requests to one URL with one set of headers share, worked out once."""

    url: URL
    headers: dict[str, str]
    timeout: aiohttp.ClientTimeout
    keeps_connections: bool = True
    proxy: URL | None = None
    tunnel_headers: dict[str, str] | None = None


class Transport:
    def __init__(self) -> None:
        self._tls = httpx2.create_ssl_context()
        self._routes: dict[tuple[object, ...], _Route] = {}

    @cached_property
    def _session(self) -> aiohttp.ClientSession:
        connector = aiohttp.TCPConnector(limit=0, keepalive_timeout=KEEP_ALIVE_SECONDS, ssl=self._tls)
        return aiohttp.ClientSession(connector=connector, cookie_jar=aiohttp.DummyCookieJar())

    @cached_property
    def _unpooled(self) -> aiohttp.ClientSession:
        connector = aiohttp.TCPConnector(limit=0, force_close=True, ssl=self._tls)
        return aiohttp.ClientSession(connector=connector, cookie_jar=aiohttp.DummyCookieJar())

    async def post(self, endpoint: Endpoint, wire: Wire, body: bytes) -> aiohttp.ClientResponse:
        """The response, whatever its status, with its body unread."""
        spec, headers = endpoint.spec, endpoint.extra_headers
        key = (wire, endpoint.api_key, spec.base_url, spec.timeout_seconds, *headers.items())
        route = self._routes.get(key) or self._routes.setdefault(key, _route(endpoint, wire))
        session = self._session if route.keeps_connections else self._unpooled
        response = await session.post(
            route.url,
            data=body,
            headers=route.headers,
            timeout=route.timeout,
            proxy=route.proxy,
            proxy_headers=route.tunnel_headers,
            allow_redirects=False,
        )
        if response.headers.get("server") == "llama.cpp":  # it offers to keep connections, then drops them
            route.keeps_connections = False
        return response

    async def close(self) -> None:
        await self._session.close()
        await self._unpooled.close()


def _route(endpoint: Endpoint, wire: Wire) -> _Route:
    url = URL(endpoint.base_url)
    given = _HEADERS | wire.headers(endpoint) | _login(url, "authorization")
    route = _Route(
        (url.with_user(None) / wire.path).with_query(url.query),
        {name.lower(): value for name, value in (*given.items(), *endpoint.extra_headers.items())},
        aiohttp.ClientTimeout(sock_connect=CONNECT_TIMEOUT_SECONDS, sock_read=endpoint.spec.timeout_seconds),
    )
    # aiohttp's `trust_env` would look this up in a thread for every request.
    if (proxy := outbound.proxy_for(url)) is not None:
        route.proxy, login = proxy.with_user(None), _login(proxy, "proxy-authorization")
        if url.scheme == "https":
            route.tunnel_headers = login
        else:
            route.headers |= login
    return route


def _login(url: URL, header: str) -> dict[str, str]:
    """A URL's login as a header: left in the URL, it would show in errors."""
    login = f"{url.user or ''}:{url.password or ''}"
    return {} if login == ":" else {header: f"Basic {b64encode(login.encode()).decode()}"}
