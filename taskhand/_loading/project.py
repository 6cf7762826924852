"""A config folder, loaded: each agent's spec together with the code that a spec cannot hold."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from taskhand._context import ContextProvider
from taskhand._core.spec import AgentSpec
from taskhand._loading.servers import McpServer, ModelEntry
from taskhand._loading.source import Problem
from taskhand._tools import Tool
from taskhand._workflow import Workflow


@dataclass(frozen=True)
class LoadedAgent:
    spec: AgentSpec
    tools: Mapping[str, Tool] = field(default_factory=dict)
    actions: Mapping[str, Tool] = field(default_factory=dict)
    context_providers: Mapping[str, ContextProvider] = field(default_factory=dict)
    classes: tuple[tuple[dict[str, Any], Any], ...] = ()
    """The class, or type such as `list[Item]`, behind each of the spec's JSON Schemas that has one."""
    extra_headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    """Of the agent's own `model` block."""
    suitability: Callable[..., Any] | None = None
    """Sync or async `(job: dict, score: float) -> float`."""
    on_start: Callable[[], Any] | None = None
    on_stop: Callable[[], Any] | None = None
    workflow: Workflow | None = None

    def class_of(self, schema: dict[str, Any] | None) -> Any:
        """None for an inline schema, and for one pinned before its class was edited."""
        return next((model for known, model in self.classes if known == schema), None)


@dataclass(frozen=True)
class Scorer:
    function: Callable[..., Any]
    fingerprint: str
    """Of its file, so that no eval attaches to the scores that an earlier edit gave."""


@dataclass(frozen=True)
class Project:
    agents: Mapping[str, LoadedAgent]
    tools: Mapping[str, Tool]
    """The registry: built-in tools, overridden by the folder's own."""
    models: Mapping[str, ModelEntry]
    mcp_servers: Mapping[str, McpServer]
    problems: tuple[Problem, ...]
    code: Mapping[str, str] = field(default_factory=dict)
    """As a spec's, for the tools and models that any agent may use."""
    scorers: Mapping[str, Scorer] = field(default_factory=dict)
