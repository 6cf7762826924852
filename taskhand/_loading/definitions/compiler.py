"""From an agent's keys, whether Markdown or Python gave them, to its spec and its code."""

import re
from collections.abc import Mapping
from dataclasses import fields
from functools import cache
from pathlib import PurePosixPath
from typing import Any

from pydantic import BaseModel, TypeAdapter

from taskhand import _agent as keys
from taskhand._agent import Agent
from taskhand._core.chat.messages import read_history
from taskhand._core.files.textfile import line_of
from taskhand._core.spec import AgentSpec, ModelSpec
from taskhand._core.spelling import did_you_mean
from taskhand._loading.definitions.callables import find_hook, find_listed, find_providers, find_tools
from taskhand._loading.definitions.chains import chain_fields
from taskhand._loading.definitions.typed import Schemas, as_json
from taskhand._loading.project import LoadedAgent
from taskhand._loading.registry import Registry
from taskhand._loading.servers import Servers, read_model
from taskhand._loading.source import Source
from taskhand._tools import Kind
from taskhand._workflow import Workflow

_AGENT_NAME = re.compile(r"\w[\w.-]{0,99}")
_QUEUE_NAME = re.compile(r"[a-zA-Z0-9_.-]{1,64}")
_IMPORT_NAME = re.compile(r"\*|\w+(\.\w+)*(\.\*)?")

_BLOCKS: dict[tuple[str, ...], type] = {
    ("chain",): keys.ChainStepKeys,
    ("output",): keys.OutputKeys,
    ("handoff",): keys.HandoffKeys,
    ("content_processing",): keys.ContentKeys,
    ("content_processing", "sample"): keys.SampleKeys,
    ("content_processing", "chunk_processing"): keys.ChunkKeys,
}
_ALIASES = {
    "max_iterations": "max_steps",
    "required_capabilities": "capabilities",
    "verbose": "verbosity_level",
}
_COPIED = (
    *("name", "title", "description", "queue", "prompt_template", "flush_memory", "allowed_agents"),
    *("max_steps", "timeout_seconds", "budget_usd", "safe_dir", "nested_output"),
    *("additional_authorized_imports", "role_type", "capabilities", "specializations", "memory_scope"),
)
_LOG_LEVELS = {
    "ERROR": ("-1", "0", "off", "error"),
    "WARNING": ("warning",),
    "INFO": ("1", "info"),
    "DEBUG": ("2", "debug", "true", "yes"),
    None: ("none", "false", "no"),
}


def compile_agent(
    given: Mapping[str, Any],
    source: Source,
    registries: Mapping[Kind, Registry],
    servers: Servers,
    workflow: Workflow | None,
) -> LoadedAgent | None:
    """`None` if the source has an error; all that can be found are reported to it."""
    agent = source.validate(_adapter(), _known_keys(source, given))
    if agent is None:
        return None
    _check_values(agent, source)
    strategy = "workflow" if workflow else agent.strategy or ("chain" if agent.chain else "tools")
    memory_enabled = strategy == "plan" if agent.memory_enabled is None else agent.memory_enabled
    tools, mcp_servers = find_tools(agent, source, registries["tool"], servers, memory_enabled)
    actions = find_listed(dict(enumerate(agent.actions)), source, registries["action"])
    providers = find_providers(agent, source)
    model, headers = _model(agent, source, servers)
    hooks = {key: find_hook(agent, source, key) for key in ("suitability", "on_start", "on_stop")}
    schemas = Schemas(source, agent.schemas)
    values = {
        **{key: getattr(agent, key) for key in _COPIED},
        **chain_fields(agent, source, schemas),
        **_starting_point(agent, source, schemas),
        "input_schema": schemas.resolve(agent.input_schema, "input_schema"),
        "strategy": strategy,
        "system_prompt": _system_prompt(agent),
        "context_providers": tuple(providers),
        "model": model,
        "model_entry": _model_entry(model, servers),
        "model_api_parameters": _request_parameters(agent, source),
        "tools": [tool.spec for tool in tools.values()],
        "mcp_servers": mcp_servers,
        "tool_mode": _tool_mode(agent, source),
        "actions": [action.spec for action in actions.values()],
        "log_level": _log_level(agent, source),
        "custom_suitability": agent.suitability is not None,
        "memory_enabled": memory_enabled,
    }
    schemas.check_unused()
    if source.errors:
        return None
    spec = AgentSpec.model_validate(
        as_json({key: value for key, value in values.items() if value is not None})
    )
    return LoadedAgent(
        spec, tools, actions, providers, tuple(schemas.classes), headers, **hooks, workflow=workflow
    )


@cache
def _adapter() -> TypeAdapter[Agent]:
    return TypeAdapter(Agent)


def _known_keys(source: Source, given: Mapping[str, Any]) -> dict[str, Any]:
    def pruned(value: Any, *at: str | int) -> Any:
        block = _BLOCKS.get(tuple(part for part in at if isinstance(part, str)))
        if block and isinstance(value, list | tuple):
            return [pruned(item, *at, index) for index, item in enumerate(value)]
        if block and isinstance(value, Mapping):
            known = source.known_keys(value, block.__annotations__, *at)
            return {key: pruned(item, *at, key) for key, item in known.items()}
        return value

    known = source.known_keys(given, [key.name for key in fields(Agent)])
    for alias, key in _ALIASES.items():
        if alias in known and key in known and known[alias] != known[key]:
            source.error((alias,), f"{alias} is another name for {key}; keep one of them")
        elif alias in known:
            known[key] = known.pop(alias)
            source.lines[key,] = source.lines.get((alias,), source.lines.get((), 1))
    return {key: pruned(value, key) for key, value in known.items()}


