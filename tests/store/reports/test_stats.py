"""The figures behind the overview, on both databases, with the clock in the test's hands."""

from types import SimpleNamespace

import pytest
import sqlalchemy as sa

from taskhand._core.schemas.jobs import RetryRequest
from taskhand._core.settings import Settings
from taskhand._core.spec import AgentSpec
from taskhand._store import Store
from taskhand._store.db import scope
from taskhand._store.db.migrations import migrate
from taskhand._store.db.tables.counters import ENDINGS, SAMPLE
from taskhand._store.db.tables.jobs import JOB
from taskhand._store.jobs import lifecycle, retries, submission
from taskhand._store.records import counters, endings
from taskhand._store.reports import failures, stats
from taskhand_api.routes.operations.stats import Stats

MIDNIGHT = 1_728_000_000  # before the time in any new id


class Fleet:
    def __init__(self, store):
        self.store = store

    async def write(self, at, change, **lock):
        def at_that_time(tx):
            tx.now = MIDNIGHT + at
            return change(tx)

        return await self.store.write(at_that_time, **lock)

    async def sample(self, at):
        return await self.write(at, stats.sample)

    async def end(self, at, *, agent="a", took=1.0, error=None, cost=0.0):
        def run(tx):
            job = submission.submit(tx, submission.NewJob(spec=AgentSpec(name=agent), input="Go"))
            job = tx.job(job.id)
            tx.now += took
            counters.count_call(tx, job, "model", {"input_tokens": 10, "cost_usd": cost})
            lifecycle.fail(tx, job, error, f"Failed at {at}") if error else lifecycle.end(
                tx, job, "succeeded"
            )
            return job.id

        return await self.write(at - took, run)

    async def retry(self, at, job_id, error=None):
        """The attempt takes two seconds."""

        def run(tx):
            job = tx.job(job_id)
            retries.retry(tx, job, RetryRequest())
            tx.now += 2
            lifecycle.fail(tx, job, error, "Again") if error else lifecycle.succeed(tx, job, None)

        await self.write(at - 2, run, job_id=job_id)

    async def read(self, at, period="1h", agents=None):
        clock = SimpleNamespace(now=lambda _: MIDNIGHT + at)
        found = await self.store.read(stats.read, clock, period, agents)
        assert found.keys() | {"flower_url"} == Stats.model_fields.keys()
        return Stats(**found, flower_url=None)


@pytest.fixture
async def fleet(database_url):
    settings = Settings(database_url=database_url)
    migrate(settings)
    store = Store(settings, lambda _: None)
    yield Fleet(store)
    await store.close()


async def test_work_falls_in_its_own_interval_across_a_gap_without_workers(fleet):
    await fleet.end(5, cost=0.1)
    assert (await fleet.read(6)).intervals[-1].succeeded == 1
    assert await fleet.sample(10) == 50
    await fleet.sample(60)
    await fleet.end(70, cost=0.2)
    await fleet.end(71, agent="b", error="timeout")
    await fleet.sample(80)  # another worker starts, which changes nothing
    await fleet.sample(250)
    await fleet.end(255)
    found = await fleet.read(310)
    assert len(found.intervals) == 60
    assert [one.succeeded for one in found.intervals[-6:]] == [1, 1, 0, 0, 1, 0]
    assert [one.cost_usd for one in found.intervals[-6:]] == [0.1, 0.2, 0, 0, 0, 0]
    assert (found.total.succeeded, found.total.failed, found.total.input_tokens) == (3, 1, 40)
    only_b = (await fleet.read(310, agents=["b"])).total
    assert (only_b.succeeded, only_b.failed, only_b.cost_usd) == (0, 1, 0)
    assert (await fleet.read(3600 + 130)).total.succeeded == 1
    assert [one.succeeded for one in (await fleet.read(3600 + 130, "24h")).intervals[-2:]] == [3, 0]


async def test_the_median_and_the_p95_differ_within_one_bucket(fleet):
    for took in range(11, 30):
        await fleet.end(30, took=took)
    total = (await fleet.read(50)).total
    assert (total.p50_seconds, total.p95_seconds) == pytest.approx((20, 29), rel=0.03)


