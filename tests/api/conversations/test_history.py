"""Turns, and the history that they make."""

import json
from concurrent.futures import ThreadPoolExecutor

from harness import eventually
from harness.problems import refused
from taskhand.testing import Gate, call, say

ASKED = {"id": "c1", "type": "function", "function": {"name": "count", "arguments": "{}"}}


def test_twenty_messages_at_once_make_twenty_whole_turns_in_the_order_accepted(stack, chat):
    stack.model.script = lambda request: f"re {request.user_text}" if request.round else call("count")

    def send(n):
        body = {"agent": "clerk", "input": f"m{n}", "conversation_id": chat.id}
        return (stack.http, stack.other)[n % 2].post("/v1/jobs", json=body).json()

    with ThreadPoolExecutor(20) as pool:
        accepted = sorted(pool.map(send, range(20)), key=lambda job: job["turn"])
    jobs = [stack.wait(job, "succeeded") for job in accepted]
    assert [job["turn"] for job in jobs] == list(range(1, 21))
    turns = [(job["input"], None, str(job["turn"]), f"re {job['input']}") for job in jobs]
    assert chat.contents == [content for turn in turns for content in turn]
    assert [len(request.messages) for request in stack.model.requests] == list(range(2, 82, 2))
    assert len({job["worker"] for job in jobs}) == 2
    assert [event["id"] for event in chat.events] == list(range(1, len(chat.events) + 1))


def test_a_busy_conversation_enqueues_rejects_or_interrupts(stack, chat):
    gate = Gate()
    stack.model.script = [say("Too late").held(gate), "Stopped"]
    first = chat.submit("one")
    gate.wait()
    second = chat.submit("two")
    assert (second["status"], second["waiting_on"]) == ("waiting", "turn")
    assert sum(worker["running"] for worker in stack.list("/v1/workers")) == 1
    body = {"agent": "clerk", "input": "no", "conversation_id": chat.id, "if_busy": "reject"}
    refused(stack.other.post("/v1/jobs", json=body), 409, "conversation_busy")
    refused(chat.request("PUT", "messages", []), 409, "conversation_busy")
    refused(chat.request("DELETE", "messages"), 409, "conversation_busy")
    chat.run("three", if_busy="interrupt")
    assert [stack.job(job)["status"] for job in (first, second)] == ["cancelled", "cancelled"]
    assert chat.contents == ["one", "three", "Stopped"]
    eventually(lambda: stack.model.hang_ups == 1)


def test_a_history_is_dumped_and_loaded_elsewhere(stack, chat):
    stack.model.script = [call("count"), "One", "Still one"]
    chat.run("Count")
    dump = chat.request("GET", "messages").json()
    assert [message["role"] for message in dump["data"]] == ["user", "assistant", "tool", "assistant"]
    assert stack.list(f"{chat.path}/messages", limit=3) == dump["data"]
    assert stack.other.put(f"{chat.path}-copy/messages", json=dump).json() == dump
    stack.run("clerk", "And now?", conversation_id=f"{chat.id}-copy")
    assert stack.model.requests[-1].messages[1:-1] == dump["data"]


def test_a_reset_goes_back_to_the_initial_history(stack, chat):
    assert stack.list(f"{chat.path}/messages", agent="greeter") == [
        {"role": "assistant", "content": "Welcome"}
    ]
    chat.run("Hi", "greeter")
    assert len(chat.contents) == 3
    chat.request("PUT", "messages", [])
    assert chat.contents == []
    assert chat.request("DELETE", "messages").status_code == 204
    assert chat.contents == ["Welcome"]
    chat.run("Again", "greeter")
    assert [message["role"] for message in stack.model.requests[-1].messages] == [
        "system",
        "assistant",
        "user",
    ]


def test_an_atomic_agents_dump_loads_and_a_job_with_no_input_answers_it(stack, chat):
    data = json.dumps({"chat_message": "Hello"})
    message = {"role": "user", "content": {"class_name": "no.such.Schema", "data": data}, "turn_id": "t1"}
    dump = {"history": [message], "max_messages": None, "current_turn_id": "t1"}
    assert chat.request("PUT", "messages", dump).is_success
    chat.run(None)
    assert chat.contents == [data, f"re {data}"]


def test_a_history_that_a_model_would_refuse_is_rejected_and_the_old_one_kept(chat):
    chat.run("Hi")
    for history, words in [
        ([{"role": "assistant", "tool_calls": [ASKED]}], 'Message 0: the tool call "c1" needs a result'),
        ([{"role": "tool", "tool_call_id": "c1", "content": "1"}], "no open tool call"),
        ([{"role": "user", "content": "Hi"}, {"role": "robot", "content": "Hi"}], 'Message 1: "role"'),
        ({"turns": []}, "A history is a list"),
    ]:
        assert words in refused(chat.request("PUT", "messages", history), 422, "invalid_input")
    assert chat.contents == ["Hi", "re Hi"]


def test_an_image_reaches_the_model_and_stays_in_the_history(stack, chat):
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    chat.run("What is this?", attachments=[image])
    chat.run("Sure?")
    for request in stack.model.requests:
        assert request.messages[1]["content"] == [{"type": "text", "text": "What is this?"}, image]


def test_flush_memory_starts_every_job_afresh(stack, chat):
    chat.run("one", "forgetful")
    chat.run("two", "forgetful")
    assert [message["content"] for message in stack.model.requests[1].messages] == ["Answer.", "two"]


def test_conversations_share_nothing(stack, chat):
    for name in (f"{chat.id} é?#%", f"{chat.id} É?#%"):
        stack.run("clerk", "Hi", conversation_id=name)
        assert len(stack.model.requests[-1].messages) == 2
    assert len(stack.list(f"{chat.path}%20%C3%A9%3F%23%25/messages")) == 2
