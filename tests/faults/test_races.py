"""Each race, forced: one side stops inside its transaction while the other arrives, in both orders."""

import asyncio
import json
import threading
import time
from ast import literal_eval
from functools import partial
from typing import NamedTuple

import pytest
import sqlalchemy as sa

from faults.rig import Rig, until
from taskhand._core.messaging import broker
from taskhand._core.messaging.notices import Doorbell, Outbox
from taskhand._store.db.tables.fleet import WORKER
from taskhand._store.db.tables.jobs import PRIORITIES
from taskhand._store.jobs import lifecycle, recovery, runs, submission
from taskhand._store.jobs.waiting import approvals
from taskhand._store.records import inbox
from taskhand._store.records.agents import fleet
from taskhand.errors import ConflictError, UnavailableError
from taskhand_workers.background import reaper

OVERTAKING_SECONDS = 0.3


class Order(NamedTuple):
    swapped: bool
    overtakes: bool
    """The side that commits first passes the other, which has been applied with no lock."""


both_orders = pytest.mark.parametrize(
    ("database_url", "order"),
    [(url, Order(swapped, False)) for url in ("sqlite", "postgresql") for swapped in (False, True)]
    + [("postgresql", Order(swapped, True)) for swapped in (False, True)],
    indirect=["database_url"],
    ids=str,
)
only_postgres = pytest.mark.parametrize("database_url", ["postgresql"], indirect=True)


async def race(rig, one, other, order):
    """Each side is (job id, write). Gives their results or errors, as (one's, other's)."""
    (first_id, first), (second_id, second) = (other, one) if order.swapped else (one, other)
    rival = rig.store()
    await rival.write(lambda tx: None)  # connected, so that only a lock can hold it back
    inside, go_on = threading.Event(), threading.Event()

    def stop_inside(write, tx):
        if not order.overtakes:
            assert tx.connection  # which takes the locks
        try:
            return write(tx)
        finally:
            inside.set()
            go_on.wait(60)

    if order.overtakes:
        behind = rival.write(partial(stop_inside, second), job_id=second_id)
        await until(inside.is_set)
        await asyncio.wait([ahead := rig.api.write(first, job_id=first_id)])
    else:
        ahead = rig.api.write(partial(stop_inside, first), job_id=first_id)
        await until(inside.is_set)
        behind = rival.write(second, job_id=second_id)
    ended, _ = await asyncio.wait([behind], timeout=0 if order.overtakes else OVERTAKING_SECONDS)
    go_on.set()
    results = await asyncio.gather(ahead, behind, return_exceptions=True)
    assert not ended, "the second write did not wait for the lock"
    return results[::-1] if order.swapped else results


def by_run(job_id, epoch, entry):
    return job_id, partial(runs.record, job_id=job_id, epoch=epoch, entries=[entry])


def by_api(job_id, entry):
    return job_id, lambda tx: entry(tx, tx.job(job_id))


async def running(rig, **fields):
    job_id = await rig.submit(**fields)
    return job_id, await rig.claim(job_id)


async def running_child(rig, parent_id):
    child = rig.new_job()
    await rig.change(parent_id, partial(submission.spawn, key="child", new=child))
    return child.id, await rig.claim(child.id)


def endings(rig, job_id):
    final = ("job.succeeded", "job.failed", "job.cancelled")
    return [event["type"] for event in rig.events(job_id) if event["type"] in final]


finish = partial(lifecycle.succeed, output="result")


@both_orders
@pytest.mark.parametrize("delay_seconds", [None, 3600])
async def test_a_parent_that_suspends_as_its_last_child_ends_is_woken(rig, order, delay_seconds):
    parent = await running(rig)
    child = await running_child(rig, parent[0])
    suspend = partial(runs.suspend, on="children", reason=None, delay_seconds=delay_seconds)
    await race(rig, by_run(*parent, suspend), by_run(*child, finish), order)
    assert rig.job(parent[0]).status == "queued"
    assert rig.bells.rung[-1].job_id == parent[0]


@both_orders
async def test_a_job_that_suspends_as_its_approval_is_decided_is_woken(rig, order):
    job_id, epoch = await running(rig)
    asked = {"step": "call", "tool": "refund", "arguments": {}, "why": None, "timeout_seconds": None}
    await rig.change(job_id, partial(approvals.request, id="approval", tries=1, **asked))
    suspend = partial(runs.suspend, on="approval", reason=None)
    approve = (job_id, lambda tx: approvals.decide(tx, "approval", "approved"))
    await race(rig, by_run(job_id, epoch, suspend), approve, order)
    assert rig.job(job_id).status == "queued"


