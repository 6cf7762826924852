"""The model servers and MCP servers that `taskhand.toml` names, and an agent's own `model` block."""

import os
import re
from base64 import b64encode
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, TypeVar
from urllib.parse import unquote, urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    JsonValue,
    PositiveFloat,
    TypeAdapter,
    field_validator,
)

from taskhand._core.files.textfile import read_toml
from taskhand._core.settings import Settings
from taskhand._core.spec import ModelSpec
from taskhand._core.spelling import did_you_mean
from taskhand._loading.source import Source


def _with_variables(text: str) -> str:
    def value(found: re.Match[str]) -> str:
        if found[1] not in os.environ:
            raise ValueError(f"the environment variable {found[1]} is not set")
        return os.environ[found[1]]

    return re.sub(r"\$\{(\w+)\}", value, text)


def _http_url(url: str) -> str:
    try:
        parts = urlsplit(url.strip())
        is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:  # its message may quote a password
        is_valid = False
    if not is_valid:
        raise ValueError("should be a URL that starts with http:// or https://")
    return url.strip()


_Block = TypeVar("_Block", bound=BaseModel)
_Expanded = Annotated[str, AfterValidator(_with_variables)]
_CONFIG = ConfigDict(coerce_numbers_to_str=True, allow_inf_nan=False, defer_build=True)


class _ModelBlock(ModelSpec):
    model_config = _CONFIG

    provider: Literal["openai-compatible", "openai", "ollama"] = "openai-compatible"
    keepalive_expiry_seconds: float | None = None
    extra_headers: dict[str, _Expanded] = {}  # noqa: RUF012
    extra_body: dict[str, JsonValue] = {}  # noqa: RUF012

    @field_validator("base_url")
    @classmethod
    def _has_no_key(cls, url: str) -> str:
        if re.search(r"(key|token|secret|password|sig|signature|auth|code)=", url.partition("?")[2].lower()):
            raise ValueError(
                "has a key in its query, which would be stored; use api_key_env or extra_headers"
            )
        return _http_url(url)

    @field_validator("api_key_env")
    @classmethod
    def _is_a_name(cls, name: str) -> str | None:
        # Keys are long runs of mixed case and digits; the names of variables are not.
        if not re.fullmatch(r"([A-Za-z_]\w*)?", name) or re.search(r"(?=.*\d)(?=.*[a-z])[^_]{24}", name):
            raise ValueError("should be the name of an environment variable, not the key itself")
        return name or None


class McpServer(BaseModel):
    model_config = _CONFIG

    command: tuple[_Expanded, ...] = ()
    url: Annotated[_Expanded, AfterValidator(_http_url)] | None = None
    env: dict[str, _Expanded] = Field({}, repr=False)
    headers: dict[str, _Expanded] = Field({}, repr=False)
    approval: bool | tuple[str, ...] = False
    """Every tool of the server, or the named ones."""
    idempotent: bool | tuple[str, ...] = False
    timeout_seconds: PositiveFloat = 300


@dataclass(frozen=True)
class ModelEntry:
    spec: ModelSpec
    extra_headers: Mapping[str, str] = field(default_factory=dict, repr=False)


@dataclass
class Servers:
    """An entry that has a fault is `None`, so that no agent quietly uses another server in its place."""

    models: dict[str, ModelEntry | None] = field(default_factory=dict)
    mcp: dict[str, McpServer | None] = field(default_factory=dict)
    is_readable: bool = False


def read_servers(source: Source) -> Servers:
    servers = Servers()
    with source.catching():
        table, source.lines = read_toml(source.path)
        table = source.known_keys(table, [*Settings.model_fields.keys() - {"config"}, "models", "mcp"])
        models, mcp = _entries(source, table, "models"), _entries(source, table, "mcp")
        servers.is_readable = not source.errors
        servers.models = dict.fromkeys(models)
        for name, block in models.items():
            servers.models[name] = read_model(source, block, servers, "models", name)
        servers.mcp = {name: _read_mcp(source, block, "mcp", name) for name, block in mcp.items()}
    return servers


def read_model(source: Source, block: Mapping[str, Any], servers: Servers, *at: str) -> ModelEntry | None:
    if (model := _read_block(source, block, _ModelBlock, *at)) is None:
        return None
    others = [name for name in servers.models if ("models", name) != at]
    if model.fallback is not None and model.fallback not in others:
        message = f'fallback "{model.fallback}" is not another [models] entry.'
        source.error((*at, "fallback"), message + did_you_mean(model.fallback, others))
        return None
    values = model.model_dump(include=set(ModelSpec.model_fields), exclude_unset=True)
    values["chat_only"] = values.get("api") == "chat"
    headers = model.extra_headers
    if model.base_url and (url := urlsplit(model.base_url)).username is not None:
        credentials = f"{unquote(url.username)}:{unquote(url.password or '')}"
        headers = {"Authorization": f"Basic {b64encode(credentials.encode()).decode()}", **headers}
        values["base_url"] = url._replace(netloc=url.netloc.rpartition("@")[2]).geturl()
    return ModelEntry(ModelSpec(**values), headers)


def _read_block(source: Source, block: Mapping[str, Any], kind: type[_Block], *at: str) -> _Block | None:
    """`None` once its faults are reported."""
    errors, known = source.errors, [key for key in kind.model_fields if key != "chat_only"]
    if len(at) > 1:  # in TOML, a setting written at the end of the file lands in the last table
        settings = Settings.model_fields.keys() - {*known, "model", "api_key"}
        for key in (key for key in block if key in settings):
            source.warn((*at, key), f'the setting "{key}" is ignored here; move it above the first [table]')
        block = {key: value for key, value in block.items() if key not in settings}
    found = source.validate(TypeAdapter(kind), source.known_keys(block, known, *at), *at)
    return None if source.errors > errors else found


def _entries(source: Source, table: dict[str, Any], kind: str) -> dict[str, Any]:
    entries = table.get(kind, {})
    if isinstance(entries, dict) and all(isinstance(entry, dict) for entry in entries.values()):
        return entries
    source.error((kind,), f"each entry needs a name, as in [{kind}.NAME]")
    return {}


def _read_mcp(source: Source, block: dict[str, Any], *at: str) -> McpServer | None:
    server = _read_block(source, block, McpServer, *at)
    if server is not None and bool(server.command) == bool(server.url):
        source.error(at, f"[{'.'.join(at)}] needs either a command or a url")
        return None
    return server
