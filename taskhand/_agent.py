"""Agents as users define them. A Markdown file's front matter takes the same keys."""

import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Annotated, Any, Literal, NotRequired, Self, TypeAlias, Unpack, overload

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    JsonValue,
    NonNegativeFloat,
    NonNegativeInt,
    PlainValidator,
    PositiveFloat,
    PositiveInt,
    StringConstraints,
)
from typing_extensions import TypedDict

from taskhand._context import ContextProvider
from taskhand._core.spec import DEFAULT_QUEUE
from taskhand._core.spelling import did_you_mean
from taskhand._tools import ActionOptions, Function, declare
from taskhand.errors import ConfigError


def _listed(value: Any) -> Any:
    return list(value) if isinstance(value, list | tuple) else [value]


def _comma_separated(value: Any) -> Any:
    if isinstance(value, str):
        return [part.strip() for part in value.split(",") if part.strip()]
    return sorted(value, key=str) if isinstance(value, set | frozenset) else _listed(value)


# These values may name code, so the loader checks them as it resolves them.
_Resolved = PlainValidator(lambda value: value)
Schema: TypeAlias = Annotated[type[Any] | Mapping[str, Any] | str, _Resolved]
"""A Pydantic class, a type like `list[Item]`, a JSON Schema, `"module:Class"`, or a key of `schemas`."""
Code: TypeAlias = Annotated[Callable[..., Any] | str, _Resolved]
Names: TypeAlias = Annotated[Sequence[str], BeforeValidator(_comma_separated)]
Sentences: TypeAlias = Annotated[Sequence[str], BeforeValidator(_listed)]


class ChainStepKeys(TypedDict):
    id: Annotated[str, StringConstraints(pattern=r"^[\w.-]{1,64}$")]
    prompt: NotRequired[str]
    prompt_section: NotRequired[str]
    kind: NotRequired[Literal["text", "structured"]]
    output_schema: NotRequired[Schema]


class OutputKeys(TypedDict, total=False):
    format: Literal["json", "markdown", "text", "structured"]
    file: str
    output_schema: Schema
    return_compiled_output: bool


class HandoffKeys(TypedDict, total=False):
    enabled: bool
    agent_id: str
    input_mode: str


class SampleKeys(TypedDict):
    max_chunk_tokens: PositiveInt
    ratios: NotRequired[tuple[NonNegativeFloat, NonNegativeFloat, NonNegativeFloat]]


class ChunkKeys(TypedDict):
    mode: Literal["map_chunks", "map_paragraphs"]
    max_chunk_tokens: PositiveInt
    overlap_percent: NotRequired[Annotated[float, Field(ge=0, lt=100)]]
    overlap_token: NotRequired[NonNegativeInt]
    max_output_items: NotRequired[PositiveInt]
    provider: NotRequired[str]


class ContentKeys(TypedDict, total=False):
    sample: SampleKeys
    chunk_processing: ChunkKeys


