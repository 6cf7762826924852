"""The OpenAI SDK, set up for thousands of calls at once and the least CPU for each."""

import httpx2
from openai import AsyncOpenAI, DefaultAioHttpClient

from taskhand_workers.models.exchange import Endpoint

CONNECT_TIMEOUT_SECONDS = 10
KEEP_ALIVE_SECONDS = 30


class Transport:
    def __init__(self) -> None:
        limits = httpx2.Limits(max_connections=0, keepalive_expiry=KEEP_ALIVE_SECONDS)  # 0: no limit
        self._http = DefaultAioHttpClient(limits=limits, follow_redirects=False)
        self._clients: dict[tuple[object, ...], AsyncOpenAI] = {}

    async def post(self, endpoint: Endpoint, body: bytes) -> httpx2.Response:
        spec = endpoint.spec
        key = (endpoint.base_url, endpoint.api_key, spec.timeout_seconds, *endpoint.extra_headers.items())
        if key not in self._clients:
            self._clients[key] = AsyncOpenAI(
                base_url=endpoint.base_url,
                api_key=endpoint.api_key,
                default_headers=endpoint.extra_headers,
                timeout=httpx2.Timeout(None, read=spec.timeout_seconds, connect=CONNECT_TIMEOUT_SECONDS),
                max_retries=0,
                http_client=self._http,
            )
        path = "/chat/completions" if spec.api == "chat" else "/responses"
        return await self._clients[key].post(path, content=body, cast_to=httpx2.Response, stream=True)

    async def close(self) -> None:
        await self._http.aclose()
