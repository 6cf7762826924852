"""Memory as agents and HTTP clients use it."""

import json
import re
import uuid
from datetime import UTC, datetime, timedelta

import pytest

from harness import Stack, eventually
from harness.docs import ROOT
from taskhand._core.settings import Settings
from taskhand._store import Store
from taskhand._store.records.memory import entries
from taskhand.testing import Gate, ScriptedModel, call, http_error, say

URL = "/v1/agents/clerk/memory"
PAGE = (ROOT / "docs/write/memory.md").read_text()
CONFIG = {
    **dict(re.findall(r"^```\w+ file=(\S+)\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE)),
    "agents/clerk.md": "---\nmemory_enabled: true\ntools: [look, jam, note_then_die]\n---\nYou help.",
    "agents/scribe.md": "---\nmemory_enabled: true\nmemory_scope: shared\ntools: [agent_call]\n---\nNote.",
    "agents/forgetful.md": "You help.",
    "tools/office.py": '''
        import os
        from taskhand import Context, tool
        from taskhand_workers.builtins import BUILTIN_TOOLS

        @tool
        def look() -> str:
            """Look."""
            return "seen"

        @tool
        def jam() -> str:
            """Fail."""
            raise OSError("jammed")

        @tool(idempotent=True)
        async def note_then_die(ctx: Context) -> str:
            """The worst moment for a crash: the entry is stored and the step is not finished."""
            await BUILTIN_TOOLS["remember"].function(ctx, "Stored before the crash")
            if not (died := ctx.safe_dir / "died").exists():
                died.touch()
                os._exit(1)
            return "done"
        ''',
}


@pytest.fixture(scope="module")
def stack(postgres_server):
    env = {"TASKHAND_LEASE_SECONDS": "4", "TASKHAND_ADMIN_KEY": "admin-key-for-the-memory-tests"}
    with Stack(CONFIG, ScriptedModel(), database_url=postgres_server.new_database(), env=env) as stack:
        yield stack.start()


@pytest.fixture
def scope():
    return uuid.uuid4().hex


def run(stack, text, *replies, agent="clerk", **fields):
    stack.model.script = replies or [say("Done.")]
    return stack.run(agent, text, **fields)


def past_tasks(stack):
    """Those in the last prompt."""
    return [json.loads(line) for line in stack.model.requests[-1].system.splitlines() if line.startswith("{")]


def recall(stack, memory_scope, **arguments):
    job = run(stack, "?", call("recall", **arguments), say("Done."), memory_scope=memory_scope)
    return next(step["output"] for step in stack.steps(job) if step["kind"] == "tool")


def contents(stack, **params):
    return [entry["content"] for entry in stack.list(URL, **params)]


def test_what_one_job_remembers_another_recalls_in_that_scope_alone(stack, scope):
    note = call("remember", content="Ada prefers green tea", tags=["drinks"])
    run(stack, "Note this", note, say("Noted."), memory_scope=scope)
    stack.post(URL, {"content": "The office has tea"})

    [found] = recall(stack, scope, query="Which tea?")
    assert (found["knowledge"], found["tags"]) == ("Ada prefers green tea", ["drinks"])
    assert recall(stack, scope, tags=["Drinks"]) == [found]
    assert recall(stack, scope, query="tea", tags=["food"]) == []
    assert recall(stack, "someone else", query="tea") == []
    assert [entry["knowledge"] for entry in recall(stack, None, query="tea")] == ["The office has tea"]


def test_one_persons_task_reaches_no_others_prompt_unless_sharing_is_asked_for(stack, scope):
    def seen(**fields):
        run(stack, scope, **fields)
        return len(past_tasks(stack))

    private = [{}, {}, {"user": "ada"}, {"user": "bob"}, {"conversation_id": scope.ljust(200, "x")}]
    assert [seen(**fields) for fields in private] == [0, 0, 0, 0, 0]
    assert [seen(**fields) for fields in private] == [0, 0, 1, 1, 1]
    assert contents(stack, scope=f"conversation:{private[-1]['conversation_id']}") == [scope] * 2
    assert [seen(user=user, memory_scope="shared") for user in ("ada", "bob")] == [0, 1]
    assert seen(user="shared") == 0
    assert [seen(agent="scribe", user=user) for user in ("ada", "bob")] == [0, 1]
    assert seen(agent="scribe", memory_scope=scope) == 0

    run(
        stack,
        "Go",
        call("agent_call", agent="clerk", input_text="Hush"),
        "Hm",
        "Ok",
        agent="scribe",
        user="eve",
    )
    assert contents(stack, scope="user:eve") == ["Hush"]
    for user, count in ("ada", 2), ("cy", 0), (None, 0), ("x" * 300, 0), ("x" * 300, 1):
        stack.model.script = ["Done."]
        body = {"model": "clerk", "user": user, "messages": [{"role": "user", "content": scope}]}
        stack.post("/openai/v1/chat/completions", body)
        assert len(past_tasks(stack)) == count


async def test_what_a_job_once_learnt_with_no_scope_is_reached_only_by_sharing(stack, scope):
    old = entries.new_entry(scope, "clerk", "", f"{scope} learnt", [scope]) | {"job_id": "old"}
    store = Store(Settings(database_url=stack.database_url), lambda outbox: None)
    await store.write(lambda tx: entries.add(tx, old))
    await store.close()
    stack.post(URL, {"content": f"{scope} given", "tags": [scope]})
    for arguments in {"query": scope}, {"tags": [scope]}:
        found = [
            {entry["knowledge"] for entry in recall(stack, name, **arguments)} for name in (None, "shared")
        ]
        assert found == [{f"{scope} given"}, {f"{scope} given", f"{scope} learnt"}]


def test_similar_past_tasks_and_what_worked_in_them_reach_the_prompt(stack, scope):
    run(stack, "Water the plants", memory_scope=scope)
    steps = (call("jam"), call("look"), say("Changed the toner.").delayed(0.05))
    job = run(stack, "Fix the printer", *steps, memory_scope=scope, context={"floor": 3}, task_type="repair")
    assert past_tasks(stack) == []

    run(stack, "The printers are broken", memory_scope=scope)
    [task] = past_tasks(stack)
    assert task.pop("run_seconds") >= 0.05
    assert task == {
        "task": "Fix the printer",
        "status": "succeeded",
        "output": "Changed the toner.",
        "context": {"floor": 3},
        "steps": ["jam: failed", "look: succeeded"],
        "tags": ["repair"],
        "at": stack.job(job)["finished_at"],
    }
    for other in (None, "someone else"):
        run(stack, "Fix the printer", memory_scope=other)
        assert past_tasks(stack) == []


def test_a_failure_is_remembered_until_its_retry_succeeds(stack, scope):
    job = run(stack, "Book a flight", http_error(400), memory_scope=scope)
    run(stack, "Find a flight", memory_scope=scope)
    [task] = past_tasks(stack)
    assert (task["status"], task["error"]["code"]) == ("failed", job["error"]["code"])
    assert task["error"]["message"].startswith('The model "scripted" cannot take this request.')

    stack.model.script = [say("Booked.")]
    stack.post(f"/v1/jobs/{job['id']}/retry")
    stack.wait(job, "succeeded")
    assert past_tasks(stack) == []  # the retry has the prompt of the first attempt
    [entry] = stack.list(URL, scope=scope, query="book")
    assert (entry["job_id"], entry["outcome"]["output"], entry["outcome"]["error"]) == (
        job["id"],
        "Booked.",
        None,
    )


def test_a_job_that_runs_out_of_time_is_remembered_and_a_cancelled_one_is_not(stack, scope):
    gate = Gate()
    stack.model.script = lambda request: say("Late.").held(gate)
    cancelled = stack.submit("clerk", "Cancel me", memory_scope=scope)
    gate.wait()
    stack.post(f"/v1/jobs/{cancelled['id']}/cancel")
    soon = (datetime.now(UTC) + timedelta(seconds=2)).isoformat()
    expiring = stack.submit("clerk", "Expire", memory_scope=scope, expires_at=soon)
    stack.run("clerk", "Time out", memory_scope=scope, timeout_seconds=0.3)
    stack.wait(expiring)
    gate.release()
    codes = {entry["content"]: entry["outcome"]["error"]["code"] for entry in stack.list(URL, scope=scope)}
    assert codes == {"Time out": "timeout", "Expire": "expired"}


def test_a_task_is_stored_as_given_and_cut_if_long(stack, scope):
    (stack.safe_dir / "letter.txt").write_text("Dear clerk")
    run(stack, None, input_file="letter.txt", memory_scope=scope)
    run(stack, {"subject": "lamp"}, memory_scope=scope)
    run(stack, "long " * 2000, memory_scope=scope)
    assert contents(stack, scope=scope) == ["long " * 800 + " [cut]", {"subject": "lamp"}, "Dear clerk"]
    assert contents(stack, scope=scope, query="subject") == []


def test_an_agent_without_memory_keeps_nothing(stack):
    run(stack, "Hello", agent="forgetful")
    assert stack.model.requests[-1].tool_names == []
    assert stack.list("/v1/agents/forgetful/memory", all_scopes=True) == []


def test_entries_are_added_listed_searched_and_erased_over_http(stack, scope):
    facts = {"Lamps ship on Monday": ["shipping"], "Chairs ship by sea": ["shipping", "slow"], "No pets": []}
    added = [stack.post(URL, {"content": fact, "tags": tags, "scope": scope}) for fact, tags in facts.items()]
    stack.post(URL, {"content": "Lamps are red", "scope": f"{scope}-other"})

    assert stack.list(URL, scope=scope, limit=2) == added[::-1]
    assert contents(stack, scope=scope, tag=["shipping", "slow"]) == ["Chairs ship by sea"]
    assert contents(stack, scope=scope, query="shipping lamps") == [
        "Lamps ship on Monday",
        "Chairs ship by sea",
    ]
    assert contents(stack, scope=scope, kind="task") == []
    assert "No pets" not in contents(stack)
    assert contents(stack, all_scopes=True)[:2] == ["Lamps are red", "No pets"]

    assert stack.http.delete(f"/v1/agents/forgetful/memory/{added[2]['id']}").status_code == 404
    assert stack.http.delete(f"{URL}/{added[2]['id']}").json() == {"erased": 1}
    assert stack.http.delete(URL, params={"scope": scope, "tag": "slow"}).json() == {"erased": 1}
    assert stack.http.delete(URL, params={"scope": scope}).json() == {"erased": 1}
    assert contents(stack, scope=scope, query="lamps") == []
    assert contents(stack, scope=f"{scope}-other") == ["Lamps are red"]


@pytest.mark.parametrize(
    ("method", "path", "body", "status", "words"),
    [
        ("POST", URL, {"content": " "}, 422, "content"),
        ("POST", URL, {"content": "x" * 10_001}, 422, "10000"),
        ("POST", URL, {"content": "x", "tags": ["t"] * 21}, 422, "20"),
        ("POST", "/v1/agents/clerc/memory", {"content": "x"}, 404, '"clerk"'),
        ("GET", "/v1/agents/clerc/memory", None, 404, '"clerk"'),
        ("GET", f"{URL}?query=tea&all_scopes=true", None, 422, "one scope"),
        ("GET", f"{URL}?cursor=x", None, 422, "cursor"),
        ("DELETE", f"{URL}?memory_scope=ada", None, 422, "memory_scope: Unknown"),
        ("DELETE", f"{URL}?query=tea", None, 422, "query: Unknown"),
        ("DELETE", f"{URL}?scope=", None, 422, "scope"),
        ("DELETE", f"{URL}?scope=ada&all_scopes=true", None, 422, "all_scopes"),
    ],
)
def test_a_bad_request_names_its_fault(stack, method, path, body, status, words):
    response = stack.http.request(method, path, json=body)
    assert response.status_code == status
    assert words in response.json()["detail"]


def test_each_route_needs_its_key_scope_and_its_agent(stack, scope):
    def statuses(key):
        entry = stack.post(URL, {"content": "x", "scope": scope})
        scoped = f"{URL}?scope={scope}"
        calls = [("GET", scoped), ("POST", URL), ("DELETE", f"{URL}/{entry['id']}"), ("DELETE", scoped)]
        options = {"json": {"content": "x", "scope": scope}}
        headers = {"Authorization": f"Bearer {key}"}
        return [stack.http.request(*call, headers=headers, **options).status_code for call in calls]

    def key(*scopes, **more):
        return stack.post("/v1/keys", {"name": uuid.uuid4().hex, "scopes": scopes, **more})["key"]

    assert statuses("wrong") == [401] * 4
    assert statuses(key("read")) == [200, 403, 403, 403]
    assert statuses(key("submit")) == [403, 201, 403, 403]
    assert statuses(key("admin")) == [200, 201, 200, 200]
    assert statuses(key("admin", agents=["forgetful"])) == [403] * 4
    token = stack.post(f"/v1/conversations/{scope}/tokens", {"agent": "clerk", "memory_scope": scope})
    assert statuses(token["token"]) == [403] * 4


async def test_erasing_a_conversation_takes_its_entries_and_no_others(stack, scope):
    note = call("remember", content="Private")
    run(stack, "First", note, say("Noted."), memory_scope=scope, conversation_id=scope)
    run(stack, "Second", memory_scope=scope)
    store = Store(Settings(database_url=stack.database_url), lambda outbox: None)
    assert await store.write(lambda tx: entries.erase_conversation(tx, scope)) == 2
    await store.close()
    assert contents(stack, scope=scope) == ["Second"]


def test_the_example_in_the_page_works(stack):
    [fact, job] = map(json.loads, re.findall(r"-d '(.*)'", PAGE))
    stack.post("/v1/agents/concierge/memory", fact)
    stack.model.script = [call("recall", query="room"), say("Booked.")]
    stack.wait(stack.post("/v1/jobs", job), "succeeded")
    assert fact["content"] in stack.model.requests[-1].tool_results[0]


def test_memory_outlives_its_worker_and_a_replay_stores_nothing_twice(stack, scope):
    run(stack, "Survive a storm", memory_scope=scope)
    stack.model.script = [call("note_then_die"), say("Survived.")]
    job = stack.submit("clerk", "Survive a crash", memory_scope=scope)
    eventually(lambda: not stack.workers[-1].alive)
    prompt = stack.model.requests[-1].system
    stack.http.delete(URL, params={"scope": scope, "kind": "task"})
    stack.start_worker()

    assert stack.wait(job, "succeeded")["crashes"] >= 1
    assert "Survive a storm" in prompt
    assert stack.model.requests[-1].system == prompt
    assert contents(stack, scope=scope) == ["Survive a crash", "Stored before the crash"]
    assert recall(stack, scope, query="stored")[0]["knowledge"] == "Stored before the crash"
