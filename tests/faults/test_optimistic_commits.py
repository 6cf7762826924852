"""A commit in one statement rests on rows as its writer last saw them, so it must notice every change."""

import asyncio
import time
from functools import partial

import psycopg
import pytest

from faults.rig import until
from harness.relay import Relay
from taskhand._store import Store
from taskhand._store.jobs import lifecycle, runs
from taskhand._store.records import inbox

pytestmark = pytest.mark.parametrize("database_url", ["postgresql"], indirect=True)


class Running:
    """A job, and a worker's store that has just written to it in one statement."""

    def __init__(self, rig, url=None):
        settings = rig.settings.model_copy(update={"database_url": url or rig.settings.database_url})
        self.rig, self.store = rig, Store(settings, lambda outbox: None, worker_id="w")
        rig.push_async_callback(self.store.close)

    async def start(self):
        self.id = await self.rig.submit()
        await self.store.write(partial(runs.claim, job_id=self.id, worker_id="w"), job_id=self.id)
        for _ in range(200):  # a slow moment sends the next few writes the ordinary way
            await self.record()
            if self.id in self.store._writer._optimist._kept:
                return self
        pytest.fail("No write was committed in one statement.")

    def record(self, *entries):
        return self.store.write(
            partial(runs.record, job_id=self.id, epoch=1, entries=entries), job_id=self.id
        )

    def tick(self):
        return self.record(lambda tx, job: tx.emit(job, "tick", {}))

    def types(self):
        return [(event["id"], event["type"]) for event in self.rig.events(self.id)][2:]


@pytest.fixture
async def job(rig):
    await rig.worker()
    return await Running(rig).start()


def sql(rig, statement):
    with psycopg.connect(rig.settings.database_url) as connection:
        return connection.execute(statement).rowcount


async def test_a_cancelled_job_takes_no_more_writes(rig, job):
    await rig.change(job.id, lifecycle.cancel)
    assert await job.tick() == "cancelled"
    assert job.types() == [(3, "job.cancelled")]


async def test_steering_is_heard_with_the_next_write(rig, job):
    await rig.change(job.id, partial(inbox.steer, content="Hi"))
    assert (await job.tick()).unread == 1
    assert [id for id, _ in job.types()] == list(range(3, rig.job(job.id).events + 1))


async def test_a_change_of_the_conversation_alone_is_seen(rig, job):
    sql(rig, "UPDATE conversation SET state_version = 7")
    assert (await job.tick()).state_version == 7


async def test_a_tenants_new_secret_and_new_budget_are_seen(rig, job):
    assert sql(rig, "UPDATE tenant SET secrets_set_at = 5") == 1
    assert (await job.tick()).secrets_set_at == 5
    job = await Running(rig).start()
    sql(rig, "UPDATE tenant SET monthly_budget_usd = 1")
    assert (await job.record(lambda tx, job: tx.terms[job.tenant].is_capped)).result is True


@pytest.mark.parametrize("seconds", [-60, 60])
async def test_a_clock_that_has_jumped_stamps_nothing(job, seconds):
    job.store._writer._optimist._clock_offset += seconds
    assert abs((await job.record(lambda tx, job: tx.now)).result - time.time()) < 30


async def test_a_statement_that_was_given_up_for_lost_cannot_take_effect_later(rig, postgres_server):
    await rig.worker()
    waiting = "SELECT FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND datname = current_database()"
    with Relay(postgres_server.port) as relay, psycopg.connect(rig.settings.database_url) as holder:
        job = await Running(rig, relay.reroute(rig.settings.database_url)).start()
        holder.execute("SELECT FROM conversation FOR UPDATE")
        written = job.tick()
        await until(lambda: sql(rig, waiting) == 1)
        relay.cut_all()  # the server is busy with the statement, and does not notice
        await until(lambda: sql(rig, waiting) > 1)
        holder.commit()
        await asyncio.gather(written, job.tick())
    assert job.types() == [(3, "tick"), (4, "tick")]


async def test_a_submit_goes_through_after_the_server_has_hung_up(rig, postgres_server):
    await rig.worker()
    with Relay(postgres_server.port) as relay:
        rig.api = rig.store(database_url=relay.reroute(rig.settings.database_url))
        await rig.submit()
        relay.cut_all()
        assert rig.job(await rig.submit()).status == "queued"
