import asyncio
import subprocess
import sys
import time
from functools import partial

import pytest
import sqlalchemy as sa

from harness import clean_environment, eventually
from harness.rows import add_job, tables_that_mention
from taskhand._store.db.tables import metadata
from taskhand._store.db.tables.conversations import CONVERSATION, EVENT
from taskhand._store.jobs import reading
from taskhand._store.records import history, webhooks
from taskhand._store.reports import retention
from taskhand.errors import NotFoundError
from taskhand_workers.background import retention as housekeeping

DAY = 86400
OUTLIVE_CONVERSATIONS = {
    *("agent", "api_key", "receipt", "sample", "spec", "tally", "usage", "worker"),  # they name no job
    *("batch", "batch_row"),  # pruned with their batch
    *("file", "file_use"),  # a file goes with the last conversation that has it
    *("monthly_budget", "reopened", "tenant_usage", "version_total"),  # totals too
    *("endings", "endings_mark"),
    *("memory", "schedule", "secret", "tenant"),  # erased on request, never pruned
}


async def grow_old(store, days):
    def shift(tx):
        for table in (CONVERSATION, EVENT):
            tx.execute(table.update().values(created_at=table.c.created_at - days * DAY))

    await store.write(shift)


async def conversations(store):
    return await store.read(lambda connection: set(connection.scalars(sa.select(CONVERSATION.c.id))))


def test_no_table_is_forgotten():
    """A new table goes into `retention.BY_JOB` or `BY_CONVERSATION`, or with a reason into the set above."""
    pruned = {table.name for table in (*retention.BY_JOB, *retention.BY_CONVERSATION, CONVERSATION)}
    assert set(metadata.tables) - pruned == OUTLIVE_CONVERSATIONS


def test_every_delete_has_an_index():
    for column, tables in (("job_id", retention.BY_JOB), ("conversation_id", retention.BY_CONVERSATION)):
        for table in tables:
            firsts = [table.primary_key.columns[0], *(index.expressions[0] for index in table.indexes)]
            assert any(first is table.c[column] for first in firsts), table


def test_erasure_leaves_no_trace_and_spares_the_neighbours(stack, receiver):
    neighbour = stack.run("echo", "hi")
    path, text = "/v1/conversations/to-be-erased", "My parcel went to 12 Rosehip Lane."
    job = stack.submit(
        "manager", text, conversation_id="to-be-erased", budget_usd=5, webhook_url=receiver.url
    )
    [approval] = eventually(lambda: stack.list("/v1/approvals", conversation_id="to-be-erased"))
    assert stack.http.delete(path).json()["code"] == "conversation_busy"
    stack.post(f"/v1/approvals/{approval['id']}", {"approve": True})
    stack.wait(job, "succeeded")
    assert stack.http.put(f"{path}/state", json={"street": "Rosehip"}).is_success
    traces = partial(
        tables_that_mention, stack.database_url, "to-be-erased", "Rosehip", job["id"], approval["job_id"]
    )
    assert traces() >= {
        "conversation",
        "job",
        "step",
        "message",
        "event",
        "approval",
        "budget",
        "webhook",
        "memory",
    }

    assert stack.http.delete(path).status_code == 204

    assert traces() == set()
    assert stack.http.delete(path).status_code == stack.http.get(f"/v1/jobs/{job['id']}").status_code == 404
    assert stack.steps(neighbour)
    assert stack.run("echo", "Again.", conversation_id="to-be-erased")["turn"] == 1


def test_the_command_prunes_jobs_and_batches_beside_live_work(stack, receiver):
    def prune(*args):
        process = stack.spawn("prune", *args)
        return process.wait(), process.log

    def start_batch(agent, rows):
        options = {"agent": agent, "webhook_url": receiver.url}
        return stack.post("/v1/batches", params=options, content=rows)["id"]

    done = stack.submit("cashier", "Remember the Quince order.", conversation_id="pruned")
    [approval] = eventually(lambda: stack.list("/v1/approvals", job_id=done["id"]))
    stack.post(f"/v1/approvals/{approval['id']}", {"approve": True})
    stack.wait(done)
    ended = start_batch("echo", b'{"input": "one"}\n')
    eventually(lambda: stack.list("/v1/webhooks", batch_id=ended, status="delivered"))
    going = start_batch("cashier", b'{"input": "fail"}\n{"input": "Refund me."}\n')
    [failed_row] = eventually(lambda: stack.list("/v1/jobs", batch_id=going, status="failed"))
    [waiting_row] = eventually(lambda: stack.list("/v1/jobs", batch_id=going, status="waiting"))

    code, log = prune("--older-than", "0s")

    assert code == 0 and "Deleted conversations: " in log
    assert tables_that_mention(stack.database_url, ended) == set()
    assert tables_that_mention(stack.database_url, done["id"]) == {"memory"}
    assert stack.steps(failed_row) and stack.steps(waiting_row)
    assert stack.http.delete("/v1/conversations/pruned").status_code == 204
    assert tables_that_mention(stack.database_url, "Quince") == set()
    stack.post(f"/v1/batches/{going}/cancel")


