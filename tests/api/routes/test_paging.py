"""Every list is bounded by bytes, and the API loads little more than it sends."""

import tracemalloc

import pytest
from httpx2 import ASGITransport, AsyncClient

from harness.problems import refused
from taskhand._core.chat.transcript import close_open_calls
from taskhand._core.settings import Settings
from taskhand._core.spec import AgentSpec
from taskhand._store import migrate
from taskhand._store.db import paging
from taskhand._store.jobs import lifecycle, submission
from taskhand._store.jobs.waiting import approvals
from taskhand._store.records import conversations, history, messages, steps
from taskhand_api.app import create_app
from taskhand_api.services import Services

SPEC = AgentSpec(name="a", initial_history=({"role": "assistant", "content": "Welcome"},))
LARGE, COUNT = "é" * 50_000, 40
CHAT = "/v1/conversations/c"


@pytest.fixture
async def api(database_url, redis_url, monkeypatch):
    monkeypatch.setattr(paging, "MAX_BYTES", 150_000)
    settings = Settings(database_url=database_url, redis_url=redis_url)
    migrate(settings)
    app = create_app(settings)
    services = app.state.services = Services(settings)
    app.state.keyring = services.keyring
    services.catalog.remember(SPEC)
    async with (
        services.running(),
        AsyncClient(transport=ASGITransport(app), base_url="http://localhost") as http,
    ):
        http.write = lambda apply: services.store.write(apply, conversation_id="c", create=True)
        yield http


def new_job(tx, input=None):
    return tx.job(submission.submit(tx, submission.NewJob(spec=SPEC, input=input, conversation_id="c")).id)


def fill(tx):
    for number in range(COUNT):
        lifecycle.succeed(tx, new_job(tx, LARGE), LARGE)
        conversation = tx.conversation("c")
        state = {"text": LARGE, "number": number}
        conversations.set_state(tx, conversation, state, version=conversation.state_version)
    job = new_job(tx)
    for number in range(COUNT):
        step = {"key": f"tool:{number}", "kind": "tool", "name": "read"}
        steps.start(tx, job, **step, input={})
        steps.finish(tx, job, **step, status="succeeded", output=LARGE)
        asked = {"step": step["key"], "tool": "read", "why": None, "timeout_seconds": None, "tries": 1}
        approvals.request(tx, job, id=submission.new_id(), arguments={"text": LARGE}, **asked)
        messages.add(tx, job, key=str(number), body={"role": "user", "content": LARGE}, in_history=True)
    return job.id


async def pages(api, path, **params):
    found = [(await api.get(path, params=params)).json()]
    while cursor := found[-1]["next_cursor"]:
        found.append((await api.get(path, params=params | {"cursor": cursor})).json())
    return [page["data"] for page in found]


async def test_large_items_come_a_few_at_a_time_and_none_is_missed(api):
    job = f"/v1/jobs/{await api.write(fill)}"
    lists = {"/v1/jobs": 2, "/v1/approvals": 1, f"{job}/steps": 2, f"{job}/events": 1}
    for path, large_parts in (lists | {f"{CHAT}/events": 3, f"{CHAT}/messages": 1}).items():
        found = await pages(api, path, limit=1000)
        assert max(str(page).count(LARGE) for page in found) == 2, path
        assert str(found).count(LARGE) == large_parts * COUNT, path
        assert await peak_bytes(api, path, limit=1000) < 2_000_000, path
    assert await peak_bytes(api, f"{job}/steps/tool:7") < 2_000_000
    whole = (await api.get(f"{CHAT}/messages")).json()
    assert (len(whole["data"]), whole["next_cursor"]) == (COUNT + 1, None)


async def peak_bytes(api, path, **params):
    await api.get(path, params=params)
    tracemalloc.start()
    try:
        (await api.get(path, params=params)).raise_for_status()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


async def test_a_history_reads_the_same_in_pages_of_any_size(api):
    def asks(*ids):
        calls = [{"id": id, "type": "function", "function": {"name": "f", "arguments": "{}"}} for id in ids]
        return {"role": "assistant", "content": None, "tool_calls": calls}

    def result(id):
        return {"role": "tool", "tool_call_id": id, "content": id}

    user = {"role": "user", "content": "Go"}
    said = [user, asks("a", "b", "c"), result("c"), user, result("a"), asks("a"), result("a"), user]

    def turn(tx):
        job = new_job(tx)
        for number, body in enumerate([*said, asks("d", "e"), result("d")]):
            messages.add(tx, job, key=str(number), body=body, in_history=True)
        return job.id

    job_id = await api.write(turn)
    for limit in 1, 2, 3, 100:
        found = await pages(api, f"{CHAT}/messages", limit=limit)
        assert [one for page in found for one in page] == close_open_calls([*SPEC.initial_history, *said])
        assert {len(page) for page in found[:-1]} <= {limit}
    cursor = (await api.get(f"{CHAT}/messages?limit=1")).json()["next_cursor"]
    await api.write(lambda tx: lifecycle.cancel(tx, tx.job(job_id)))
    await api.write(lambda tx: history.replace(tx, tx.conversation("c"), [user]))
    for stale in cursor, "7":
        refused(await api.get(f"{CHAT}/messages", params={"cursor": stale}), 422, "invalid_cursor")
