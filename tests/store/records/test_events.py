"""Events read back as they were written, whether they lie in a trail, in a trail's row or in their own."""

import asyncio
import random
from datetime import datetime
from functools import partial

import pytest
import sqlalchemy as sa

from taskhand._core.settings import Settings
from taskhand._core.spec import AgentSpec
from taskhand._store import Store, migrate
from taskhand._store.db.tables.conversations import EVENT
from taskhand._store.jobs import submission
from taskhand._store.records import events


@pytest.fixture
async def store(database_url):
    migrate(settings := Settings(database_url=database_url))
    yield (store := Store(settings, lambda outbox: None))
    await store.close()


async def new_job(store):
    new = submission.NewJob(spec=AgentSpec(name="a"), kind="action", conversation_id="c")
    return (await store.write(lambda tx: submission.submit(tx, new), conversation_id="c", create=True)).id


def emit(store, job_id, type, data):
    return store.write(lambda tx: tx.emit(tx.job(job_id), type, data), job_id=job_id)


def started(number):
    return "step.started", {"step": f"s{number}", "kind": "tool", "name": "n", "tries": 1}


def told(found):
    return [(event["id"], event["job_id"], event["type"], event["data"]) for event in found]


async def test_every_page_of_mixed_events_is_whole_and_in_order(store):
    chance, jobs = random.Random(1), [await new_job(store) for _ in "ab"]
    written, job = [(id, "job.queued", {}) for id in jobs], jobs[0]
    for number in range(90):
        job = chance.choice(jobs) if chance.random() < 0.12 and number > 40 else job
        is_own = chance.random() < 0.15 and not 10 < number < 35
        written.append((job, *(("mine", {"n": number}) if is_own else started(number))))
        await emit(store, *written[-1])
    await emit(store, job, *started(90))
    await emit(store, job, "mine", {})  # so that the trail is not the last
    written += [(job, *started(90)), (job, "mine", {})]

    streams = {("conversation", "c"): written} | {
        ("job", id): [w for w in written if w[0] == id] for id in jobs
    }
    for (of, id), own in streams.items():
        whole = [(number, *event) for number, event in enumerate(own, 1)]
        for after in range(len(whole) + 1):
            limit = chance.choice([1, 2, 25])
            assert told(store.read_now(events.read, of, id, after, limit)) == whole[after : after + limit]
            found, more = store.read_now(events.page, of, id, after, limit)
            assert (told(found), more) == (whole[after : after + limit], after + limit < len(whole))
    own = [seq for seq, event in enumerate(written, 1) if event[0] == job]
    assert [store.read_now(events.seq_of, job, n) for n in range(1, len(own) + 1)] == own
    assert store.read_now(lambda db: db.scalar(sa.select(sa.func.count()).select_from(EVENT))) < 45


async def test_events_of_a_trail_keep_their_values_and_their_times(store):
    job, written = await new_job(store), []

    def finished(number, status):
        return "step.finished", {"step": f"s{number}", "kind": "tool", "name": "n", "status": status}

    def timed(tx, type, data):
        tx.emit(tx.job(job), type, data)
        return tx.now

    steps = [started(1), finished(1, "succeeded"), started(2), finished(2, "failed"), started(3), started(4)]
    steps += [
        finished(3, "succeeded"),
        finished(4, "succeeded"),
        finished(4, "succeeded"),
        ("job.queued", {}),
    ]
    for type, data in steps * 4:
        at = await store.write(partial(timed, type=type, data=data), job_id=job)
        written.append((type, data, pytest.approx(at, abs=2e-6, rel=0)))
    assert [
        (event["type"], event["data"], datetime.fromisoformat(event["created_at"]).timestamp())
        for event in store.read_now(events.read, "job", job, 1, 100)
    ] == written


async def test_a_reader_passes_over_nothing_that_is_written_while_it_reads(store):
    job = await new_job(store)
    await emit(store, job, *started(1))

    def read(connection):
        @sa.event.listens_for(connection, "after_cursor_execute", once=True)
        def meanwhile(*_):
            asyncio.run_coroutine_threadsafe(write(), loop).result()

        return events.read(connection, "job", job, 0, 25)

    async def write():
        for event in (started(2), ("mine", {}), started(3)):
            await emit(store, job, *event)

    loop = asyncio.get_running_loop()
    assert [event["id"] for event in await store.read(read)] == [1, 2]
    assert [event["id"] for event in await store.read(events.read, "job", job, 2, 25)] == [3, 4, 5]
