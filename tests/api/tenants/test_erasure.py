"""Erasing a tenant, over HTTP and cut short at every point."""

import sqlite3
from contextlib import closing
from functools import partial

import pytest

from harness import eventually
from harness.rows import add_job, tables_that_mention
from harness.streams import open_stream
from taskhand import Client
from taskhand._core import tenancy
from taskhand._store.records.customers import tenants
from taskhand._store.reports import erasure
from taskhand.errors import ForbiddenError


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


def test_a_new_tenant_of_the_name_has_its_own_bill_and_cap_and_the_old_bill_stays(stack):
    path, acting = "/v1/tenants/reborn", {"Taskhand-Tenant": "reborn"}
    job = {"agent": "support", "input": "Hi"}
    for calls in (2, 1):
        assert stack.http.put(path).json()["spent_usd"] == 0
        for _ in range(calls):
            stack.wait(stack.post("/v1/jobs", job, headers=acting))
        assert stack.http.delete(path).status_code == 204

    assert stack.http.put(path, json={"monthly_budget_usd": 0.0001}).json()["spent_usd"] == 0
    assert stack.http.get("/v1/usage", headers=acting).json()["data"] == []
    later = job | {"run_at": "2099-01-01T00:00:00Z"}
    assert stack.http.post("/v1/jobs", json=later, headers=acting).status_code == 202
    bills = [row for row in stack.list("/v1/usage", group_by="tenant") if row["tenant"].startswith("reborn")]
    assert [(row["tenant"][:16], row["calls"]) for row in bills] == [("reborn (before 2", n) for n in (2, 1)]
    assert stack.list("/v1/usage", group_by="tenant", tenant=bills[0]["tenant"]) == bills[:1]
    assert stack.http.delete(path).status_code == 204


def test_a_tenant_erases_its_own_memory_and_no_others(stack, customer):
    own, other, path = customer(), customer(), "/v1/agents/handy/memory"
    kept = other.post(path, {"content": "Theirs", "scope": "ada"})
    with Client(stack.url, api_key=own.key) as client:
        first, *_ = [client.memory.add("handy", "Ours", scope=scope) for scope in ("ada", "ada", "bob")]
        client.memory.erase_entry("handy", first.id)
        with pytest.raises(ForbiddenError):
            client.memory.erase("handy", all_scopes=True, tenant=other.name)
        assert client.memory.erase("handy", scope="ada") == 1
        assert [entry.scope for entry in client.memory.list("handy", all_scopes=True)] == ["bob"]
    assert other.list(path, all_scopes=True) == [kept]

    reader = stack.post("/v1/keys", {"name": f"{own.name}-reader", "tenant": own.name, "scopes": ["read"]})
    for headers in ({"Authorization": f"Bearer {reader['key']}"}, {"Taskhand-Tenant": "default"}):
        assert stack.http.delete(path, headers=headers).status_code == 403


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