@both_orders
async def test_of_cancel_and_finish_the_first_to_commit_wins(rig, order):
    job_id, epoch = await running(rig)
    await race(rig, by_api(job_id, lifecycle.cancel), by_run(job_id, epoch, finish), order)
    job = rig.job(job_id)
    assert (job.status, job.output) == (("succeeded", "result") if order.swapped else ("cancelled", None))
    assert endings(rig, job_id) == [f"job.{job.status}"]


@both_orders
async def test_a_child_that_finishes_as_its_parent_is_cancelled_ends_once(rig, order):
    parent_id, _ = await running(rig)
    child = await running_child(rig, parent_id)
    await race(rig, by_api(parent_id, lifecycle.cancel), by_run(*child, finish), order)
    assert endings(rig, parent_id) == ["job.cancelled"]
    assert endings(rig, child[0]) == ["job.succeeded" if order.swapped else "job.cancelled"]


@both_orders
async def test_a_turn_submitted_as_the_last_one_ends_gets_its_turn(rig, order):
    job_id, epoch = await running(rig, conversation_id="chat")
    following = rig.new_job(conversation_id="chat")
    submit = (job_id, partial(submission.submit, new=following))
    await race(rig, submit, by_run(job_id, epoch, finish), order)
    assert (rig.job(following.id).status, rig.job(following.id).turn) == ("queued", 2)
    assert rig.job(await rig.submit(conversation_id="chat")).waiting_on == "turn"


async def test_the_database_itself_refuses_two_active_turns(rig):
    await rig.submit(conversation_id="chat")
    second = await rig.submit(conversation_id="chat")
    with pytest.raises(sa.exc.IntegrityError):
        await rig.change(second, lifecycle.enqueue)


@both_orders
async def test_steering_at_the_last_step_is_either_kept_for_the_model_or_refused(rig, order):
    job_id, epoch = await running(rig)
    steer = by_api(job_id, partial(inbox.steer, content="One more thing."))
    conclude = partial(runs.take_steering, before_key="draft:0", first=0, otherwise=finish)
    steered, _ = await race(rig, steer, by_run(job_id, epoch, conclude), order)
    job = rig.job(job_id)
    assert isinstance(steered, ConflictError) == order.swapped
    _, said = rig.api.read_now(runs.load_journal, job)
    assert (job.status, list(said)) == (
        ("succeeded", []) if order.swapped else ("running", ["draft:0/steer:0"])
    )


async def test_steering_during_the_last_model_call_reaches_the_model(rig, stage):
    engine, play = await rig.worker(), stage.play()
    gate = play.hold_model(0)
    job_id = await rig.submit(play.text)
    delivery = asyncio.create_task(rig.deliver(engine))
    await until(lambda: gate.arrived)
    await rig.change(job_id, partial(inbox.steer, content="One more thing."))
    play.release()
    await delivery
    assert rig.job(job_id).output == "One more thing."


@both_orders
async def test_a_zombie_that_writes_as_its_job_is_claimed_again_is_refused(rig, order):
    job_id, epoch = await running(rig)
    await rig.change(job_id, partial(recovery.rescue, epoch=epoch))
    claim = (job_id, partial(runs.claim, job_id=job_id, worker_id="heir"))
    await race(rig, claim, by_run(job_id, epoch, finish), order)
    job = rig.job(job_id)
    assert (job.status, job.worker_id, job.output) == ("running", "heir", None)


async def test_a_late_reaper_leaves_a_job_that_has_moved_already(rig):
    job_id, epoch = await running(rig)
    rescue = partial(recovery.rescue, epoch=epoch)
    await rig.change(job_id, rescue)
    await rig.claim(job_id, "heir")
    await rig.change(job_id, rescue)
    assert (rig.job(job_id).status, rig.job(job_id).crashes) == ("running", 1)


async def test_a_beat_stops_a_run_whose_notice_was_lost(rig, stage):
    engine, play = await rig.worker(), stage.play()
    gate = play.hold_model(0)
    job_id = await rig.submit(play.text)
    delivery = asyncio.create_task(rig.deliver(engine))
    await until(lambda: gate.arrived)
    await rig.change(job_id, lifecycle.cancel)
    await until(lambda: engine.host.lease.renew_now() or delivery.done())
    await until(lambda: play.requests[0].hung_up_at)


async def test_a_beat_frees_a_job_that_its_worker_is_not_running(rig):
    engine, job_id = await rig.worker(), await rig.submit()
    await rig.claim(job_id, engine.host.worker_id)
    await until(lambda: engine.host.lease.renew_now() or rig.job(job_id).status == "queued")


async def test_a_worker_that_has_closed_beats_no_more(rig):
    """Under `taskhand run` its process lives on, and a beat would keep it in the fleet."""
    before = set(threading.enumerate())
    async with Rig(rig.settings, rig.project) as brief:
        await brief.worker()
        [beating] = [one for one in set(threading.enumerate()) - before if one.name == "taskhand-lease"]
    await until(lambda: not beating.is_alive())
    assert rig.api.read_now(fleet.workers, rig.api.dialect) == []


