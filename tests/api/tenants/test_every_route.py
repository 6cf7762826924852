"""Every route, asked for one tenant's things by another. A new route fails here until it has its line."""

import re

import pytest

from harness import eventually

SECRET = "quartz-owl"
HELLO = [{"role": "user", "content": "Hello"}]

# By what the other tenant must get. The value is the body, or `None`.
NOT_FOUND = {
    **dict.fromkeys(("get_job", "list_steps", "get_step", "list_job_events", "cancel_job", "retry_job")),
    "steer_job": {"content": "Stop."},
    "fork_job": {"from_step": "round:0/model"},
    "send_signal": {},
    "set_batch_budget": {"budget_usd": 40},
    **dict.fromkeys(("list_batch_rows", "delete_batch", "erase_memory_entry")),
    **dict.fromkeys(("get_file", "download_file", "delete_file", "list_job_files")),
    **dict.fromkeys(("get_history", "reset_history", "get_state", "erase_conversation")),
    **dict.fromkeys(("list_conversation_events", "mint_token", "run_action")),
    "update_state": {"a": 1},
    **dict.fromkeys(("get_approval", "get_question", "get_webhook", "retry_webhook")),
    "decide_approval": {"approve": True},
    "answer_question": {"answer": "Yes."},
    **dict.fromkeys(("get_batch", "get_batch_results", "pause_batch", "resume_batch", "cancel_batch")),
    **dict.fromkeys(("retry_batch", "get_eval", "get_eval_results", "get_response", "cancel_response")),
    **dict.fromkeys(("get_schedule", "delete_schedule", "pause_schedule", "resume_schedule", "run_schedule")),
    "create_response": {"model": "handy", "input": "Hello", "previous_response_id": "{response_id}"},
}
OPERATORS = {
    **dict.fromkeys(("list_workers", "get_metrics", "start_agent", "stop_agent")),
    **dict.fromkeys(("list_keys", "revoke_key")),
    "set_traffic": {"0" * 12: 100},
    "clear_traffic": None,
    "create_key": {"name": "mine"},
    "put_secret": {"value": "a-new-value"},
    "delete_secret": None,
    **dict.fromkeys(("put_tenant", "list_tenants", "get_tenant", "erase_tenant")),
}
EMPTY = dict.fromkeys(
    (
        *("list_jobs", "list_approvals", "list_questions", "list_batches", "list_schedules"),
        *("list_evals", "list_webhooks", "list_memory", "get_usage", "list_files"),
    )
)
# These hold nothing of any tenant's, or work on the caller's own thing of that name.
OWN = {
    **dict.fromkeys(("list_agents", "get_agent", "list_tools", "list_models", "get_model", "get_stats")),
    "get_failures": None,
    **dict.fromkeys(("get_health", "get_readiness", "get_current_key", "get_webhook_secret")),
    **dict.fromkeys(("list_versions", "get_version", "get_traffic")),
    "load_history": HELLO,
    "upload_file": "Hello",
    "replace_state": {"a": 1},
    "submit_job": {"agent": "handy", "input": "recall", "conversation_id": "main"},
    "submit_batch": [{"q": "Hello"}],
    "preview_batch": [{"q": "Hello"}],
    "submit_eval": [{"q": "Hello", "a": "Hello"}],
    "put_schedule": {"agent": "support", "input": "Hello", "cron": "0 0 2 2 *"},
    "add_knowledge": {"content": "Hello"},
    "erase_memory": None,
    "create_chat_completion": {"model": "handy", "messages": HELLO},
}
QUERIES = {
    "submit_batch": {"agent": "support"},
    "preview_batch": {"agent": "support"},
    "submit_eval": {"agent": "support", "expect": "a"},
    "submit_job": {"wait": 30},
    "list_memory": {"all_scopes": True},
    "erase_memory": {"all_scopes": True},
}


@pytest.fixture(scope="module")
def routes(stack):
    paths = stack.get("/openapi.json")["paths"]
    return {one["operationId"]: (method, path) for path in paths for method, one in paths[path].items()}


@pytest.fixture(scope="module")
def owner(stack, customer):
    owner = customer()
    owner.ids = owner.fill(stack, SECRET)
    owner.ids["file_id"] = owner.post(f"/v1/files?name={SECRET}.txt", content=SECRET)["id"]
    started = owner.post("/v1/evals?agent=support&expect=a", content=f"q,a\nHello,{SECRET}\n")
    owner.ids["eval_id"] = started["id"]
    eventually(lambda: owner.get(f"/v1/evals/{started['id']}")["status"] == "finished")
    return owner


