"""Names, streams, tokens, files and limits are each tenant's own."""

import json

import pytest

from harness import eventually
from harness.streams import open_socket, open_stream
from taskhand._core.settings import Settings
from taskhand._core.spec import AgentSpec
from taskhand._store import Store
from taskhand._store.records.agents import fleet
from taskhand._store.records.agents.catalog import Catalog
from taskhand_workers.sandbox import launch


@pytest.fixture(scope="module")
def pair(customer):
    return customer(), customer(by_header=True)


def test_two_tenants_use_the_same_names_and_never_meet(stack, customer):
    one, two, same = customer(by_header=True), customer(by_header=True), {"Idempotency-Key": "first"}
    names = {"conversation_id": "twice", "memory_scope": "shared"}
    for who, text in ((one, "apples"), (two, "pears"), (stack, "plums")):
        job = who.run("handy", f"remember content={text}", headers=same, **names)
        assert job["input"].endswith(text)
        assert who.submit("handy", job["input"], headers=same, **names)["id"] == job["id"]
    assert "pears" in two.run("handy", "recall", **names)["output"]
    sent = json.dumps(stack.model.requests[-1].messages)
    assert "apples" not in sent
    assert "plums" not in sent
    assert json.loads(two.run("handy", "whoami", **names)["output"]) == [two.name, "twice", "shared"]

    assert stack.http.delete(
        "/v1/agents/handy/memory", params={"scope": "shared", "tenant": two.name}
    ).is_success
    assert two.list("/v1/agents/handy/memory", scope="shared") == []
    assert two.http.delete("/v1/conversations/twice").status_code == 204
    assert "apples" in str(one.list("/v1/conversations/twice/messages"))
    assert {
        entry["scope"] for entry in one.list("/v1/agents/handy/memory", query="apples", scope="shared")
    } == {"shared"}


def test_children_forks_rows_and_ticks_inherit_the_tenant(stack, customer):
    one = customer()
    parent = one.run("handy", "agent_call agent=handy|input_text=whoami")
    assert json.loads(parent["output"])[:2] == [one.name, parent["id"]]
    assert one.run("support", "Again.", conversation_id=parent["conversation_id"])["turn"] == 2
    one.wait(stack.post(f"/v1/jobs/{parent['id']}/fork", {"from_step": "round:1/model"}), "succeeded")
    batch = one.post("/v1/batches?agent=support", content="q\nrow\n")
    one.http.put(
        "/v1/schedules/often",
        json={"agent": "support", "input": "Tick.", "every_seconds": 1, "conversation_id": "ticks"},
    )
    tick = eventually(lambda: one.list("/v1/jobs", schedule="often"))[0]
    assert one.http.delete("/v1/schedules/often").is_success
    assert (tick["tenant"], tick["schedule"], tick["conversation_id"]) == (one.name, "often", "ticks")
    assert eventually(lambda: one.list("/v1/jobs", batch_id=batch["id"]))[0]["tenant"] == one.name


def test_a_tenant_deletes_its_batch_but_the_operators_need_admin(stack, customer):
    def finished_batch(owner):
        path = "/v1/batches/" + owner.post("/v1/batches?agent=support", content="q\nrow\n")["id"]
        eventually(lambda: owner.get(path)["status"] == "finished")
        return path

    def key(scope, **more):
        made = stack.post("/v1/keys", {"name": f"{one.name}-{scope}", "scopes": [scope], **more})
        return {"Authorization": f"Bearer {made['key']}"}

    one = customer()
    theirs, ours, submitter = finished_batch(one), finished_batch(stack), key("submit")
    assert stack.http.delete(theirs, headers=key("read", tenant=one.name)).status_code == 403
    for headers in (submitter, submitter | {"Taskhand-Tenant": "default"}):
        assert stack.http.delete(ours, headers=headers).status_code == 403
    assert [one.http.delete(path).status_code for path in (ours, theirs, theirs)] == [404, 204, 404]


