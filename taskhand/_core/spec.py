"""Definitions as JSON: what a worker publishes, the API validates against and a job pins.

A spec is a stored format. It holds no code, no key and no header value.
"""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, NonNegativeFloat, PositiveFloat, PositiveInt

from taskhand._core.jsonio import JsonObject, Message, dumps, fingerprint
from taskhand.errors import InvalidInputError

DEFAULT_QUEUE = "default"
VERSION_DIGITS = 12
BUILT_IN = "built-in"
DEFAULT_MODEL = "default model"

Pin = Literal["named", "traffic"]
"""How a job came by its version, if that is not simply the newest."""


def version_of(spec_hash: str) -> str:
    return spec_hash[:VERSION_DIGITS]


def differ_only_in_code(spec_hash: str, other: str) -> bool:
    """Or not at all."""
    return spec_hash[VERSION_DIGITS:] == other[VERSION_DIGITS:] or version_of(spec_hash) == version_of(other)


def require_no_version(agent: str | None) -> None:
    if agent and "@" in agent:
        message = f'This is for an agent with all its versions. Write "{name_in(agent)}".'
        raise InvalidInputError(message, code="invalid_request")


def name_in(agent: str) -> str:
    """Of `AGENT` or `AGENT@VERSION`."""
    return agent.partition("@")[0]


class _Spec(BaseModel):
    model_config = ConfigDict(frozen=True, protected_namespaces=())


class ModelSpec(_Spec):
    """A `[models.NAME]` entry, or an agent's `model` block, less its header values."""

    model_name: str | None = None
    base_url: str | None = None
    api_key_env: str | None = None
    api: Literal["chat", "responses", "anthropic"] = "chat"
    chat_only: bool = False
    """Whether `api = "chat"` was written. Else a worker may choose, since specs store the default too."""
    stream: bool = True
    native_tools: bool = True
    native_json_schema: bool = True
    native_pdf: bool | None = None
    """Whether it is sent a stored PDF, and not its text. By default, if it is known to read them."""
    temperature: NonNegativeFloat | None = None
    max_tokens: PositiveInt | None = None
    max_completion_tokens: PositiveInt | None = None
    num_ctx: PositiveInt | None = None
    timeout_seconds: PositiveFloat = 300
    """The longest silence from the server."""
    extra_body: JsonObject = {}
    requests_per_minute: PositiveInt | None = None
    tokens_per_minute: PositiveInt | None = None
    max_concurrency: PositiveInt | None = None
    input_usd_per_million: NonNegativeFloat | None = None
    cached_input_usd_per_million: NonNegativeFloat | None = None
    cache_write_usd_per_million: NonNegativeFloat | None = None
    output_usd_per_million: NonNegativeFloat | None = None
    fallback: str | None = None


class ToolSpec(_Spec):
    name: str
    description: str = ""
    parameters: JsonObject = {"type": "object", "properties": {}}
    idempotent: bool = False
    approval: bool = False
    """Whether some calls, or all, need a person's approval."""
    approval_timeout_seconds: float | None = None
    timeout_seconds: float = 300


class ChainStep(_Spec):
    id: str
    prompt: str
    output_schema: JsonObject | None = None


class OutputOptions(_Spec):
    file: str | None = None
    return_compiled_output: bool = False


class Sampling(_Spec):
    ratios: tuple[float, float, float]
    max_chunk_tokens: int


class Chunking(_Spec):
    mode: Literal["map_chunks", "map_paragraphs"]
    max_chunk_tokens: int
    overlap_percent: float | None = None
    overlap_token: int | None = None
    max_output_items: int | None = None


