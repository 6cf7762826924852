"""Text, tool calls, state and front-end tools, as AG-UI's own client ends up showing them."""

import base64
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness import eventually
from harness.docs import examples
from taskhand.testing import Gate, call, http_error, say

PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg=="
THEME = {
    "name": "set_theme",
    "description": "Change the page's theme.",
    "parameters": {"type": "object", "properties": {"theme": {"enum": ["dark", "light"]}}},
}


def result(page, content):
    [id] = page.outcome["pendingToolCallIds"]
    return {"role": "tool", "toolCallId": id, "content": content}


def test_the_guides_example_runs(stack, page):
    stack.model.reset([say("Hello, Ada.")])
    token = stack.post("/v1/conversations/ada/tokens", {"agent": "assistant"})["token"]
    done = subprocess.run(
        ["node", "--input-type=module"],
        input=examples("docs/connect/ag-ui.md", "js")[0],
        env=os.environ | {"TASKHAND_URL": stack.url, "TOKEN": token},
        cwd=Path(__file__).parent,
        capture_output=True,
        text=True,
    )
    assert (done.stdout, done.stderr) == ("Hello, Ada.\n", "")


def test_a_thread_is_a_conversation_with_text_calls_and_state(stack, page):
    stack.model.reset([say("One moment 🙂.") + call("add_item", item="tea"), say("It is in."), say("Bye.")])
    page.open(key=page.token()).run("Add tea.")
    assert page.shown == ["Add tea.", "One moment 🙂.", 'add_item({"item":"tea"})', "Added tea.", "It is in."]
    assert page.state == {"items": ["tea"], "language": "English"}
    assert page.custom("cart.grew") == [{"item": "tea"}]
    assert (page.outcome, page.events[-1]["result"]) == ({"type": "success"}, "It is in.")

    assert page.run("Thanks.").shown[-2:] == ["Thanks.", "Bye."]
    assert [one["content"] for one in stack.model.requests[-1].messages] == [
        *("Add tea.", "One moment 🙂.", "Added tea.", "It is in.", "Thanks.")
    ]


@pytest.mark.parametrize("again", ["The sum is 5.", "The sum", "The sum is 4, I think.", "Five."])
def test_a_call_that_is_made_again_leaves_only_its_last_text(stack, page, again):
    gate = Gate()
    stack.model.reset([say("The sum is 4, or so").chunked(12).held(gate, after=2).cut(after=2), say(again)])
    page.start("Sum?").until(type="TEXT_MESSAGE_CONTENT")
    gate.release()
    assert page.finish().shown == ["Sum?", again]


def test_a_dropped_connection_loses_nothing_and_pays_nothing_twice(stack, page):
    gate = Gate()
    stack.model.reset(
        [call("add_item", item="tea"), say("It is in the cart.").chunked(5).held(gate, after=2)]
    )
    page.start("Add tea.").until(type="TEXT_MESSAGE_CONTENT").drop()
    page.start().until(type="STATE_SNAPSHOT")
    gate.release()
    whole = ["Add tea.", 'add_item({"item":"tea"})', "Added tea.", "It is in the cart."]
    assert page.finish().shown == whole
    assert page.run().shown == whole
    assert page.open(key=page.token(), messages=page.messages[:1]).run().shown == whole
    assert len(page.jobs()) == 1


def test_a_run_outlives_its_worker_and_its_api(stack, page):
    gate = Gate()
    stack.model.reset([say("First try at it").chunked(5).held(gate, after=2), say("Second try.")])
    brief = {"TASKHAND_LEASE_SECONDS": "2"}
    stack.workers[-1].terminate()
    stack.start_worker(env=brief)
    page.start("Hi").until(type="TEXT_MESSAGE_CONTENT")
    stack.api.terminate()
    assert page.finish().events[-1]["code"] == "server_stopping"
    stack.workers[-1].kill()
    heir = stack.start_worker(env=brief)
    stack.start(workers=0)
    assert page.run().shown == ["Hi", "Second try."]
    gate.release()
    stack.start_worker()  # on a busy machine, so brief a lease could run out in another test
    heir.terminate()
    stack.wait_ready()


def test_half_an_answer_does_not_pass_for_whole_when_its_key_is_revoked(stack, page):
    gate = Gate()
    stack.model.reset([say("Yes, unless it rains.").chunked(3).held(gate, after=2)])
    key = stack.post("/v1/keys", {"name": page.thread})["key"]
    page.open(key=key).start("Is it on?").until(type="TEXT_MESSAGE_CONTENT")
    stack.http.delete(f"/v1/keys/{page.thread}")
    error = page.until().error
    gate.release()
    assert error


