"""The manual's entry for each provider, against a mock that holds it to that provider's own reference."""

import re
from dataclasses import replace
from urllib.parse import urlsplit

import pytest

from harness.docs import ROOT, examples
from taskhand._core.settings import Settings
from taskhand._core.spec import ToolSpec
from taskhand._loading import load_project
from taskhand.testing import _server, call, say
from taskhand_workers.models.choice import resolve
from taskhand_workers.models.exchange import ModelRequest
from taskhand_workers.models.transport import Transport

CHAT = {"model", "messages", "stream", "stream_options", "tools", "response_format", "max_tokens"}
RESPONSES = {"model", "input", "stream", "store", "tools", "text", "max_output_tokens"}
MESSAGES = {"model", "messages", "system", "stream", "tools", "max_tokens"}
MESSAGES |= {"thinking", "output_config", "cache_control"}
# The URL, the variable with its bearer token, the fields that it takes, and whether the entry has a price.
PROVIDERS = {
    "claude": ("https://api.anthropic.com/v1/messages", "ANTHROPIC_API_KEY", MESSAGES, True),
    "azure": (
        "https://my-resource.openai.azure.com/openai/v1/responses",
        "AZURE_OPENAI_API_KEY",
        RESPONSES,
        True,
    ),
    "gemini": (
        "https://generativelanguage.googleapis.com/v1beta/openai/chat/completions",
        "GEMINI_API_KEY",
        CHAT,
        True,
    ),
    "openrouter": ("https://openrouter.ai/api/v1/chat/completions", "OPENROUTER_API_KEY", CHAT, True),
    "vllm": ("http://localhost:8000/v1/chat/completions", "VLLM_API_KEY", CHAT, False),
    "ollama": ("http://localhost:11434/v1/chat/completions", None, CHAT, True),
}
APIS = {"messages": "anthropic", "responses": "responses", "completions": "chat"}
SUM = {"type": "object", "properties": {"sum": {"type": "integer"}}, "required": ["sum"]}


@pytest.fixture
def entries(tmp_path):
    (tmp_path / "taskhand.toml").write_text("".join(examples("docs/write/models.md", "toml")))
    project = load_project(Settings(config=tmp_path), {})
    assert [problem for problem in project.problems if "taskhand.toml" in str(problem)] == []
    assert project.models.keys() == PROVIDERS.keys()
    return project.models


def test_two_variables_are_enough(monkeypatch):
    pytest.importorskip("anthropic", reason="the anthropic extra is not installed")
    page, found = (ROOT / "docs/write/models.md").read_text(), []
    for name, variable, value in re.findall(r"^- `TASKHAND_MODEL=(.+?)` and `(\w+)=?(.*?)`", page, re.M):
        for other in ("OPENAI_API_KEY", "OPENAI_BASE_URL", "ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL"):
            monkeypatch.delenv(other, raising=False)
        monkeypatch.setenv(variable, value or "its-key")
        endpoint = resolve(None, entries={}, default_model=name, extra_headers={})
        found.append((endpoint.base_url, endpoint.api_key, endpoint.spec.api == "anthropic"))
    assert found == [
        ("https://api.openai.com/v1", "its-key", False),
        ("https://api.anthropic.com/v1", "its-key", True),
        ("http://localhost:11434/v1", "no-key", False),
    ]


@pytest.mark.parametrize("name", PROVIDERS)
async def test_a_recipe_runs_a_tool_and_gives_typed_output(name, entries, chat, model, monkeypatch):
    if name == "claude":
        pytest.importorskip("anthropic", reason="the anthropic extra is not installed")
    address, variable, fields, is_priced = PROVIDERS[name]
    url, post = urlsplit(address), Transport.post

    def to_the_mock(transport, endpoint, *rest):
        asked = urlsplit(endpoint.base_url)
        assert (asked.scheme, asked.netloc, asked.query) == (url.scheme, url.netloc, "")
        return post(
            transport, replace(endpoint, base_url=f"http://127.0.0.1:{model.port}{asked.path}"), *rest
        )

    def answer(request):
        assert request.headers["authorization"] == f"Bearer {'its-own-key' if variable else 'no-key'}"
        assert request.headers["content-type"] == "application/json"
        assert (request.model, request.body.keys() - fields) == (entries[name].spec.model_name, set())
        assert 100 in (request.body.get("max_tokens"), request.body.get("max_output_tokens"))
        assert request.api != "chat" or request.body["stream_options"] == {"include_usage": True}
        return say({"sum": 3}) if request.tool_results else call("add", a=1, b=2)

    monkeypatch.setattr(Transport, "post", to_the_mock)
    monkeypatch.setattr(_server, "_WIRES", {url.path: APIS[url.path.rpartition("/")[2]]})
    monkeypatch.delenv("ANTHROPIC_BASE_URL", raising=False)
    monkeypatch.setenv("OPENAI_API_KEY", "not-for-it")
    monkeypatch.setenv(variable or "UNUSED_KEY", "its-own-key")
    model.script = answer
    endpoint = resolve(name, entries=entries, default_model=None, extra_headers={})

    def ask(messages, **request):
        return chat.client.call(
            endpoint, ModelRequest(messages, output_schema=SUM, output_cap=100, **request), len
        )

    messages = [{"role": "system", "content": "Add."}, {"role": "user", "content": "1 + 2?"}]
    called = (await ask(messages, tools=[ToolSpec(name="add")])).message
    reply = await ask(
        [*messages, called, {"role": "tool", "tool_call_id": called["tool_calls"][0]["id"], "content": "3"}]
    )
    assert (reply.message["content"], reply.usage.cost_usd is not None) == ('{"sum":3}', is_priced)