async def test_the_figures_outlive_the_jobs_and_old_samples_go(fleet):
    for took in [0.5] * 18 + [20, 22]:
        await fleet.end(30, took=took)
    await fleet.sample(40)
    await fleet.write(50, lambda tx: tx.execute(JOB.delete()).close())
    total = (await fleet.read(50)).total
    assert (total.succeeded, total.p50_seconds, total.p95_seconds) == pytest.approx((20, 0.5, 20), rel=0.2)
    await fleet.sample(40 * 86400)
    assert (
        await fleet.store.read(lambda connection: connection.scalar(sa.func.count(SAMPLE.c.at).select())) == 2
    )
    assert (await fleet.read(40 * 86400, "30d")).total.succeeded == 0


async def test_failures_are_grouped_by_cause_up_to_a_limit(fleet, monkeypatch):
    for at, error in {10: "old", 4000: "budget", 4001: "timeout", 4002: "timeout"}.items():
        await fleet.end(at, error=error)
    found = await fleet.read(4010)
    causes = [(cause.code, cause.jobs, cause.message) for cause in found.failures]
    assert causes == [("timeout", 2, "Failed at 4002"), ("budget", 1, "Failed at 4000")]
    assert not found.more_failures
    monkeypatch.setattr(failures, "MAX_READ", 2)
    found = await fleet.read(4010)
    assert ([cause.code for cause in found.failures], found.more_failures) == (["timeout"], True)


async def test_a_retried_job_counts_once_and_takes_the_time_of_its_last_attempt(fleet):
    await fleet.sample(0)
    mended = await fleet.end(3600.1, error="timeout")  # between the hour and its sample
    await fleet.sample(3600.2)
    stubborn = await fleet.end(3700, error="timeout")
    await fleet.sample(9 * 3600)
    await fleet.retry(9 * 3600 + 10, mended)
    for at in (20, 30):
        await fleet.retry(9 * 3600 + at, stubborn, error="budget")
    for period in ("1h", "24h"):
        found = await fleet.read(9 * 3600 + 40, period)
        assert (found.total.succeeded, found.total.failed, found.total.p50_seconds) == (1, 1, 2)
        assert [one.failed for one in found.intervals if one.failed] == [found.intervals[-1].failed] == [1]
        assert [(cause.code, cause.jobs) for cause in found.failures] == [("budget", 1)]


async def test_a_tenants_figures_are_the_same_before_during_and_after_their_summing(fleet, monkeypatch):
    monkeypatch.setattr(endings, "JOBS_AT_ONCE", 2)
    mended = await fleet.end(59.9, error="timeout", cost=0.25)
    for at, took in ((60, 0.5), (60, 0.5), (60, 20), (3599.7, 0.5), (3600, 0.5), (3690, 0.5)):
        await fleet.end(at, took=took, agent="b" if took == 20 else "a")
    lately = await fleet.end(3695, error="timeout")
    await fleet.write(3696, lambda tx: tx.execute(JOB.update().values(cost_usd=0.25)).close())
    scope.TENANT.set("default")

    async def figures():
        asked = (("1h", None), ("6h", None), ("24h", None), ("30d", ["b"]))
        return [(await fleet.read(3710, *one)).intervals for one in asked]

    before, rounds = await figures(), 1
    assert [one.succeeded for one in before[0][-3:]] == [1, 1, 1]
    assert [(one.succeeded, one.failed, one.cost_usd) for one in before[2][-2:]] == [
        (4, 1, 1.25),
        (2, 1, 0.75),
    ]
    assert (before[3][-1].succeeded, before[3][-1].p50_seconds) == (1, 20)
    while await fleet.write(3700, endings.advance):
        rounds += 1
        assert await figures() == before
    assert (rounds, await figures()) == (2, before)
    for job_id in (mended, lately):
        await fleet.retry(3705, job_id)
    await fleet.write(3800, endings.advance)
    while await fleet.write(3900, endings.advance):
        pass
    await fleet.write(3900, lambda tx: tx.execute(JOB.delete()).close())
    total = (await fleet.read(3900, "24h")).total
    assert (total.succeeded, total.failed, total.cost_usd) == (8, 0, 2)
    scope.TENANT.set("acme")
    assert (await fleet.read(3900, "24h")).total.succeeded == 0
    assert not await fleet.store.read(stats.sum_endings, fleet.store.dialect)  # years later
    assert not await fleet.store.read(lambda connection: connection.execute(ENDINGS.select()).all())
