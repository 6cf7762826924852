"""Engines and stores in the test's own process, on a real database. The test delivers the messages."""

import asyncio
import time
from collections import deque
from contextlib import AsyncExitStack
from functools import partial

from fakeredis import FakeAsyncRedis

from harness.waiting import PATIENCE_SECONDS
from taskhand._core.messaging.broker import Broker
from taskhand._store import Store, migrate
from taskhand._store.jobs import reading, runs, submission
from taskhand._store.records import events
from taskhand_workers import startup
from taskhand_workers.engine.engine import Engine
from taskhand_workers.run.host import Host


class Bells(Broker):
    """Keeps doorbells, and loses every other notice."""

    def __init__(self):
        super().__init__(FakeAsyncRedis())
        self.rung = deque()

    def send(self, outbox):
        self.rung += outbox.doorbells

    async def oldest_sent_at(self, queue, priority):
        return 0.0

    async def listen(self, audience, on_notice):
        pass


class Rig(AsyncExitStack):
    def __init__(self, settings, project):
        super().__init__()
        migrate(settings)
        self.settings, self.project, self.bells = settings, project, Bells()
        self.api = self.store()
        self.specs = {name: agent.spec for name, agent in project.agents.items()} if project else {}

    def store(self, **changes):
        store = Store(self.settings.model_copy(update=changes), self.bells.send)
        self.push_async_callback(store.close)
        return store

    async def worker(self, broker=None, **changes):
        broker = broker or self.bells
        host = Host(self.settings.model_copy(update=changes), self.project, broker.redis, broker.send)
        await startup.ready_specs(host)
        self.specs, engine = host.specs, Engine(host, ["default"], broker)
        await engine.start()
        self.push_async_callback(engine.close)
        return engine

    def new_job(self, input="text", **fields):
        return submission.NewJob(spec=self.specs["player"], input=input, **fields)

    async def submit(self, input="text", **fields):
        new = self.new_job(input, **fields)
        submit = partial(submission.submit, new=new)
        await self.api.write(submit, conversation_id=new.conversation_id, create=True)
        return new.id

    async def claim(self, job_id, worker_id="a worker"):
        """The epoch of the new run."""
        claim = await self.api.write(partial(runs.claim, job_id=job_id, worker_id=worker_id), job_id=job_id)
        return claim.job.epoch

    def change(self, job_id, entry):
        return self.api.write(lambda tx: entry(tx, tx.job(job_id)), job_id=job_id)

    async def deliver(self, engine):
        """Every message, one at a time, until there is none."""
        while self.bells.rung:
            bell = self.bells.rung.popleft()
            await asyncio.create_task(engine.run(bell.agent, bell.job_id))

    def job(self, job_id):
        return self.api.read_now(reading.get, job_id)

    def steps(self, job_id):
        steps, _ = self.api.read_now(runs.load_journal, self.job(job_id))
        return {key: step for key, step in steps.items() if step.kind != "note"}

    def events(self, job_id):
        return self.api.read_now(events.read, "job", job_id, 0, 1000)


async def until(check):
    """`eventually`, for a test whose engine needs the loop meanwhile."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not check():
        assert time.monotonic() < deadline, "it never came true"
        await asyncio.sleep(0.02)