def test_a_failure_is_the_runs_error_and_the_thread_goes_on(stack, page):
    stack.model.reset([http_error(400, "No."), say("Yes.")])
    error = page.run("One").events[-1]
    assert (error["type"], error["code"]) == ("RUN_ERROR", page.jobs()[0]["error"]["code"])
    assert page.run("Two").shown == ["One", "Two", "Yes."]
    assert stack.model.requests[-1].user_text == "Two"


def test_the_page_runs_its_own_tools_and_the_model_goes_on_from_their_results(stack, page):
    both = call("set_theme", theme="dark") + call("add_item", item="lamp")
    stack.model.reset([call("set_theme", theme="pink"), both, say("Done.")])
    page.open(key=page.token()).run(
        "Go dark.", tools=[THEME, THEME | {"name": "add_item"}, THEME | {"name": "agent_call"}]
    )
    assert page.shown[-2:] == ["Added lamp.", 'set_theme({"theme":"dark"})']
    assert stack.model.requests[0].tool_names.count("add_item") == 1
    assert "booking" not in stack.model.requests[0].system  # which the real agent_call would list

    page.run(result(page, "It is dark."), tools=[THEME])
    refused, *results = stack.model.requests[-1].tool_results
    assert ("Invalid arguments" in refused, results) == (True, ["It is dark.", "Added lamp."])
    assert page.run(tools=[THEME]).shown[-2:] == ["It is dark.", "Done."]
    assert len(page.jobs()) == 2


@pytest.mark.parametrize("is_answered", [True, False])
def test_a_message_may_follow_a_front_end_call(stack, page, is_answered):
    stack.model.reset([call("set_theme", theme="dark"), say("Fine.")])
    page.run("Go dark.", tools=[THEME])
    page.run(*[result(page, "It is dark.")] * is_answered, "And now?")
    *_, told, asked = stack.model.requests[-1].messages
    assert ("It is dark." if is_answered else "outcome is unknown") in told["content"]
    assert asked["content"] == "And now?"


def test_steering_withdraws_a_front_end_call(stack, page):
    gate = Gate()
    stack.model.reset([call("set_theme", theme="dark").held(gate), say("Left as it is.")])
    page.start("Go dark.", tools=[THEME])
    gate.wait()
    stack.post(f"/v1/jobs/{page.jobs()[0]['id']}/messages", {"content": "No, do not."})
    gate.release()
    assert (page.finish().shown[-1], page.outcome) == ("Left as it is.", {"type": "success"})
    assert "was not made" in stack.model.requests[-1].messages[-2]["content"]


def test_all_else_that_a_page_sends_reaches_the_model_as_the_users(stack, page):
    stack.model.reset([say("One."), say("Two.")])
    earlier = [{"role": "system", "content": "Be brief."}, {"role": "assistant", "content": "Welcome!"}]
    page.open(key=page.token()).run(*earlier, "Hi", context=[{"description": "Open tab", "value": "Orders"}])
    request = stack.model.requests[-1]
    assert request.system == ""
    assert all(text in request.user_text for text in ("Hi", "Be brief.", "Welcome!", "Open tab:\nOrders"))
    page.run("First this.", "Then that.")
    said = stack.model.requests[-1].user_text
    assert (said.startswith("Then that."), "First this." in said, "Welcome!" in said) == (True, True, False)


def test_a_key_stores_the_pages_edits_but_never_its_stale_state(stack, page):
    gate = Gate()
    stack.model.reset([say("A."), call("add_item", item="tea").held(gate), say("B."), say("C."), say("D.")])
    page.run("One", state={"language": "French"})
    stack.http.patch(f"{page.path}/state", json={"language": "Dutch"})
    page.start("Two").until(type="STATE_SNAPSHOT").drop()
    gate.release()
    eventually(lambda: page.jobs()[0]["status"] == "succeeded")
    assert page.run("Three").state == {"items": ["tea"], "language": "Dutch"}
    page.run("Four", state=page.state | {"items": []})
    assert stack.get(f"{page.path}/state") == {"items": [], "language": "Dutch"}
    assert page.refusal("Five", state={"items": 3})["code"] == "invalid_state"


