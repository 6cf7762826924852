"""Each tick makes one job, or says why it made none. Time passes by moving the stored ticks back."""

import asyncio
import signal
import threading
from dataclasses import replace

import pytest
import sqlalchemy as sa

from faults.rig import until
from harness import Stack, eventually
from taskhand._core.schemas.schedules import ScheduleRequest
from taskhand._core.settings import Settings
from taskhand._store.db.dialect import open_dialect
from taskhand._store.db.tables.fleet import AGENT
from taskhand._store.db.tables.jobs import JOB
from taskhand._store.db.tables.keys import KeyRow
from taskhand._store.db.tables.schedules import SCHEDULE
from taskhand._store.jobs import lifecycle, schedules
from taskhand._store.records import keys
from taskhand._store.records.agents import fleet
from taskhand.errors import ConflictError
from taskhand.testing import ScriptedModel
from taskhand_workers import startup
from taskhand_workers.background.reaper import Reaper
from taskhand_workers.run.host import Host

HOUR = 3600


def hours_pass(hours):
    return SCHEDULE.update().values({name: SCHEDULE.c[name] - hours * HOUR for name in ("next_at", "due_at")})


class Clockwork:
    """One hourly schedule, and a worker that looks only when it is told to."""

    def __init__(self, rig, host):
        self.rig, self.host = rig, host

    def put(self, name="hourly", key_name=None, **fields):
        request = ScheduleRequest(**{"agent": "player", "input": "Go", "every_seconds": HOUR} | fields)
        return self.rig.api.write(
            lambda tx: schedules.put(tx, name, schedules.lock_name(tx, name), request, key_name)
        )

    def change(self, change):
        return self.rig.api.write(lambda tx: change(tx, schedules.lock(tx, "hourly")))

    def execute(self, statement):
        return self.rig.api.write(lambda tx: tx.execute(statement).rowcount)

    async def after(self, hours):
        await self.execute(hours_pass(hours))
        self.host.catalog.invalidate()
        await Reaper(self.host, ["default"], self.rig.bells).reap()
        return self.rig.api.read_now(schedules.get, "hourly")

    def jobs(self):
        made = sa.select(JOB.c.id).where(JOB.c.schedule == "hourly")
        return self.rig.api.read_now(lambda connection: connection.scalars(made).all())


@pytest.fixture
async def clock(rig):
    host = Host(rig.settings, rig.project, rig.bells.redis, rig.bells.send)
    rig.push_async_callback(host.store.close)
    await startup.ready_specs(host)
    rig.specs = host.specs
    spec = host.specs["player"]

    def publish(tx):
        fleet.add_spec(tx, spec)
        tx.insert(AGENT, {"name": "player", "spec_hash": spec.hash, "queue": "default", "stopped": False})

    await rig.api.write(publish)
    return Clockwork(rig, host)


async def test_one_job_makes_up_for_missed_ticks_and_none_for_a_pause(clock):
    first = (await clock.put(if_running="start")).next_at
    await clock.after(hours=0.5)
    assert clock.jobs() == []
    late = await clock.after(hours=10)
    assert clock.jobs() == [late.last_job_id]
    assert late.next_at == pytest.approx(first - HOUR / 2, abs=0.01)
    await clock.change(schedules.pause)
    await clock.after(hours=10)
    await clock.change(schedules.resume)
    await clock.after(hours=0.5)
    assert len(clock.jobs()) == 1
    await clock.after(hours=0.5)
    assert len(clock.jobs()) == 2


async def test_putting_it_again_keeps_a_tick_that_is_due(clock):
    await clock.put()
    await clock.execute(hours_pass(1))
    await clock.put(input="Newer")
    assert clock.rig.job((await clock.after(hours=0)).last_job_id).input == "Newer"


async def test_a_tick_is_skipped_while_a_job_has_not_ended(clock):
    await clock.put()
    first = await clock.after(hours=1)
    second = await clock.after(hours=1)
    assert (second.last_outcome, second.skipped_ticks, clock.jobs()) == ("skipped", 1, [first.last_job_id])
    await clock.rig.change(first.last_job_id, lifecycle.cancel)
    assert (await clock.after(hours=1)).last_outcome == "submitted"
    assert len(clock.jobs()) == 2


