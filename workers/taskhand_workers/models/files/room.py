"""A bound on the bytes of files that a worker's model calls hold at once."""

import asyncio

MAX_BYTES = 128 * 1024 * 1024
"""Encoded and copied into a request, they take several times this."""


class Room:
    """First come, first served, so that a large call is not passed for ever."""

    def __init__(self) -> None:
        self._free = MAX_BYTES
        self._line, self._freed = asyncio.Lock(), asyncio.Event()

    async def take(self, size: int) -> None:
        async with self._line:
            while size > self._free:
                self._freed.clear()
                await self._freed.wait()
            self._free -= size

    def give_back(self, size: int) -> None:
        self._free += size
        self._freed.set()
