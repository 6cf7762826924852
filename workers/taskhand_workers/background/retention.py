"""Sampling the totals, and deleting what is past its age. Every worker does this; there is no leader."""

import asyncio
import logging
import random

from taskhand._core.files import scratch
from taskhand._core.settings import Settings
from taskhand._store import Store
from taskhand._store.records import counters
from taskhand._store.records.files import contents
from taskhand._store.reports import erasure, retention, stats
from taskhand_workers.base import tasks

MAX_PERIOD_SECONDS = 3600
CATCH_UP_SECONDS = 0.1

log = logging.getLogger(__name__)


async def sample_forever(store: Store) -> None:
    async def sample() -> float:
        seconds = await store.write(stats.sample)
        return CATCH_UP_SECONDS if await store.read(stats.sum_endings, store.dialect) else seconds

    await tasks.repeat("Sampling the totals", sample, retry_seconds=10)


async def erase_forever(settings: Settings, store: Store) -> None:
    """Finish the erasures that outlasted their request, or its process."""

    async def erase() -> float:
        for tenant in await store.read(erasure.unfinished):
            await erasure.finish(store, settings.safe_dir, tenant)
        return random.uniform(1, 2) * settings.lease_seconds

    await tasks.repeat("Erasing a tenant", erase, retry_seconds=settings.lease_seconds)


async def tidy_forever(settings: Settings, store: Store) -> None:
    age = None if settings.retention_days is None else settings.retention_days * 86400
    period = MAX_PERIOD_SECONDS if age is None else min(MAX_PERIOD_SECONDS, max(1.0, age / 10))

    async def tidy() -> float:
        await store.write(counters.merge_tallies)
        if age is not None and any(pruned := await retention.prune(store, age, shares=True)):
            log.info("Pruned %s.", pruned)
        await asyncio.to_thread(scratch.remove_leftovers)
        await contents.sweep(store)
        return random.uniform(0, period)  # so that workers seldom meet

    await asyncio.sleep(random.uniform(0, period))
    await tasks.repeat("Pruning", tidy, retry_seconds=period)
