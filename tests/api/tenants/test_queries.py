"""A tenant's reads on each kind of database: what they give, and the indexes that they use."""

import pytest
import sqlalchemy as sa

from harness.rows import SPEC, add_job
from taskhand._core.spec import version_of
from taskhand._store.batches import reading as batches
from taskhand._store.db import scope
from taskhand._store.jobs import reading, schedules
from taskhand._store.jobs.waiting import approvals, questions
from taskhand._store.records import counters, webhooks
from taskhand._store.reports import failures, retention, stats


def plan(connection, read, which=-1):
    """Of a statement that `read` makes."""
    sent = []
    sa.event.listen(connection, "before_cursor_execute", lambda *call: sent.append(call[2:4]))
    read(connection)
    statement, parameters = sent[which]
    if connection.dialect.name == "sqlite":
        return str(connection.exec_driver_sql(f"EXPLAIN QUERY PLAN {statement}", parameters).all())
    connection.exec_driver_sql("SET enable_seqscan = off")  # the tables are tiny
    return str(connection.exec_driver_sql(f"EXPLAIN {statement}", parameters).all())


async def test_a_tenants_lists_use_an_index(store):
    def jobs(**equal):
        return lambda db: reading.page(
            db, store.dialect, reading.JobFilter(equal=equal), before=None, limit=9
        )

    common, within = {"agents": None, "limit": 9}, {"conversation_id": None, "after": None}
    lists = {
        "job_tenant": jobs(),
        "batch_tenant": lambda db: batches.page(db, status=None, before=None, **common),
        "webhook_tenant": lambda db: webhooks.page(db, {}, before=None, **common),
        "schedule_tenant": lambda db: schedules.page(db, after=None, **common),
        "approval_tenant": lambda db: approvals.page(db, status="approved", job_id=None, **within, **common),
        "wait_tenant": lambda db: questions.page(db, status="answered", job=None, now=0, **within, **common),
        "usage_tenant": counters.usage,
    }
    if store.dialect.name == "sqlite":  # which has no statistics to tell it that these are narrower
        lists |= {
            "job_conversation": jobs(conversation_id="a"),
            "job_child": jobs(parent_id="a"),
            "job_batch": jobs(batch_id="a"),
        }
    scope.TENANT.set("acme")
    for index, read in lists.items():
        assert index in await store.read(plan, read)


async def test_recent_failures_and_decisions_are_read_by_an_index(store):
    def decided(db):
        within = {"job_id": None, "conversation_id": None, "agents": None, "after": None}
        approvals.page(db, status="approved", limit=9, by_decision=True, **within)

    def failed(db):
        failures.by_cause(db, store.dialect, reading.JobFilter(finished_after=1e9))

    assert "approval_decided" in await store.read(plan, decided)
    assert "job_failed" in await store.read(plan, failed, -2)


async def test_rare_jobs_old_conversations_and_the_next_turn_are_found_by_an_index(store):
    def jobs(**wanted):
        return lambda db: reading.page(db, store.dialect, reading.JobFilter(**wanted), before=None, limit=9)

    assert "job_version" in await store.read(plan, jobs(version="0" * 12))
    assert "job_error" in await store.read(plan, jobs(equal={"error_code": "broken"}))
    assert "conversation_age" in await store.read(plan, lambda db: retention._next_page(db, 1.0, (0.0, "")))
    assert "job_active_turn" in await store.read(plan, lambda db: reading.active_turn(db, "a"))


async def test_a_filter_gives_finished_and_open_jobs_in_one_order(store):
    statuses = ("succeeded", "queued", "failed", "running", "succeeded")
    ids = [await add_job(store, status, metadata={"kind": "a"}) for status in statuses]
    await add_job(store, metadata={"kind": "b"}, tenant="acme")
    await add_job(store, metadata={"kind": "a"}, tenant="globex")
    scope.TENANT.set("default")
    for wanted in (
        reading.JobFilter(metadata={"kind": "a"}),
        reading.JobFilter(version=version_of(SPEC.hash)),
    ):
        found, more = [], True
        while more:
            before = found[-1].id if found else None
            some, more = await store.read(reading.page, store.dialect, wanted, before=before, limit=2)
            found += some
        assert [job.id for job in found] == ids[::-1]


async def test_metadata_is_matched_by_its_text(store):
    values = ("17", 17, 17.5, True, "true", None, "null", [1, 2], [1], {"k": "17"}, 'é"', '"17"', 2**70)
    ids = [await add_job(store, metadata={"k": value}) for value in values]
    expected = {"17": [0, 1], "17.5": [2], "17.50": [], "true": [3, 4], "null": [6], "[1]": [8], "1": []}
    for text, places in (expected | {'é"': [10], '"17"': [11], "1e999": []}).items():
        wanted = reading.JobFilter(metadata={"k": text})
        found, _ = await store.read(reading.page, store.dialect, wanted, before=None, limit=20)
        assert [ids.index(job.id) for job in reversed(found)] == places, text


async def test_a_short_id_finds_only_the_tenants_own_job(store):
    own, foreign = await add_job(store, tenant="acme"), await add_job(store, tenant="globex")
    scope.TENANT.set("acme")
    for end, expected in ((own[-8:], [own]), (foreign[-8:], []), ("%%%%____", [])):
        wanted = reading.JobFilter(short_id=end)
        found, _ = await store.read(reading.page, store.dialect, wanted, before=None, limit=9)
        assert [job.id for job in found] == expected


async def test_a_tenants_stats_are_of_its_own_jobs(store):
    for tenant, status in (
        ("acme", "succeeded"),
        ("acme", "failed"),
        ("acme", "queued"),
        ("acme", "running"),  # on a worker that holds no lease
        ("globex", "failed"),
    ):
        await add_job(store, status, tenant=tenant)
    scope.TENANT.set("acme")
    found = await store.read(stats.read, store.dialect, "1h", None)
    assert (found["total"]["succeeded"], found["total"]["failed"], found["failures"][0]["jobs"]) == (1, 1, 1)
    assert sum(interval["succeeded"] for interval in found["intervals"]) == 1
    assert found["total"]["p50_seconds"] == pytest.approx(0, abs=30)
    assert [found["queues"][0][name] for name in ("backlog", "running", "stalled")] == [1, 0, 1]
    assert await store.read(reading.load, store.dialect, "globex") == {}
    assert await store.read(reading.load, store.dialect, "acme") == {("echo", "queued"): 1}
