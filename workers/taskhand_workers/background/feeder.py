"""The feeder: keeps the window of every batch full. Each worker has one; there is no leader."""

import asyncio
import time
from functools import partial

from taskhand._core.messaging.notices import Outbox
from taskhand._store import Store
from taskhand._store.batches import control, feeding, loading, reading
from taskhand._store.db.tables.batches import BatchRow
from taskhand._store.db.tables.jobs import JobRow
from taskhand._store.records.agents.catalog import Catalog
from taskhand_workers.base import tasks

PASS_SECONDS = 1.0
IDLE_SECONDS = 5.0
LONGEST_REST_SECONDS = 0.05
SILENT_UPLOAD_LEASES = 4
"""An upload that has loaded no row for this many leases has lost its API process."""


class Feeder:
    def __init__(self, store: Store, catalog: Catalog, lease_seconds: float) -> None:
        self._store, self._catalog = store, catalog
        self._silence_seconds = SILENT_UPLOAD_LEASES * lease_seconds
        self._news = asyncio.Event()
        self._purging: asyncio.Task[None] | None = None

    def notice_job(self, job: JobRow) -> None:
        """A run has started or ended. If it is a row's, there may be room for another."""
        if job.batch_id is not None:
            self._news.set()

    def on_notice(self, notice: Outbox) -> None:
        if control.TOPIC in notice.topics:
            self._news.set()

    async def feed_forever(self) -> None:
        try:
            await tasks.repeat("The feeder's pass", self._look, retry_seconds=PASS_SECONDS, news=self._news)
        finally:
            if self._purging is not None:
                self._purging.cancel()

    async def _look(self) -> float:
        batches = await self._store.read(reading.unsettled)
        live = [batch for batch in batches if batch.status not in ("preparing", "discarded")]
        if live:
            began = time.monotonic()
            await feeding.advance(self._store, self._catalog, live)
            # Rest for as long as the pass took, so that endings gather and the lock is free for others.
            await asyncio.sleep(min(time.monotonic() - began, LONGEST_REST_SECONDS))
        for batch in batches:
            await self._tidy(batch)
        return PASS_SECONDS if batches else IDLE_SECONDS

    async def _tidy(self, batch: BatchRow) -> None:
        if batch.status == "preparing":
            silent_since = await self._store.read(self._store.dialect.now) - self._silence_seconds
            if batch.touched_at < silent_since:
                abandon = partial(loading.abandon, batch_id=batch.id, silent_since=silent_since)
                await control.write(self._store, abandon)
        elif batch.status == "discarded" and (self._purging is None or self._purging.done()):
            self._purging = asyncio.create_task(loading.purge(self._store, batch.id))
