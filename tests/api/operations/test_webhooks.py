import asyncio
import contextlib
import re
import socket
from functools import partial

import pytest
from aiohttp import ThreadedResolver
from fastapi.testclient import TestClient

from harness import eventually
from harness.docs import ROOT
from harness.rows import add_job, tables_that_mention
from taskhand._core import outbound
from taskhand._store import Store
from taskhand._store.db.tables.webhooks import WEBHOOK
from taskhand._store.jobs import lifecycle
from taskhand._store.records import webhooks
from taskhand.errors import InvalidInputError
from taskhand_workers.background import webhooks as delivery


def settled(stack, job, status):
    return eventually(lambda: stack.list("/v1/webhooks", job_id=job["id"], status=status))[0]


@pytest.mark.parametrize(("text", "status"), [("héllo", "succeeded"), ("fail", "failed")])
def test_a_jobs_end_is_signed_and_holds_the_job(stack, receiver, text, status):
    job = stack.run("echo", text, webhook_url=receiver.url, metadata={"order": 7})
    [message] = receiver.wait()
    assert (message["type"], message["data"]) == (f"job.{status}", job)
    shown = settled(stack, job, "delivered")
    assert (shown["id"], [attempt["status_code"] for attempt in shown["attempts"]]) == (message["id"], [204])


def test_a_cancellation_in_the_api_is_sent_by_a_worker(stack, receiver):
    job = stack.submit("unserved", "hi", webhook_url=receiver.url)
    stack.post(f"/v1/jobs/{job['id']}/cancel")
    assert receiver.wait()[0]["type"] == "job.cancelled"


def test_a_descendants_approval_goes_to_the_roots_url(stack, receiver):
    job = stack.submit("manager", "Refund me.", webhook_url=receiver.url)
    [asked] = receiver.wait()
    approval = asked["data"]
    assert asked["type"] == "approval.requested"
    assert approval == stack.get(f"/v1/approvals/{approval['id']}") | {"root_job_id": job["id"]}
    assert approval["job_id"] != job["id"]
    stack.post(f"/v1/approvals/{approval['id']}", {"approve": True})
    stack.wait(job, "succeeded")
    settled(stack, job, "delivered")
    assert [message["type"] for message in receiver.wait(2)] == ["approval.requested", "job.succeeded"]


def test_a_batch_tells_of_its_rows_approvals_and_of_its_end(stack, receiver):
    options = {"agent": "cashier", "webhook_url": receiver.url}
    batch = stack.post("/v1/batches", params=options, content=b'{"input": "Refund me."}\n')
    stack.post(f"/v1/approvals/{receiver.wait()[0]['data']['id']}", {"approve": True})
    ended = receiver.wait(2)[1]
    assert (ended["type"], ended["data"]["id"]) == ("batch.finished", batch["id"])
    assert len(stack.list("/v1/webhooks", batch_id=batch["id"])) == 2


def test_a_redirect_is_not_followed_and_the_retry_keeps_the_id(stack, receiver):
    receiver.statuses = [307]
    job = stack.run("echo", "hi", webhook_url=f"{receiver.url}?tenant=7")
    shown = settled(stack, job, "delivered")
    assert [attempt["status_code"] for attempt in shown["attempts"]] == [307, 204]
    assert "redirect" in shown["attempts"][0]["error"]
    assert shown["url"] == receiver.url.removesuffix("/hook")
    assert receiver.paths == {"/hook?tenant=7": 2}
    assert receiver.messages[0] == receiver.messages[1]


def test_a_secret_in_the_urls_path_or_query_is_sent_and_never_shown(stack, receiver):
    receiver.statuses = [500, 410]
    job = stack.run("echo", "hi", webhook_url=f"{receiver.url}/hush1?key=hush2#hush3")
    path = f"/v1/webhooks/{settled(stack, job, 'failed')['id']}"
    shown = [job, stack.events(job), stack.list("/v1/webhooks"), stack.get(path), stack.post(f"{path}/retry")]
    shown += [settled(stack, job, "delivered"), receiver.messages]
    shown += [process.log for process in (stack.api, *stack.workers)]
    assert receiver.paths == {"/hook/hush1?key=hush2": 3}
    assert "hush" not in str(shown)


def test_a_retry_survives_the_death_of_its_worker(stack, receiver):
    receiver.statuses = [503] * 10
    job = stack.run("echo", "hi", webhook_url=receiver.url)
    eventually(lambda: settled(stack, job, "pending")["attempts"])
    stack.workers[-1].kill()
    receiver.statuses = []
    stack.start_worker(queues="default", concurrency=20)
    attempts = settled(stack, job, "delivered")["attempts"]
    assert (attempts[0]["status_code"], attempts[-1]["status_code"]) == (503, 204)


