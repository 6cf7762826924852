"""Model servers that fail, and retrying the jobs that they failed, through the API and a worker."""

import json
import time
from datetime import UTC, datetime, timedelta

import pytest

from faults.stage import agent_file
from harness import Stack, eventually
from taskhand.testing import ScriptedModel, http_error, say
from taskhand_workers.steps.calling.results import MAX_STORED_BYTES
from taskhand_workers.steps.tool import MAX_SHOWN_CHARACTERS

OVERFLOW = http_error(400, "Too long.", code="context_length_exceeded")
WIRES = {
    "player": {},
    "unstreamed": {"stream": False},
    "responses": {"api": "responses"},
    "responses_unstreamed": {"api": "responses", "stream": False},
}
every_wire = pytest.mark.parametrize("agent", WIRES)


@pytest.fixture(scope="module")
def primary():
    """A second server, whose fallback is the stage's."""
    with ScriptedModel(lambda request: http_error(503)) as model:
        yield model


@pytest.fixture(scope="module")
def stack(stage, primary):
    """Its worker has one slot."""
    files = {f"agents/{name}.md": agent_file(model=block) for name, block in WIRES.items() if block}
    files |= {
        "agents/brief.md": agent_file(max_steps=1),
        "agents/guarded.md": agent_file(model="primary"),
        "agents/prompted.md": agent_file(
            tools="pay", model={"model_name": "old", "base_url": primary.base_url, "native_tools": False}
        ),
        "taskhand.toml": f"""
            [models.primary]
            model_name = "first"
            base_url = "{primary.base_url}"
            fallback = "spare"

            [models.spare]
            model_name = "second"
            base_url = "{stage.model.base_url}"
            """,
    }
    with Stack(stage.write_config("wires", files), stage.model) as stack:
        stack.start_api()
        stack.start_worker(concurrency=1)
        stack.wait_ready()
        yield stack


def types(stack, job):
    return [event["type"] for event in stack.events(job)]


def waits(stack, job):
    return [event["data"] for event in stack.events(job) if event["type"] == "job.waiting"]


def retry(stack, job, **limits):
    return stack.http.post(f"/v1/jobs/{job['id']}/retry", json=limits or None)


def failed_job(stack, stage, agent="player", **fields):
    """It has paid, and then the model refused its key."""
    play = stage.play("pay")
    play.upsets[1] = [http_error(401)]
    return play, stack.wait(stack.submit(agent, play.text, **fields), "failed")


@every_wire
def test_a_short_back_off_waits_in_place(stack, stage, agent):
    play = stage.play("pay")
    soon = {"retry-after-ms": "10"}
    play.upsets[0] = [http_error(429, headers=soon), http_error(503, "Overloaded.", headers=soon)]
    play.upsets[1] = [say("This answer is cut off in the middle.").cut(after=1)]
    job = stack.run(agent, play.text)
    assert (job["output"], job["waiting_on"], job["usage"]["input_tokens"] >= 20) == ("paid", None, True)
    assert [wait["waiting_on"] for wait in waits(stack, job)][:2] == ["rate_limit", "retry"]
    assert "Overloaded." in waits(stack, job)[1]["reason"]
    assert (types(stack, job).count("job.started"), len(play.effects(0))) == (1, 1)
    assert {(r.api, r.stream) for r in play.requests} == {
        (WIRES[agent].get("api", "chat"), WIRES[agent].get("stream", True))
    }


def test_a_long_back_off_frees_the_slot_shows_why_and_obeys_retry_after(stack, stage):
    play = stage.play("pay")
    play.upsets[1] = [http_error(429, "Slow down.", headers={"Retry-After": "6"})]
    began = time.time()
    job = stack.submit("player", play.text, timeout_seconds=5)  # the wait does not count against this
    waiting = eventually(lambda: (found := stack.job(job))["waiting_on"] == "rate_limit" and found)
    assert waiting["status"] == "queued"
    assert "Slow down." in waiting["waiting_reason"]
    other = stack.run("player", stage.play().text)
    ended = stack.wait(job, "succeeded")
    assert other["finished_at"] < ended["finished_at"]
    assert time.time() - began >= 6
    assert (play.asked, len(play.effects(0)), ended["crashes"]) == ([0, 1, 1], 1, 0)


