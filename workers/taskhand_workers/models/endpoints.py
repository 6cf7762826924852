"""From an agent's `model` to the server, key and name to call."""

import importlib.util
import ipaddress
import os
from collections.abc import Mapping
from functools import cache, lru_cache
from urllib.parse import urlsplit

from taskhand._core.jobs import outward
from taskhand._core.spec import ModelSpec
from taskhand._core.tenant_secrets import Secrets
from taskhand._loading.servers import ModelEntry
from taskhand.errors import TaskhandError
from taskhand_workers.models.exchange import Endpoint, ModelError

OPENAI_URL = "https://api.openai.com/v1"
ANTHROPIC_URL = "https://api.anthropic.com"
DUMMY_KEY = "no-key"

_PLAIN = ModelSpec()
NO_PRICES = dict.fromkeys(name for name in ModelSpec.model_fields if name.endswith("_usd_per_million"))
_OLLAMA_PORT = ":11434"
_LOCAL_DOMAINS = (".localhost", ".local", ".internal", ".lan", ".svc", ".home.arpa")


def resolve(
    model: str | ModelSpec | None,
    *,
    entries: Mapping[str, ModelEntry],
    default_model: str | None,
    extra_headers: Mapping[str, str],
    secrets: Secrets | None = None,
) -> Endpoint:
    """`default_model` is TASKHAND_MODEL, and `extra_headers` are those of the agent's own block.

    Raises `ModelError`: `model_not_configured`, or `model_auth` for a key that cannot work.
    """
    block = model if isinstance(model, ModelSpec) else None
    name = (model.model_name if isinstance(model, ModelSpec) else model) or default_model
    if block and block.base_url:
        named = entries.get(name or "default") if block.model_name is None else None
        return _endpoint(block, named.spec.model_name if named else name, extra_headers, None, secrets)

    entry_name: str | None = name if name in entries else "default"
    entry = entries.get(entry_name or "")
    if entry is None or (name not in entries and default_model and _environment_moves(entry.spec)):
        entry_name, entry = None, ModelEntry(_PLAIN)
    spec = entry.spec
    if name in entries or name is None:
        name = spec.model_name or (default_model if entry_name == "default" else entry_name)
    elif spec.model_name not in (None, name):
        spec = spec.model_copy(update=NO_PRICES)  # they are another model's
    if _leaves(entry.spec, entry.spec.model_name or default_model or name, _under(block, spec), name):
        entry_name, entry, spec = None, ModelEntry(_PLAIN), _PLAIN  # its key is for another provider
    return _endpoint(_under(block, spec), name, {**entry.extra_headers, **extra_headers}, entry_name, secrets)


def _under(block: ModelSpec | None, spec: ModelSpec) -> ModelSpec:
    if block is None:
        return spec
    own = block.model_dump(exclude_defaults=True)
    return spec.model_copy(update=own | {"api": "chat"} if block.chat_only else own)


def _leaves(entry: ModelSpec, entrys_model: str | None, spec: ModelSpec, name: str | None) -> bool:
    """Whether just one of an entry and a model that borrows its settings is at Anthropic."""
    if entry.base_url is None:
        return _takes_messages_api(entry, entrys_model) != _takes_messages_api(spec, name)
    return host(entry.base_url) == "api.openai.com" and (name or "").startswith("claude-")


def _takes_messages_api(spec: ModelSpec, name: str | None) -> bool:
    if spec.api == "anthropic" or spec.base_url or not (name or "").startswith("claude-"):
        return spec.api == "anthropic"
    if host(os.environ.get("OPENAI_BASE_URL", "").strip() or OPENAI_URL) == "api.openai.com":
        return True
    # The default server may be a gateway that serves Claude. Only another that is named for Claude beats it.
    is_open = spec.api == "chat" and not spec.chat_only
    return is_open and bool(os.environ.get("ANTHROPIC_BASE_URL") and os.environ.get("ANTHROPIC_API_KEY"))


