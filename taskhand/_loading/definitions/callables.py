"""The code that an agent's keys name: its tools, actions, context providers and hooks."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

from taskhand._agent import Agent
from taskhand._context import ContextProvider
from taskhand._core.spelling import did_you_mean
from taskhand._loading.modules import import_object
from taskhand._loading.registry import Registry
from taskhand._loading.servers import Servers
from taskhand._loading.source import Source
from taskhand._tools import Tool, as_tool
from taskhand.errors import ConfigError

_BASE_TOOLS = ("python_interpreter", "visit_webpage", "web_search")


def find_tools(
    agent: Agent, source: Source, registry: Registry, servers: Servers, memory_enabled: bool
) -> tuple[dict[str, Tool], list[str]]:
    """Its tools, with those that other keys imply, and the names of its MCP servers."""
    functions, mcp_servers = {}, []
    for index, given in enumerate(agent.tools):
        if not (isinstance(given, str) and given.startswith("mcp:")):
            functions[index] = given
            continue
        name = given.removeprefix("mcp:").strip()
        if servers.mcp.get(name) is None:
            reason = (
                "has an error" if name in servers.mcp else f"is missing.{did_you_mean(name, servers.mcp)}"
            )
            source.error(("tools", index), f"[mcp.{name}] in taskhand.toml {reason}")
        elif name not in mcp_servers:
            mcp_servers.append(name)
    tools = find_listed(functions, source, registry)
    implied = {
        "add_base_tools": _BASE_TOOLS if agent.add_base_tools else (),
        "role_type": ("agent_call",) if agent.role_type != "worker" else (),
        "memory_enabled": ("remember", "recall") if memory_enabled else (),
    }
    for key, names in implied.items():
        with source.catching(key):
            tools |= {name: registry.find(name) for name in names if name not in tools}
    return tools, mcp_servers


def find_listed(listed: dict[int, Any], source: Source, registry: Registry) -> dict[str, Tool]:
    """The tools or the actions, each given by its place in the agent's list."""
    found: dict[str, Tool] = {}
    for index, given in listed.items():
        try:
            tool = _function(given, registry)
            if found.setdefault(tool.spec.name, tool).function is not tool.function:
                raise ConfigError(f'two {registry.kind}s are named "{tool.spec.name}"')
        except ConfigError as error:
            source.error((f"{registry.kind}s", index), error.message)
    return found


def _function(given: Any, registry: Registry) -> Tool:
    if isinstance(given, str) and ":" not in given:
        return registry.find(given)
    function = import_object(given)
    if not callable(function) and not isinstance(function, Tool):
        raise ConfigError(f"each of the {registry.kind}s should be a name, module:function or a function")
    return as_tool(function)


def find_providers(agent: Agent, source: Source) -> dict[str, ContextProvider]:
    providers = {}
    with source.catching("context_providers"):
        for index, (name, given) in enumerate(agent._providers().items()):
            with source.catching(
                "context_providers", name if isinstance(agent.context_providers, Mapping) else index
            ):
                provider = import_object(given)
                provider = provider() if isinstance(provider, type) else provider
                has_title = isinstance(getattr(provider, "title", None), str)
                if not has_title or not callable(getattr(provider, "get_info", None)):
                    raise ConfigError("a provider needs a `title` and a `get_info` method")
                providers[name] = provider
    return providers


def find_hook(agent: Agent, source: Source, key: str) -> Callable[..., Any] | None:
    arguments = ("job", "score") if key == "suitability" else ()
    with source.catching(key):
        function: Callable[..., Any] | None = import_object(getattr(agent, key))
        try:
            if function is not None:
                inspect.signature(function).bind(*arguments)
        except TypeError:
            raise ConfigError(f"should be a function that takes ({', '.join(arguments)})") from None
        return function
    return None
