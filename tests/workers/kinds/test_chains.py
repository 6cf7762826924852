"""Chains, and the keys around them: output files, handoff, sampling and chunking."""

import json

import pytest

from taskhand.testing import Gate, call, http_error, say

from .scripts import children, everything, ledger, plan, python, steer, who


def test_each_step_is_fresh_and_sees_the_input_then_the_earlier_outputs(stack, model):
    model.reset([call("charge", amount=3), "one", "two"])
    job = stack.run("chained", "the input")
    assert (job["output"], ledger(stack, job)) == ("two", [3])
    first, _, second = model.requests
    assert first.system.startswith("You are chained.\n\nDo the first.")
    assert "Do the first." not in second.system
    assert second.messages[1:] == [{"role": "user", "content": "the input\n\n## state.steps.first\none"}]
    assert [step["key"] for step in stack.steps(job)] == [
        *("chain:first/round:0/model", "chain:first/round:0/tool:0", "chain:first/round:1/model"),
        "chain:second/round:0/model",
    ]


def test_a_structured_step_finds_its_json_and_is_corrected(stack, model):
    model.reset(['{"wants": 3}', 'Here: {"wants": ["a refund"], "angry": true}. Done.', "Dear customer"])
    job = stack.run("letters", "Refund me!")
    assert job["output"] == "Dear customer"
    assert "angry" in model.requests[1].user_text
    assert '{"wants":["a refund"],"angry":true}' in model.requests[2].user_text
    assert (stack.safe_dir / f"replies/{job['id']}.txt").read_text() == "Dear customer"


def test_a_retry_goes_on_from_the_step_that_failed(stack, model):
    model.reset(["one", http_error(400), "two"])
    job = stack.run("chained", "Go")
    assert job["status"] == "failed"
    assert stack.wait(stack.post(f"/v1/jobs/{job['id']}/retry"))["output"] == "two"


def test_compiled_output_is_written_as_indented_json(stack, model):
    model.reset(["é", "two"])
    job = stack.run("compiled", "Go")
    assert job["output"] == {"first": "é", "second": "two", "last_step_output": "two"}
    written = (stack.safe_dir / f"out/{job['id']}.json").read_text(encoding="utf-8")
    assert written == json.dumps(job["output"], indent=2, ensure_ascii=False)


def test_an_output_schema_describes_the_compiled_output(stack, model):
    model.reset(["one", "two"])
    assert stack.run("compiled_typed", "Go")["output"] == {"first": "one", "second": "two"}


def test_an_output_file_outside_the_safe_folder_fails_before_the_model_is_asked(stack, model):
    assert stack.run("escaper", "Go")["error"]["code"] == "outside_safe_dir"


def test_a_file_that_cannot_be_written_is_retried_without_the_model(stack, model):
    gate = Gate()
    model.reset([say("text").held(gate)])
    job = stack.submit("writer", "Go")
    path = stack.safe_dir / f"written/{job['id']}.txt"
    path.mkdir(parents=True)
    gate.release()
    assert "is a folder" in stack.wait(job)["error"]["message"]
    path.rmdir()
    assert stack.wait(stack.post(f"/v1/jobs/{job['id']}/retry"))["output"] == path.read_text() == "text"


def test_a_handoff_gives_the_job_the_other_agents_result(stack, model):
    model.reset(["draft", "final"])
    job = stack.run("relay", "Go")
    [child] = children(stack, job)
    assert (job["output"], child["agent"], child["input"]) == ("final", "writer", "draft")
    assert (stack.safe_dir / f"relayed/{job['id']}.txt").read_text() == "draft"
    assert not (stack.safe_dir / f"written/{child['id']}.txt").exists()
    assert stack.list(f"/v1/conversations/{job['conversation_id']}/messages")[-1]["content"] == "final"


def test_nested_output_lets_the_child_write_its_file(stack, model):
    model.reset([python("final_answer('draft')"), "final"])
    [child] = children(stack, stack.run("filing_relay", "Go"))
    assert (stack.safe_dir / f"written/{child['id']}.txt").read_text() == "final"


