"""The feeder's passes on a real database of each kind, with the test in the place of the workers."""

import asyncio
from collections import Counter
from functools import partial

import pytest
import sqlalchemy as sa

from taskhand._core import jsonio
from taskhand._core.settings import Settings
from taskhand._core.spec import AgentSpec, ToolSpec
from taskhand._store import Store, migrate
from taskhand._store.batches import collecting, control, feeding, loading, reading
from taskhand._store.db import paging
from taskhand._store.db.tables.batches import BATCH, BATCH_ROW
from taskhand._store.db.tables.jobs import JOB, STEP
from taskhand._store.jobs import lifecycle, runs
from taskhand._store.jobs.submission import new_id
from taskhand._store.records import budgets
from taskhand._store.records.agents import fleet
from taskhand._store.records.agents.catalog import Catalog
from taskhand._store.records.customers import tenants
from taskhand.errors import ConflictError, UnavailableError
from taskhand_workers.background.feeder import Feeder

SPEC = AgentSpec(name="echo")


class Bench:
    def __init__(self, store):
        self.store, self.catalog = store, Catalog(store)

    async def add_worker(self, concurrency, specs=(SPEC,)):
        worker = {"id": new_id(), "queues": [SPEC.queue], "concurrency": concurrency, "draining": False}
        worker |= {"agents": {spec.name: spec.hash for spec in specs}}
        await self.store.write(partial(fleet.register, specs=specs, lease_seconds=600, **worker))

    async def load(self, total, **fields):
        batch_id = new_id()
        about = {"agent": SPEC.name, "spec_hash": SPEC.hash, "queue": SPEC.queue, "format": "csv"}
        size = {"total": total, "new": total, "columns": '["n"]', "notes": []}
        await self.store.write(partial(loading.create, id=batch_id, **about, **size, **fields))
        rows = [
            {"position": n, "number": n, "cells": jsonio.dumps({"n": "\0"}), "input": str(n), "state": "new"}
            for n in range(total)
        ]
        await self.store.write(partial(loading.add_rows, batch_id=batch_id, rows=rows))
        return batch_id

    async def start(self, total, sample=None, **fields):
        batch_id = await self.load(total, **fields)
        claim = loading.Claim(fingerprint="", idempotency_key=None, attach=False, spec_hash=SPEC.hash)
        await control.write(self.store, lambda tx: loading.start(tx, batch_id, claim, None, sample))
        return batch_id

    async def advance(self):
        await feeding.advance(self.store, self.catalog, await self.store.read(reading.unsettled))

    async def change(self, batch_id, change, **options):
        def apply(tx):
            with control.changing(tx, batch_id) as batch:
                change(tx, batch, **options)

        await control.write(self.store, apply)

    async def resume(self, batch_id, current=None):
        await self.change(batch_id, control.resume, budget_usd=None, current=current)

    async def rows(self, query):
        return await self.store.read(lambda connection: connection.execute(query).all())

    async def open_jobs(self):
        return await self.rows(sa.select(JOB).where(JOB.c.finished_at.is_(None)).order_by(JOB.c.id))

    async def each(self, jobs, act):
        await asyncio.gather(*(self.store.write(partial(act, job_id=j.id), job_id=j.id) for j in jobs))

    async def end(self, jobs, code=None):
        def act(tx, job_id):
            job = tx.job(job_id)
            job.cost_usd = (job.cost_usd or 0) + 1
            lifecycle.fail(tx, job, code, "Why.") if code else lifecycle.end(tx, job, "succeeded")

        await self.each(jobs, act)

    async def run_out(self, code=None):
        await self.advance()
        while jobs := await self.open_jobs():
            await self.end(jobs, code)
            await self.advance()

    async def get(self, batch_id):
        return reading.document(await self.store.read(reading.get, batch_id))


@pytest.fixture
async def bench(database_url):
    settings = Settings(database_url=database_url)
    migrate(settings)
    bench = Bench(Store(settings, lambda outbox: None))
    bench.settings = settings
    yield bench
    await bench.store.close()


