"""Erasing a tenant, over HTTP and cut short at every point."""

import sqlite3
from contextlib import closing
from functools import partial

import pytest

from harness import eventually
from harness.rows import add_job, tables_that_mention
from harness.streams import open_stream
from taskhand._core import tenancy
from taskhand._store.records.customers import tenants
from taskhand._store.reports import erasure


def test_all_goes_but_its_usage_and_a_new_tenant_of_the_name_starts_empty(stack, customer, stranger):
    leaving, staying = customer(), customer()
    ids = leaving.fill(stack, "topaz-elk")
    judged = leaving.post("/v1/evals?agent=support&expect=a", content="q,a\nHello,topaz-elk\n")
    eventually(lambda: leaving.get(f"/v1/evals/{judged['id']}")["status"] == "finished")
    kept = staying.run("handy", "filesystem_write_text path=note.txt|content=Kept.", conversation_id="main")
    acting, path = {"Taskhand-Tenant": leaving.name}, f"/v1/tenants/{leaving.name}"
    token = stack.post("/v1/conversations/new/tokens", {"agent": "support"}, headers=acting)["token"]
    usage = stack.list("/v1/usage", tenant=leaving.name)
    assert len(tables_that_mention(stack.database_url, "topaz-elk")) >= 9

    with open_stream(stranger, "/v1/conversations/new/events", token=token) as stream:
        assert stack.http.delete(path).status_code == 204
        stream.rest()

    assert tables_that_mention(stack.database_url, "topaz-elk", ids["job_id"], ids["batch_id"]) == set()
    marks = (f"'{leaving.name}'", f"'{leaving.name}\\x1f")
    assert tables_that_mention(stack.database_url, *marks) == {"api_key", "tenant_usage"}
    assert not leaving.safe_dir.exists()
    assert stack.list("/v1/usage", tenant=leaving.name) == usage != []
    assert stack.http.get("/v1/jobs", headers=acting).status_code == 404
    if stack.database_url.startswith("sqlite"):
        with closing(sqlite3.connect(stack.database_url.removeprefix("sqlite:///"))) as database:
            assert not any(
                b"opaz" in block for (block,) in database.execute("SELECT block FROM memory_terms_data")
            )
    assert staying.job(kept) == kept
    assert (staying.safe_dir / "note.txt").exists()

    assert stack.http.put(path).status_code == 201
    assert leaving.http.get("/v1/jobs").json()["code"] == "key_revoked"
    assert stranger.get("/v1/conversations/new/state", params={"token": token}).status_code == 404


def test_nobody_acts_as_a_tenant_that_was_made_and_erased_between_two_looks(stack):
    def act_as(name):
        return stack.http.get("/v1/jobs", headers={"Taskhand-Tenant": name}).status_code

    assert act_as("fleeting") == 404
    assert stack.http.put("/v1/tenants/fleeting").status_code == 201
    assert act_as("fleeting") == 200
    assert stack.http.delete("/v1/tenants/fleeting").status_code == 204
    assert act_as("fleeting") == 404


class Crash(Exception):
    pass


class Mortal:
    """A store whose process dies after this many calls."""

    def __init__(self, store, calls):
        self.dialect, self._store, self._calls = store.dialect, store, calls

    def __getattr__(self, name):
        if (left := self._calls) == 0:
            raise Crash
        self._calls = left - 1
        return getattr(self._store, name)


async def test_an_erasure_that_is_cut_short_anywhere_is_finished_by_the_next(
    store, database_url, monkeypatch
):
    monkeypatch.setattr(erasure, "GRACE_SECONDS", 0)
    monkeypatch.setattr(erasure, "ROWS_AT_ONCE", 3)
    put = partial(tenants.put, name="acme", terms={})
    await store.write(put)
    main = {"tenant": "acme", "conversation_id": tenancy.qualified("acme", "main")}
    gone = [await add_job(store, status, **main) for status in ("succeeded", "failed", "running", "queued")]
    neighbours = [await add_job(store, conversation_id=id) for id in ("acme", "acme ", "acme main")]
    neighbours.append(await add_job(store, tenant="acme-2"))
    marked = await store.write(partial(erasure.begin, name="acme"))

    crashes = 0
    while await store.read(erasure.unfinished):
        with pytest.raises(Crash):
            mortal = Mortal(store, crashes := crashes + 1)
            await erasure.finish(mortal, None, marked)
            raise Crash
    assert crashes > 10
    assert tables_that_mention(database_url, "acme\\x1f", *gone) == set()
    assert all("job" in tables_that_mention(database_url, id) for id in neighbours)

    # A process that slept through all that must not erase the next tenant of the name.
    await store.write(put)
    later = await add_job(store, **main)
    await erasure.finish(store, None, marked)
    assert "event" in tables_that_mention(database_url, later)
    assert await store.read(tenants.find, "acme")