def is_elsewhere(name: str, endpoint: Endpoint) -> bool:
    """Whether a model of that name is at another provider, so that it cannot just take this one's place."""
    if endpoint.spec.api == "anthropic":
        return endpoint.spec.base_url is None and is_claude(endpoint) and not name.startswith("claude-")
    return _leaves(endpoint.spec, endpoint.model_name, endpoint.spec, name)


def _environment_moves(default: ModelSpec) -> bool:
    """Whether OPENAI_BASE_URL is another server than [models.default], whose key must then stay behind."""
    url = os.environ.get("OPENAI_BASE_URL", "").strip().rstrip("/")
    return bool(url and default.base_url and url != default.base_url.rstrip("/"))


def _endpoint(
    spec: ModelSpec, name: str | None, headers: Mapping[str, str], entry: str | None, secrets: Secrets | None
) -> Endpoint:
    if not name:
        raise ModelError(
            "No model is configured. Set TASKHAND_MODEL (with OPENAI_API_KEY, ANTHROPIC_API_KEY, or "
            "OPENAI_BASE_URL for another server), or model_name in [models.default] of taskhand.toml or in "
            "the agent's model block.",
            code="model_not_configured",
            remedy="fail",
        )
    if spec.api != "anthropic" and _takes_messages_api(spec, name):
        own_key = None if spec.api_key_env == "OPENAI_API_KEY" else spec.api_key_env
        spec = spec.model_copy(update={"api": "anthropic", "api_key_env": own_key})
    base_url = _base_url(spec)
    variable = _key_variable(spec)
    key, owner = _key(variable, secrets) if variable else ("", None)
    endpoint = Endpoint(spec, name, base_url, key or DUMMY_KEY, headers, entry, owner)
    if not host(base_url):
        message = f"{url_setting(endpoint)} must be an http:// or https:// URL, such as {OPENAI_URL}."
        raise ModelError(message, code="model_not_configured", remedy="fail")
    if spec.api == "anthropic" and not _has_anthropic_extra():
        message = f'The model "{name}" is called by Anthropic\'s API. Install taskhand[anthropic].'
        raise ModelError(
            message, code="model_not_configured", remedy="fail", lacks="extra taskhand[anthropic]"
        )
    if not key and {"authorization", "x-api-key"}.isdisjoint(map(str.lower, headers)):
        model = outward.opening(name, host(base_url))
        lacks = variable and f'key for the model "{name}"'
        if host(base_url) in ("api.openai.com", "api.anthropic.com"):
            message = f"{model} needs a key. Set {key_setting(endpoint)}."
            raise ModelError(message, code="model_auth", remedy="fail", lacks=lacks)
        if spec.api_key_env and not _may_be_keyless(endpoint):
            message = (
                f"{model} has no key: {variable} is not set. Set it, "
                f"or remove {setting(endpoint, 'api_key_env')} if that server needs none."
            )
            raise ModelError(message, code="model_auth", remedy="fail", lacks=lacks)
    if not (key.isascii() and key.isprintable()):
        message = f"{outward.opening(name, host(base_url))} cannot be called: {variable} holds "
        message += "characters that no key has."
        raise ModelError(message, code="model_auth", remedy="fail")
    return endpoint


def _base_url(spec: ModelSpec) -> str:
    if spec.api != "anthropic":
        return (spec.base_url or os.environ.get("OPENAI_BASE_URL") or OPENAI_URL).strip()
    # Anthropic's base URLs are written without the version, and OpenAI's with it.
    url, mark, query = (spec.base_url or os.environ.get("ANTHROPIC_BASE_URL") or ANTHROPIC_URL).partition("?")
    return f"{url.strip().rstrip('/').removesuffix('/v1')}/v1{mark}{query}".strip()


@cache
def _has_anthropic_extra() -> bool:
    return importlib.util.find_spec("anthropic") is not None


def _key(variable: str, secrets: Secrets | None) -> tuple[str, str | None]:
    """With the tenant whose own it is."""
    if secrets is None or variable not in secrets:
        return os.environ.get(variable, "").strip(), None
    try:
        return secrets[variable].strip(), secrets.tenant
    except TaskhandError as error:  # the operator's key must not pay in its place
        raise ModelError(error.message, code="model_auth", remedy="fail") from None


