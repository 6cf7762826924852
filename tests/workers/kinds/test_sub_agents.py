from datetime import UTC, datetime, timedelta

import pytest

from harness import eventually, write_files
from taskhand.testing import Gate, call, http_error, say
from taskhand_workers.steps.agent import MAX_DEPTH, MAX_DESCENDANTS

from .scripts import calls, children, decide, who


def reporting(first, child):
    """The root makes the `first` reply and then answers with its tools' results."""

    def script(request):
        if request.user_text != "Go":
            return child(request)
        return " | ".join(request.tool_results) if request.round else first

    return script


def test_children_run_side_by_side_and_their_usage_flows_up(stack, model):
    gate = Gate()
    model.reset(reporting(calls("plain", "abc"), lambda request: say(request.user_text * 2).held(gate)))
    job = stack.submit("caller", "Go", metadata={"tenant": 1})
    gate.wait(3)
    assert stack.wait(job, "waiting")["waiting_on"] == "children"
    gate.release()
    job = stack.wait(job)
    assert job["output"] == "aa | bb | cc"
    own = [step["usage"] for step in stack.steps(job) if step["kind"] == "model"]
    parts = [*own, *(child["usage"] for child in children(stack, job))]
    assert (len(parts), job["usage"]["input_tokens"]) == (5, sum(part["input_tokens"] for part in parts))
    assert [child["metadata"] for child in children(stack, job)] == [{"tenant": 1}] * 3


def test_the_model_is_told_which_agents_it_may_call(stack, model):
    model.reset(["ok", "ok"])
    stack.run("caller", "Go")
    stack.run("open_caller", "Go")
    limited, unlimited = (request.system for request in model.requests)
    assert "- plain: The plain agent\n" in limited and "- writer" not in limited
    assert '- clerk: The clerk agent. Its input is JSON that fits: {"properties":{"item"' in limited
    assert "- writer: The writer agent" in unlimited and "- open_caller" not in unlimited


@pytest.mark.parametrize(
    ("caller", "callee", "told"),
    [
        ("caller", "plain", 'Error: The agent "plain" failed:'),
        ("caller", "writer", 'may not call "writer". Its allowed_agents are: plain, payer'),
        ("caller", "clerk", "with the fields item, count"),
        ("open_caller", "plian", 'Did you mean "plain"?'),
    ],
)
def test_a_failure_reaches_the_parent_as_a_tool_error(stack, model, caller, callee, told):
    model.reset(reporting(calls(callee, "a"), lambda request: http_error(400)))
    assert told in stack.run(caller, "Go")["output"]


@pytest.mark.parametrize(
    ("path", "told"),
    [
        ("other.txt", "inside"),
        ("{base_directory}/other.txt", "inside"),
        ("outer.txt", "There is no file"),
        ("../outer.txt", "outside the safe folder"),
    ],
)
def test_a_caller_passes_on_only_files_of_its_own_folder(stack, model, path, told):
    write_files(stack.safe_dir, {"inner/go.txt": "Go", "inner/other.txt": "inside", "outer.txt": "private"})
    model.reset(
        reporting(call("agent_call", agent="plain", input_file=path), lambda request: request.user_text)
    )
    assert told in stack.run("narrow_caller", input_file="inner/go.txt")["output"]


@pytest.mark.parametrize(
    ("encoding", "told"), [("cp1250", "Děkuji"), ("", "line 1 of"), ("zlib", "not a text")]
)
def test_a_caller_names_the_encoding_of_a_file(stack, model, encoding, told):
    write_files(stack.safe_dir, {"inner/czech.txt": "Děkuji".encode("cp1250")})
    asking = call("agent_call", agent="plain", input_file="czech.txt", encoding=encoding)
    model.reset(reporting(asking, lambda request: request.user_text))
    assert told in stack.run("narrow_caller", "Go")["output"]


def test_an_approval_flows_up_from_a_grandchild(stack, model):
    def below(request):
        if request.round:
            return request.tool_results[0]
        return call("wire", amount=5) if who(request) == "payer" else calls("payer", ["Pay"])

    model.reset(reporting(calls("caller", ["Pass it on"]), below))
    job = stack.submit("caller", "Go")
    [event] = eventually(lambda: [e for e in stack.events(job) if e["type"] == "approval.requested"])
    assert decide(stack, job, approve=True)["id"] == event["data"]["id"]
    assert stack.wait(job)["output"] == "sent 5"


def test_cancellation_flows_down(stack, model):
    gate = Gate()
    model.reset(reporting(calls("plain", "ab"), lambda request: say("late").held(gate)))
    job = stack.submit("caller", "Go")
    gate.wait(2)
    stack.post(f"/v1/jobs/{job['id']}/cancel")
    eventually(lambda: model.hang_ups == 2)
    assert [child["status"] for child in children(stack, job)] == ["cancelled"] * 2


def test_a_child_has_no_more_time_than_its_parent_has_left(stack, model):
    model.reset(reporting(calls("plain", "a"), lambda request: say("late").held(Gate())))
    assert "The job ran for over" in stack.run("caller", "Go", timeout_seconds=3)["output"]


def test_a_parent_that_expired_is_retried_with_its_unfinished_children(stack, model):
    gate = Gate()

    def child(request):
        return say("quick") if request.user_text == "a" else say("slow").held(gate)

    model.reset(reporting(calls("plain", "ab"), child))
    job = stack.run("caller", "Go", expires_at=(datetime.now(UTC) + timedelta(seconds=4)).isoformat())
    assert job["status"] == "failed"
    done = {child["input"] for child in children(stack, job) if child["status"] == "succeeded"}
    model.reset(model.script)
    gate.release()
    assert stack.wait(stack.post(f"/v1/jobs/{job['id']}/retry"))["output"] == "quick | slow"
    assert len(children(stack, job)) == 2
    assert {request.user_text for request in model.requests} == {"Go", "a", "b"} - done


def test_a_cycle_stops_at_the_depth_limit(stack, model):
    model.reset(lambda request: request.tool_results[0] if request.round else calls("caller", ["Again"]))
    assert f"more than {MAX_DEPTH} deep. Look for a cycle." in stack.run("caller", "Go")["output"]
    assert model.calls == 2 * (MAX_DEPTH + 1)


def test_a_documented_tool_calls_an_agent(stack, model):
    model.reset([call("second_opinion", question="Safe?"), "Yes", "It is safe"])
    job = stack.run("adviser", "Go")
    assert (job["output"], model.requests[2].tool_results) == ("It is safe", ["Yes"])


def test_a_cycle_with_fan_out_fails_the_whole_tree(stack, model):
    gate, replies = Gate(), iter([calls("caller", ["Again"] * 100)] * (MAX_DESCENDANTS // 100 + 1))
    model.reset(lambda request: next(replies, say("late").held(gate)))
    job = stack.run("caller", "Go")
    assert job["error"]["code"] == "too_many_jobs"
    assert 'from "caller" to "caller". Look for a cycle' in job["error"]["message"]
    tree = stack.list("/v1/jobs", conversation_id=job["conversation_id"], limit=200)
    assert sorted(found["status"] for found in tree) == ["cancelled"] * MAX_DESCENDANTS + ["failed"]
