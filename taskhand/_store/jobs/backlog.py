"""The limit on jobs that wait for a worker, as one process keeps it."""

import contextlib
import time

from taskhand._store.db.database import Store
from taskhand._store.jobs import reading
from taskhand.errors import OverloadedError, UnavailableError

_FRESH_SECONDS = 1.0


class Backlog:
    def __init__(self, store: Store, limit: int) -> None:
        self._store, self._limit = store, limit
        self._jobs = 0
        self._read_at = float("-inf")

    async def require_room(self) -> None:
        """For one more job, in the backlog as it was counted a moment ago. That job is then counted in."""
        if time.monotonic() - self._read_at > _FRESH_SECONDS:
            self._read_at = time.monotonic()
            with contextlib.suppress(UnavailableError):  # the write will say so
                self._jobs = await self._store.read(reading.backlog, self._limit)
        self._jobs += 1
        if self._jobs > self._limit:
            raise OverloadedError(
                f"{self._limit:,} jobs are waiting for a worker (TASKHAND_MAX_BACKLOG). Add workers."
            )
