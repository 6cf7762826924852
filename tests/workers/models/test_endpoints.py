from dataclasses import replace

import pytest

from taskhand._core.spec import AgentSpec, ModelSpec
from taskhand._loading.project import LoadedAgent
from taskhand._loading.servers import ModelEntry
from taskhand_workers.models import choice
from taskhand_workers.models.choice import resolve
from taskhand_workers.models.endpoints import openai_headers, url_setting
from taskhand_workers.models.exchange import Maker, ModelError, ModelRequest
from taskhand_workers.models.wires.chat import ChatWire
from taskhand_workers.models.wires.prepared import prepare
from taskhand_workers.models.wires.table import WIRES

ENTRIES = {
    "default": ModelEntry(
        ModelSpec(
            model_name="big", base_url="http://toml/v1", api_key_env="TOML_KEY", input_usd_per_million=1
        ),
        {"X-Team": "a"},
    ),
    "local": ModelEntry(ModelSpec(model_name="small", base_url="http://local/v1")),
}


@pytest.fixture(autouse=True)
def environment(monkeypatch):
    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)
    monkeypatch.setenv("OPENAI_API_KEY", "openai-key\n")
    monkeypatch.setenv("TOML_KEY", "toml-key")


def find(model, entries=ENTRIES, default_model=None):
    return resolve(model, entries=entries, default_model=default_model, extra_headers={})


@pytest.mark.parametrize(
    ("model", "default_model", "expected"),
    [
        (None, None, ("big", "http://toml/v1", "toml-key")),
        (None, "other", ("other", "http://toml/v1", "toml-key")),
        (None, "local", ("small", "http://local/v1", "no-key")),
        ("local", "other", ("small", "http://local/v1", "no-key")),
        ("named", "other", ("named", "http://toml/v1", "toml-key")),
        (ModelSpec(temperature=0), None, ("big", "http://toml/v1", "toml-key")),
        (ModelSpec(model_name="m", base_url="http://own"), None, ("m", "http://own", "no-key")),
        (
            ModelSpec(base_url="http://own", api_key_env="OPENAI_API_KEY"),
            "m",
            ("m", "http://own", "openai-key"),
        ),
    ],
)
def test_a_model_gets_its_own_server_and_key(model, default_model, expected):
    endpoint = find(model, default_model=default_model)
    assert (endpoint.model_name, endpoint.base_url, endpoint.api_key) == expected
    assert bool(endpoint.extra_headers) == (endpoint.base_url == "http://toml/v1")