def _check_values(agent: Agent, source: Source) -> None:
    if not _AGENT_NAME.fullmatch(agent.name):
        message = f'"{agent.name}" cannot name an agent: use up to 100 letters, digits, "_", "." and "-"'
        source.error(("name",), message)
    if not _QUEUE_NAME.fullmatch(agent.queue):
        source.error(("queue",), 'queue: use 1 to 64 ASCII letters, digits, "_", "." and "-"')
    if agent.prompt_template is not None and "{{request}}" not in agent.prompt_template:
        source.error(("prompt_template",), "prompt_template must contain {{request}}, where the input goes")
    if agent.strategy == "chain" and not agent.chain:
        source.error(("strategy",), "the chain strategy needs steps under `chain`")
    if agent.chain and agent.strategy not in (None, "chain"):
        source.error(("strategy",), f"`chain` does not work with the {agent.strategy} strategy; remove one")
    folder = PurePosixPath(agent.safe_dir or ".")
    if folder.is_absolute() or ".." in folder.parts:
        source.error(("safe_dir",), 'safe_dir must be a relative path inside the safe folder, with no ".."')
    for index, name in enumerate(agent.additional_authorized_imports):
        if not _IMPORT_NAME.fullmatch(name):
            source.error(("additional_authorized_imports", index), f'"{name}" is not the name of a module')


def _system_prompt(agent: Agent) -> str:
    def section(title: str, items: list[str]) -> str:
        return "\n".join([f"# {title}", *items]) if items else ""

    identity = {"Role": agent.role, "Goal": agent.goal, "Backstory": agent.backstory}
    parts = [
        "\n".join(f"{label}: {text.strip()}" for label, text in identity.items() if text),
        agent.system_prompt,
        agent.instructions,
        section("Background", [f"- {item}" for item in agent.background]),
        section("Steps", [f"{number}. {item}" for number, item in enumerate(agent.steps, 1)]),
        section("Output instructions", [f"- {item}" for item in agent.output_instructions]),
    ]
    return "\n\n".join(part.strip() for part in parts if part.strip())


def _model(
    agent: Agent, source: Source, servers: Servers
) -> tuple[str | ModelSpec | None, Mapping[str, str]]:
    if isinstance(agent.model, Mapping):
        entry = read_model(source, agent.model, servers, "model")
        return (entry.spec, entry.extra_headers) if entry else (None, {})
    if not isinstance(agent.model, str | None):
        source.error(("model",), "model: should be a name or a block of keys")
        return None, {}
    name = agent.model or "default"
    if not servers.is_readable or (name in servers.models and servers.models[name] is None):
        source.error(("model",), f'the model "{name}" is unknown until the error in taskhand.toml is fixed')
    elif agent.model and name not in servers.models and (near := did_you_mean(name, servers.models)):
        source.warn(("model",), f'"{name}" is not in taskhand.toml, so it is taken as a model\'s name.{near}')
    return agent.model or None, {}


def _model_entry(model: str | ModelSpec | None, servers: Servers) -> str | None:
    if isinstance(model, ModelSpec):
        model = None if model.base_url else model.model_name
    return model if model in servers.models else None


def _request_parameters(agent: Agent, source: Source) -> dict[str, Any]:
    parameters = dict(agent.model_api_parameters)
    for key in parameters.keys() & {"extra_headers", "headers", "api_key"}:
        message = f"{key} would be stored with the agent; use extra_headers or api_key_env under `model`"
        source.error(("model_api_parameters", key), message)
    return parameters


def _starting_point(agent: Agent, source: Source, schemas: Schemas) -> dict[str, Any]:
    """What a new conversation holds."""
    implied = type(agent.initial_state) if isinstance(agent.initial_state, BaseModel) else None
    values: dict[str, Any] = {"state_schema": schemas.resolve(agent.state_schema or implied, "state_schema")}
    source.lines.setdefault(("initial_state",), line_of(source.lines, ("state_schema",)))
    with source.catching("initial_state"):
        values["initial_state"] = schemas.initial_state(agent.initial_state, values["state_schema"])
    if agent.initial_history:
        with source.catching("initial_history"):
            values["initial_history"] = read_history(as_json(agent.initial_history))
    return values


def _tool_mode(agent: Agent, source: Source) -> str:
    modes = ("no_tools", "prompted_tools")
    if agent.tool_mode in modes:
        return agent.tool_mode
    if near := did_you_mean(agent.tool_mode, modes):
        source.warn(("tool_mode",), f'tool_mode "{agent.tool_mode}" means native tool calls.{near}')
    return "native"


def _log_level(agent: Agent, source: Source) -> str | None:
    for level, spellings in _LOG_LEVELS.items():
        if str(agent.verbosity_level).lower() in spellings:
            return level
    source.error(("verbosity_level",), "verbosity_level: should be 0, 1, 2, error, warning, info or debug")
    return None
