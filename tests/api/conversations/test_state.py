"""State, the actions that work on it, and the prompts that show it."""

from concurrent.futures import ThreadPoolExecutor

from harness.problems import refused
from taskhand._store.records.conversations import MAX_STATE_BYTES
from taskhand.testing import Gate, Reply, call, say


def test_state_begins_as_declared_and_changes_over_http(stack, chat):
    refused(chat.request("GET", "state"), 404, "unknown_conversation")
    assert "?agent=" in refused(chat.request("PATCH", "state", {"count": 1}), 404, "unknown_conversation")
    assert chat.request("GET", "state", agent="clerk").json() == {"count": 0, "customer": "nobody"}
    patched = chat.request("PATCH", "state", {"count": 4}, agent="clerk").json()
    assert patched == stack.other.get(f"{chat.path}/state").json() == {"count": 4, "customer": "nobody"}
    replaced = chat.request("PUT", "state", {"count": 7, "customer": "Ada"}).json()
    assert [(event["type"], event["job_id"], event["data"]["state"]) for event in chat.events] == [
        ("state.changed", None, patched),
        ("state.changed", None, replaced),
    ]
    stack.model.script = [call("count"), lambda request: request.tool_results[0]]
    assert chat.run("Count")["output"] == "8"
    chat.request("DELETE", "messages")
    assert chat.state == {"count": 8, "customer": "Ada"}


def test_every_change_is_validated(stack, chat):
    stack.model.script = [
        call("change", fields={"count": -1})
        + call("change", fields={"cuont": 1})
        + call("change", fields={"customer": " "}),
        "Sorry",
    ]
    job = chat.run("Go")
    assert [step["error"]["code"] for step in stack.steps(job)[1:4]] == ["invalid_state"] * 3
    assert "count" in refused(chat.request("PATCH", "state", {"count": "many"}), 422, "invalid_state")
    refused(chat.request("PUT", "state", [1]), 422, "invalid_request")
    refused(chat.request("PUT", "state", {"customer": "x" * MAX_STATE_BYTES}), 413, "too_large")
    assert chat.state == {"count": 0, "customer": "nobody"}
    assert "state.changed" not in [event["type"] for event in chat.events]


def test_a_refused_change_creates_no_conversation(chat):
    refused(chat.request("PUT", "state", {"count": -1}, agent="clerk"), 422, "invalid_state")
    refused(chat.request("GET", "state"), 404, "unknown_conversation")


def test_a_tool_can_mend_a_state_that_only_the_class_refuses(stack, chat):
    assert chat.request("PATCH", "state", {"customer": " "}, agent="clerk").is_success
    stack.model.script = [call("change", fields={"customer": "Ada"}), lambda request: request.tool_results[0]]
    assert chat.run("Go")["output"] == "Ada"


def test_a_change_is_durable_and_announced_while_its_tool_still_runs(stack, chat):
    stack.model.script = [call("linger"), call("count"), "Done"]
    job = chat.submit("Go")
    with chat.stream(job, http=stack.other) as stream:
        assert (
            stream.until("state.changed")["data"]["state"]
            == chat.state
            == {"count": 0, "customer": "lingering"}
        )
    assert chat.contents == ["Go"]
    chat.request("PATCH", "state", {"count": 10})
    (stack.safe_dir / job["id"]).touch()
    stack.wait(job, "succeeded")
    assert chat.state == {"count": 11, "customer": "lingering"}


def test_parallel_tools_and_actions_lose_no_update(stack, chat):
    stack.model.script = [sum([call("count"), call("count_in_thread")] * 8, Reply()), "Done"]
    job = chat.submit("Go")
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda _: chat.request("POST", "actions/add", {"amount": 1}), range(8)))
    stack.wait(job, "succeeded")
    counts = [*map(int, stack.model.requests[1].tool_results), *(one.json()["result"] for one in answers)]
    changes = [event["data"]["state"]["count"] for event in chat.events if event["type"] == "state.changed"]
    assert sorted(counts) == changes == list(range(1, 25))


def test_an_action_does_not_wait_for_the_turn_and_leaves_no_history(stack, chat):
    gate = Gate()
    stack.model.script = [say("Hi").held(gate)]
    job = chat.submit("Hello")
    gate.wait()
    assert stack.other.post(f"{chat.path}/actions/add", json={"amount": 5}).json() == {"result": 5}
    gate.release()
    stack.wait(job, "succeeded")
    assert (chat.contents, chat.state["count"]) == (["Hello", "Hi"], 5)
    assert [found["id"] for found in stack.list("/v1/jobs", conversation_id=chat.id)] == [job["id"]]


def test_an_action_says_why_it_cannot_run(chat):
    refused(chat.request("POST", "actions/add", {"amount": 1}), 404, "unknown_conversation")
    assert '"add"?' in refused(chat.request("POST", "actions/ad", agent="clerk"), 404, "unknown_action")
    refused(chat.request("POST", "actions/refund", {"cents": 1}, agent="clerk"), 404, "unknown_action")
    assert "amount" in refused(chat.request("POST", "actions/add", agent="clerk"), 422, "invalid_arguments")
    stuck = chat.request("POST", "actions/close_till", agent="clerk")
    assert refused(stuck, 422, "tool_error") == "The till is stuck."


def test_the_prompt_is_built_from_its_lists_and_its_template(stack, chat):
    job = chat.run("{{request}} \\1", "greeter", metadata={"type": "chat"})
    (request,) = stack.model.requests
    places = [request.system.index(line) for line in ("You work at a hotel.", "Greet.", "Help.", "Be brief.")]
    assert places == sorted(places)
    assert request.user_text == "A guest says: {{request}} \\1 {other}"
    assert (job["conversation_id"], job["metadata"]) == (chat.id, {"type": "chat"})


def test_providers_are_read_afresh_for_every_call(stack, chat):
    stack.model.script = [call("rename", name="Grace"), "Done"]
    job = chat.run("Go", "guide")
    systems = [request.system for request in stack.model.requests]
    assert systems == ["Guide.\n\n## Visitor\nAda", "Guide.\n\n## Visitor\nGrace"]
    steps = stack.list(f"/v1/jobs/{job['id']}/steps", requests=True)
    assert [step["input"]["messages"][0]["content"] for step in steps[::2]] == systems


def test_a_tool_changes_the_providers_for_the_rest_of_its_job_and_no_longer(stack, chat):
    stack.model.script = [call("take_note", text="Tea"), call("recall_visitor"), "Done", "Next"]
    job = chat.submit("Go", "guide")
    (approval,) = chat.approvals()
    stack.post(f"/v1/approvals/{approval['id']}", {"approve": True})
    stack.wait(job, "succeeded")
    chat.run("Again", "guide")
    _, noted, resumed, following = stack.model.requests
    assert (noted.system, noted.tool_results) == ("Guide.\n\n## Note\nTea 1", ["Visitor"])
    assert resumed.system == "Guide.\n\n## Note\nTea 0\n\n## Visitor\nAda"
    assert following.system == "Guide.\n\n## Visitor\nAda"


def test_a_provider_that_raises_fails_the_job_and_not_the_tool_that_added_it(stack, chat):
    stack.model.script = [call("take_note", text="break")]
    job = stack.wait(chat.submit("Go", "guide"), "failed")
    assert job["error"]["code"] == "context_provider_failed"
    assert '"note" failed: OSError: the note is torn' in job["error"]["message"]
    assert stack.steps(job)[1]["status"] == "succeeded"
