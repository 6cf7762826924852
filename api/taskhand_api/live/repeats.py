"""The idempotency keys that this process has lately seen.

A repeat that reaches the unique index makes its whole group commit run again, in halves. Clients repeat most
when the API is slow, which would make it slower still.
"""

import asyncio
from collections import OrderedDict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

MAX_KEYS = 10_000


class Repeats:
    def __init__(self) -> None:
        self._locks: OrderedDict[str, asyncio.Lock] = OrderedDict()

    @asynccontextmanager
    async def in_turn(self, key: str) -> AsyncIterator[bool]:
        """Waits for earlier requests with this key, and says whether there were any."""
        is_repeat = key in self._locks
        lock = self._locks.setdefault(key, asyncio.Lock())
        if len(self._locks) > MAX_KEYS:
            self._locks.popitem(last=False)
        async with lock:
            yield is_repeat
