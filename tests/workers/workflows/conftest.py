"""Workflows that a test defines, on an engine in the test's process."""

import asyncio
from contextlib import suppress
from dataclasses import replace
from functools import partial

import pytest
from faults.rig import Rig, until

from taskhand._core.schemas.jobs import RetryRequest
from taskhand._core.settings import Settings
from taskhand._loading import load_project
from taskhand._store.jobs import recovery, retries, submission
from taskhand._store.jobs.waiting import waits
from taskhand._workflow import agent_of
from taskhand_workers.builtins import BUILTIN_TOOLS
from taskhand_workers.workflows import scheduler


class Bench:
    """Runs each message as it comes, and lets a test cut the runs off as a dead worker would."""

    def __init__(self, rig):
        self.rig, self.engine, self.runs = rig, None, set()

    async def deploy(self, *workflows, **settings):
        self.rig.project = load_project(self.rig.settings, BUILTIN_TOOLS, [*map(agent_of, workflows)])
        assert all(problem.is_warning for problem in self.rig.project.problems)
        if self.engine is not None:
            await self.engine.drain()
        self.engine = await self.rig.worker(**settings)

    async def submit(self, workflow, input=None, **fields):
        if self.engine is None:
            await self.deploy(workflow)
        new = submission.NewJob(spec=self.rig.specs[agent_of(workflow).name], input=input, **fields)
        submit = partial(submission.submit, new=new)
        return (await self.rig.api.write(submit, conversation_id=new.conversation_id, create=True)).id

    def send(self, outbox):
        if self.engine is not None:
            self.engine.on_notice(replace(outbox, topics=set()))
        for bell in outbox.doorbells:
            run = asyncio.ensure_future(self.engine.run(bell.agent, bell.job_id))
            self.runs.add(run)
            run.add_done_callback(self.runs.discard)

    async def reach(self, job_id, *statuses):
        await until(lambda: self.rig.job(job_id).status in (*statuses, "succeeded", "failed"))
        job = self.rig.job(job_id)
        assert job.status in statuses, job.error_message
        return job

    async def end(self, job_id):
        return await self.reach(job_id, "succeeded", "failed", "cancelled")

    async def output(self, job_id):
        job = await self.end(job_id)
        assert job.status == "succeeded", job.error_message
        return job.output

    async def run(self, workflow, input=None):
        return await self.output(await self.submit(workflow, input))

    def signal(self, job_id, name, data=None, key=None):
        return self.rig.change(job_id, partial(waits.send_signal, name=name, data=data, idempotency_key=key))

    def retry(self, job_id):
        return self.rig.change(job_id, partial(retries.retry, limits=RetryRequest()))

    def crash(self, job_id):
        """Nothing more that the run writes counts, and the job starts again."""

        def rescue(tx, job):
            job.strikes = 0
            tx.outbox.revoked.append((job.id, job.epoch))
            recovery.rescue(tx, job, job.epoch)

        return self.rig.change(job_id, rescue)


@pytest.fixture
async def bench(database_url, tmp_path, monkeypatch):
    monkeypatch.setattr(scheduler, "LINGER_SECONDS", 0.0)
    monkeypatch.setattr(scheduler, "LINGER_SECONDS_PER_STEP", 0.0)
    monkeypatch.setattr(scheduler, "STUCK_SECONDS", 0.1)
    bench = Bench(None)
    monkeypatch.setattr("faults.rig.Bells.send", lambda _, outbox: bench.send(outbox))
    async with Rig(
        Settings(config=tmp_path, database_url=database_url, lease_seconds=600), None
    ) as bench.rig:
        yield bench
        with suppress(asyncio.CancelledError):  # a run may hear of its own failure before its write returns
            await asyncio.gather(*bench.runs)
