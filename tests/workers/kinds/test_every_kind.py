"""What belongs to every agent, whatever its strategy."""

import pytest

from harness import eventually
from taskhand.testing import Gate, say

from .scripts import everything, is_planning, plan, python, steer, who

CALLS = {"plain": 1, "chained": 2, "coder": 1, "planned": 3}
IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}

pytestmark = pytest.mark.parametrize("agent", CALLS)


def answering(request, answer):
    if is_planning(request):
        return plan("Think")
    return python(f"final_answer({answer!r})") if who(request) == "coder" else say(answer)


def history(stack, job):
    messages = stack.list(f"/v1/conversations/{job['conversation_id']}/messages")
    return [(message["role"], message["content"]) for message in messages]


def test_a_turn_sees_the_history_and_leaves_its_input_and_answer(stack, model, agent):
    model.reset(lambda request: answering(request, "Hello Ada"))
    stack.run(agent, "I am Ada", conversation_id=f"talk-{agent}")
    model.reset(lambda request: answering(request, "Ada"))
    job = stack.run(agent, "Who am I?", conversation_id=f"talk-{agent}")
    said = [("user", "I am Ada"), ("assistant", "Hello Ada"), ("user", "Who am I?"), ("assistant", "Ada")]
    assert history(stack, job) == said
    assert len(model.requests) == CALLS[agent]
    for request in model.requests:
        assert [message["content"] for message in request.messages[1:3]] == ["I am Ada", "Hello Ada"]


def test_a_job_with_no_input_answers_the_history(stack, model, agent):
    path = f"/v1/conversations/loaded-{agent}/messages"
    loaded = stack.http.put(path, params={"agent": agent}, json=[{"role": "user", "content": "Well?"}])
    assert loaded.is_success
    model.reset(lambda request: answering(request, "Yes"))
    job = stack.run(agent, conversation_id=f"loaded-{agent}")
    assert history(stack, job) == [("user", "Well?"), ("assistant", "Yes")]


def test_every_call_has_the_providers_context_and_attachments_and_is_counted(stack, model, agent):
    model.reset(lambda request: answering(request, "A cat").with_usage(100, 7))
    job = stack.run(agent, "What is it?", attachments=[IMAGE], context={"city": "Oslo"})
    assert job["output"] == "A cat"
    assert (job["usage"]["input_tokens"], job["usage"]["output_tokens"]) == (
        100 * CALLS[agent],
        7 * CALLS[agent],
    )
    for request in model.requests:
        assert "It is raining." in request.system
        assert "Oslo" in request.user_text
        assert IMAGE in request.messages[-1]["content"]


def test_a_job_can_bring_its_own_output_schema(stack, model, agent):
    schema = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
    model.reset(lambda request: answering(request, {"n": 4}))
    assert stack.run(agent, "Count", output_schema=schema)["output"] == {"n": 4}
    assert '"integer"' in model.requests[-1].system


@pytest.mark.parametrize("during", ["the first call", "the last call"])
def test_steering_reaches_every_later_call(stack, model, agent, during):
    gate, held = Gate(), 1 if during == "the first call" else CALLS[agent]

    def script(request):
        reply = answering(request, "Bonjour" if "In French" in everything(request) else "Hello")
        return reply.held(gate) if len(model.requests) == held else reply

    model.reset(script)
    job = stack.submit(agent, "Greet me")
    gate.wait()
    steer(stack, job, "In French")
    gate.release()
    assert stack.wait(job)["output"] == "Bonjour"
    assert len(model.requests) == max(CALLS[agent], held + 1)
    assert {everything(request).count("In French") for request in model.requests[held:]} == {1}
    assert history(stack, job)[-2:] == [("user", "In French"), ("assistant", "Bonjour")]


def test_cancelling_hangs_up_on_the_model(stack, model, agent):
    gate = Gate()
    model.reset(lambda request: answering(request, "Late").held(gate))
    job = stack.submit(agent, "Go")
    gate.wait()
    stack.post(f"/v1/jobs/{job['id']}/cancel")
    eventually(lambda: model.hang_ups == 1)
    assert history(stack, stack.wait(job, "cancelled")) == [("user", "Go")]


def test_text_streams_while_the_model_is_still_writing(stack, model, agent):
    gate = Gate()
    model.reset(lambda request: answering(request, "A long answer").chunked(2).held(gate, after=4))
    job = stack.submit(agent, "Go")
    path, live = f"/v1/jobs/{job['id']}/events", ("event: text.delta", "event: output.partial")
    with stack.http.stream("GET", path, headers={"Accept": "text/event-stream"}) as events:
        assert any(line in live for line in events.iter_lines())
    gate.release()
    assert stack.wait(job)["output"] == "A long answer"
