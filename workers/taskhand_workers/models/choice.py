"""Which models a job may call: from an agent's `model` to the servers, keys and names, in order."""

import importlib.util
import os
from collections.abc import Mapping
from dataclasses import replace
from functools import cache, partial

from taskhand._core.jobs import outward
from taskhand._core.spec import AgentSpec, ModelSpec
from taskhand._core.tenant_secrets import Secrets
from taskhand._loading.project import LoadedAgent
from taskhand._loading.servers import ModelEntry
from taskhand.errors import TaskhandError
from taskhand_workers.models.endpoints import (
    DUMMY_KEY,
    host,
    is_claude,
    is_ollama,
    key_setting,
    key_variable,
    leaves_api_open,
    setting,
    url_setting,
)
from taskhand_workers.models.exchange import OPENAI, Endpoint, Maker, ModelError
from taskhand_workers.models.wires.table import WIRES

_PLAIN = ModelSpec()
_NO_PRICES = dict.fromkeys(name for name in ModelSpec.model_fields if name.endswith("_usd_per_million"))
_MAKERS_HOSTS = {host(wire.maker.url) for wire in WIRES.values()}


def endpoints(
    spec: AgentSpec,
    agent: LoadedAgent,
    entries: Mapping[str, ModelEntry],
    default_model: str | None,
    secrets: Secrets | None = None,
) -> list[Endpoint]:
    """The job's model, then its fallback, and so on. Raises `ModelError` if it is not configured."""
    find = partial(resolve, entries=entries, default_model=default_model, secrets=secrets)
    if spec.model_override in entries:
        first = find(spec.model_override, extra_headers={})
    elif spec.model_entry is not None and spec.model_entry not in entries:
        # Taken for a model's name, it would send the prompt to the default server.
        lacks = f"entry [models.{spec.model_entry}]"
        message = f"This worker's taskhand.toml has no {lacks}."
        raise ModelError(message, code="model_not_configured", lacks=lacks)
    else:
        # Headers may be keys, so they go only to the server that they were written for.
        same_server = getattr(spec.model, "base_url", None) == getattr(agent.spec.model, "base_url", None)
        first = find(spec.model, extra_headers=agent.extra_headers if same_server else {})
        if spec.model_override is not None and _is_elsewhere(spec.model_override, first):
            first = find(spec.model_override, extra_headers={})
        elif spec.model_override is not None and spec.model_override != first.model_name:
            other = first.spec.model_copy(update=_NO_PRICES | {"fallback": None})
            first = replace(first, spec=other, model_name=spec.model_override)
    found = [first]
    while (name := found[-1].spec.fallback) in entries and all(name != one.entry for one in found):
        found.append(find(name, extra_headers={}))
    return found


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
        spec = spec.model_copy(update=_NO_PRICES)  # they are another model's
    if _leaves(entry.spec, entry.spec.model_name or default_model or name, _under(block, spec), name):
        entry_name, entry, spec = None, ModelEntry(_PLAIN), _PLAIN  # its key is for another provider
    return _endpoint(_under(block, spec), name, {**entry.extra_headers, **extra_headers}, entry_name, secrets)


def _under(block: ModelSpec | None, spec: ModelSpec) -> ModelSpec:
    if block is None:
        return spec
    own = block.model_dump(exclude_defaults=True)
    return spec.model_copy(update=own | {"api": "chat"} if block.chat_only else own)


def _leaves(entry: ModelSpec, entrys_model: str | None, spec: ModelSpec, name: str | None) -> bool:
    """Whether an entry, and a model that borrows its settings, are at different providers."""
    if entry.base_url is None:
        return WIRES[_api(entry, entrys_model)].maker is not WIRES[_api(spec, name)].maker
    return host(entry.base_url) == "api.openai.com" and (name or "").startswith("claude-")


