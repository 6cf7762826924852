"""How many pages the PDFs in a request have, stored or inline, which bounds what they can cost."""

import asyncio
import base64
from collections.abc import AsyncIterator

from taskhand_workers.models.exchange import ModelRequest
from taskhand_workers.models.files import readers
from taskhand_workers.models.files.apart import Apart

CPU_SECONDS = 10
MAX_REMEMBERED = 10_000


class PageCounts:
    def __init__(self) -> None:
        self._reader = Apart(readers.pdf_pages, CPU_SECONDS)
        self._counts: dict[int, asyncio.Task[int]] = {}
        """By the hash of the data, which is too large to keep."""

    async def of(self, request: ModelRequest) -> dict[str, int]:
        """By `file_data`; 0 for anything but a PDF that can be read."""
        found = {}
        for message in request.messages:
            for part in content if isinstance(content := message.get("content"), list) else ():
                if part["type"] == "file" and isinstance(data := part["file"].get("file_data"), str):
                    found[data] = await self._remembered(data)
        return found

    async def _remembered(self, data: str) -> int:
        count = self._counts.pop(key := hash(data), None)
        if count is None or (count.done() and count.exception()):
            count = asyncio.create_task(self._count(data))
        self._counts[key] = count
        if len(self._counts) > MAX_REMEMBERED:
            del self._counts[next(iter(self._counts))]
        return await asyncio.shield(count)

    async def _count(self, data: str) -> int:
        async def decoded() -> AsyncIterator[bytes]:
            yield await asyncio.to_thread(base64.b64decode, data.rpartition(",")[2])

        try:
            return int(await self._reader.read(decoded()))
        except ValueError:
            return 0
