"""The tool loop, typed input and output, and the steps that record them."""

import sqlalchemy as sa

from harness.problems import refused
from taskhand.testing import call, http_error, say

VERDICT = {"category": "billing", "total": 5}


def test_steps_give_exactly_what_the_model_received(stack):
    stack.model.script = ["Hello", say("Adding.") + call("add", a=1, b=2) + call("add", a=3, b=4), "10"]
    stack.run("handy", "Hi", conversation_id="exact")
    job = stack.run("handy", "Sum", conversation_id="exact")
    assert stack.http.delete("/v1/conversations/exact/messages").is_success  # which must change no record
    path = f"/v1/jobs/{job['id']}/steps"
    steps = stack.list(path, requests=True, limit=3)
    assert [step["key"] for step in steps] == [
        "round:0/model",
        "round:0/tool:0",
        "round:0/tool:1",
        "round:1/model",
    ]
    for step, received in zip((steps[0], steps[3]), stack.model.requests[1:], strict=True):
        assert step["input"]["messages"] == received.messages
        assert step["input"]["tools"] == [tool["function"] for tool in received.body["tools"]]
        assert step["input"]["model"] == received.model
        assert step["input"]["parameters"] == {"top_p": received.body["top_p"]}
        assert stack.get(f"{path}/{step['key']}") == step
    assert (steps[2]["name"], steps[2]["input"], steps[2]["output"]) == ("add", {"a": 3, "b": 4}, 7)
    assert steps[3]["output"] == {"role": "assistant", "content": "10"}
    assert [message["content"] for message in stack.steps(job)[3]["input"]["messages"]] == ["3", "7"]
    assert job["usage"]["input_tokens"] == sum(
        step["usage"]["input_tokens"] for step in steps if step["usage"]
    )
    refused(stack.http.get(f"{path}/round:9/model"), 404, "unknown_step")
    refused(stack.http.get(path, params={"cursor": "round:9/model"}), 422, "invalid_cursor")


def test_the_calls_of_a_round_run_in_parallel_and_answer_in_order(stack):
    stack.model.script = [call("meet", name="a") + call("meet", name="b"), lambda r: "".join(r.tool_results)]
    assert stack.run("handy", "Go")["output"] == "ab"


def test_max_steps_ends_a_loop(stack):
    stack.model.script = lambda _: call("add", a=1, b=1)
    job = stack.run("handy", "Go")
    assert (job["status"], job["error"]["code"], stack.model.calls) == ("failed", "max_steps_exceeded", 3)


def test_an_exception_goes_to_the_model_and_its_traceback_to_the_step(stack):
    stack.model.script = [call("explode"), lambda request: request.tool_results[0]]
    job = stack.run("handy", "Go")
    assert job["output"] == "Error: ValueError: the fuse was lit"
    step = stack.steps(job)[1]
    assert (step["status"], step["error"]["code"]) == ("failed", "tool_error")
    assert "kit.py" in step["traceback"].splitlines()[1]


def test_a_bad_call_is_explained_to_the_model(stack):
    stack.model.script = [call("ad", a=1) + call("add", a="x", b=1) + call("add", '{"a": 1, "b'), "Sorry"]
    job = stack.run("handy", "Go")
    codes = [step["error"]["code"] for step in stack.steps(job)[1:4]]
    assert (job["output"], codes) == ("Sorry", ["unknown_tool", "invalid_arguments", "invalid_arguments"])
    assert 'Did you mean "add"?' in stack.model.requests[1].tool_results[0]


def test_a_tool_that_times_out_has_an_unknown_outcome(stack):
    stack.model.script = [call("nap") + call("doze"), "Gave up"]
    steps = stack.steps(stack.run("handy", "Go"))[1:3]
    assert [(step["status"], step["error"]["code"]) for step in steps] == [("unknown", "timeout")] * 2


