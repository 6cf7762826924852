"""Stored events and live text, by SSE and by WebSocket."""

import json
import socket

import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus

from harness.problems import refused
from harness.streams import open_socket
from taskhand.testing import Gate, call, say

ANSWER = "The quick 🦊 jumps\r\n\r\ndata: over\u2028the lazy dog."


def held(answer, gate, characters):
    """Streams so many characters, one a chunk, and then waits."""
    return say(answer).chunked(1).held(gate, after=characters)


def test_text_arrives_as_it_is_generated_on_every_door(stack, chat):
    gate = Gate()
    stack.model.script = [held(ANSWER, gate, 12)]
    with chat.stream(http=stack.other) as whole, chat.socket() as by_socket:
        job = chat.submit("Go")
        with chat.stream(job) as own:
            for stream in (whole, by_socket, own):
                stream.until_text(ANSWER[:12])
                assert not stream.of_type("step.finished")
            gate.release()
            assert own.rest()[-1]["data"] == {"output": ANSWER}
        for stream in (whole, by_socket):
            stream.until("job.succeeded")
    for stream in (whole, by_socket, own):
        assert (stream.text, stream.stored) == (ANSWER, stack.events(job))


def test_a_late_joiner_gets_the_text_so_far_and_leaving_cancels_nothing(stack, chat):
    gate = Gate()
    stack.model.script = [held(ANSWER, gate, 12)]
    job = chat.submit("Go")
    with chat.stream(job) as early:
        early.until_text(ANSWER[:12])
        with chat.socket("after=3") as by_socket:
            by_socket.until_text(ANSWER[:12])
    with chat.stream(job, http=stack.other, headers={"Last-Event-ID": "3"}) as late:
        late.until_text(ANSWER[:12])
        gate.release()
        late.rest()
    assert (late.text, [event["id"] for event in late.stored]) == (ANSWER, [4, 5])
    assert (stack.job(job)["status"], stack.model.hang_ups) == ("succeeded", 0)


def test_stored_events_replay_from_any_id(stack, chat):
    stack.model.script = ["Hi", call("announce", type="tick", times=30), "Done"]
    chat.run("First")
    job = chat.run("Second")
    own, everything = stack.events(job), chat.events
    assert [event["id"] for event in own] == list(range(1, 40))
    assert [event["id"] for event in everything] == list(range(1, 45))
    for after in range(len(own)):
        with chat.stream(job, after=after) as stream:
            stream.rest()
        assert stream.stored == own[after:]
    for after in (0, 5, 19, 43):
        headers = {"Last-Event-ID": str(after)}
        with chat.stream(headers=headers, after=0) as by_sse, chat.socket(f"after={after}") as by_socket:
            for stream in (by_sse, by_socket):
                stream.until(lambda event: event.get("id") == 44)
                assert stream.stored == everything[after:]
    finished = {"Accept": "text/event-stream", "Last-Event-ID": "39"}
    assert stack.http.get(f"/v1/jobs/{job['id']}/events", headers=finished).status_code == 204


def test_deleting_a_conversation_ends_its_streams_and_their_ids(stack, chat):
    chat.run("Hi")
    with chat.stream(http=stack.other) as stream:
        stream.until("job.succeeded")
        assert stack.http.delete(chat.path).is_success
        stream.rest()
    with chat.stream(headers={"Last-Event-ID": "5"}) as again:
        chat.request("PUT", "messages", [])
        assert again.until("history.replaced")["id"] == 1


def test_a_retried_call_resets_its_text(stack, chat):
    gate = Gate()
    stack.model.script = [held("A false start", gate, 7).cut(after=8), "Right"]
    with chat.stream(chat.submit("Go")) as stream:
        stream.until_text("A false")
        gate.release()
        stream.rest()
    assert (stream.text, len(stream.of_type("text.reset"))) == ("Right", 1)


def test_typed_output_arrives_in_parts(stack, chat):
    gate, output = Gate(), {"title": "Tea", "body": "Boil the water"}
    stack.model.script = [held(output, gate, len('{"title":"Tea","body":"Boil'))]
    with chat.stream(chat.submit("Go", output_schema={"type": "object"})) as stream:
        stream.until(lambda event: event.get("data", {}).get("output") == {"title": "Tea", "body": "Boil"})
        assert stream.seen[-1]["type"] == "output.partial"
        gate.release()
        assert stream.rest()[-1]["data"]["output"] == output


def test_the_parts_of_a_long_output_do_not_grow_with_its_square(stack, chat):
    output = {"body": "x" * 200_000}
    stack.model.script = [say(output).chunked(1000, delay_seconds=0.005)]
    with chat.stream() as stream:
        chat.submit("Go", output_schema={"type": "object"})
        stream.until("job.succeeded")
    assert 0 < len(json.dumps(stream.of_type("output.partial"))) < 22 * 200_000