def test_the_manuals_receiver_takes_a_message_and_refuses_a_changed_one(stack, receiver, monkeypatch, capsys):
    monkeypatch.setenv("TASKHAND_WEBHOOK_SECRET", stack.env["TASKHAND_WEBHOOK_SECRET"])
    manual = (ROOT / "docs/use/streams.md").read_text()
    example = {}
    exec(re.search(r"```python file=receiver.py\n(.*?)```", manual, re.DOTALL)[1], example)
    job = stack.run("echo", "hi", webhook_url=receiver.url)
    receiver.wait()
    headers, body = receiver.last_request
    post = partial(TestClient(example["app"]).post, "/hooks/taskhand", headers=headers)
    assert post(content=body).status_code == 204
    assert post(content=body.replace(b"succeeded", b"cancelled")).status_code == 400
    assert capsys.readouterr().out == f"job.succeeded {job['id']}\n"


def test_gone_ends_the_attempts_until_someone_retries(stack, receiver):
    receiver.statuses = [410]
    job = stack.run("echo", "hi", webhook_url=receiver.url)
    failed = settled(stack, job, "failed")
    assert failed["next_attempt_at"] is None
    stack.post(f"/v1/webhooks/{failed['id']}/retry")
    assert len(settled(stack, job, "delivered")["attempts"]) == 2


@pytest.mark.parametrize("door", ["job", "batch"])
def test_a_url_that_cannot_be_honoured_is_refused_and_not_stored(stack, receiver, door):
    def submit(api, url):
        fields = {"agent": "echo", "webhook_url": url}
        if door == "job":
            return stack.http.post(f"{api}/v1/jobs", json=fields | {"input": "hi"})
        return stack.http.post(f"{api}/v1/batches", params=fields, content=b'{"input": "hi"}\n')

    unsigned = submit(stack.other_url, receiver.url)
    assert unsigned.status_code == 422
    assert "TASKHAND_WEBHOOK_SECRET" in unsigned.json()["detail"]
    for credentials in ("ada:hunter2@", "hunter2@", ":hunter2@"):
        refused = submit(stack.url, receiver.url.replace("//", f"//{credentials}"))
        assert (refused.status_code, refused.json()["code"]) == (422, "invalid_url")
        assert "hunter2" not in refused.text
    assert not tables_that_mention(stack.database_url, "hunter2")


@contextlib.asynccontextmanager
async def couriers(settings, store, count=1):
    made = [delivery.Courier(settings, store) for _ in range(count)]
    tasks = [asyncio.create_task(courier.run()) for courier in made]
    yield made
    for task in tasks:
        task.cancel()
    await asyncio.wait(tasks)


async def rows(store, status, count=1):
    page = partial(store.read, webhooks.page, {"status": status}, agents=None, before=None, limit=1000)
    async with asyncio.timeout(60):
        while len(found := (await page()).items) < count:
            await asyncio.sleep(0.02)
    return found


async def test_a_private_target_is_refused_by_its_resolved_address(settings, store, receiver, monkeypatch):
    async def resolve(self, host, port=0, family=socket.AF_INET):
        return [
            {"hostname": host, "host": "127.0.0.1", "port": port, "family": family, "proto": 0, "flags": 0}
        ]

    monkeypatch.setattr(ThreadedResolver, "resolve", resolve)
    strict = settings.model_copy(update={"allow_private_urls": False})
    with pytest.raises(InvalidInputError, match="TASKHAND_ALLOW_PRIVATE_URLS"):
        webhooks.check_url(receiver.url, strict)
    await add_job(store, webhook_url=receiver.url.replace("127.0.0.1", "receiver.test"))
    async with couriers(strict, store):
        [refused] = await rows(store, "failed")
    assert "TASKHAND_ALLOW_PRIVATE_URLS" in refused.attempts[0]["error"]
    assert not receiver.paths


async def test_several_couriers_send_each_message_once(settings, store, receiver):
    jobs = await asyncio.gather(*(add_job(store, webhook_url=receiver.url) for _ in range(40)))
    stores = [Store(settings, lambda outbox: None) for _ in range(3)]
    async with contextlib.AsyncExitStack() as running:
        for own in stores:
            running.push_async_callback(own.close)
            await running.enter_async_context(couriers(settings, own))
        await rows(store, "delivered", 40)
    assert sorted(message["data"]["id"] for message in receiver.messages) == sorted(jobs)


async def test_a_dead_workers_lease_runs_out_and_its_late_result_is_refused(settings, store, receiver):
    await add_job(store, webhook_url=receiver.url)
    claim = partial(webhooks.claim, wanted=[(await rows(store, "pending"))[0].id], lease_seconds=3600)
    [held] = await store.write(claim)
    assert await store.write(claim) == []
    await store.write(lambda tx: tx.execute(WEBHOOK.update().values(due_at=WEBHOOK.c.due_at - 3600)))
    async with couriers(settings, store):
        await rows(store, "delivered")
    late = webhooks.Attempt(1.0, 500, "The answer was 500.")
    await store.write(partial(webhooks.record, claimed=held, attempt=late, hopeless=False))
    assert (await store.read(webhooks.get, held.id)).status == "delivered"


