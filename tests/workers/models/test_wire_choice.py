"""Which API a call takes, and that parameters written for Chat Completions work on either."""

import inspect
import re
from datetime import date
from pathlib import Path

import pytest

from taskhand._core.spec import ModelSpec, ToolSpec
from taskhand.testing import call, http_error, say
from taskhand_workers.models import pricing
from taskhand_workers.models.exchange import Endpoint, ModelRequest
from taskhand_workers.models.wires.table import WireChoice

ROOT = Path(__file__).parents[3]
OPENAI = "https://api.openai.com/v1"
TOOLS = [ToolSpec(name="add")]
NO_TOOLS_HERE = http_error(
    400,
    "Function tools with reasoning_effort are not supported for m in /v1/chat/completions. "
    "To use function tools, use /v1/responses or set reasoning_effort to 'none'.",
)
SOUND = {"type": "input_audio", "input_audio": {"data": "AA", "format": "wav"}}


def api(url=OPENAI, name="gpt-6-luna", content="Hi", parameters=None, **settings):
    request = ModelRequest([{"role": "user", "content": content}], parameters=parameters or {})
    return WireChoice().api(Endpoint(ModelSpec(**settings), name, url, "key"), request)


def test_openais_own_models_take_responses_unless_the_call_needs_chat():
    idle = {"frequency_penalty": 0, "stop": None, "reasoning_effort": "low", "max_tokens": 16}
    assert {api(), api("https://eu.api.openai.com/v1"), api(parameters=idle)} == {"responses"}
    assert {
        api(chat_only=True),
        api("http://127.0.0.1/v1"),
        api("https://own.openai.azure.com/openai/deployments/m"),
        api(name="gpt-5-search-api"),
        api(content=[SOUND]),
        api(max_tokens=5),
        api(extra_body={"seed": 0}),
        *(api(parameters=one) for one in ({"stop": "x"}, {"presence_penalty": 1}, {"logprobs": True})),
    } == {"chat"}


@pytest.mark.parametrize(
    "refusal",
    [
        NO_TOOLS_HERE,
        http_error(404, "This model is only supported in v1/responses and not in v1/chat/completions."),
    ],
)
async def test_a_server_that_asks_for_responses_gets_it_from_then_on(chat, refusal):
    assert (await chat.error(refusal, tools=TOOLS)).remedy == "resend"
    await chat(call("add"), tools=TOOLS)
    assert (await chat.error(refusal, tools=TOOLS)).remedy == "fail"
    await chat("No tools")
    assert [request.api for request in chat.model.requests] == ["chat", "responses", "responses", "chat"]


async def test_parameters_for_chat_are_translated(chat):
    await chat.error(NO_TOOLS_HERE, tools=TOOLS)
    named = {"type": "function", "function": {"name": "add"}}
    parameters = {
        "tool_choice": named,
        "parallel_tool_calls": False,
        "reasoning_effort": "low",
        "verbosity": "low",
        "max_tokens": 5,
        "stop": ["Observation:"],
        "seed": 1,
        "presence_penalty": 0,
        "stream_options": {"include_usage": True},
        "response_format": {"type": "json_schema", "json_schema": {"name": "n", "schema": {}}},
    }
    reply = await chat(say("Go.\nObservation: made up").chunked(3), tools=TOOLS, parameters=parameters)
    assert reply.message["content"] == "".join(chat.pieces) == "Go.\n"
    ours = ("model", "input", "store", "stream", "tools")
    assert {name: value for name, value in chat.sent.body.items() if name not in ours} == {
        "tool_choice": {"type": "function", "name": "add"},
        "parallel_tool_calls": False,
        "reasoning": {"effort": "low"},
        "text": {"verbosity": "low", "format": {"type": "json_schema", "name": "n", "schema": {}}},
        "max_output_tokens": 16,
    }
    allowed = {"type": "allowed_tools", "allowed_tools": {"mode": "auto", "tools": [named]}}
    await chat("Hi", tools=TOOLS, parameters={"tool_choice": allowed})
    assert chat.sent.body["tool_choice"]["tools"] == [{"type": "function", "name": "add"}]


def test_the_example_model_is_one_that_openai_still_serves():
    from openai.types import ChatModel
    from openai.types.chat import completion_create_params

    notices = inspect.getsource(completion_create_params)
    ends = re.findall(r"- (\"[^:]+):\s+Announced\s+shutdown\s+date:\s+([\d-]{10})", notices)
    if not ends:
        pytest.skip("this version of the SDK lists no shutdowns")
    shutdowns = {
        name: date.fromisoformat(day) for names, day in ends for name in re.findall('"(.+?)"', names)
    }
    assert "gpt-5-mini" in shutdowns
    files = [
        ROOT / "README.md",
        *ROOT.glob("docs/**/*.md"),
        *ROOT.glob("config/*.toml"),
        *ROOT.glob("taskhand/**/*.py"),
    ]
    examples = {name for file in files for name in re.findall(r"\bgpt-[\w.-]*\w", file.read_text())}
    assert examples
    for name in examples:
        assert name in str(ChatModel)
        assert name not in shutdowns, f"{name} ends on {shutdowns[name]}"
        assert pricing.is_priced(Endpoint(ModelSpec(), name, OPENAI, "key"))
