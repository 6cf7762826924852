"""Cancelling and steering."""

from concurrent.futures import ThreadPoolExecutor

from harness import eventually
from harness.problems import refused
from taskhand._store.records.inbox import MAX_UNREAD
from taskhand.testing import Gate, call, http_error, say


def cancel(stack, job):
    cancelled = stack.other.post(f"/v1/jobs/{job['id']}/cancel").json()
    assert (cancelled["status"], cancelled["error"]["code"]) == ("cancelled", "cancelled")
    assert stack.events(job)[-1]["type"] == "job.cancelled"


def steer(stack, job, content):
    return stack.other.post(f"/v1/jobs/{job['id']}/messages", json={"content": content})


def test_a_message_that_is_sent_again_under_its_key_is_heard_once(stack, chat):
    def send(content):
        path, key = f"/v1/jobs/{job['id']}/messages", {"Idempotency-Key": "once"}
        return stack.other.post(path, json={"content": content}, headers=key)

    gate = Gate()
    stack.model.script = [say("Draft").held(gate), "Final"]
    job = chat.submit("Go")
    gate.wait()
    assert [send("Shorter").status_code for _ in range(2)] == [202, 202]
    refused(send("Longer"), 422, "idempotency_conflict")
    gate.release()
    assert stack.wait(job)["output"] == "Final"
    assert send("Shorter").status_code == 202
    assert chat.contents == ["Go", "Draft", "Shorter", "Final"]


def test_cancel_of_a_queued_or_waiting_turn_lets_the_next_one_run(stack, chat):
    queued = chat.submit("one", run_at="2999-01-01T00:00:00Z")
    waiting, last = chat.submit("two"), chat.submit("three")
    cancel(stack, waiting)
    assert stack.job(last)["waiting_on"] == "turn"
    cancel(stack, queued)
    stack.wait(last, "succeeded")
    assert chat.contents == ["three", "re three"]


def test_cancel_closes_the_model_connection(stack, chat):
    for chunks in (0, 2):
        gate = Gate()
        stack.model.reset([say("A long answer").chunked(1).held(gate, after=chunks), "Fine"])
        job = chat.submit("Go")
        gate.wait()
        cancel(stack, job)
        eventually(lambda: stack.model.hang_ups == 1)
        assert chat.run("Again")["output"] == "Fine"
    assert chat.contents == ["Go", "Again", "Fine"] * 2


def test_cancel_during_a_back_off_ends_the_retries(stack, chat):
    stack.model.script = [http_error(503, headers={"Retry-After": "600"}), "Fine"]
    job = chat.submit("Go")
    eventually(lambda: stack.job(job)["waiting_on"] == "retry")
    cancel(stack, job)
    assert chat.run("Again")["output"] == "Fine"


def test_after_a_cancel_amid_tools_the_next_turn_knows_what_was_done(stack, chat):
    stack.model.script = [call("linger") + call("refund", cents=5), "Fine"]
    job = chat.submit("Go")
    eventually(lambda: [step["status"] for step in stack.steps(job)[1:]] == ["started", "succeeded"])
    cancel(stack, job)
    chat.run("Again")
    unknown, refunded = (message["content"] for message in stack.model.requests[1].messages[3:5])
    assert "outcome is unknown" in unknown
    assert refunded == "refunded 5"
    assert chat.contents == ["Go", None, unknown, refunded, "Again", "Fine"]


def test_cancel_reaches_a_child(stack, chat):
    gate = Gate()
    stack.model.script = [call("delegate", task="Think"), say("Never").held(gate)]
    job = chat.submit("Go")
    gate.wait()
    cancel(stack, job)
    assert [child["status"] for child in stack.list("/v1/jobs", parent_id=job["id"])] == ["cancelled"]
    eventually(lambda: stack.model.hang_ups == 1)


def test_steering_reaches_the_model_at_its_next_step(stack, chat):
    gate = Gate()
    stack.model.script = [call("count").held(gate), "Done"]
    job = chat.submit("Go")
    gate.wait()
    assert [steer(stack, job, content).status_code for content in ("Left", "No, right")] == [202, 202]
    gate.release()
    stack.wait(job, "succeeded")
    assert chat.contents == ["Go", None, "1", "Left", "No, right", "Done"]
    last = stack.get(f"/v1/jobs/{job['id']}/steps/round:1/model")["input"]["messages"]
    assert last == stack.model.requests[1].messages
    assert [message["content"] for message in last[-2:]] == ["Left", "No, right"]
    refused(steer(stack, job, "Too late"), 409, "job_ended")


def test_steering_during_the_last_step_is_answered_even_across_a_resume(stack, chat):
    gate = Gate()
    stack.model.script = [say("All done").held(gate), call("refund", cents=500), "Refunded too"]
    job = chat.submit("Go")
    gate.wait()
    steer(stack, job, "And refund me")
    gate.release()
    stack.post(f"/v1/approvals/{chat.approvals()[0]['id']}", {"approve": True})
    assert stack.wait(job)["output"] == "Refunded too"
    assert chat.contents == ["Go", "All done", "And refund me", None, "refunded 500", "Refunded too"]


def test_steering_that_races_the_end_is_either_refused_or_seen(stack):
    stack.model.script = lambda request: say(request.user_text).delayed(0.02)

    def race(_):
        job = stack.submit("clerk", "Go")
        accepted = ["Go"]
        while len(accepted) < 4 and steer(stack, job, f"s{len(accepted)}").status_code == 202:
            accepted.append(f"s{len(accepted)}")
        assert stack.wait(job)["output"] == accepted[-1]
        history = stack.list(f"/v1/conversations/{job['conversation_id']}/messages")
        assert [message["content"] for message in history if message["role"] == "user"] == accepted

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(race, range(12)))


def test_unread_steering_is_bounded_and_outlives_a_cancel(stack, chat):
    gate = Gate()
    stack.model.script = [say("Never").held(gate)]
    job = chat.submit("Go")
    gate.wait()
    sent = [str(n) for n in range(MAX_UNREAD)]
    assert all(steer(stack, job, content).is_success for content in sent)
    refused(steer(stack, job, "One more"), 429, "inbox_full")
    cancel(stack, job)
    assert chat.contents == ["Go", *sent]