async def test_attempts_end_with_the_schedule(settings, store, receiver, monkeypatch):
    monkeypatch.setattr(webhooks, "BACKOFF_SECONDS", (0.01, 0.01))
    monkeypatch.setattr(delivery, "TIMEOUT_SECONDS", 0.1)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        await add_job(store, webhook_url=f"http://127.0.0.1:{silent.getsockname()[1]}/")
        async with couriers(settings, store):
            [failed] = await rows(store, "failed")
    assert [attempt["error"] for attempt in failed.attempts] == [
        "There was no answer within 0.1 seconds."
    ] * 3


@pytest.mark.parametrize("count", [1, 2])
async def test_silent_receivers_leave_room_for_a_healthy_one(settings, store, receiver, monkeypatch, count):
    monkeypatch.setattr(delivery, "MAX_IN_FLIGHT", 8)
    monkeypatch.setattr(delivery, "TIMEOUT_SECONDS", 3600)
    with socket.create_server(("127.0.0.1", 0)) as one, socket.create_server(("127.0.0.1", 0)) as other:
        for silent in one, other:
            url = f"http://127.0.0.1:{silent.getsockname()[1]}"
            tails = ["", "/a", "?b", "#c"] * 5
            await asyncio.gather(*(add_job(store, webhook_url=url + tail) for tail in tails))
        await asyncio.gather(*(add_job(store, webhook_url=receiver.url) for _ in range(5)))
        async with couriers(settings, store, count):
            await rows(store, "delivered", 5)
            assert sum(row.claims for row in await rows(store, "pending")) <= 7 * count


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
async def test_a_proxy_is_used_and_hides_no_private_address(settings, store, monkeypatch):
    asked = []

    async def refuse(reader, writer):
        asked.append((await reader.readuntil(b"\r\n\r\n")).decode())
        writer.write(b"HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\n\r\n")
        writer.close()

    async def resolve(self, host, port=0, family=socket.AF_INET):
        if host == "unknown.test":
            raise socket.gaierror
        return [{"host": host}]

    monkeypatch.setattr(ThreadedResolver, "resolve", resolve)
    monkeypatch.setattr(outbound, "_is_public", lambda host: host == "public.test")
    monkeypatch.setattr(webhooks, "BACKOFF_SECONDS", ())
    async with await asyncio.start_server(refuse, "127.0.0.1") as proxy:
        monkeypatch.setenv("https_proxy", f"http://ada:hush@127.0.0.1:{proxy.sockets[0].getsockname()[1]}")
        for name in "public", "private", "unknown":
            await add_job(store, webhook_url=f"https://{name}.test/hook")
        async with couriers(settings.model_copy(update={"allow_private_urls": False}), store):
            errors = {row.url: row.attempts[0]["error"] for row in await rows(store, "failed", 3)}
    [request] = asked
    assert request.startswith("CONNECT public.test:443 ")
    assert "Basic YWRhOmh1c2g=" in request
    assert errors["https://public.test"] == "The proxy refused the connection (403)."
    assert "not a public address" in errors["https://private.test"]
    assert "cannot look up unknown.test" in errors["https://unknown.test"]


async def test_a_message_arrives_through_a_proxy(settings, store, receiver, monkeypatch):
    monkeypatch.setenv("http_proxy", receiver.url.removesuffix("/hook"))
    monkeypatch.setenv("no_proxy", "")
    await add_job(store, webhook_url="http://shop.test/hook")
    async with couriers(settings, store):
        await rows(store, "delivered")
    assert receiver.paths == {"http://shop.test/hook": 1}  # as a proxy is asked: by the whole URL


async def test_a_notice_wakes_a_courier_that_would_not_poll(settings, store, receiver, monkeypatch):
    monkeypatch.setattr(delivery, "POLL_SECONDS", 3600)
    await add_job(store, webhook_url=receiver.url)
    async with couriers(settings, store) as [courier]:
        await rows(store, "delivered")
        job_id = await add_job(store, "queued", webhook_url=receiver.url)
        told = await store.write(
            lambda tx: (lifecycle.cancel(tx, tx.job(job_id)), tx.outbox.topics)[1], job_id=job_id
        )
        assert webhooks.TOPIC in told
        courier.wake()
        await rows(store, "delivered", 2)


async def test_an_ending_that_is_rolled_back_sends_nothing(store, receiver):
    job_id = await add_job(store, "queued", webhook_url=receiver.url)

    def cancel_and_fail(tx):
        lifecycle.cancel(tx, tx.job(job_id))
        tx.flush()
        raise RuntimeError

    with pytest.raises(RuntimeError):
        await store.write(cancel_and_fail, job_id=job_id)
    assert await store.read(webhooks.seconds_until_due, store.dialect) is None
