"""A tenant's reads on each kind of database: what they give, and the indexes that they use."""

import pytest
import sqlalchemy as sa

from harness.rows import add_job
from taskhand._store.batches import reading as batches
from taskhand._store.db import scope
from taskhand._store.jobs import reading, schedules
from taskhand._store.jobs.waiting import approvals, questions
from taskhand._store.records import counters, webhooks
from taskhand._store.reports import stats


def plan(connection, read):
    """Of the last statement that `read` makes."""
    sent = []
    sa.event.listen(connection, "before_cursor_execute", lambda *call: sent.append(call[2:4]))
    read(connection)
    statement, parameters = sent[-1]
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


async def test_a_tenants_stats_are_of_its_own_jobs(store):
    for tenant, status in (
        ("acme", "succeeded"),
        ("acme", "failed"),
        ("acme", "queued"),
        ("globex", "failed"),
    ):
        await add_job(store, status, tenant=tenant)
    scope.TENANT.set("acme")
    found = await store.read(stats.read, store.dialect, "1h", None)
    assert (found["total"]["succeeded"], found["total"]["failed"], found["failures"][0]["jobs"]) == (1, 1, 1)
    assert sum(interval["succeeded"] for interval in found["intervals"]) == 1
    assert found["total"]["p50_seconds"] == pytest.approx(0, abs=30)
    assert found["queues"][0]["backlog"] == 1
    assert await store.read(reading.load, "globex") == {}
    assert await store.read(reading.load, "acme") == {("echo", "queued"): 1}