@pytest.mark.parametrize(("terms", "rows"), [({"weight": 3}, 12), ({"weight": 3, "max_running": 2}, 2)])
async def test_tenants_share_the_window_by_weight_however_many_batches_they_have(bench, terms, rows):
    await bench.add_worker(20)
    await bench.store.write(partial(tenants.put, name="acme", terms=terms))
    for tenant in ("default", "default", "default", "acme"):
        await bench.start(40, tenant=tenant)
    await bench.advance()
    owners = [job.tenant for job in await bench.open_jobs()]
    assert (owners.count("acme"), len(owners)) == (rows, 16)


async def test_racing_feeders_make_one_job_for_each_row_and_keep_to_the_window(bench):
    await bench.add_worker(10)
    batch_id = await bench.start(40)
    rivals = [Bench(Store(bench.settings, lambda outbox: None)) for _ in range(3)]
    while (await bench.get(batch_id))["status"] == "running":
        await asyncio.gather(*(rival.advance() for rival in rivals))
        jobs = await bench.open_jobs()
        assert len(jobs) in (8, 0)
        await asyncio.gather(bench.end(jobs), *(rival.advance() for rival in rivals))
    for rival in rivals:
        await rival.store.close()
    assert sorted(job.input for job in await bench.rows(sa.select(JOB))) == list(range(40))
    batch = await bench.get(batch_id)
    assert (batch["counts"]["succeeded"], batch["usage"]["cost_usd"]) == (40, 40)


async def test_the_window_follows_the_fleet_and_grows_only_as_its_jobs_start(bench):
    await bench.add_worker(0)
    await bench.start(300)
    await bench.advance()
    assert await bench.open_jobs() == []
    await bench.add_worker(100)
    await bench.add_worker(100)
    await bench.advance()
    await bench.advance()
    jobs = await bench.open_jobs()
    assert len(jobs) == feeding.MAX_WAITING_ROWS
    await bench.each(jobs, partial(runs.claim, worker_id="w"))
    await bench.advance()
    assert len(await bench.open_jobs()) == 160


async def test_a_later_batch_gets_half_of_the_window(bench):
    await bench.add_worker(10)
    first = await bench.start(50)
    await bench.advance()
    second = await bench.start(50)
    await bench.advance()
    jobs = await bench.open_jobs()
    assert Counter(job.batch_id for job in jobs) == {first: 8}
    await bench.end(jobs[:6])
    await bench.advance()
    assert Counter(job.batch_id for job in await bench.open_jobs()) == {first: 4, second: 4}


async def test_batches_take_turns_at_a_single_slot(bench):
    await bench.add_worker(2)
    first, second = await bench.start(3), await bench.start(3)
    await bench.run_out()
    assert [job.batch_id for job in await bench.rows(sa.select(JOB).order_by(JOB.c.id))] == [
        first,
        second,
    ] * 3


async def test_a_run_of_failures_pauses_and_those_rows_go_on_at_resume(bench):
    await bench.add_worker(10)
    batch_id = await bench.start(60)
    await bench.run_out("invalid_output")
    batch = await bench.get(batch_id)
    assert batch["pause_reason"]["code"] == "failures"
    assert "invalid_output: Why." in batch["pause_reason"]["message"]
    assert (batch["counts"]["failed"], batch["counts"]["pending"], batch["spent_usd"]) == (24, 36, 24)
    await bench.resume(batch_id)
    await bench.run_out()
    batch = await bench.get(batch_id)
    assert (batch["status"], batch["counts"]["succeeded"], batch["spent_usd"]) == ("finished", 60, 84)
    assert Counter(job.attempt for job in await bench.rows(sa.select(JOB))) == {2: 24, 1: 36}