def _may_be_keyless(endpoint: Endpoint) -> bool:
    """Whether naming a variable does not show that the server wants a key."""
    spec = endpoint.spec
    if spec.base_url is None:
        return spec.api_key_env == f"{_prefix(spec)}_API_KEY" or is_ollama(endpoint)  # it is read in any case
    # Quick Agent's files name one whatever the server, and no hosted one is reached without TLS.
    return is_ollama(endpoint) or (endpoint.entry is None and spec.base_url.startswith("http://"))


def _key_variable(spec: ModelSpec) -> str | None:
    return spec.api_key_env or (None if spec.base_url else f"{_prefix(spec)}_API_KEY")


def _prefix(spec: ModelSpec) -> str:
    """Of the variables that stand in for the settings that it lacks."""
    return "ANTHROPIC" if spec.api == "anthropic" else "OPENAI"


@lru_cache(maxsize=256)
def host(base_url: str) -> str:
    """The host, with its port if one is given and without credentials; empty if this is no HTTP URL."""
    try:
        url = urlsplit(base_url)
        valid = url.scheme in ("http", "https") and url.hostname and url.port != 0 and base_url.isprintable()
    except ValueError:
        return ""
    return url.netloc.rpartition("@")[2].lower() if valid else ""


def is_openai(endpoint: Endpoint) -> bool:
    return host(endpoint.base_url).endswith(("api.openai.com", ".openai.azure.com"))


def is_ollama(endpoint: Endpoint) -> bool:
    return endpoint.spec.num_ctx is not None or host(endpoint.base_url).endswith(_OLLAMA_PORT)


def is_claude(endpoint: Endpoint) -> bool:
    return "claude" in endpoint.model_name


def is_local(endpoint: Endpoint) -> bool:
    """Whether it is on this machine or its private network, by its name alone."""
    name = urlsplit(endpoint.base_url).hostname or ""
    try:
        return not ipaddress.ip_address(name).is_global
    except ValueError:
        return "." not in name or name.endswith(_LOCAL_DOMAINS) or is_ollama(endpoint)


def openai_headers(endpoint: Endpoint) -> dict[str, str]:
    """The key, and what the OpenAI SDK takes from variables. Those are not meant for a model's own server."""
    headers = {"authorization": f"Bearer {endpoint.api_key}"}
    if (endpoint.spec.base_url is not None or endpoint.spec.api == "anthropic") and not is_openai(endpoint):
        return headers
    custom = (line.partition(":") for line in os.environ.get("OPENAI_CUSTOM_HEADERS", "").splitlines())
    account = {
        "openai-organization": os.environ.get("OPENAI_ORG_ID", ""),
        "openai-project": os.environ.get("OPENAI_PROJECT_ID", ""),
    }
    ambient = {
        **({} if endpoint.key_owner else account),
        **{name.strip().lower(): value.strip() for name, _, value in custom},
    }
    return {name: value for name, value in ambient.items() if value} | headers


def setting(endpoint: Endpoint, key: str) -> str:
    """Where a user would write this key of the model's settings."""
    if endpoint.entry:
        return f"{key} in [models.{endpoint.entry}] of taskhand.toml"
    return f"{key} in the agent's model block or in [models.default] of taskhand.toml"


def url_setting(endpoint: Endpoint) -> str:
    return setting(endpoint, "base_url") if endpoint.spec.base_url else f"{_prefix(endpoint.spec)}_BASE_URL"


def key_setting(endpoint: Endpoint) -> str:
    if endpoint.key_owner:
        return f"the tenant's secret {_key_variable(endpoint.spec)}"
    return _key_variable(endpoint.spec) or (
        f"{setting(endpoint, 'api_key_env')} to the variable that holds the key, "
        f"such as {_prefix(endpoint.spec)}_API_KEY"
    )