def test_typed_input_and_output_work_with_tools(stack):
    stack.model.script = [call("add", a=2, b=3), VERDICT]
    job = stack.run("typed", "Charged twice")
    assert (job["input"], job["output"]) == ({"text": "Charged twice"}, VERDICT)
    first = stack.model.requests[0]
    assert (first.user_text, first.tool_names) == ('{"text":"Charged twice","urgency":1}', ["add"])
    assert "What the customer wrote." in first.system
    assert first.output_schema["properties"]["total"]["description"] == "In cents."


def test_the_worker_applies_the_validators_that_a_schema_cannot_hold(stack):
    job = stack.run("typed", {"text": "Hi", "urgency": 13})
    assert job["error"] == {"code": "invalid_input", "message": "Invalid input: urgency: 13 is unlucky"}
    assert stack.model.calls == 0


def test_invalid_output_goes_back_with_the_reason(stack):
    stack.model.script = [VERDICT | {"category": "misc"}, "No idea.", VERDICT]
    assert stack.run("typed", "Hi")["output"] == VERDICT
    assert "category" in stack.model.requests[1].user_text
    assert "no JSON" in stack.model.requests[2].user_text


def test_corrections_are_bounded(stack):
    stack.model.script = lambda _: {"category": "misc"}
    job = stack.run("typed", "Hi")
    assert (job["error"]["code"], job["output"], stack.model.calls) == ("invalid_output", None, 3)


def test_a_job_may_bring_its_own_output_schema_even_for_a_bare_value(stack):
    for kind, value in [
        ("integer", 0),
        ("integer", 10**30),
        ("number", 1.0),
        ("boolean", False),
        ("array", []),
    ]:
        stack.model.script = [say(value)]
        job = stack.run("plain", "Hi", output_schema={"type": kind})
        for output in (job["output"], stack.events(job)[-1]["data"]["output"]):
            assert (output, type(output)) == (value, type(value))


def test_text_that_looks_like_json_stays_text(stack):
    for text in ("42", "null", "1e400", '{"a": 1}'):
        job = stack.run("plain", text)
        assert (job["input"], job["output"]) == (text, text)


def test_awkward_values_from_a_client_are_stored(stack):
    body = (
        rb'{"agent": "plain", "input": "a\u0000b\ud800c\ud83d\ude00", "metadata": {"k\u0000": %d}}' % 10**30
    )
    job = stack.post("/v1/jobs?wait=60", content=body)
    assert job["input"] == job["output"] == "a\ufffdb\ufffdc😀"
    assert job["metadata"] == {"k\ufffd": 10**30}
    assert stack.list("/v1/jobs", metadata=f"k\ufffd:{10**30}", status="failed") == []


def test_awkward_values_from_a_model_or_a_tool_are_stored(stack):
    stack.model.script = [call("awkward") + call("add", a=10**30, b=1), "a\x00b\ud800"]
    job = stack.run("handy", "Go")
    assert job["output"] == "a\ufffdb\ufffd"
    steps = stack.steps(job)
    assert steps[1]["output"] == {"nul": "a\ufffdb", "huge": 10**30, "nan": None, "set": [1]}
    assert steps[2]["output"] == 10**30 + 1


def test_secrets_reach_neither_the_database_nor_a_log(stack):
    model_key = stack.env["OPENAI_API_KEY"]
    stack.model.script = [call("leak"), http_error(401, f"Incorrect API key provided: {model_key}")]
    job = stack.run("handy", "Go")
    assert "OPENAI_API_KEY" in job["error"]["message"]
    assert stack.model.requests[0].headers["authorization"] == f"Bearer {model_key}"
    written = _whole_database(stack.database_url) + stack.api.log + stack.workers[0].log
    assert "*** was refused" in written
    for secret in (model_key, stack.env["SHOP_API_KEY"], "pass-word-9", stack.redis.password):
        assert secret not in written


def _whole_database(url):
    engine = sa.create_engine(url.replace("postgresql:", "postgresql+psycopg:"), poolclass=sa.NullPool)
    with engine.connect() as connection:
        tables = sa.inspect(connection).get_table_names()
        rows = [connection.exec_driver_sql(f'SELECT * FROM "{table}"') for table in tables]
        return str([tuple(row) for table in rows for row in table])
