"""An exported job is a test that passes offline and repeats no side effect."""

import pytest

from harness import eventually
from taskhand.testing import Gate, call, http_error, say

AWKWARD = '"""\n\'; import os  # {x} \\ \u2028 ' + "long " * 40


def run(script):
    namespace = {}
    exec(script, namespace)
    [test] = [value for name, value in namespace.items() if name.startswith("test_")]
    test()


def test_a_replay_runs_no_tool_unless_it_is_named(cli, client, model, tmp_path):
    log = tmp_path / "log"
    model.script = [say(AWKWARD) + call("stamp", path=str(log)) + call("stamp", **{"from": 1}), AWKWARD]
    job = client.run("clerk", AWKWARD)
    cli("jobs", "export", job.id, "--out", tmp_path / "test_job.py")
    script = (tmp_path / "test_job.py").read_text()

    run(script)
    assert log.read_text() == "stamped\n"
    assert model.calls == 2
    run(script.replace("real_tools=[]", "real_tools=['stamp']"))
    assert log.read_text() == "stamped\n" * 2
    with pytest.raises(AssertionError, match="Unrecorded tool call: stamp"):
        exec(script.replace("call('stamp', path='", "call('stamp', path='/other"), {"__name__": "__main__"})
    assert "exists" in cli("jobs", "export", job.id, "--out", tmp_path / "test_job.py", fails=True).error


def test_a_turn_is_replayed_with_its_history_and_state(cli, client, model):
    model.script = ["Hello.", call("refund", order_id="A-1001", cents=4900), "Refunded."]
    chat = client.conversation(agent="support")
    chat.action("set_customer", name="Ada")
    chat.chat("Hi")
    turn = chat.turn("Refund my lamp", context={"tier": "gold"})
    [approval] = eventually(lambda: client.approvals(job_id=turn.job_id))
    assert "still" in cli("jobs", "export", turn.job_id, fails=True).error
    client.approve(approval.id, arguments={"order_id": "A-1001", "cents": 100})
    turn.result()

    # In the second run, the last reply is whatever the replay sent to the model before the tool result.
    script = cli("jobs", "export", turn.job_id).stdout
    echo = "lambda request: str([message['content'] for message in request.messages[:-1]])"
    sent = str([message["content"] for message in model.requests[-1].messages[:-1]])
    run(script)
    run(script.replace("say('Refunded.')", echo).replace("== 'Refunded.'", f"== {sent!r}"))


@pytest.mark.parametrize(
    ("agent", "replies", "code"),
    [
        ("clerk", lambda _: call("missing"), "max_steps_exceeded"),
        ("clerk", lambda _: http_error(401), "model_auth"),
        ("clerk", lambda _: say("Cut", finish_reason="length"), "output_truncated"),
        ("triage", lambda _: "Not JSON", "invalid_output"),
    ],
)
def test_a_failure_is_replayed(cli, client, model, agent, replies, code):
    model.script = replies
    script = cli("jobs", "export", client.run(agent, "hello", check=False).id).stdout
    assert f"job.error.code == {code!r}" in script
    run(script)


def test_a_cancelled_job_is_replayed_as_far_as_it_got(cli, client, model):
    gate = Gate()
    model.script = [call("lookup_order", order_id="A-1001"), say("Never").held(gate)]
    job = client.submit("support", "hello")
    gate.wait()
    client.cancel(job.id)
    run(cli("jobs", "export", job.id).stdout)