async def test_rows_that_always_fail_do_not_pause_the_batch_for_ever(bench):
    await bench.add_worker(100)
    batch_id = await bench.start(collecting.MAX_FAILURES_IN_A_ROW + 5)
    await bench.run_out("invalid_output")
    await bench.resume(batch_id)
    await bench.run_out("invalid_output")
    batch = await bench.get(batch_id)
    assert (batch["status"], batch["counts"]["failed"]) == ("finished", batch["total"])


async def test_a_first_budget_counts_each_row_once_whenever_it_began_or_ended(bench):
    await bench.add_worker(5)
    batch_id = await bench.start(9)
    await bench.advance()
    collected, ended, calling, own = await bench.open_jobs()
    await bench.end([collected], "invalid_output")
    await bench.change(batch_id, control.pause)
    await bench.advance()
    await bench.end([ended])

    def call(tx, job_id):
        job = tx.job(job_id)
        job.cost_usd, job.budget_usd = 0.5, 7 if job_id == own.id else None
        budgets.cover(tx, job)
        budgets.reserve(tx, job, "call", budgets.Quote("m", 2, 0, 1, 1))

    await bench.each([calling, own], call)
    await bench.change(batch_id, control.resume, budget_usd=10, current=None)
    await control.write(bench.store, partial(feeding._pass, specs={SPEC.hash: SPEC}))  # and its feeder dies
    assert len(await bench.open_jobs()) == 2
    await asyncio.gather(bench.advance(), bench.advance())
    await bench.change(batch_id, control.retry_failed, start=0, current=None)
    await bench.advance()
    budget = await bench.store.read(budgets.get, batch_id)
    assert (budget.spent_usd, budget.reserved_usd, budget.reservations) == (3, 4, 2)
    await bench.each([calling, own], lambda tx, job_id: budgets.settle(tx, tx.job(job_id), "call", 1))
    budget = await bench.store.read(budgets.get, batch_id)
    assert (budget.spent_usd, budget.reserved_usd, budget.reservations) == (5, 0, 0)
    assert {job.budget_id for job in await bench.open_jobs()} == {batch_id, own.id}


async def test_resume_takes_up_an_agent_that_was_mended(bench):
    await bench.add_worker(5)
    batch_id = await bench.start(6)
    await bench.run_out("model_not_found")
    mended = AgentSpec(name="echo", model="right")
    await bench.add_worker(0, [mended])
    await bench.resume(batch_id, mended)
    await bench.run_out()
    succeeded = await bench.rows(sa.select(JOB).filter_by(status="succeeded"))
    assert sorted((job.input, job.spec_hash) for job in succeeded) == [(n, mended.hash) for n in range(6)]
    assert (await bench.get(batch_id))["counts"]["succeeded"] == 6


async def test_a_feeder_that_dies_before_its_follow_up_loses_no_row(bench):
    await bench.add_worker(10)
    batch_id = await bench.start(3)
    await bench.run_out("model_auth")
    await bench.resume(batch_id)
    await control.write(bench.store, partial(feeding._pass, specs={SPEC.hash: SPEC}))
    assert await bench.open_jobs() == []
    await bench.run_out()
    assert (await bench.get(batch_id))["counts"]["succeeded"] == 3


async def test_results_outlive_their_jobs_and_a_pruned_failure_can_be_retried(bench):
    await bench.add_worker(10)
    batch_id = await bench.start(3)
    await bench.run_out("max_steps_exceeded")
    await bench.store.write(lambda tx: tx.execute(JOB.delete()))
    rows, _ = await bench.store.read(reading.results, batch_id, ["failed"], 0)
    assert [(row.error["code"], jsonio.loads(row.cells)) for row in rows] == [
        ("max_steps_exceeded", {"n": "\0"})
    ] * 3
    await bench.change(batch_id, control.retry_failed, start=0, current=None)
    await bench.run_out()
    assert (await bench.get(batch_id))["counts"]["succeeded"] == 3


