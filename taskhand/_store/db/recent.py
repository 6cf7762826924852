"""What a process remembers of the database for a moment."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import Generic, TypeVar

T = TypeVar("T")

FRESH_SECONDS = 1.0


class Recent(Generic[T]):
    """Shares one reading among all who ask within a second, unless it is invalidated."""

    _value: T

    def __init__(self, read: Callable[[], Awaitable[T]]) -> None:
        self._read = read
        self._read_at = self._changed_at = float("-inf")
        self._reading = asyncio.Lock()

    def invalidate(self) -> None:
        self._changed_at = time.monotonic()

    async def get(self) -> T:
        since = max(self._changed_at, time.monotonic() - FRESH_SECONDS)
        if self._read_at < since:
            async with self._reading:
                if self._read_at < since:
                    began = time.monotonic()
                    self._value = await self._read()
                    self._read_at = began
        return self._value
