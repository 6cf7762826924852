"""The only code that differs between the two clients: how to send, read and sleep."""

import asyncio
import time
from collections.abc import AsyncGenerator, AsyncIterator
from functools import partial
from pathlib import Path
from typing import Any

import httpx2

UPLOAD_CHUNK_BYTES = 256 * 1024
MAX_EVENT_BYTES = 64 * 1024 * 1024


class AsyncWire:
    def __init__(self, **options: Any) -> None:
        self._http = httpx2.AsyncClient(**options)

    async def send(
        self, method: str, path: str, body: bytes | Path | None, **options: Any
    ) -> httpx2.Response:
        """Returns once the headers have arrived."""
        content = self._upload(body) if isinstance(body, Path) else body
        request = self._http.build_request(method, path, content=content, **options)
        return await self._http.send(request, stream=True)

    async def _upload(self, path: Path) -> AsyncGenerator[bytes]:
        with path.open("rb") as file:
            while chunk := await asyncio.to_thread(file.read, UPLOAD_CHUNK_BYTES):
                yield chunk

    async def read(self, response: httpx2.Response) -> None:
        await response.aread()

    def chunks(self, response: httpx2.Response) -> AsyncIterator[bytes]:
        return response.aiter_bytes()

    def frames(self, response: httpx2.Response) -> AsyncIterator[httpx2.ServerSentEvent]:
        return aiter(httpx2.EventSource(response, MAX_EVENT_BYTES))

    async def release(self, response: httpx2.Response) -> None:
        await response.aclose()

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def close(self) -> None:
        await self._http.aclose()


class BlockingWire:
    """Its coroutines block and never suspend, so whatever awaits only these needs no event loop."""

    def __init__(self, **options: Any) -> None:
        self._http = httpx2.Client(**options)

    async def send(
        self, method: str, path: str, body: bytes | Path | None, **options: Any
    ) -> httpx2.Response:
        build = partial(self._http.build_request, method, path, **options)
        if not isinstance(body, Path):
            return self._http.send(build(content=body), stream=True)
        with body.open("rb") as file:
            chunks = iter(partial(file.read, UPLOAD_CHUNK_BYTES), b"")
            return self._http.send(build(content=chunks), stream=True)

    async def read(self, response: httpx2.Response) -> None:
        response.read()

    async def chunks(self, response: httpx2.Response) -> AsyncIterator[bytes]:
        for chunk in response.iter_bytes():
            yield chunk

    async def frames(self, response: httpx2.Response) -> AsyncIterator[httpx2.ServerSentEvent]:
        for frame in httpx2.EventSource(response, MAX_EVENT_BYTES):
            yield frame

    async def release(self, response: httpx2.Response) -> None:
        response.close()

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    async def close(self) -> None:
        self._http.close()


Wire = AsyncWire | BlockingWire
