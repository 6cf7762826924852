"""Whole jobs on Anthropic's API, through real processes."""

import base64
import io

import pypdf
import pytest
from cryptography.fernet import Fernet

from harness import Stack
from taskhand.testing import Gate, call, http_error, raw, raw_stream, say

pytest.importorskip("anthropic", reason="the anthropic extra is not installed")

CONFIG = {
    "taskhand.toml": """
        [models.claude]
        model_name = "claude-haiku-5-5"
        fallback = "other"

        [models.other]
        model_name = "second"
        base_url = "{mock}"
        fallback = "spare"

        [models.spare]
        model_name = "claude-opus-5-5"
    """,
    "agents/adder.md": "---\ntools: [add, draw]\n---\nAdd.",
    "agents/typed.md": "---\ntools: [add]\noutput_schema: schemas:Sum\n---\nAdd.",
    "schemas.py": """
        from pydantic import BaseModel

        class Sum(BaseModel):
            sum: int
    """,
    "agents/hardy.md": "---\nmodel: claude\ntools: [add]\n---\nAdd.",
    "tools/add.py": """
        from taskhand import tool

        @tool
        def add(a: int, b: int) -> int:
            return a + b

        @tool
        def draw() -> bytes:
            return b"GIF89a" + bytes(20)
    """,
}
ADDING = say("Adding.", reasoning="A sum.") + call("add", a=1, b=2)


@pytest.fixture(scope="module")
def stack(shared_model):
    env = {
        "TASKHAND_MODEL": "claude-sonnet-5-5",
        "ANTHROPIC_API_KEY": "operators-key",
        "OPENAI_API_KEY": None,
        "OPENAI_BASE_URL": None,
        "TASKHAND_SECRETS_KEY": Fernet.generate_key().decode(),
        "TASKHAND_LEASE_SECONDS": "3",
    }
    config = CONFIG | {"taskhand.toml": CONFIG["taskhand.toml"].format(mock=shared_model.base_url)}
    with Stack(config, shared_model, env=env) as stack:
        yield stack.start()


def test_a_job_resumes_after_a_crash_with_its_thinking_its_pdf_and_its_tenants_key(stack, model):
    stack.http.put("/v1/tenants/acme").raise_for_status()
    stack.http.put(
        "/v1/tenants/acme/secrets/ANTHROPIC_API_KEY", json={"value": "acmes-key"}
    ).raise_for_status()
    writer, pdf, acme, gate = pypdf.PdfWriter(), io.BytesIO(), {"Taskhand-Tenant": "acme"}, Gate()
    writer.add_blank_page(100, 100)
    writer.write(pdf)
    file = stack.post("/v1/files?name=sums.pdf", content=pdf.getvalue(), headers=acme)
    model.script = [ADDING, say("Three.").held(gate), say("Three.").with_usage(1000, 10, cached_tokens=900)]
    job = stack.submit("adder", "1 + 2?", files=[file["id"]], budget_usd=1, headers=acme)
    gate.wait()
    stack.workers[-1].kill()
    stack.start_worker()
    job = stack.wait(job)
    assert (job["output"], job["usage"]["cached_tokens"]) == ("Three.", 900), job["error"]
    assert 0 < job["usage"]["cost_usd"] < 0.02

    _, lost, again = model.requests
    assert {(one.api, one.headers["authorization"]) for one in model.requests} == {
        ("anthropic", "Bearer acmes-key")
    }
    assert again.body["messages"] == lost.body["messages"]
    asked, replied, _ = (turn["content"] for turn in again.body["messages"])
    assert [block["type"] for block in replied] == ["thinking", "text", "tool_use"]
    (document,) = (block for block in asked if block["type"] == "document")
    assert base64.b64decode(document["source"]["data"]) == pdf.getvalue()
    assert "A sum." not in str([job, stack.events(job)])


def test_a_typed_answer_follows_a_tool_and_an_overload_inside_the_stream(stack, model):
    broken = raw_stream(
        {"type": "message_start", "message": {"usage": {"input_tokens": 100, "output_tokens": 1}}},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": '{"sum": 9'}},
        {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}},
    )
    model.script = [ADDING.with_usage(10, 5), broken, say({"sum": 3}).with_usage(20, 5)]
    job = stack.run("typed", "1 + 2?")
    assert (job["output"], job["attempt"], job["usage"]["input_tokens"]) == ({"sum": 3}, 1, 130), job["error"]
    for sent in model.requests:
        assert (sent.api, sent.headers["authorization"]) == ("anthropic", "Bearer operators-key")
        assert sent.body["output_config"]["format"]["schema"]["required"] == ["sum"]
        assert sent.stream and sent.body["cache_control"] == {"type": "ephemeral"}


def test_fallbacks_take_over_across_wires_in_the_midst_of_a_turn(stack, model):
    model.script = [ADDING, http_error(529), call("add", a=3, b=4), http_error(503), "Three and seven."]
    assert stack.run("hardy", "Add twice")["output"] == "Three and seven."
    assert [one.api for one in model.requests] == ["anthropic", "anthropic", "chat", "chat", "anthropic"]
    assert ["A sum." in str(one.body) for one in model.requests] == [False, True, False, False, False]
    assert model.requests[-1].tool_results == ["3", "7"]


def test_a_tools_picture_follows_the_results_in_their_turn(stack, model):
    model.script = [call("draw") + call("add", a=1, b=2), "A dot."]
    assert stack.run("adder", "Draw")["output"] == "A dot."
    *results, _, picture = model.requests[-1].body["messages"][-1]["content"]
    assert [block["type"] for block in results] == ["tool_result"] * 2
    assert (picture["type"], picture["source"]["media_type"]) == ("image", "image/gif")


def test_a_paused_turn_goes_on_and_each_part_is_charged(stack, model):
    search = {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {"query": "sums"}}
    begun = [{"type": "text", "text": "Looking."}, search]
    paused = raw(
        {"content": begun, "stop_reason": "pause_turn", "usage": {"input_tokens": 9, "output_tokens": 5}}
    )
    model.script = [paused, http_error(529), say("Three.").with_usage(20, 2), "Welcome."]
    job = stack.run("adder", "1 + 2?", conversation_id="paused")
    assert (job["output"], job["usage"]["output_tokens"]) == ("Looking.\n\nThree.", 7)
    assert model.requests[-1].body["messages"][-1] == {"role": "assistant", "content": begun}
    stack.run("adder", "Thanks", conversation_id="paused")
    assert model.requests[-1].body["messages"][1]["content"] == [*begun, {"type": "text", "text": "Three."}]