def _api(spec: ModelSpec, name: str | None) -> str:
    """That of the settings, unless they would send a Claude to a server that is not meant for it."""
    if spec.base_url or WIRES[spec.api].maker is not OPENAI or not (name or "").startswith("claude-"):
        return spec.api
    if host(os.environ.get("OPENAI_BASE_URL", "").strip() or OPENAI.url) == "api.openai.com":
        return "anthropic"
    # The default server may be a gateway that serves Claude. Only another that is named for Claude beats it.
    is_named = os.environ.get("ANTHROPIC_BASE_URL") and os.environ.get("ANTHROPIC_API_KEY")
    return "anthropic" if is_named and leaves_api_open(spec) else spec.api


def _is_elsewhere(name: str, endpoint: Endpoint) -> bool:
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
        )
    if (api := _api(spec, name)) != spec.api:
        own_key = None if spec.api_key_env == OPENAI.key_variable else spec.api_key_env
        spec = spec.model_copy(update={"api": api, "api_key_env": own_key})
    maker = WIRES[api].maker
    base_url, variable = _base_url(spec, maker), key_variable(spec, maker)
    key, owner = _key(variable, secrets) if variable else ("", None)
    endpoint = Endpoint(spec, name, base_url, key or DUMMY_KEY, headers, entry, owner, maker)
    if not host(base_url):
        message = f"{url_setting(endpoint)} must be an http:// or https:// URL, such as {OPENAI.url}."
        raise ModelError(message, code="model_not_configured")
    if maker.extra and not _is_installed(maker.extra):
        message = f'The model "{name}" is called by {maker.name}\'s API. Install taskhand[{maker.extra}].'
        raise ModelError(message, code="model_not_configured", lacks=f"extra taskhand[{maker.extra}]")
    if not key and {"authorization", "x-api-key"}.isdisjoint(map(str.lower, headers)):
        model = outward.opening(name, host(base_url))
        lacks = variable and f'key for the model "{name}"'
        if host(base_url) in _MAKERS_HOSTS:
            message = f"{model} needs a key. Set {key_setting(endpoint)}."
            raise ModelError(message, code="model_auth", lacks=lacks)
        if spec.api_key_env and not _may_be_keyless(endpoint):
            message = (
                f"{model} has no key: {variable} is not set. Set it, "
                f"or remove {setting(endpoint, 'api_key_env')} if that server needs none."
            )
            raise ModelError(message, code="model_auth", lacks=lacks)
    if not (key.isascii() and key.isprintable()):
        message = f"{outward.opening(name, host(base_url))} cannot be called: {variable} holds "
        message += "characters that no key has."
        raise ModelError(message, code="model_auth")
    return endpoint


def _base_url(spec: ModelSpec, maker: Maker) -> str:
    written = (spec.base_url or os.environ.get(maker.url_variable) or maker.url).strip()
    if not (version := maker.version_path):
        return written
    url, mark, query = written.partition("?")
    return f"{url.strip().rstrip('/').removesuffix(version)}{version}{mark}{query}"


@cache
def _is_installed(module: str) -> bool:
    return importlib.util.find_spec(module) is not None


def _key(variable: str, secrets: Secrets | None) -> tuple[str, str | None]:
    """With the tenant whose own it is."""
    if secrets is None or variable not in secrets:
        return os.environ.get(variable, "").strip(), None
    try:
        return secrets[variable].strip(), secrets.tenant
    except TaskhandError as error:  # the operator's key must not pay in its place
        raise ModelError(error.message, code="model_auth") from None


def _may_be_keyless(endpoint: Endpoint) -> bool:
    """Whether naming a variable does not show that the server wants a key."""
    spec = endpoint.spec
    if is_ollama(endpoint):
        return True
    if spec.base_url is None:
        return spec.api_key_env == endpoint.maker.key_variable  # it is read in any case
    # Quick Agent's files name one whatever the server, and no hosted one is reached without TLS.
    return endpoint.entry is None and spec.base_url.startswith("http://")