def test_a_tool_emits_its_own_events_but_none_of_taskhands(stack, chat):
    bad = call("announce", type="job.succeeded") + call("announce", type="a\nb")
    stack.model.script = [call("count_in_thread") + bad + call("announce", type="big", size=300_000), "Done"]
    job = chat.run("Go")
    assert [step["status"] for step in stack.steps(job)[1:5]] == ["succeeded", "failed", "failed", "failed"]
    types = [event["type"] for event in stack.events(job)]
    assert [types.count(type) for type in ("counting", "job.succeeded", "big")] == [1, 1, 0]


def test_an_idle_stream_has_heartbeats(stack, chat):
    with chat.stream(http=stack.other) as stream:
        assert next(iter(stream)) == {"comment": "heartbeat"}


def test_a_client_that_stops_reading_is_dropped_and_delays_nobody(stack, chat):
    size, times = 250_000, 48
    stack.model.script = [call("announce", type="bulk", size=size, times=times), "Done"]
    key = stack.http.headers["authorization"]
    with socket.socket() as stalled:
        stalled.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 65536)
        stalled.connect(("127.0.0.1", stack.other.base_url.port))
        head = f"GET {chat.path}/events HTTP/1.1\r\nHost: localhost\r\nAccept: text/event-stream\r\n"
        stalled.sendall(f"{head}Authorization: {key}\r\n\r\n".encode())
        job = chat.run("Go")
        stack.other_api.wait_for(f"Dropped a client of {chat.path}/events")
        stalled.settimeout(60)
        received = sum(map(len, iter(lambda: stalled.recv(1 << 20), b"")))
    assert 0 < received < size * times
    assert len(stack.list(f"/v1/jobs/{job['id']}/events", after=times)) == 9


def test_a_socket_that_stops_reading_is_dropped_too(stack, chat):
    stack.model.script = [call("announce", type="bulk", size=250_000, times=48), "Done"]
    connection = socket.socket()
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 65536)
    connection.connect(("127.0.0.1", stack.other.base_url.port))
    with open_socket(
        stack.other, f"{chat.path}/ws", sock=connection, max_queue=1, compression=None
    ) as stalled:
        chat.run("Go")
        stack.other_api.wait_for(f"Dropped a client of {chat.path}/ws")
        with pytest.raises(ConnectionClosed):
            stalled.rest()
    assert 0 < len(stalled.of_type("bulk")) < 48


def test_the_socket_submits_steers_cancels_and_runs_actions(stack, chat):
    gate = Gate()
    stack.model.script = lambda _: say("Never").held(gate)
    with chat.socket(http=stack.other) as rpc:
        job = rpc.call("submit", input="Go", idempotency_key=chat.id)["result"]
        assert (job["agent"], job["conversation_id"]) == ("clerk", chat.id)
        assert rpc.call("submit", input="Go", idempotency_key=chat.id)["result"]["id"] == job["id"]
        gate.wait()
        assert rpc.call("add", amount=2) == {"jsonrpc": "2.0", "id": 3, "result": 2}
        assert rpc.call("steer", content="Faster")["result"]["id"] == job["id"]
        assert rpc.call("cancel")["result"]["status"] == "cancelled"
        assert rpc.call("cancel")["error"]["data"]["code"] == "job_ended"
    assert chat.contents == ["Go", "Faster"]


def test_a_slow_action_holds_up_no_other_call(stack, chat):
    with chat.socket() as rpc:
        rpc.connection.send(json.dumps({"jsonrpc": "2.0", "id": "slow", "method": "wait"}))
        action = rpc.until("status")["job_id"]
        assert rpc.call("add", amount=1)["result"] == 1
        assert rpc.call("steer", job_id=action, content="Hi")["error"]["data"]["code"] == "not_steerable"
        (stack.safe_dir / action).touch()
        assert rpc.until(lambda answer: answer.get("id") == "slow")["result"] == "done"


def test_the_socket_follows_json_rpc_and_survives_bad_calls(chat):
    notification = {"jsonrpc": "2.0", "method": "add", "params": {"amount": 1}}
    with chat.socket() as rpc:
        for message, code in [
            ("{", -32700),
            ("", -32700),
            ([], -32600),
            ({"id": 1, "method": "add"}, -32600),
            ([notification] * 101, -32600),
            ({"jsonrpc": "2.0", "id": 1, "method": "nothing"}, -32601),
            ({"jsonrpc": "2.0", "id": 1, "method": "add", "params": [1]}, -32602),
            ({"jsonrpc": "2.0", "id": 1, "method": "submit", "params": {"inptu": "Hi"}}, -32602),
            ({"jsonrpc": "2.0", "id": 1, "method": "close_till"}, -32000),
        ]:
            assert rpc.exchange(message)["error"]["code"] == code, message
        batch = rpc.exchange([notification, notification | {"id": None}])
        assert batch == [{"jsonrpc": "2.0", "id": None, "result": 2}]


def test_a_bad_stream_address_is_refused_before_it_opens(stack, chat):
    refused(chat.request("GET", "events"), 404, "unknown_conversation")
    refused(stack.http.get(f"{chat.path}/events", headers={"Last-Event-ID": "x"}), 422, "invalid_request")
    for query, status in (("agent=nobody", "404"), ("after=-1", "422")):
        with pytest.raises(InvalidStatus, match=status), chat.socket(query):
            pass