def test_a_state_that_changed_behind_a_running_turn_is_no_edit_of_the_page(stack, page):
    gate = Gate()
    stack.model.reset([say("Oui, oui.").chunked(3).held(gate, after=2)])
    page.start("One", state={"language": "French"}).until(type="TEXT_MESSAGE_CONTENT").drop()
    stack.http.patch(f"{page.path}/state", json={"language": "Dutch"})
    page.start().until(type="STATE_SNAPSHOT")
    gate.release()
    assert (page.finish().state["language"], page.custom("job.warning")) == ("Dutch", [])


def test_a_change_of_a_values_type_reaches_the_page(stack, page):
    stack.http.put(f"{page.path}/state", params={"agent": "switch"}, json={"on": [0]})
    assert page.open("switch").run().state["on"][0] is False


def test_a_tokens_state_is_shown_to_the_model_and_not_stored(stack, page):
    stack.model.reset([say("A.")])
    page.open(key=page.token()).run("One", state={"language": "French"})
    assert page.state == stack.get(f"{page.path}/state") == {"items": [], "language": "English"}
    assert [warning["code"] for warning in page.custom("job.warning")] == ["state_not_stored"]
    assert '{"language":"French"}' in stack.model.requests[-1].user_text


def test_attachments_become_files_once(stack, page):
    stack.model.reset([say("Read.")])
    token = page.token()
    uploaded = stack.http.post("/v1/files", params={"name": "big.txt", "token": token}, content=b"Uploaded.")
    data = {"type": "data", "value": base64.b64encode(b"Inline.").decode(), "mimeType": "text/plain"}
    parts = [
        {"type": "text", "text": "Read these."},
        {"type": "document", "source": data, "metadata": {"filename": "notes.txt"}},
        {"type": "document", "source": {"type": "file", "value": uploaded.json()["id"]}},
    ]
    page.open(key=token).run(parts).run()
    [job] = page.jobs()
    assert [stack.get(f"/v1/files/{id}")["name"] for id in job["files"]] == ["notes.txt", "big.txt"]
    assert all(text in stack.model.requests[0].user_text for text in ("Read these.", "Inline.", "Uploaded."))
    others = stack.http.post("/v1/files?name=secret.txt", content=b"Not theirs.").json()["id"]
    parts[2]["source"]["value"] = others
    assert page.refusal(parts)["code"] == "unknown_file"


def test_a_picture_reaches_the_model_and_a_saved_file_the_page(stack, page):
    stack.model.reset([call("write_note", text="A dot."), say("Noted.")])
    picture = {"type": "image", "source": {"type": "data", "value": PIXEL, "mimeType": "image/png"}}
    page.open(key=(token := page.token())).run([picture])
    assert f"data:image/png;base64,{PIXEL}" in str(stack.model.requests[0].messages)
    [saved] = page.custom("file.saved")
    assert stack.http.get(f"/v1/files/{saved['id']}/content", params={"token": token}).text == "A dot."


def test_the_same_run_sent_many_times_at_once_is_one_job(stack, page):
    stack.model.reset([say("Once.")])
    body = {"threadId": page.thread, "messages": [{"id": "1", "role": "user", "content": "Hi"}]}

    def send(number):
        return stack.http.post("/ag-ui/assistant", json=body | {"runId": str(number)}).text

    with ThreadPoolExecutor(10) as pool:
        assert all('"result":"Once."' in events for events in pool.map(send, range(10)))
    assert (len(page.jobs()), len(stack.model.requests)) == (1, 1)


def test_what_cannot_be_honoured_is_refused_with_its_cause(stack, page):
    stack.model.reset([say("A.")])
    video = {"type": "video", "source": {"type": "url", "value": "https://example.com/a.mp4"}}
    assert "as its data" in page.refusal([video])["detail"]
    assert "its name" in page.open().refusal("Hi", tools=[THEME | {"name": "set theme"}])["detail"]
    assert "agentId" in page.open("booking").refusal("Ada", tools=[THEME])["detail"]
    assert page.open("nobody").refusal("Hi")["code"] == "unknown_agent"
    assert "nothing new" in page.open().refusal("Hi", {"role": "assistant", "content": "Ho"})["detail"]
    for nothing in ([], [""], [[]]):
        assert "nothing to answer" in page.open().refusal(*nothing)["detail"]
    assert page.jobs() == []
    edited = page.open().run("Hi").messages[0] | {"content": "Ho"}
    assert page.open().refusal(edited)["code"] == "idempotency_conflict"
    bad_thread = stack.http.post("/ag-ui/assistant", json={"threadId": "a/b", "runId": "1", "messages": []})
    assert bad_thread.json()["detail"].startswith("threadId: ")
