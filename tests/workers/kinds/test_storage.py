"""Chains and plans show each step all earlier outputs, and store them only once."""

import pytest

from .scripts import is_planning, plan, query

STEPS = 12
OUTPUT = "x" * 5000
PICTURE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}

long_agents = pytest.mark.parametrize("agent", ["long_chain", "long_plan"])


def long_answers(request):
    return plan(*["Work"] * STEPS) if is_planning(request) else OUTPUT


def model_keys(stack, job):
    return [step["key"] for step in stack.steps(job) if step["kind"] == "model"]


@long_agents
def test_storage_grows_evenly_with_the_steps(stack, model, agent):
    model.reset(long_answers)
    job = stack.run(agent, OUTPUT)
    assert model.requests[-1].user_text.count(OUTPUT) >= STEPS
    # The input and each output: once as it was said, and once under its heading.
    [(stored,)] = query(stack, "SELECT sum(length(body)) FROM message WHERE job_id = ?", job["id"])
    assert stored < 2 * (STEPS + 2) * len(OUTPUT) * 1.1


@long_agents
@pytest.mark.parametrize("fields", [{"input": "Go"}, {"input": "Go", "attachments": [PICTURE]}])
def test_each_request_is_rebuilt_exactly_for_a_reader_and_for_a_fork(stack, model, agent, fields):
    model.reset(lambda request: long_answers(request) if is_planning(request) else f"Call {model.calls}")
    job = stack.run(agent, **fields)
    keys, sent = model_keys(stack, job), [request.messages[1:] for request in model.requests]
    assert [stack.get(f"/v1/jobs/{job['id']}/steps/{key}")["input"]["messages"][1:] for key in keys] == sent

    model.reset(["Again"])
    fork = stack.wait(stack.post(f"/v1/jobs/{job['id']}/fork", {"from_step": keys[-1]}))
    assert (fork["output"], model.requests[0].messages[1:]) == ("Again", sent[-1])