async def test_a_tick_that_is_refused_says_why_and_the_next_tries_again(clock, caplog):
    rig, spec = clock.rig, clock.rig.specs["player"]

    async def refusal():
        schedule = await clock.after(hours=1)
        assert (schedule.last_outcome, clock.jobs()) == ("failed", [])
        assert schedule.error["message"] in caplog.text
        assert (await clock.after(hours=0)) == schedule
        return schedule.error["code"]

    key = {"name": "shop", "hash": "x", "scopes": ["submit"], "agents": ["player"], "created_by": "admin"}
    await rig.api.write(lambda tx: keys.create(tx, KeyRow(**key, created_at=tx.now)))
    await clock.put(key_name="shop", conversation_id="chat", if_busy="reject")
    await clock.execute(AGENT.update().values(spec_hash=None))
    assert await refusal() == "unknown_agent"
    typed = type(spec)(name="player", instructions="Count.", input_schema={"type": "integer"})
    await rig.api.write(lambda tx: fleet.add_spec(tx, typed))
    await clock.execute(AGENT.update().values(spec_hash=typed.hash))
    assert await refusal() == "invalid_input"
    await clock.execute(AGENT.update().values(spec_hash=spec.hash))
    turn = await rig.submit(conversation_id="chat")
    assert await refusal() == "conversation_busy"
    await rig.change(turn, lifecycle.cancel)
    await rig.change(turn, lambda tx, _: setattr(tx.conversation("chat"), "agent", "another"))
    assert await refusal() == "forbidden"
    await rig.api.write(lambda tx: keys.revoke(tx, "shop"))
    assert await refusal() == "key_revoked"
    await clock.put(conversation_id="chat")
    mended = await clock.after(hours=1)
    assert (mended.error, mended.failed_ticks, rig.job(mended.last_job_id).turn) == (None, 5, 2)


async def test_a_tick_waits_out_a_full_backlog(clock):
    clock.host.settings = clock.host.settings.model_copy(update={"max_backlog": 1})
    ahead = await clock.rig.submit()
    await clock.put()
    delayed = await clock.after(hours=1)
    assert (delayed.last_outcome, delayed.error["code"], clock.jobs()) == ("delayed", "backlog_full", [])
    await clock.rig.change(ahead, lifecycle.cancel)
    made = await clock.after(hours=schedules.RETRY_SECONDS / HOUR)
    assert (made.error, clock.jobs()) == (None, [made.last_job_id])


async def test_a_worker_that_saw_a_tick_makes_no_job_once_another_has_or_the_schedule_has_changed(clock):
    rig = clock.rig

    async def due():
        await clock.put(if_running="start", paused=False)
        await clock.execute(hours_pass(1))
        seen = rig.api.read_now(schedules.get, "hourly")
        return lambda tx: schedules.tick(tx, seen, rig.new_job(schedule="hourly"))

    tick, inside, go_on = await due(), threading.Event(), threading.Event()
    ahead = rig.api.write(lambda tx: (tick(tx), inside.set(), go_on.wait(60)))
    await until(inside.is_set)
    behind = rig.store().write(tick)
    await asyncio.wait([behind], timeout=0.3)
    go_on.set()
    assert (await ahead)[0] is not None
    assert (await behind, await rig.api.write(tick)) == (None, None)
    for change in (lambda: clock.put(input="Newer"), lambda: clock.change(schedules.pause)):
        tick = await due()
        await change()
        assert await rig.api.write(tick) is None
    assert len(clock.jobs()) == 1


async def test_the_number_of_schedules_is_limited(clock, monkeypatch):
    monkeypatch.setattr(schedules, "MAX_SCHEDULES", 1)
    first = await clock.put()
    with pytest.raises(ConflictError, match="the limit"):
        await clock.put("another")
    assert replace(await clock.put(), updated_at=first.updated_at) == first


# The process dies with a tick's rows written, just before or just after they are committed.
SABOTEUR = """
    import os
    import signal

    from taskhand._store.db.writer import Writer

    apply = Writer._apply

    def apply_and_die(self, connection, group):
        tx = apply(self, connection, group)
        if os.environ.get("DIE") and any(getattr(job, "schedule", None) for job in tx.locked_jobs()):
            if os.environ["DIE"] == "after":
                connection.exec_driver_sql("COMMIT")
            os.kill(os.getpid(), signal.SIGKILL)
        return tx

    Writer._apply = apply_and_die
"""


def test_each_tick_makes_one_job_however_many_workers_run_or_die(database_url):
    config = {"agents/echo.md": "You repeat.", "tools/saboteur.py": SABOTEUR}
    names = [f"schedule-{number:02}" for number in range(20)]
    model, engine = ScriptedModel(lambda _: "Done"), open_dialect(Settings(database_url=database_url)).engine

    def make_due():
        with engine.connect() as connection:
            connection.execute(hours_pass(1))

    def jobs():
        return sorted(job["schedule"] for job in stack.list("/v1/jobs"))

    def wait_for_ticks(each):
        eventually(lambda: len(jobs()) >= each * len(names))
        assert jobs() == sorted(names * each)

    with Stack(config, model, database_url=database_url) as stack:
        stack.start_api()
        doomed = stack.start_worker(env={"DIE": "before"})
        stack.wait_ready()
        for name in names:
            body = {"agent": "echo", "input": name, "every_seconds": HOUR, "if_running": "start"}
            assert stack.http.put(f"/v1/schedules/{name}", json=body).status_code == 201
        make_due()
        assert (doomed.wait(), jobs()) == (-signal.SIGKILL, [])
        assert stack.start_worker(env={"DIE": "after"}).wait() == -signal.SIGKILL
        assert jobs()
        stack.start_worker()
        stack.start_worker()
        wait_for_ticks(each=1)
        stack.wait_ready()
        make_due()
        wait_for_ticks(each=2)
        for job in stack.list("/v1/jobs"):
            stack.wait(job, "succeeded")
        assert sorted(request.user_text for request in model.requests) == jobs() == sorted(names * 2)
    engine.dispose()