def test_streams_sockets_and_tokens_stay_in_their_tenant(stack, pair, stranger):
    one, two = pair
    token = two.post("/v1/conversations/live/tokens", {"agent": "support"})["token"]
    with (
        open_stream(stranger, "/v1/conversations/live/events", token=token) as stream,
        open_socket(stranger, f"/v1/conversations/live/ws?token={token}") as socket,
    ):
        theirs = one.run("support", "Theirs.", conversation_id="live")
        stack.run("support", "The operator's.", conversation_id="live")
        assert socket.call("cancel", job_id=theirs["id"])["error"]["data"]["code"] == "unknown_job"
        own = socket.call("submit", input="Ours.")["result"]
        assert (own["tenant"], own["conversation_id"]) == (two.name, "live")
        assert stream.until("job.succeeded")["job_id"] == own["id"]
        assert (stream.text, stream.of_type("job.started")[0]["data"]["worker"]) == ("Ours.", None)
    listed = stranger.get("/v1/jobs", params={"token": token, "conversation_id": "live"}).json()["data"]
    assert [job["id"] for job in listed] == [own["id"]]


def test_a_response_goes_on_in_its_tenant(pair):
    one, _ = pair
    asked = one.post("/openai/v1/responses", {"model": "handy", "input": "ask_user question=Which?"})
    for text in ("The red one.", "Thanks."):
        asked = one.post(
            "/openai/v1/responses", {"model": "handy", "input": text, "previous_response_id": asked["id"]}
        )
    assert one.job(asked["id"].removeprefix("resp_"))["turn"] == 2


def test_each_tenant_has_its_own_files(stack, pair):
    one, two = pair
    one.run("handy", "filesystem_write_text path=plan.txt|content=Buy low.")
    assert (one.safe_dir / "plan.txt").read_text() == "Buy low."
    assert one.run("support", input_file="plan.txt")["output"] == "Buy low."
    (stack.safe_dir / "ours.txt").write_text("Buy high.")
    (stack.safe_dir / "link").symlink_to(one.safe_dir)
    for who, paths in (
        (two, ["plan.txt", f"../{one.name}/plan.txt", "../../ours.txt"]),
        (stack, [f".tenants/{one.name}/plan.txt", "link/plan.txt", str(one.safe_dir / "plan.txt")]),
    ):
        for path in paths:
            assert who.http.post("/v1/jobs", json={"agent": "support", "input_file": path}).status_code == 422
            assert "Buy" not in who.run("handy", f"filesystem_read_text path={path}")["output"]
    assert ".tenants" not in stack.run("handy", "filesystem_list_files")["output"]


@pytest.mark.skipif(launch.find_confinement() is None, reason="this machine cannot confine code")
def test_no_command_reaches_another_tenants_files(stack, pair):
    one, two = pair
    one.run("handy", "filesystem_write_text path=deal.txt|content=Sell high.")
    read = f"shell_run command=echo ran; cat {one.safe_dir}/deal.txt"
    assert "Sell high." in one.run("handy", read)["output"]
    assert json.loads(two.run("handy", read)["output"])["stdout"] == "ran\n"
    ours = stack.run("handy", read)["output"]
    assert json.loads(ours)["stdout"] == "ran\n" if launch.find_bubblewrap() else "safe_dir" in ours