@dataclass(kw_only=True, eq=False, repr=False)
class Agent:
    """An agent's definition. Assign one to a name in `agents/*.py`; it is checked when the folder loads."""

    __pydantic_config__ = ConfigDict(coerce_numbers_to_str=True, allow_inf_nan=False, protected_namespaces=())

    name: str
    title: str | None = None
    description: str = ""
    strategy: Literal["tools", "chain", "code", "plan"] | None = None
    queue: str = DEFAULT_QUEUE

    instructions: str = ""
    system_prompt: str = ""
    role: str = ""
    goal: str = ""
    backstory: str = ""
    background: Sentences = ()
    steps: Sentences = ()
    output_instructions: Sentences = ()
    prompt_template: str | None = None
    context_providers: Annotated[
        Mapping[str, ContextProvider | str] | Sequence[ContextProvider | str], _Resolved
    ] = ()
    initial_history: Annotated[Sequence[Mapping[str, Any]] | Mapping[str, Any], _Resolved] = ()
    flush_memory: bool = False

    model: Annotated[str | Mapping[str, Any] | None, _Resolved] = None
    model_api_parameters: Mapping[str, JsonValue] = field(default_factory=dict)

    tools: Annotated[Sequence[Code], BeforeValidator(_comma_separated)] = ()
    actions: Annotated[Sequence[Code], BeforeValidator(_comma_separated)] = ()
    tool_mode: str = "native"
    add_base_tools: bool = False
    additional_authorized_imports: Names = ()
    allowed_agents: Names | None = None
    safe_dir: str | None = None

    schemas: Mapping[str, Schema] = field(default_factory=dict)
    input_schema: Schema | None = None
    output_schema: Schema | None = None
    state_schema: Schema | None = None
    initial_state: Annotated[Mapping[str, Any] | BaseModel | None, _Resolved] = None

    max_steps: PositiveInt | None = None
    max_iterations: PositiveInt | None = None
    timeout_seconds: PositiveFloat | None = None
    budget_usd: PositiveFloat | None = None
    verbosity_level: Annotated[int | str | None, _Resolved] = None
    verbose: Annotated[int | str | None, _Resolved] = None

    chain: Sequence[ChainStepKeys] = ()
    output: OutputKeys | None = None
    handoff: HandoffKeys | None = None
    content_processing: ContentKeys | None = None
    nested_output: Literal["inline", "file"] = "inline"

    role_type: Literal["worker", "orchestrator", "hybrid"] = "worker"
    capabilities: Names | None = None
    required_capabilities: Names | None = None
    specializations: Names = ()
    suitability: Code | None = None
    memory_enabled: bool | None = None
    memory_scope: Literal["shared"] | None = None
    on_start: Code | None = None
    on_stop: Code | None = None

    def __new__(cls, *arguments: Any, **keys: Any) -> Self:
        known = [key.name for key in fields(cls)]
        for key in keys.keys() - known if cls is Agent else ():
            raise ConfigError(f'Agent has no key "{key}".{did_you_mean(key, known)}')
        agent = super().__new__(cls)
        caller = sys._getframe(1)
        vars(agent)["_defined_at"] = (caller.f_code.co_filename, caller.f_lineno)
        return agent

    def __repr__(self) -> str:
        return f"Agent(name={self.name!r})"

    @overload
    def action(self, function: Function, /) -> Function: ...
    @overload
    def action(self, /, **options: Unpack[ActionOptions]) -> Callable[[Function], Function]: ...
    def action(self, function: Any = None, /, **options: Unpack[ActionOptions]) -> Any:
        """Like `@action`, and gives the action to this agent."""
        if function is None:
            return lambda function: self.action(function, **options)  # type: ignore[call-overload]
        declared = declare("action", function, options)
        self.actions = [*_comma_separated(self.actions), declared]
        return declared

    def register_context_provider(self, name: str, provider: ContextProvider) -> None:
        """Add a provider, or replace the one of that name."""
        self.context_providers = {**self._providers(), name: provider}

    def get_context_provider(self, name: str) -> ContextProvider | str:
        """The provider as it was given. Raises `KeyError` if there is none of that name."""
        return self._providers()[name]

    def unregister_context_provider(self, name: str) -> None:
        """Raises `KeyError` if there is no provider of that name."""
        providers = self._providers()
        del providers[name]
        self.context_providers = providers

    def _providers(self) -> dict[str, ContextProvider | str]:
        """In a list, `"module:object"` is named after the object, and any other provider by its title."""
        if isinstance(self.context_providers, Mapping):
            return dict(self.context_providers)
        named: dict[str, ContextProvider | str] = {}
        for provider in _comma_separated(self.context_providers):
            is_reference = isinstance(provider, str)
            name = (
                provider.rpartition(":")[2].strip() if is_reference else str(getattr(provider, "title", ""))
            )
            if name in named:
                raise ConfigError(f'two providers are named "{name}"; give them as a mapping by name')
            named[name] = provider
        return named


@overload
def action(function: Function, /, **options: Unpack[ActionOptions]) -> Function: ...
@overload
def action(**options: Unpack[ActionOptions]) -> Callable[[Function], Function]: ...
def action(function: Any = None, /, **options: Unpack[ActionOptions]) -> Any:
    """Let clients call a function on a conversation, with no model. It stays callable as a plain function.

    Define it in `tools/*.py` and name it in an agent's `actions`.
    """
    return declare("action", function, options)
