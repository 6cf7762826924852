"""Now and then, delete what is past its age. Every worker does this; there is no leader."""

import asyncio
import logging
import random

from taskhand._core.settings import Settings
from taskhand._store import Store, retention, tallies
from taskhand.errors import UnavailableError

MAX_PERIOD_SECONDS = 3600

log = logging.getLogger(__name__)


async def tidy_forever(settings: Settings, store: Store) -> None:
    age = None if settings.retention_days is None else settings.retention_days * 86400
    period = MAX_PERIOD_SECONDS if age is None else min(MAX_PERIOD_SECONDS, max(1.0, age / 10))
    while True:
        await asyncio.sleep(random.uniform(0, period))  # so that workers seldom meet
        try:
            await store.write(tallies.merge)
            if age is not None and any(pruned := await retention.prune(store, age)):
                log.info("Pruned %s.", pruned)
        except UnavailableError:
            pass  # those who write report the outage
        except Exception:
            log.exception("Pruning failed.")
