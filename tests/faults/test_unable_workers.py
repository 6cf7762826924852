"""A worker with no model, or no key for it, beside others and alone."""

import asyncio
from functools import partial

import pytest

from faults.rig import until
from taskhand._store.records.agents import fleet

pytestmark = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


async def deliver_one(rig, engine):
    bell = rig.bells.rung.popleft()
    await asyncio.create_task(engine.run(bell.agent, bell.job_id))
    return rig.job(bell.job_id)


async def test_its_job_goes_to_a_worker_that_has_the_model(rig, stage):
    able, unable, play = await rig.worker(), await rig.worker(model=None), stage.play("pay")
    job_id = await rig.submit(play.text)
    job = await deliver_one(rig, unable)
    assert (job.status, job.waiting_on, play.asked) == ("queued", "agent_error", [])
    assert job.waiting_reason.startswith("No model is configured.")
    await until(lambda: rig.bells.rung)
    await rig.deliver(able)
    assert (rig.job(job_id).output, rig.job(job_id).attempt, play.asked) == ("paid", 1, [0, 1])


@pytest.mark.parametrize("other", ["none", "unable too", "draining"])
async def test_with_no_able_worker_the_job_fails_at_once_and_says_why(rig, other):
    unable = await rig.worker(model=None)
    if other != "none":
        peer = await rig.worker(model=None if other == "unable too" else "scripted")
        drains = partial(fleet.describe_worker, worker_id=peer.host.worker_id, draining=other == "draining")
        await rig.api.write(drains)
    await rig.submit()
    job = await deliver_one(rig, unable)
    assert (job.status, job.error_code) == ("failed", "model_not_configured")
    assert "TASKHAND_MODEL" in job.error_message


async def test_workers_that_seemed_able_do_not_pass_a_job_round_for_ever(rig, monkeypatch):
    one, _ = await rig.worker(), await rig.worker()
    await rig.submit()
    monkeypatch.setenv("OPENAI_BASE_URL", "nonsense")
    assert (await deliver_one(rig, one)).error_code == "model_not_configured"


async def test_it_leaves_the_queue_to_able_workers_for_as_long_as_there_are_any(rig):
    able, unable = await rig.worker(), await rig.worker(model=None)
    await until(lambda: unable.host.lease.renew_now() or not unable.takes_jobs)
    assert able.takes_jobs
    await able.drain()
    await until(lambda: unable.host.lease.renew_now() or unable.takes_jobs)


async def test_its_definitions_do_not_replace_those_that_know_the_price(rig):
    await rig.worker()
    published = rig.specs["player"].hash
    await rig.worker(model=None)
    assert rig.specs["player"].hash != published
    assert [agent.spec_hash for agent in rig.api.read_now(fleet.agents)] == [published]