async def silent_workers_jobs(rig, count=1):
    columns = {"queues": [], "concurrency": 1, "agents": {}, "draining": False}
    await rig.api.write(partial(fleet.register, specs=[], lease_seconds=-1, id="silent", **columns))
    job_ids = [await rig.submit() for _ in range(count)]
    for job_id in job_ids:
        await rig.claim(job_id, "silent")
    return job_ids


async def test_after_an_outage_others_get_a_whole_lease_to_renew_theirs(rig, monkeypatch):
    engine = await rig.worker(lease_seconds=2)
    await until(lambda: engine.host.lease.may_judge_others)

    def away(*_):
        raise UnavailableError("The database is away.")

    with monkeypatch.context() as outage:
        outage.setattr(fleet, "renew", away)
        await asyncio.sleep(1.5)
    back_at = time.time()
    (job_id,) = await silent_workers_jobs(rig)
    await until(lambda: rig.job(job_id).status == "queued")
    assert rig.job(job_id).sent_at >= back_at + 2


async def test_the_jobs_of_a_worker_that_was_forgotten_are_found(rig):
    engine = await rig.worker(lease_seconds=2)
    await until(lambda: engine.host.lease.may_judge_others)
    job_id, _ = await running(rig)
    assert "a worker" not in rig.api.read_now(lambda db: db.scalars(sa.select(WORKER.c.id)).all())
    await until(lambda: engine.host.lease.may_judge_others)
    await engine.reaper.reap(thorough=True)
    assert rig.job(job_id).status == "queued"


async def frozen_inside_a_transaction(rig, job_id, **settings):
    """Gives the event that thaws it."""
    inside, thaw = threading.Event(), threading.Event()
    rig.store(**settings).write(lambda tx: (tx.connection, inside.set(), thaw.wait()), job_id=job_id).cancel()
    rig.callback(thaw.set)
    await until(inside.is_set)
    return thaw


@only_postgres
async def test_a_worker_frozen_inside_a_transaction_loses_its_locks(rig):
    job_id, _ = await running(rig)
    thaw = await frozen_inside_a_transaction(rig, job_id, lease_seconds=1)
    await asyncio.wait_for(rig.change(job_id, lifecycle.cancel), 30)
    assert not thaw.is_set()


@only_postgres
async def test_a_locked_job_holds_up_neither_the_reaper_nor_its_workers_writes(rig):
    locked, free = await silent_workers_jobs(rig, 2)
    thaw = await frozen_inside_a_transaction(rig, locked)
    await rig.worker(lease_seconds=2)
    try:
        await until(lambda: rig.job(free).status == "queued")
        assert rig.job(locked).status == "running"
    finally:
        thaw.set()
    await until(lambda: rig.job(locked).status == "queued")


@pytest.fixture
async def lists(rig, redis_url, monkeypatch):
    """A reaper on Redis, a way to send a job's message, and a way to see which are on the list."""
    monkeypatch.setattr(reaper, "MESSAGE_GRACE_SECONDS", 0.1)
    monkeypatch.setattr(reaper.Reaper, "reap_forever", lambda _: asyncio.sleep(0))
    engine = await rig.worker(broker.Broker(broker.connect(redis_url)))
    name = engine.broker.list_key("default", PRIORITIES["normal"])

    class Lists:
        async def submit(self, *, lose=False):
            job = rig.job(await rig.submit())
            if not lose:
                bell = Doorbell(job.id, job.agent, job.queue, job.priority, job.sent_at)
                engine.broker.send(Outbox(doorbells=[bell]))
            await asyncio.sleep(0.2)
            return job.id

        async def after_reaping(self):
            await engine.reaper.reap()
            await asyncio.sleep(0.2)
            messages = await engine.broker.redis.lrange(name, 0, -1)
            return [literal_eval(json.loads(m)["headers"]["argsrepr"])[1] for m in reversed(messages)]

    return Lists()


async def test_a_job_that_was_committed_and_never_sent_is_sent_once(lists):
    job_id = await lists.submit(lose=True)
    assert await lists.after_reaping() == [job_id]
    assert await lists.after_reaping() == [job_id]


async def test_a_lost_message_is_told_from_a_backlog_by_its_place(lists):
    lost, second, third = await lists.submit(lose=True), await lists.submit(), await lists.submit()
    assert await lists.after_reaping() == [second, third, lost]
    assert await lists.after_reaping() == [second, third, lost]


async def test_two_reapers_send_a_lost_message_once(rig):
    job_id = await rig.submit()
    resend = by_api(job_id, partial(recovery.resend, before=rig.bells.rung.pop().sent_at + 1e-4))
    await race(rig, resend, resend, Order(False, False))
    assert len(rig.bells.rung) == 1