def test_a_jobs_own_schema_goes_to_the_end_of_a_handoff(stack, model):
    model.reset(["draft", "[1]"])
    assert stack.run("relay", "Go", output_schema={"type": "array"})["output"] == [1]


def test_steering_during_a_handoff_is_not_lost(stack, model):
    gate = Gate()
    model.reset(["draft", say("final").held(gate), "brouillon", "finale"])
    job = stack.submit("relay", "Go")
    gate.wait()
    steer(stack, job, "In French")
    gate.release()
    assert stack.wait(job)["output"] == "finale"
    assert [message["content"] for message in model.requests[3].messages[1:]] == ["brouillon", "In French"]


def test_a_cycle_of_handoffs_ends_with_a_clear_error(stack, model):
    model.reset(["again"] * 9)
    error = stack.run("ping", "Go")["error"]
    assert error["code"] == "too_deep"
    assert error["message"].endswith("Look for a cycle.")


def test_a_long_file_is_sampled(stack, model):
    (stack.safe_dir / "long.txt").write_text("HEAD" + "." * 500 + "MIDDLE" + "." * 500 + "TAIL")
    model.reset(["ok"])
    stack.run("sampler", input_file="long.txt")
    head, middle, tail = model.requests[0].user_text.split("\n[...]\n")
    assert (head.strip("."), middle.strip("."), tail.strip(".")) == ("HEAD", "MIDDLE", "TAIL")


def test_chunks_are_children_whose_outputs_come_back_in_order(stack, model):
    model.reset(
        lambda request: say(request.user_text.upper()).delayed(0.2 if "a" in request.user_text else 0)
    )
    (stack.safe_dir / "windows.txt").write_bytes("a\r\n \r\nb\r\n\r\nc\r\n".encode("utf-8-sig"))
    job = stack.run("mapper", input_file="windows.txt")
    assert job["output"] == ["A", "B", "C"]
    assert len(children(stack, job)) == model.calls == 3


def test_each_chunk_runs_the_chain_and_only_the_whole_is_handed_off(stack, model):
    model.reset(lambda request: request.user_text if who(request) == "plain" else request.user_text[0] * 2)
    assert stack.run("mapping_relay", "a\n\nb")["output"] == '["aa","bb"]'
    assert model.calls == 5


def test_too_many_chunks_or_none_is_an_error_and_costs_nothing(stack, model):
    error = stack.run("mapper", "a\n\n" * 21)["error"]
    assert (error["code"], "max_output_items" in error["message"]) == ("too_many_chunks", True)
    assert stack.run("mapper", " \n")["error"]["code"] == "invalid_input"


def test_a_retry_runs_only_the_chunk_that_failed(stack, model):
    model.reset(lambda request: http_error(400) if request.user_text == "b" else "fine")
    job = stack.run("mapper", "a\n\nb\n\nc")
    assert job["error"]["message"].startswith("Chunk 2 of 3:")
    model.reset([say("mended")])
    job = stack.wait(stack.post(f"/v1/jobs/{job['id']}/retry"))
    assert job["output"] == ["fine", "mended", "fine"]
    assert job["usage"]["input_tokens"] == sum(c["usage"]["input_tokens"] for c in children(stack, job))


def test_steering_reaches_every_chunk(stack, model):
    gate = Gate()
    model.reset(lambda request: say("oui" if "In French" in everything(request) else "yes").held(gate))
    job = stack.submit("mapper", "a\n\nb")
    gate.wait(2)
    steer(stack, job, "In French")
    gate.release()
    assert stack.wait(job)["output"] == ["oui", "oui"]