def test_the_command_needs_an_age(cli):
    assert "TASKHAND_RETENTION_DAYS" in cli("prune", fails=True)


@pytest.mark.parametrize("url", [None, "sqlite:///elsewhere.db"])
def test_the_command_makes_no_database_in_the_wrong_folder(tmp_path, url):
    env = clean_environment() | ({"TASKHAND_DATABASE_URL": url} if url else {})
    command = [sys.executable, "-m", "taskhand", "prune", "--older-than", "1d"]
    result = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True, check=False)
    path = tmp_path / ("elsewhere.db" if url else ".taskhand/taskhand.db")
    assert (result.returncode, f"no database at {path.resolve()}" in result.stderr) == (1, True)
    assert list(tmp_path.iterdir()) == []


async def test_only_what_is_finished_and_untouched_is_pruned(store, settings, monkeypatch):
    monkeypatch.setattr(retention, "MAX_CONVERSATIONS", 2)
    old = [await add_job(store, status) for status in ("succeeded", "failed", "cancelled")]
    old.append(await add_job(store, conversation_id="two-turns"))
    old.append(await add_job(store, conversation_id="two-turns"))
    for name in ("queued", "running", "resumed", "reloaded"):
        await add_job(store, conversation_id=name)
    for status in ("queued", "running"):
        await add_job(store, status, conversation_id=status)
    await add_job(store, conversation_id="undelivered", webhook_url="http://receiver.test/")
    for name in ("empty", "taskhand/lock"):
        await store.write(lambda tx: None, conversation_id=name, create=True)
    await grow_old(store, 31)
    await add_job(store, conversation_id="resumed")
    await add_job(store, conversation_id="new")
    loaded = [{"role": "user", "content": "hi"}]
    await store.write(
        lambda tx: history.replace(tx, tx.conversation("reloaded"), loaded), conversation_id="reloaded"
    )
    everything = await conversations(store)

    assert await retention.prune(store, 32 * DAY) == (0, 0, 0)
    assert await retention.prune(store, 30 * DAY, dry_run=True) == (5, 5, 0)
    assert await conversations(store) == everything
    assert await retention.prune(store, 30 * DAY) == (5, 5, 0)

    kept = {"queued", "running", "resumed", "reloaded", "undelivered", "new", "taskhand/lock"}
    assert await conversations(store) == kept
    assert tables_that_mention(settings.database_url, *old, "two-turns") == set()
    assert await store.read(webhooks.seconds_until_due, store.dialect) is not None


async def test_a_turn_that_comes_after_the_search_keeps_its_conversation(store, monkeypatch):
    first = await add_job(store, conversation_id="ada")
    await grow_old(store, 31)
    loop, prune_some = asyncio.get_running_loop(), retention._prune_some

    def submit_then_prune(*args):
        asyncio.run_coroutine_threadsafe(add_job(store, "queued", conversation_id="ada"), loop).result()
        return prune_some(*args)

    monkeypatch.setattr(retention, "_prune_some", submit_then_prune)
    assert await retention.prune(store, 30 * DAY) == (0, 0, 0)
    assert await store.read(reading.get, first)


@pytest.mark.parametrize("database_url", ["postgresql"], indirect=True)  # SQLite has one lock for all
async def test_a_worker_passes_over_what_another_is_pruning(store):
    for name in ("taken", "free"):
        await add_job(store, conversation_id=name)
    await grow_old(store, 31)
    with store.dialect.engine.connect() as other, retention.locking(other, store.dialect, ["taken"]):
        assert await retention.prune(store, 30 * DAY, shares=True) == (1, 1, 0)
    assert await conversations(store) == {"taken"}


async def test_a_turn_that_waits_for_an_erasure_begins_a_new_conversation(store, monkeypatch):
    first = await add_job(store, conversation_id="ada")
    loop, delete, submitted = asyncio.get_running_loop(), retention.delete, []

    def submit_then_delete(*args):
        submitted.append(asyncio.run_coroutine_threadsafe(add_job(store, conversation_id="ada"), loop))
        time.sleep(0.3)  # for the submission to reach the lock; the test holds if it is later
        delete(*args)

    monkeypatch.setattr(retention, "delete", submit_then_delete)
    await store.read(retention.erase, store.dialect, "ada", None)
    assert (await store.read(reading.get, await asyncio.wrap_future(submitted[0]))).turn == 1
    with pytest.raises(NotFoundError):
        await store.read(reading.get, first)


async def test_a_worker_prunes_by_the_setting(store, settings, monkeypatch):
    monkeypatch.setattr(housekeeping, "MAX_PERIOD_SECONDS", 0.05)
    await add_job(store)
    await grow_old(store, 31)
    recent = await add_job(store)
    tidy = asyncio.create_task(
        housekeeping.tidy_forever(settings.model_copy(update={"retention_days": 30}), store)
    )
    async with asyncio.timeout(60):
        while await conversations(store) != {recent}:
            await asyncio.sleep(0.02)
    tidy.cancel()
