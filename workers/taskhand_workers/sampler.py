"""As each minute begins, sample the totals that /v1/stats draws on. Every worker tries; the first does it."""

import asyncio
import logging

from taskhand._store import Store, stats
from taskhand.errors import UnavailableError

RETRY_SECONDS = 10.0

log = logging.getLogger(__name__)


async def sample_forever(store: Store) -> None:
    while True:
        pause = RETRY_SECONDS
        try:
            pause = await store.write(stats.sample)
        except UnavailableError:
            pass  # those who run jobs report the outage
        except Exception:
            log.exception("Sampling the totals failed.")
        await asyncio.sleep(pause)
