"""The door to the database for code on an event loop. No `await` ever holds a lock or a connection."""

import asyncio
import contextvars
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Concatenate, ParamSpec, TypeVar

import sqlalchemy as sa

from taskhand._core.messaging.notices import Outbox
from taskhand._core.settings import Settings
from taskhand._store.db import outages
from taskhand._store.db.blobs import Blobs
from taskhand._store.db.dialect import open_dialect
from taskhand._store.db.dialect.base import CONNECTIONS
from taskhand._store.db.tables.jobs import JobRow
from taskhand._store.db.transaction import Transaction
from taskhand._store.db.writer import Write, Writer
from taskhand.errors import UnavailableError

T = TypeVar("T")
P = ParamSpec("P")

MAX_LAG_SECONDS = 5


class Store:
    """Runs the functions of this package: those that take a `Transaction`, and those that take a connection.

    `announce` is called on the loop with the notices of each commit. Both kinds raise
    `UnavailableError` in an outage, except that a worker's writes wait for its end.
    """

    def __init__(
        self, settings: Settings, announce: Callable[[Outbox], None], *, worker_id: str | None = None
    ) -> None:
        self.dialect = open_dialect(settings)
        self.blobs = Blobs(settings)
        self._loop = asyncio.get_running_loop()
        self._writer = Writer(self.dialect, announce, worker_id)
        # Two connections are left for the writer and the lease.
        self._readers = ThreadPoolExecutor(CONNECTIONS - 2, thread_name_prefix="taskhand-reader")

    def write(
        self,
        apply: Callable[[Transaction], T],
        *,
        job_id: str | None = None,
        conversation_id: str | None = None,
        create: bool = False,
        size: int = 0,
    ) -> "asyncio.Future[T]":
        """Run `apply` under the lock of the job's conversation, or of the named one (made if `create`).

        Writes commit in the order of these calls, whether or not the result is awaited; but one whose
        `size` in bytes is large may be passed by those of other jobs.
        """
        future: asyncio.Future[T] = self._loop.create_future()
        self._writer.submit(Write(apply, conversation_id, job_id, create, size, future))
        return future

    def write_job(
        self, job_id: str, change: Callable[[Transaction, JobRow], object]
    ) -> "asyncio.Future[object]":
        """`write`, for a job that may have been deleted. Then nothing happens."""
        return self.write(lambda tx: tx.has_job(job_id) and change(tx, tx.job(job_id)), job_id=job_id)

    def require_pace(self) -> None:
        """Before work that can be refused. Callers who give up and ask again would only add to the wait."""
        if self._writer.lag_seconds > MAX_LAG_SECONDS:
            message = f"Writes to the database have waited for over {MAX_LAG_SECONDS} s. Try again shortly."
            raise UnavailableError(message, code="database_unavailable")

    async def read(
        self, query: Callable[Concatenate[sa.Connection, P], T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Within the caller's `scope`."""
        read = partial(self.read_now, query, *args, **kwargs)
        return await self._loop.run_in_executor(self._readers, contextvars.copy_context().run, read)

    def read_now(
        self, query: Callable[Concatenate[sa.Connection, P], T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """`read`, for a thread of its own. The query runs again if its connection proves stale."""
        may_repeat = True
        while True:
            try:
                with self.dialect.engine.connect() as connection:
                    return query(connection, *args, **kwargs)
            except sa.exc.SQLAlchemyError as error:
                if not self.dialect.is_outage(error):
                    raise
                if not (may_repeat and getattr(error, "connection_invalidated", False)):
                    raise outages.reported(error) from error
                may_repeat = False

    async def close(self) -> None:
        await asyncio.sleep(0)  # for the last writes to reach the writer
        await asyncio.to_thread(self._writer.close)
        self._readers.shutdown(wait=False, cancel_futures=True)
        self.dialect.engine.dispose()