def test_steering_leaves_the_chunks_that_have_ended_as_they_are(stack, model):
    gate = Gate()

    def answer(request):
        reply = say("oui" if "In French" in everything(request) else "yes")
        return reply.held(gate) if request.user_text == "slow" else reply

    model.reset(answer)
    job = stack.submit("mapper", "quick\n\nslow")
    gate.wait()
    stack.wait(children(stack, job)[0])
    steer(stack, job, "In French")
    gate.release()
    assert (stack.wait(job)["output"], len(children(stack, job)), model.calls) == (["yes", "oui"], 2, 3)
    said = stack.list(f"/v1/conversations/{job['conversation_id']}/messages")
    assert [message["content"] for message in said] == ["quick\n\nslow", "In French", '["yes","oui"]']


def steered_before_it_runs(stack, agent, input):
    stack.post(f"/v1/agents/{agent}/stop")
    job = stack.submit(agent, input)
    steer(stack, job, "In French")
    stack.post(f"/v1/agents/{agent}/start")
    return stack.wait(job)


def test_steering_before_the_split_costs_no_call_and_holds_in_a_fork(stack, model):
    model.reset(lambda request: "oui" if "In French" in everything(request) else "yes")
    job = steered_before_it_runs(stack, "mapper", "a\n\nb")
    assert (job["output"], model.calls) == (["oui", "oui"], 2)
    fork = stack.wait(stack.post(f"/v1/jobs/{job['id']}/fork", {"from_step": "chunk:1"}))
    assert (fork["output"], model.calls) == (["oui", "oui"], 3)


def test_a_fork_of_a_handoff_keeps_the_steering_that_came_before_it(stack, model):
    model.reset(lambda request: str(everything(request).count("In French")))
    job = steered_before_it_runs(stack, "mapping_relay", "a")
    assert (job["output"], model.calls) == ("1", 3)
    fork = stack.wait(stack.post(f"/v1/jobs/{job['id']}/fork", {"from_step": "draft:1/handoff"}))
    assert (fork["output"], model.calls) == ("1", 4)
    said = stack.list(f"/v1/conversations/{fork['conversation_id']}/messages")
    assert [message["content"] for message in said] == ["a", "In French", "1"]


@pytest.mark.parametrize(("agent", "before"), [("plain", []), ("chained", ["one"]), ("planned", [plan()])])
def test_a_fork_keeps_late_steering_only_if_it_came_before_the_forks_step(stack, model, agent, before):
    gate = Gate()
    model.reset([*before, say("yes").held(gate), "oui", "si", "ja"])
    job = stack.submit(agent, "Go")
    gate.wait()
    steer(stack, job, "In French")
    gate.release()
    assert stack.wait(job)["output"] == "oui"
    *_, early, late = [step["key"] for step in stack.steps(job)]
    for key, output, original in ((late, "si", -2), (early, "ja", -4)):
        assert stack.wait(stack.post(f"/v1/jobs/{job['id']}/fork", {"from_step": key}))["output"] == output
        assert model.requests[-1].messages == model.requests[original].messages


def test_the_documented_chunking_agent_runs(stack, model):
    model.reset(lambda request: "Summary")
    assert stack.run("digest", "word " * 3000)["output"] == ["Summary"] * 2


def test_a_failed_handoff_is_retried_without_its_caller(stack, model):
    model.reset(["draft", http_error(400), "final"])
    job = stack.run("relay", "Go")
    assert job["error"]["message"].startswith('The agent "writer" failed')
    assert stack.wait(stack.post(f"/v1/jobs/{job['id']}/retry"))["output"] == "final"


def test_a_fork_gives_its_instructions_to_the_chunks_that_it_runs_again(stack, model):
    model.reset(lambda request: request.system)
    job = stack.run("mapper", "a\n\nb")
    fork = stack.post(f"/v1/jobs/{job['id']}/fork", {"from_step": "chunk:1", "instructions": "Anew."})
    assert stack.wait(fork)["output"] == ["You are mapper.", "Anew."]


def test_a_fork_leaves_the_originals_file_alone(stack, model):
    model.reset(["first", "second"])
    job = stack.run("overwriter", "Go")
    fork = stack.wait(stack.post(f"/v1/jobs/{job['id']}/fork", {"from_step": "round:0/model"}))
    assert (fork["output"], (stack.safe_dir / "only.txt").read_text()) == ("second", "first")