def send(sender, owner, routes, name, body=None):
    method, path = routes[name]
    names = {"schedules": "nightly", "tenants": owner.name, "keys": owner.name}
    ids = owner.ids | {"secret": "TOKEN", "name": names.get(path.split("/")[2 % path.count("/")], "handy")}
    if "{version}" in path:
        ids["version"] = owner.http.get("/v1/agents/handy").json()["version"]
    if isinstance(body, dict):
        body = {key: value.format(**ids) if isinstance(value, str) else value for key, value in body.items()}
    return sender.http.request(method, path.format(**ids), json=body, params=QUERIES.get(name))


def view(owner, routes):
    """All that the owner can read of its own, which also proves that the ids are good."""
    names = [name for name in NOT_FOUND | EMPTY if routes[name][0] == "get"]
    answers = {name: send(owner, owner, routes, name) for name in names}
    for name, answer in answers.items():
        assert answer.status_code == 200, (name, answer.text)
        assert name not in EMPTY or answer.json()["data"], name
        assert not re.search(r"\x1f|\\u001f", answer.text), f"{name} shows a qualified name"
    return {
        name: answer.text for name, answer in answers.items() if "webhook" not in name
    }  # still being tried


def test_the_walk_knows_every_route(routes):
    assert sorted([*NOT_FOUND, *OPERATORS, *EMPTY, *OWN]) == sorted(routes)


@pytest.mark.parametrize("by_header", [False, True], ids=["key", "header"])
def test_no_route_shows_or_changes_another_tenants_things(stack, customer, owner, routes, by_header):
    other, before = customer(by_header=by_header), view(owner, routes)
    private = [SECRET, stack.list("/v1/workers")[0]["id"], "nonesuch", "/flower"]
    for table, statuses in ((NOT_FOUND, [404]), (OPERATORS, [403]), (EMPTY, [200]), (OWN, [200, 201, 202])):
        for name, body in table.items():
            answer = send(other, owner, routes, name, body)
            assert answer.status_code in statuses, (name, answer.text)
            assert [text for text in private if text in answer.text] == [], name
            assert table is not EMPTY or answer.json()["data"] == [], name
    assert view(owner, routes) == before


def test_no_filter_reaches_another_tenant(customer, owner):
    other, qualified = customer(), f"{owner.name}\x1fmain"
    for filters in (
        {"batch_id": owner.ids["batch_id"]},
        {"conversation_id": qualified},
        {"status": "waiting"},
    ):
        assert other.list("/v1/jobs", **filters) == []
    assert other.list("/v1/usage", tenant=owner.name) == []
    assert other.list("/v1/agents/handy/memory", query=SECRET) == []
    for path in ("/v1/jobs", "/v1/approvals", "/v1/questions", "/v1/agents/handy/memory"):
        assert other.http.get(path, params={"tenant": owner.name}).status_code == 403
    assert other.http.get("/v1/jobs", headers={"Taskhand-Tenant": owner.name}).status_code == 404


def test_stats_count_only_the_tenants_own(customer, owner):
    theirs, none = owner.get("/v1/stats"), customer().get("/v1/stats")
    assert (none["total"]["succeeded"], none["total"]["cost_usd"], none["failures"], none["queues"]) == (
        0,
        0,
        [],
        [],
    )
    assert (theirs["total"]["succeeded"], theirs["total"]["failed"], theirs["queues"][0]["waiting"]) == (
        4,
        1,
        2,
    )
    assert theirs["total"]["cost_usd"] == pytest.approx(5 * 120e-6)


def test_the_operator_finds_every_tenants_things_by_id_and_only_its_own_by_name(stack, owner):
    job = stack.job(owner.ids["job_id"])
    assert (job["tenant"], job["conversation_id"]) == (owner.name, "main")
    assert job in stack.list("/v1/jobs")
    assert job not in stack.list("/v1/jobs", conversation_id="main")
    assert stack.list("/v1/jobs", conversation_id="main", tenant=owner.name) == [job]
    assert stack.http.get("/v1/schedules/nightly").status_code == 404
    one_by_one = [(one["tenant"], one["name"]) for one in stack.list("/v1/schedules", limit=1)]
    assert one_by_one == [(one["tenant"], one["name"]) for one in stack.list("/v1/schedules")]
    assert (owner.name, "nightly") in one_by_one
    follow_up = {"model": "handy", "input": "Hello", "previous_response_id": owner.ids["response_id"]}
    assert "Taskhand-Tenant" in stack.http.post("/openai/v1/responses", json=follow_up).text