def test_the_environment_beats_the_file_and_takes_none_of_its_secrets(monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", "http://env/v1")
    endpoint = find(None, default_model="other")
    assert (endpoint.base_url, endpoint.api_key, endpoint.extra_headers) == (
        "http://env/v1",
        "openai-key",
        {},
    )
    assert find(None).base_url == "http://toml/v1"


def test_one_models_prices_are_not_anothers():
    assert (find(None).spec.input_usd_per_million, find("named").spec.input_usd_per_million) == (1, None)


@pytest.mark.parametrize(
    ("model", "key", "code", "words"),
    [
        (None, "k", "model_not_configured", "TASKHAND_MODEL"),
        (ModelSpec(model_name="m", base_url="localhost:11434"), "k", "model_not_configured", "base_url"),
        (ModelSpec(model_name="m", base_url="http://host:port"), "k", "model_not_configured", "base_url"),
        ("gpt", "", "model_auth", "OPENAI_API_KEY"),
        ("gpt", "“k”", "model_auth", "OPENAI_API_KEY"),
        (ModelSpec(model_name="m", base_url="https://api.openai.com/v1"), "k", "model_auth", "api_key_env"),
        (ModelSpec(model_name="m", base_url="https://own", api_key_env="UNSET"), "k", "model_auth", "UNSET"),
    ],
)
def test_a_model_that_cannot_work_names_the_setting(monkeypatch, model, key, code, words):
    monkeypatch.setenv("OPENAI_API_KEY", key)
    with pytest.raises(ModelError, match=words) as raised:
        find(model, entries={})
    assert (raised.value.code, raised.value.remedy) == (code, "fail")


@pytest.mark.parametrize(
    "model",
    [
        "ollama",
        ModelSpec(model_name="m", base_url="http://own", api_key_env="UNSET"),
        ModelSpec(model_name="m", api_key_env="OPENAI_API_KEY"),
    ],
)
def test_a_local_server_needs_no_key_though_a_variable_is_named(monkeypatch, model):
    monkeypatch.delenv("OPENAI_API_KEY")
    monkeypatch.setenv("OPENAI_BASE_URL", "http://env/v1")
    entries = {"ollama": ModelEntry(ModelSpec(base_url="http://gpu:11434/v1", api_key_env="UNSET"))}
    assert find(model, entries).api_key == "no-key"


def test_a_block_overrides_its_entrys_api_only_if_it_wrote_one():
    entries = {"default": ModelEntry(ModelSpec(model_name="m", api="responses"))}
    stored_by_the_release = ModelSpec.model_validate({"temperature": 0, "api": "chat"})
    assert find(stored_by_the_release, entries).spec.api == "responses"
    assert find(ModelSpec(chat_only=True), entries).spec.api == "chat"


def test_openai_gets_the_schema_as_a_format_even_beside_tools():
    request = ModelRequest([{"role": "user", "content": "Hi"}], [object()], {"type": "object"})
    endpoint = find("gpt", entries={})
    ask = prepare(endpoint, request, "chat")
    assert (ask.messages, ask.format.schema) == (request.messages, {"type": "object"})
    assert prepare(replace(endpoint, base_url="http://local/v1"), request, "chat").format is None


def test_a_new_wire_brings_its_own_server_and_key(monkeypatch):
    class AcmeWire(ChatWire):
        maker = Maker(name="Acme", url="http://acme/v1", url_variable="ACME_URL", key_variable="ACME_KEY")

    monkeypatch.setitem(WIRES, "acme", AcmeWire)
    monkeypatch.setenv("ACME_KEY", "acme-key")
    monkeypatch.setenv("OPENAI_ORG_ID", "org-1")
    endpoint = find(ModelSpec(model_name="claude-b").model_copy(update={"api": "acme"}), GPT)
    assert (endpoint.base_url, url_setting(endpoint)) == ("http://acme/v1", "ACME_URL")
    assert (openai_headers(endpoint), endpoint.extra_headers) == ({"authorization": "Bearer acme-key"}, {})


ANTHROPIC = ("anthropic", "https://api.anthropic.com/v1", "claude-key")
GPT = {"default": ModelEntry(ModelSpec(model_name="gpt-6-luna", api_key_env="TOML_KEY"), {"X-Team": "a"})}
CLAUDE = {"default": ModelEntry(ModelSpec(model_name="claude-a", api_key_env="TOML_KEY"))}
AT_OPENAI = {"default": ModelEntry(ModelSpec(base_url="https://api.openai.com/v1", api_key_env="TOML_KEY"))}
GATEWAY = {"OPENAI_BASE_URL": "http://env/v1"}


@pytest.fixture
def claudes_key(monkeypatch):
    pytest.importorskip("anthropic", reason="the anthropic extra is not installed")
    monkeypatch.delenv("ANTHROPIC_BASE_URL", raising=False)
    monkeypatch.setenv("ANTHROPIC_API_KEY", "claude-key")


@pytest.mark.parametrize(
    ("model", "entries", "variables", "expected"),
    [
        ("claude-b", {}, {}, ANTHROPIC),
        ("claude-b", GPT, {}, ANTHROPIC),
        ("claude-b", AT_OPENAI, {}, ANTHROPIC),
        (ModelSpec(model_name="claude-b", api_key_env="OPENAI_API_KEY"), {}, {}, ANTHROPIC),
        (ModelSpec(model_name="claude-b", api="anthropic"), GPT, GATEWAY, ANTHROPIC),
        ("claude-b", CLAUDE, {}, (*ANTHROPIC[:2], "toml-key")),
        ("gpt-6-luna", CLAUDE, {}, ("chat", "https://api.openai.com/v1", "openai-key")),
        ("claude-b", {}, GATEWAY, ("chat", "http://env/v1", "openai-key")),
        ("claude-b", ENTRIES, {}, ("chat", "http://toml/v1", "toml-key")),
        (
            "claude-b",
            {},
            GATEWAY | {"ANTHROPIC_BASE_URL": "http://a/"},
            ("anthropic", "http://a/v1", "claude-key"),
        ),
        (
            ModelSpec(model_name="m", api="anthropic", base_url="http://a/v1"),
            {},
            {},
            ("anthropic", "http://a/v1", "no-key"),
        ),
    ],
)
def test_claude_needs_only_its_key_and_no_key_goes_to_another_provider(
    claudes_key, monkeypatch, model, entries, variables, expected
):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    endpoint = find(model, entries)
    assert (endpoint.spec.api, endpoint.base_url, endpoint.api_key) == expected
    assert not (endpoint.extra_headers and endpoint.spec.api == "anthropic")


def test_a_jobs_own_model_may_be_another_providers(claudes_key):
    def server(entries, override):
        spec = AgentSpec(name="a", model_override=override)
        (endpoint,) = choice.endpoints(spec, LoadedAgent(spec), entries, None)
        return endpoint.model_name, endpoint.spec.api, endpoint.api_key

    assert server(GPT, "claude-b") == ("claude-b", "anthropic", "claude-key")
    assert server(CLAUDE, "claude-b") == ("claude-b", "anthropic", "toml-key")
    assert server(CLAUDE, "gpt-6-luna") == ("gpt-6-luna", "chat", "openai-key")


def test_claude_says_which_key_or_extra_it_lacks(claudes_key, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    with pytest.raises(ModelError, match="Set ANTHROPIC_API_KEY"):
        find("claude-b", {})
    monkeypatch.setattr("taskhand_workers.models.choice._is_installed", lambda _: False)
    with pytest.raises(ModelError, match=r"Install taskhand\[anthropic\]"):
        find("claude-b", {})
