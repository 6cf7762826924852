"""Fair shares keep the promises about races and lost messages."""

import asyncio
import json
from ast import literal_eval
from functools import partial

import pytest
from fakeredis import FakeAsyncRedis

from faults.rig import until
from taskhand._core.messaging.broker import Broker
from taskhand._store.db.tables.jobs import PRIORITIES
from taskhand._store.jobs import runs, shares
from taskhand._store.records.customers import tenants
from taskhand_workers.background import dealer, reaper


async def put(rig, name, **terms):
    await rig.api.write(partial(tenants.put, name=name, terms=terms))


async def test_racing_claims_keep_to_max_running(rig):
    await put(rig, "acme", max_running=3)
    jobs = [await rig.submit(tenant="acme") for _ in range(12)]
    stores = [rig.store() for _ in range(4)] * 3
    claims = await asyncio.gather(
        *(
            store.write(partial(runs.claim, job_id=id, worker_id="any"), job_id=id)
            for store, id in zip(stores, jobs, strict=True)
        )
    )
    assert claims.count(shares.AT_LIMIT) == 9
    assert [rig.job(id).status for id in jobs].count("running") == 3


@pytest.fixture
async def table(rig, monkeypatch):
    """A queue on Redis, with no worker to take from it."""
    monkeypatch.setattr(dealer, "LEAST_HAND", 8)
    monkeypatch.setattr(reaper, "MESSAGE_GRACE_SECONDS", 0)
    broker = Broker(FakeAsyncRedis())

    class Table:
        key, redis = broker.deal_key("default"), broker.redis

        async def deal(self):
            await broker.redis.lpush(broker.list_key("default", 0), "{}")  # as for any backlog
            await dealer.Dealer(rig.api, ["default"], lambda: True).look(broker, "default")
            messages = await broker.redis.lrange(broker.list_key("default", PRIORITIES["normal"]), 0, -1)
            return [literal_eval(json.loads(m)["headers"]["argsrepr"])[1] for m in reversed(messages)]

        async def reap(self):
            rig.bells.rung.clear()
            await reaper.Reaper((await rig.worker()).host, ["default"], broker).reap()

    return Table()


async def test_a_lone_tenants_queue_is_left_as_it_is(rig, table):
    await rig.submit()
    assert await table.deal() == []
    assert not await table.redis.exists(table.key)


async def test_a_hand_goes_by_weight_and_room_and_gives_unused_slots_to_others(rig, table):
    terms = {"heavy": {"weight": 3}, "light": {}, "capped": {"max_running": 1}, "brief": {"weight": 100}}
    for name, own in terms.items():
        await put(rig, name, **own)
        for _ in range(1 if name == "brief" else 8):
            await rig.submit(tenant=name)
    await rig.claim(await rig.submit(tenant="capped"))
    urgent = await rig.submit(tenant="light", priority=PRIORITIES["critical"])
    hand = await table.deal()
    assert sorted(rig.job(id).tenant for id in hand) == ["brief", *["heavy"] * 5, *["light"] * 2]
    assert urgent in hand[:3]


async def test_the_reaper_sends_what_a_deal_left_out_only_once_deals_have_stopped(rig, table):
    await put(rig, "acme")
    jobs = {await rig.submit(tenant=name) for name in ("acme", "default") * 6}
    assert len(await table.deal()) == 8
    await table.redis.persist(table.key)
    await table.reap()
    assert not rig.bells.rung
    await table.redis.flushall()
    await table.reap()
    await until(lambda: {bell.job_id for bell in rig.bells.rung} == jobs)
