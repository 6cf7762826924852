"""A process that is told to stop does so, whenever it is told."""

import asyncio

from taskhand._core.messaging import broker


async def test_listening_ends_at_whatever_moment_it_is_cancelled(redis_url):
    for turns in range(40):
        link = broker.Broker(broker.connect(redis_url))
        listening = asyncio.create_task(link.listen("api", print))
        for _ in range(turns):
            await asyncio.sleep(0)
        listening.cancel()
        _, going_on = await asyncio.wait([listening], timeout=10)
        await link.close()
        assert not going_on, f"after {turns} turns of the loop"