def test_a_job_that_is_told_to_wait_an_hour_stays_queued(stack, stage):
    play = stage.play()
    play.upsets[0] = [http_error(503, headers={"Retry-After": "3600"})]
    job = stack.submit("player", play.text)
    waiting = eventually(lambda: (found := stack.job(job))["waiting_on"] == "retry" and found)
    assert (waiting["status"], waiting["error"]) == ("queued", None)
    stack.post(f"/v1/jobs/{job['id']}/cancel")


def test_the_fallback_answers_while_a_model_is_down(stack, stage, primary):
    primary.reset(lambda request: http_error(503))
    job = stack.run("guarded", stage.play("pay").text)
    assert job["output"] == "paid"
    assert [step["name"] for step in stack.steps(job)] == ["second", "pay", "second"]
    assert primary.calls >= 1


@every_wire
@pytest.mark.parametrize(
    ("reply", "code"),
    [
        (http_error(401), "model_auth"),
        (http_error(404), "model_not_found"),
        (http_error(400), "model_bad_request"),
        (http_error(429, code="insufficient_quota"), "insufficient_quota"),
        (say("Half of", finish_reason="length"), "output_truncated"),
        (OVERFLOW, "context_overflow"),  # with nothing to leave out
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_error_that_waiting_cannot_cure_fails_the_job_at_once(stack, stage, agent, reply, code):
    play = stage.play()
    play.upsets[0] = [reply]
    job = stack.run(agent, play.text)
    assert (job["status"], job["error"]["code"], play.asked) == ("failed", code, [0])
    assert [(step["status"], step["error"]["code"]) for step in stack.steps(job)] == [("failed", code)]


@pytest.mark.parametrize("agent", ["player", "responses"])
def test_a_history_that_outgrows_the_context_is_shortened_and_stays_stored_whole(stack, stage, agent):
    chat = f"overflow-{agent}"
    first = stage.play(("flood", {"characters": 15_000}))
    first.upsets[1] = [say("A long answer. " * 100)]
    stack.run(agent, first.text, conversation_id=chat)
    stored = stack.list(f"/v1/conversations/{chat}/messages")
    play = stage.play("pay")
    play.upsets[0] = [OVERFLOW, OVERFLOW]
    job = stack.run(agent, play.text, conversation_id=chat)
    assert (job["output"], job["warnings"][0]["code"]) == ("paid", "history_shortened")
    step = stack.get(f"/v1/jobs/{job['id']}/steps/round:0/model")
    assert step["input"]["messages"][0]["content"] == play.requests[2].system

    whole, less_output, fewer_turns = (request.messages for request in play.requests[:3])
    assert [m["role"] for m in less_output] == [m["role"] for m in whole]
    assert len(less_output[3]["content"]) < len(whole[3]["content"]) == 15_000
    assert [m["role"] for m in fewer_turns] == ["system", "user"]
    assert stack.list(f"/v1/conversations/{chat}/messages")[: len(stored)] == stored
    assert len(stored[2]["content"]) == 15_000


@pytest.mark.parametrize("characters", [MAX_STORED_BYTES, MAX_STORED_BYTES + 1])
def test_oversized_tool_output_is_cut_for_the_model_and_stored_whole_up_to_the_limit(
    stack, stage, characters
):
    play = stage.play(("flood", {"characters": characters}))
    job = stack.run("player", play.text)
    (shown,) = play.requests[1].tool_results
    assert len(shown) < MAX_SHOWN_CHARACTERS + 100
    assert "characters cut" in shown
    output = stack.steps(job)[1]["output"]
    if characters <= MAX_STORED_BYTES:
        assert (len(output), output[-1], shown[0], shown[-1]) == (characters, ">", "<", ">")
    else:
        assert ">\n[... cut at the limit" in output[MAX_STORED_BYTES:]


def test_a_model_without_native_tools_calls_them_in_its_text(stack, stage, primary):
    play = stage.play()
    written = json.dumps({"name": "pay", "arguments": {"label": play.label(0)}})
    primary.reset([f"<tool_call>{written}</tool_call>", "It is paid."])
    assert stack.run("prompted", "Pay.")["output"] == "It is paid."
    assert len(play.effects(0)) == 1
    first, second = primary.requests
    assert (first.tool_names, '"pay"' in first.system, "paid" in second.user_text) == ([], True, True)


def test_a_retry_goes_on_from_the_last_good_step(stack, stage):
    play, job = failed_job(stack, stage)
    response = retry(stack, job)
    assert (response.status_code, response.json()["attempt"], response.json()["error"]) == (202, 2, None)
    ended = stack.wait(job, "succeeded")
    assert (ended["output"], ended["usage"]["input_tokens"]) == ("paid", 20)
    assert (play.asked, len(play.effects(0))) == ([0, 1, 1], 1)
    history = stack.list(f"/v1/conversations/{job['conversation_id']}/messages")
    assert [message["role"] for message in history] == ["user", "assistant", "tool", "assistant"]


def test_a_retry_may_raise_max_steps(stack, stage):
    play = stage.play("pay", "pay")
    job = stack.run("brief", play.text)
    assert job["error"]["code"] == "max_steps_exceeded"
    retry(stack, job)
    assert (stack.wait(job)["error"]["code"], play.asked) == ("max_steps_exceeded", [0])
    retry(stack, job, max_steps=3)
    assert (stack.wait(job)["output"], play.asked) == ("paid | paid", [0, 1, 2])


def test_a_retry_with_more_time_does_not_repeat_the_tool_that_time_ran_out_in(stack, stage):
    play = stage.play("pay")
    play.hold_tool(0)
    job = stack.run("player", play.text, timeout_seconds=2)
    assert job["error"]["code"] == "timeout"
    play.release()
    gate = play.hold_model(1)
    retry(stack, job, timeout_seconds=600)
    gate.wait()
    time.sleep(2.2)  # past the old limit
    gate.release()
    assert stack.wait(job, "succeeded")["output"].startswith("Outcome unknown")
    assert len(play.effects(0)) == 1


def test_a_retry_takes_up_the_child_and_the_steering_that_the_failure_cut_off(stack, stage):
    child = stage.play("pay")
    gate = child.hold_model(1)
    play = stage.play(("delegate", {"play": child.text}))
    soon = datetime.now(UTC) + timedelta(seconds=4)
    job = stack.submit("player", play.text, expires_at=soon.isoformat())
    gate.wait()
    stack.post(f"/v1/jobs/{job['id']}/messages", {"content": "Be brief."})
    assert stack.wait(job)["error"]["code"] == "expired"
    (child_job,) = stack.list("/v1/jobs", parent_id=job["id"])
    assert retry(stack, child_job).status_code == 409
    child.release()
    retry(stack, job)
    ended = stack.wait(job, "succeeded")
    of_child = stack.job(child_job)["usage"]["input_tokens"]
    assert (ended["output"], ended["usage"]["input_tokens"]) == ("paid | Be brief.", 20 + of_child)
    assert [one["id"] for one in stack.list("/v1/jobs", parent_id=job["id"])] == [child_job["id"]]
    assert (child.asked, len(child.effects(0))) == ([0, 1, 1], 1)
    history = stack.list(f"/v1/conversations/{job['conversation_id']}/messages")
    assert [message["content"] for message in history].count("Be brief.") == 1


def test_a_retry_is_refused_where_it_would_rewrite_the_past(stack, stage):
    def refusal(job):
        response = retry(stack, job)
        assert response.status_code == 409
        return response.json()["code"]

    assert refusal(stack.run("player", stage.play().text)) == "not_failed"

    _, overtaken = failed_job(stack, stage, conversation_id="overtaken")
    stack.run("player", stage.play().text, conversation_id="overtaken")
    assert refusal(overtaken) == "not_latest_turn"

    _, reset = failed_job(stack, stage, conversation_id="reset")
    assert stack.http.delete("/v1/conversations/reset/messages").is_success
    assert refusal(reset) == "not_latest_turn"

    child = stage.play()
    child.upsets[0] = [http_error(401)]
    parent = stack.run("player", stage.play(("delegate", {"play": child.text})).text)
    assert refusal(*stack.list("/v1/jobs", parent_id=parent["id"], status="failed")) == "not_root"


def test_the_command_retries_all_that_match_a_filter(stack, stage):
    jobs = [failed_job(stack, stage, metadata={"night": night})[1] for night in ("one", "one", "two")]
    _, overtaken = failed_job(stack, stage, conversation_id="moved-on", metadata={"night": "one"})
    stack.run("player", stage.play().text, conversation_id="moved-on")
    command = stack.spawn("jobs", "retry", "--error-code", "model_auth", "--metadata", "night=one")
    assert command.wait() == 1
    assert f"error: {overtaken['id']}" in command.log
    assert [stack.wait(job)["status"] for job in jobs] == ["succeeded", "succeeded", "failed"]


def test_the_command_retries_one_job_with_higher_limits(stack, stage):
    job = stack.run("brief", stage.play("pay").text)
    assert stack.spawn("jobs", "retry", job["id"], "--max-steps", 2).wait() == 0
    assert stack.wait(job)["output"] == "paid"