def test_a_tenant_can_lower_the_operators_limits_and_not_raise_them(stack, pair):
    one, job = pair[0], {"agent": "support", "input": "Hello"}
    failed = one.run("support", "fail", timeout_seconds=60, budget_usd=0.25)
    for method, path, body in (
        ("POST", "/v1/jobs", job | {"timeout_seconds": 121}),
        ("POST", "/v1/jobs", job | {"budget_usd": 0.51}),
        ("POST", "/v1/evals?agent=support&expect=a&model=default", [{"q": "Hello", "a": "Hello"}]),
        ("PUT", "/v1/schedules/dear", job | {"budget_usd": 9, "every_seconds": 999}),
        ("POST", f"/v1/jobs/{failed['id']}/fork", {"from_step": "round:0/model", "model": "default"}),
        *(
            ("POST", f"/v1/jobs/{failed['id']}/retry", {name: 999})
            for name in ("max_steps", "timeout_seconds", "budget_usd")
        ),
    ):
        answer = one.http.request(method, path, json=body)
        assert (answer.status_code, answer.json()["code"]) == (403, "set_by_operator"), body
    one.wait(one.post(f"/v1/jobs/{failed['id']}/retry", {"budget_usd": 0.5}))
    one.wait(stack.post(f"/v1/jobs/{failed['id']}/retry", {"budget_usd": 9}))

    for who, asked, sent in ((one, 9000, 500), (one, 50, 50), (stack, 9000, 9000)):
        chat = {"model": "support", "messages": [{"role": "user", "content": f"Up to {asked}."}]}
        who.post("/openai/v1/chat/completions", chat | {"max_tokens": asked})
        assert stack.model.requests[-1].body["max_tokens"] == sent


def test_a_tenant_sees_nothing_of_the_operators_code_or_workers(stack, pair):
    one = pair[0]
    job = one.run("handy", "explode")
    assert any(step["traceback"] for step in stack.steps(job))
    assert not any(step["traceback"] for step in one.steps(job))
    assert stack.job(job)["worker"] not in json.dumps([job, one.events(job), one.list("/v1/jobs")])


def test_bad_tenants_and_keys_are_refused(stack, pair):
    name = pair[0].name
    for status, method, path, options in (
        (404, "GET", "/v1/jobs", {"headers": {"Taskhand-Tenant": "nobody"}}),
        (404, "GET", "/v1/jobs", {"headers": {"Taskhand-Tenant": ""}}),
        (400, "GET", "/v1/jobs", {"headers": [("Taskhand-Tenant", name), ("Taskhand-Tenant", "default")]}),
        (404, "POST", "/v1/keys", {"json": {"name": "a", "tenant": "nobody"}}),
        (422, "POST", "/v1/keys", {"json": {"name": "a", "tenant": name, "scopes": ["admin"]}}),
        (422, "PUT", "/v1/tenants/.hidden", {}),
        (422, "PUT", f"/v1/tenants/{name}", {"json": {"weight": 0}}),
        (409, "PUT", f"/v1/tenants/{name.upper()}", {}),
        (409, "DELETE", "/v1/tenants/default", {}),
        (404, "DELETE", "/v1/tenants/nobody", {}),
    ):
        assert stack.http.request(method, path, **options).status_code == status, (path, options)


def test_a_put_keeps_the_terms_that_it_leaves_out(stack, customer):
    path = f"/v1/tenants/{customer().name}"
    stack.http.put(path, json={"monthly_budget_usd": 5, "max_running": 2})
    tenant = stack.http.put(path, json={"weight": 3, "max_running": None}).json()
    assert (tenant["weight"], tenant["max_running"], tenant["monthly_budget_usd"]) == (3, None, 5)


async def test_a_tenant_may_name_only_a_version_that_takes_traffic(stack, customer):
    tenant, current = customer(), stack.wait(stack.submit("support", "Hello"))["agent_version"]
    store = Store(Settings(database_url=stack.database_url), lambda _: None)
    spec = await Catalog(store).current("support")
    old = AgentSpec.model_validate(dict(spec) | {"max_steps": spec.max_steps + 1})
    await store.write(lambda tx: fleet.add_spec(tx, old))
    await store.close()
    refused = tenant.http.post("/v1/jobs", json={"agent": f"support@{old.version}", "input": "Hello"})
    assert (refused.status_code, refused.json()["code"]) == (403, "set_by_operator")
    assert tenant.submit(f"support@{current}", "Hello")["agent_version"] == current