class AgentSpec(_Spec):
    name: str
    """The agent's id: its file's stem, or the `name` of a Python agent."""
    title: str | None = None
    """A Markdown file's `name` key."""
    description: str = ""
    strategy: Literal["tools", "chain", "code", "plan", "workflow"] = "tools"
    queue: str = DEFAULT_QUEUE

    system_prompt: str = ""
    """Whole: role, goal, backstory, background, steps, output instructions and the file's body."""
    prompt_template: str | None = None
    context_providers: tuple[str, ...] = ()
    initial_history: tuple[Message, ...] = ()
    flush_memory: bool = False

    model: str | ModelSpec | None = None
    """An entry of taskhand.toml or a model's name (resolved on the worker), or a block."""
    model_entry: str | None = None
    """The entry that `model` names, if it was one on the publishing worker. No other worker may guess."""
    model_override: str | None = None
    """A fork's: an entry, or another model's name on the same server."""
    model_api_parameters: JsonObject = {}
    priced: bool | None = None
    """Whether the publishing worker knows the model's price, which a budget needs."""

    tools: tuple[ToolSpec, ...] = ()
    mcp_servers: tuple[str, ...] = ()
    tool_mode: Literal["native", "prompted_tools", "no_tools"] = "native"
    actions: tuple[ToolSpec, ...] = ()
    allowed_agents: tuple[str, ...] | None = None
    """The agents that this one may call; `None` allows all."""

    input_schema: JsonObject | None = None
    output_schema: JsonObject | None = None
    state_schema: JsonObject | None = None
    initial_state: dict[str, Any] = {}

    max_steps: int = 20
    timeout_seconds: float = 3600
    budget_usd: float | None = None
    log_level: Literal["ERROR", "WARNING", "INFO", "DEBUG"] | None = None

    chain: tuple[ChainStep, ...] = ()
    output: OutputOptions = OutputOptions()
    handoff: str | None = None
    sampling: Sampling | None = None
    chunking: Chunking | None = None
    safe_dir: str | None = None
    nested_output: Literal["inline", "file"] = "inline"

    additional_authorized_imports: tuple[str, ...] = ()

    role_type: Literal["worker", "orchestrator", "hybrid"] = "worker"
    capabilities: tuple[str, ...] = ()
    specializations: tuple[str, ...] = ()
    custom_suitability: bool = False
    memory_enabled: bool = False
    memory_scope: Literal["shared"] | None = None

    code: dict[str, str] | None = None
    """A mark for each part that only workers hold: `tool NAME`, `workflow`, `model ENTRY`, ..."""

    @cached_property
    def hash(self) -> str:
        """It begins with the version, so whatever pins a spec says which that is. The rest ignores `code`."""
        # Hashed as text, since the order of a schema's fields reaches the model.
        whole = fingerprint(dumps(self.model_dump(mode="json", exclude_defaults=True, exclude={"code"})))
        return version_of(fingerprint(dumps(self.definition()))) + whole[VERSION_DIGITS:]

    @property
    def version(self) -> str:
        return version_of(self.hash)

    def definition(self) -> JsonObject:
        """What its version follows from: what the user wrote, and nothing that taskhand adds."""
        written = self.model_dump(mode="json", exclude_defaults=True, exclude={"priced", "model_entry"})
        ours = {part for part, mark in written.pop("code", {}).items() if mark == BUILT_IN}
        if self.tools:
            written["tools"] = [t["name"] if f"tool {t['name']}" in ours else t for t in written["tools"]]
        if theirs := {part: mark for part, mark in (self.code or {}).items() if part not in ours}:
            written["code"] = theirs
        return dict(sorted(written.items()))

    def code_among(self, parts: Mapping[str, str]) -> dict[str, str]:
        """Those that its jobs use."""
        model = self.model.model_name if isinstance(self.model, ModelSpec) else self.model
        used = [
            DEFAULT_MODEL if model is None else f"model {model}",
            *(f"tool {tool.name}" for tool in self.tools),
            *(f"context provider {name}" for name in self.context_providers),
            "validators",
            *(["workflow"] if self.strategy == "workflow" else []),
        ]
        return {part: parts[part] for part in sorted(used) if part in parts}

    def with_code(self, parts: Mapping[str, str]) -> "AgentSpec":
        return AgentSpec.model_validate(dict(self) | {"code": self.code_among(parts)})

    def call_id(self, tool: str, arguments: JsonObject) -> str:
        """The same for calls that differ only in spelling out a default, or in writing 5 as 5.0."""
        known: JsonObject = next(
            (one.parameters.get("properties", {}) for one in self.tools if one.name == tool), {}
        )
        defaults = {
            name: one["default"] for name, one in known.items() if isinstance(one, dict) and "default" in one
        }
        meant = {
            name: int(value) if isinstance(value, float) and value.is_integer() else value
            for name, value in arguments.items()
            if name not in defaults or value != defaults[name]
        }
        return fingerprint([self.name, tool, meant])

    def with_overrides(self, overrides: JsonObject) -> "AgentSpec":
        """With a job's own instructions, model or parameters, if it has any. The hash stays the same."""
        if not overrides:
            return self
        adjusted = self.model_copy(update=overrides)
        vars(adjusted)["hash"] = self.hash
        return adjusted
