"""A tenant's monthly budget. A call here costs $0.00012, and first reserves about $0.001."""

import asyncio
import time
from functools import partial

import pytest

from harness import eventually
from harness.rows import add_job
from taskhand._core.settings import Settings
from taskhand._store import Store, Transaction
from taskhand._store.records import budgets, counters
from taskhand._store.records.customers import monthly, tenants
from taskhand.errors import PaymentRequiredError
from taskhand.testing import say

ONE_DOLLAR = budgets.Quote("a model", 1.0, 0.0, 100, 16, {"cost_usd": 0.5})


def cap(stack, one, usd, **more):
    done = stack.http.put(f"/v1/tenants/{one.name}", json={"monthly_budget_usd": usd, **more})
    assert done.status_code == 200, done.text
    return done.json()


def test_jobs_at_once_stop_at_the_cap_by_the_servers_bill_and_go_on_after_a_raise(
    stack, customer, monkeypatch
):
    one, bill = customer(), []

    async def billing(request):
        tokens = min(400, request.body["max_tokens"])
        bill.append((10 + 2 * tokens) / 1e6)
        await asyncio.sleep(0.2)
        return say("Done.", finish_reason="length" if tokens < 400 else None).with_usage(10, tokens)

    monkeypatch.setattr(stack.model, "script", billing)
    one.run("support", "Before the cap.")
    shown = cap(stack, one, 0.01, webhook_url=f"{stack.url}/healthz?token=hush")
    assert (shown["spent_usd"], shown["webhook_url"]) == (pytest.approx(bill[0]), stack.url)
    later = {"run_at": time.time() + 1}
    jobs = [one.wait(job) for job in [one.submit("support", "Hi", **later) for _ in range(20)]]
    failed = [job for job in jobs if job["error"]]
    assert {job["error"]["code"] for job in failed} == {"budget_exceeded"}
    assert 0.009 < sum(bill) <= 0.01
    assert stack.get(f"/v1/tenants/{one.name}")["spent_usd"] == pytest.approx(sum(bill))
    assert [event["type"] for job in jobs for event in one.events(job)].count(monthly.WARNING) == 1
    assert [hook["type"] for hook in one.list("/v1/webhooks")] == [monthly.WARNING]

    assert one.http.put(
        "/v1/schedules/often", json={"agent": "support", "input": "Hi", "every_seconds": 1}
    ).is_success
    for refused in (
        one.http.post("/v1/jobs", json={"agent": "support", "input": "Hi"}),
        one.http.post("/v1/batches?agent=support", content="q\nHi\n"),
        one.http.post("/v1/schedules/often/run"),
    ):
        assert (refused.status_code, refused.json()["code"]) == (402, "tenant_budget_exceeded")
    assert eventually(lambda: one.get("/v1/schedules/often")["error"])["code"] == "tenant_budget_exceeded"
    one.http.delete("/v1/schedules/often")
    assert customer().run("support", "Another tenant.")["output"] == "Done."

    cap(stack, one, 1)
    assert one.wait(one.post(f"/v1/jobs/{failed[0]['id']}/retry"))["output"] == "Done."
    assert one.run("support", "Hi")["output"] == "Done."


def test_a_batch_pauses_at_the_cap_and_a_raise_alone_lets_it_finish(stack, customer):
    one = customer()
    cap(stack, one, 0.0012)
    path = "/v1/batches/" + one.post("/v1/batches?agent=support", content="q\n" + "Hi\n" * 14)["id"]
    assert eventually(lambda: one.get(path)["pause_reason"])["code"] == "tenant_budget_exceeded"
    assert one.http.post(f"{path}/resume").status_code == 402
    assert cap(stack, one, 1)["spent_usd"] <= 0.0012
    eventually(lambda: one.get(path)["status"] == "finished")
    assert one.get(path)["counts"]["succeeded"] == 14


def test_a_model_with_no_price_is_not_called_under_a_cap(stack, customer):
    one = customer()
    assert one.run("free_rider")["status"] == "succeeded"
    cap(stack, one, 1)
    calls = stack.model.calls
    assert (one.run("free_rider")["error"]["code"], stack.model.calls) == ("model_not_priced", calls)


def reserve(store, job_id, quote=ONE_DOLLAR):
    return store.write(lambda tx: budgets.reserve(tx, tx.job(job_id), "call", quote), job_id=job_id)


def settle(store, job_id, usd):
    def apply(tx):
        counters.count_call(tx, tx.job(job_id), "a model", {"cost_usd": usd})
        budgets.settle(tx, tx.job(job_id), "call", usd)

    return store.write(apply, job_id=job_id)


def set_cap(store, name, usd):
    return store.write(partial(tenants.put, name=name, terms={"monthly_budget_usd": usd}))


@pytest.mark.parametrize("tenant", ["default", "acme"])
async def test_a_new_cap_counts_calls_under_way_and_a_new_month_starts_afresh(store, tenant, monkeypatch):
    await set_cap(store, tenant, None)
    first, second, third = [await add_job(store, "running", tenant=tenant) for _ in range(3)]
    assert not (await reserve(store, first)).is_binding
    await settle(store, first, 1.0)
    await reserve(store, second)
    await set_cap(store, tenant, 2.5)
    assert (await reserve(store, third)).remedy == "wait"
    outsized = budgets.Quote("a model", 100.0, 0.0, 100, 16)
    assert (await reserve(store, third, outsized)).remedy == "fail"
    assert await store.read(monthly.require_money, store.dialect, tenant)
    await settle(store, second, 1.0)
    assert (await reserve(store, third)).remedy == "fail"
    with pytest.raises(PaymentRequiredError):
        await store.read(monthly.require_money, store.dialect, tenant)

    lock = Transaction.lock

    def a_month_later(tx, *ids):
        lock(tx, *ids)
        tx.now += 31 * 86400

    monkeypatch.setattr(Transaction, "lock", a_month_later)
    assert (await reserve(store, third)).is_binding


async def test_processes_that_mix_tenants_in_any_order_keep_each_cap(store, database_url, monkeypatch):
    monkeypatch.setattr(monthly, "SETTLING_SECONDS", 0)
    names = ["a", "b", "c"]
    for name in names:
        await set_cap(store, name, 5)
    jobs = await asyncio.gather(*(add_job(store, "running", tenant=names[n % 3]) for n in range(48)))
    stores = [Store(Settings(database_url=database_url), lambda _: None) for _ in range(4)]
    faults = []
    for each in stores:  # or a deadlock would be tried again in silence
        monkeypatch.setattr(each.dialect, "is_outage", faults.append)
    answers = await asyncio.gather(*(reserve(stores[n % 4], job) for n, job in enumerate(jobs)))
    await asyncio.gather(*(each.close() for each in stores))
    granted = [names[n % 3] for n, answer in enumerate(answers) if isinstance(answer, budgets.Reservation)]
    assert (sorted(granted), faults) == (sorted(names * 5), [])
