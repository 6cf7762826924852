"""The limit on each tenant's jobs that wait for a worker, as one process keeps it."""

import contextlib
import time
from collections import Counter

from taskhand._store.db.database import Store
from taskhand._store.jobs import reading
from taskhand.errors import OverloadedError, UnavailableError

_FRESH_SECONDS = 1.0


class Backlog:
    def __init__(self, store: Store, limit: int) -> None:
        self._store, self._limit = store, limit
        self._jobs: Counter[str] = Counter()
        self._read_at = float("-inf")

    async def require_room(self, tenant: str) -> None:
        """For one more job, in the backlog as it was counted a moment ago. That job is then counted in."""
        if time.monotonic() - self._read_at > _FRESH_SECONDS:
            self._read_at = time.monotonic()
            with contextlib.suppress(UnavailableError):  # the write will say so
                self._jobs = Counter(await self._store.read(reading.backlogs))
        self._jobs[tenant] += 1
        if self._jobs[tenant] > self._limit:
            raise OverloadedError(
                f"{self._limit:,} of your jobs are waiting for a worker (TASKHAND_MAX_BACKLOG). Try again "
                "later, or add workers."
            )
