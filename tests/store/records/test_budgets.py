"""Budgets and usage in the store, with several writers, on each database."""

import asyncio
import random
from functools import partial

import pytest

from taskhand._core.schemas.jobs import RetryRequest
from taskhand._core.settings import Settings
from taskhand._core.spec import AgentSpec
from taskhand._store import Store, migrate
from taskhand._store.db.tables.jobs import JOB
from taskhand._store.jobs import lifecycle, retries, submission
from taskhand._store.records import budgets, counters, steps

SPEC = AgentSpec(name="agent")
ONE_DOLLAR = budgets.Quote("model", 1.0, 0.0, 100, 100)


@pytest.fixture
async def stores(database_url):
    settings = Settings(database_url=database_url)
    await asyncio.to_thread(migrate, settings)
    stores = [Store(settings, lambda outbox: None) for _ in range(3)]
    yield stores
    for store in stores:
        await store.close()


async def submit(store, **fields):
    return (await store.write(partial(submission.submit, new=submission.NewJob(spec=SPEC, **fields)))).id


def change(store, job_id, entry, *args, **kwargs):
    return store.write(lambda tx: entry(tx, tx.job(job_id), *args, **kwargs), job_id=job_id)


async def spawn(store, parent_id, **fields):
    child = submission.NewJob(spec=SPEC, **fields)
    await change(store, parent_id, submission.spawn, key=child.id, new=child)
    return child.id


async def test_writers_that_cross_two_shared_budgets_neither_overshoot_nor_deadlock(stores, monkeypatch):
    errors = []
    for store in stores:
        monkeypatch.setattr(store.dialect, "is_outage", errors.append)
    for name in "ab":
        await stores[0].write(partial(budgets.open_shared, budget_id=name, limit_usd=100))
    jobs = await asyncio.gather(*(submit(stores[0], budget_id=name, budget_usd=50) for name in "ab" * 15))
    choose = random.Random(1).choice

    def settle(tx, job):
        budgets.settle(tx, job, "step", 0.75)
        counters.count_call(tx, job, choose("xy"), {"cost_usd": 0.75})

    async def spend(job_id):
        while True:
            answer = await change(choose(stores), job_id, budgets.reserve, "step", ONE_DOLLAR)
            if isinstance(answer, budgets.Reservation):
                await change(choose(stores), job_id, settle)
            elif answer.remedy != "wait":
                return answer.remedy

    assert set(await asyncio.gather(*map(spend, jobs))) == {"park"}
    assert not errors
    for name in "ab":
        budget = await stores[0].read(budgets.get, name)
        assert (budget.spent_usd, budget.reserved_usd, budget.exhausted) == (99.75, 0, True)
    await stores[0].write(lambda tx: tx.execute(JOB.delete()))
    [total] = await stores[0].read(counters.usage)
    assert (total["calls"], total["cost_usd"]) == (266, 199.5)


async def test_a_child_with_its_own_budget_parks_on_the_batch(stores):
    store = stores[0]
    await store.write(partial(budgets.open_shared, budget_id="batch", limit_usd=0.5))
    child = await spawn(store, await submit(store, budget_id="batch"), budget_usd=5)
    assert (await change(store, child, budgets.reserve, "step", ONE_DOLLAR)).remedy == "park"
    await store.write(partial(budgets.set_limit, budget_id="batch", limit_usd=2))
    assert (await change(store, child, budgets.reserve, "step", ONE_DOLLAR)).usd == 1.0


async def test_a_budget_that_is_given_later_covers_the_children_and_what_was_spent(stores):
    store = stores[0]
    root = await submit(store)
    grandchild = await spawn(store, await spawn(store, root), budget_usd=5)

    def give_budget(tx, job):
        job.cost_usd, job.budget_usd = 1.5, 2.0
        budgets.cover(tx, job)

    await change(store, root, give_budget)
    refusal = await change(store, grandchild, budgets.reserve, "step", ONE_DOLLAR)
    assert (refusal.remedy, refusal.owner_id) == ("fail", root)


async def test_a_retry_may_give_a_first_budget_and_then_raise_it_for_the_whole_tree(stores):
    store = stores[0]
    root = await submit(store)
    child, thrifty = await spawn(store, root), await spawn(store, root, budget_usd=50)
    await change(store, child, lambda tx, job: steps.charge(job, {"cost_usd": 2.0}))

    async def calls_allowed(budget_usd):
        await change(store, root, lifecycle.fail, "timeout", "Too slow.")
        await change(store, root, retries.retry, RetryRequest(budget_usd=budget_usd))
        for made, job_id in enumerate([child, thrifty] * 10):
            answer = await change(store, job_id, budgets.reserve, "call", ONE_DOLLAR)
            if isinstance(answer, budgets.Refusal):
                return made, answer.remedy, answer.owner_id
            await change(store, job_id, budgets.settle, "call", 1.0)
        return None

    assert await calls_allowed(5) == (3, "fail", root)  # what the first attempt spent counts
    assert await calls_allowed(None) == (0, "fail", root)
    assert await calls_allowed(9) == (4, "fail", root)


async def test_a_reservation_that_the_first_release_stored_is_settled_as_unconfirmed(stores):
    store = stores[0]
    job_id = await submit(store, budget_usd=1.5)
    await change(store, job_id, budgets.reserve, "step", ONE_DOLLAR)

    def lose(tx, job):
        job.reserved = {"step": {"usd": 1.0, "model": "model"}}
        budgets.forfeit(tx, job)
        return job.cost_usd, job.unconfirmed_usd, job.reserved

    assert await change(store, job_id, lose) == (0, 1, None)
    budget = await store.read(budgets.get, job_id)
    assert (budget.spent_usd, budget.reserved_usd, budget.reservations) == (0, 0, 0)