@pytest.mark.parametrize(
    ("code", "step", "afresh"),
    [
        ("invalid_output", ("model", "m"), True),
        ("invalid_output", ("tool", "look"), False),
        ("invalid_output", ("tool", "pay"), False),
        ("invalid_output", ("agent", "look"), False),
        ("model_unavailable", ("model", "m"), False),
    ],
)
async def test_a_retry_starts_afresh_on_an_edit_unless_that_repeats_something(bench, code, step, afresh):
    tools = [ToolSpec(name=name, parameters={}, idempotent=name == "look") for name in ("look", "pay")]
    edited = AgentSpec(name="echo", tools=tools)
    await bench.add_worker(10, specs=(edited,))
    await bench.add_worker(10)
    batch_id = await bench.start(2)
    await bench.advance()
    good, bad = await bench.open_jobs()

    def work(tx, job_id):
        tx.job(job_id).input_tokens = 5
        done = {"key": "k", "position": 1, "status": "succeeded", "started_at": tx.now}
        tx.insert(STEP, {"tries": 1} | done | {"job_id": job_id, "kind": step[0], "name": step[1]})

    await bench.each([bad], work)
    await bench.end([good])
    await bench.end([bad], code)
    await bench.advance()
    await bench.change(batch_id, control.retry_failed, start=0, current=edited)
    await bench.advance()
    (job,) = await bench.open_jobs()
    assert (job.id != bad.id, job.spec_hash) == (afresh, edited.hash if afresh else SPEC.hash)
    await bench.run_out()
    batch = await bench.get(batch_id)
    assert (batch["counts"]["succeeded"], batch["usage"]["cost_usd"]) == (2, 3)
    assert "after 1 of the rows had succeeded" in batch["notes"][0]


async def test_a_page_of_results_is_cut_by_size(bench, monkeypatch):
    monkeypatch.setattr(paging, "MAX_BYTES", 20)
    batch_id = await bench.start(5)
    rows, start = await bench.store.read(reading.results, batch_id, ["new"], 1)
    assert ([row.position for row in rows], start) == ([1, 2], 3)


async def test_a_sample_is_spread_over_the_file_and_projects_the_cost(bench):
    await bench.add_worker(10)
    batch_id = await bench.start(40, sample=4)
    await bench.run_out()
    assert sorted(job.input for job in await bench.rows(sa.select(JOB))) == [0, 10, 20, 30]
    batch = await bench.get(batch_id)
    assert (batch["pause_reason"]["code"], batch["projected_cost_usd"]) == ("sample", 40)
    await bench.resume(batch_id)
    await bench.run_out()
    assert sorted(job.input for job in await bench.rows(sa.select(JOB))) == list(range(40))


async def test_an_upload_whose_api_died_is_cleared_away(bench):
    await bench.add_worker(10)
    batch_id = await bench.load(5)
    await Feeder(bench.store, bench.catalog, lease_seconds=600)._look()
    assert (await bench.get(batch_id))["status"] == "preparing"
    feeder = Feeder(bench.store, bench.catalog, lease_seconds=0)
    await feeder._look()
    with pytest.raises(UnavailableError, match="Send it again"):
        await bench.store.write(partial(loading.add_rows, batch_id=batch_id, rows=[]))
    await feeder._look()
    await feeder._purging
    for table in (BATCH, BATCH_ROW, JOB):
        assert await bench.rows(sa.select(table)) == []


async def test_only_a_batch_that_has_ended_is_deleted(bench, monkeypatch):
    monkeypatch.setattr(loading, "DELETE_STEP_ROWS", 2)
    await bench.add_worker(10)
    batch_id = await bench.start(5)
    with pytest.raises(ConflictError):
        await loading.delete(bench.store, batch_id)
    await bench.run_out()
    other = await bench.start(1)
    assert await bench.store.read(reading.ended_before, 1e12) == [batch_id]
    await loading.delete(bench.store, batch_id)
    assert [row.batch_id for row in await bench.rows(sa.select(BATCH_ROW))] == [other]
