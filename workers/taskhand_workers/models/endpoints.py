"""What kind of server an endpoint is, and where a user would change its settings."""

import ipaddress
import os
from functools import lru_cache
from urllib.parse import urlsplit

from taskhand._core.spec import ModelSpec
from taskhand_workers.models.exchange import OPENAI, Endpoint, Maker

DUMMY_KEY = "no-key"

_OLLAMA_PORT = ":11434"
_LOCAL_DOMAINS = (".localhost", ".local", ".internal", ".lan", ".svc", ".home.arpa")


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


def leaves_api_open(spec: ModelSpec) -> bool:
    """Whether no `api` was written, so that the worker chooses the wire."""
    return spec.api == "chat" and not spec.chat_only


def key_variable(spec: ModelSpec, maker: Maker) -> str | None:
    return spec.api_key_env or (None if spec.base_url else maker.key_variable)


def openai_headers(endpoint: Endpoint) -> dict[str, str]:
    """The key, and what the OpenAI SDK takes from variables. Those are not meant for a model's own server."""
    headers = {"authorization": f"Bearer {endpoint.api_key}"}
    if (endpoint.spec.base_url is not None or endpoint.maker is not OPENAI) and not is_openai(endpoint):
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
    return setting(endpoint, "base_url") if endpoint.spec.base_url else endpoint.maker.url_variable


def key_setting(endpoint: Endpoint) -> str:
    variable = key_variable(endpoint.spec, endpoint.maker)
    if endpoint.key_owner:
        return f"the tenant's secret {variable}"
    return variable or (
        f"{setting(endpoint, 'api_key_env')} to the variable that holds the key, "
        f"such as {endpoint.maker.key_variable}"
    )
