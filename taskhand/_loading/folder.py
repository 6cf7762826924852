"""Loading a whole config folder. A fault in one file never stops the others."""

import ast
import threading
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import fields
from inspect import cleandoc
from pathlib import Path
from typing import Any

from taskhand._agent import Agent
from taskhand._core.files.textfile import KeyPath, shown
from taskhand._core.settings import Settings
from taskhand._core.spec import name_in
from taskhand._core.spelling import did_you_mean
from taskhand._loading import modules
from taskhand._loading.code.marks import with_code
from taskhand._loading.code.unsteady import warn_of_unsteady_calls
from taskhand._loading.definitions.compiler import compile_agent
from taskhand._loading.definitions.markdown import read_markdown
from taskhand._loading.project import LoadedAgent, Project, Scorer
from taskhand._loading.registry import load_tools
from taskhand._loading.servers import read_servers
from taskhand._loading.source import Problem, Source
from taskhand._tools import Tool
from taskhand._workflow import Workflow, agent_of

_Definition = tuple[Source, dict[str, Any], Workflow | None]

_import_path_lock = threading.RLock()


def load_project(settings: Settings, builtins: Mapping[str, Tool], more: Sequence[Agent] = ()) -> Project:
    """Load what can be loaded; every fault is in the project's `problems`.

    `more` are agents from elsewhere, which take the place of the folder's of their names.
    This runs the folder's Python files, and leaves the folder on the import path until the next call.
    """
    config = settings.config.resolve()
    agents_dir = (settings.agents_dir or config / "agents").resolve()
    tools_dir = (settings.tools_dir or config / "tools").resolve()
    problems: list[Problem] = []
    if not (agents_dir.is_dir() or more):
        Source(agents_dir, problems).error(
            1, "there is no such folder; run `taskhand init` or set TASKHAND_CONFIG"
        )
    if settings.tools_dir and not tools_dir.is_dir():
        Source(tools_dir, problems).error(1, "there is no such folder")

    agents: dict[str, LoadedAgent] = {}
    sources: dict[str, Source] = {}
    with _import_path_lock:
        modules.enter(config, sorted({agents_dir.parent, tools_dir.parent} - {config}))
        servers = read_servers(Source(config / "taskhand.toml", problems))
        scorers: dict[str, Scorer] = {}
        registries = load_tools(tools_dir, builtins, problems, scorers)
        for source, keys, workflow in _definitions(agents_dir, [config, agents_dir.parent], problems, more):
            name = str(keys["name"])
            if sources.setdefault(name, source) is not source:
                source.error(("name",), f'agent "{name}" is already defined in {shown(sources[name].path)}')
            with source.catching():
                if agent := compile_agent(keys, source, registries, servers, workflow):
                    agents[name] = agent
    for name, agent in agents.items():
        _warn_of_unknown_agents(agent, sources[name], list(sources))
        if agent.workflow is not None:
            warn_of_unsteady_calls(agent.workflow.function, agents_dir.parent, problems)
    project = Project(
        agents=agents,
        tools=registries["tool"].entries,
        models={name: entry for name, entry in servers.models.items() if entry},
        mcp_servers={name: server for name, server in servers.mcp.items() if server},
        problems=tuple(sorted(dict.fromkeys(problems), key=lambda problem: (problem.file, problem.line))),
        scorers=scorers,
    )
    return with_code(project, settings.model)


def _definitions(
    folder: Path, roots: list[Path], problems: list[Problem], more: Sequence[Agent]
) -> list[_Definition]:
    definitions: list[_Definition] = []
    defined: dict[Agent, Path] = {}
    for path in modules.files_in(folder, "**/*"):
        source = Source(path, problems)
        with source.catching():
            if path.suffix == ".py":
                defined |= {agent: path for agent in _agents_in(path) if agent not in defined}
            elif path.suffix.lower() == ".md" and path.name.lower().partition(".")[0] != "readme":
                definitions.append((source, read_markdown(source, roots), None))
    replaced = {agent.name for agent in more}
    definitions = [each for each in definitions if each[1]["name"] not in replaced]
    defined = {agent: path for agent, path in defined.items() if agent.name not in replaced}
    for agent, path in (defined | dict.fromkeys(more, folder)).items():
        with Source(path, problems).catching():
            source = _python_source(agent, path, problems)
            with source.catching():
                workflow = Workflow.of(vars(agent)["_function"]) if "_function" in vars(agent) else None
                definitions.append(
                    (source, _python_keys(agent) | (workflow.schemas() if workflow else {}), workflow)
                )
    return definitions


def _agents_in(path: Path) -> Iterator[Agent]:
    for value in list(vars(modules.import_file(path)).values()):
        items = value if type(value) in (list, tuple) else [value]
        found = (agent_of(item) or item for item in items)
        yield from (item for item in found if issubclass(type(item), Agent))


def _python_keys(agent: Agent) -> dict[str, Any]:
    keys = {key.name: getattr(agent, key.name) for key in fields(Agent)}
    # A triple-quoted prompt is indented to suit the code around it.
    prompts = [key for key in ("instructions", "system_prompt") if isinstance(keys[key], str)]
    return keys | {key: cleandoc(keys[key]) for key in prompts}


def _python_source(agent: Agent, found_in: Path, problems: list[Problem]) -> Source:
    """Finds the `Agent(...)` call, for the line of each of its keys."""
    file, line = vars(agent)["_defined_at"]
    if not Path(file).is_file():
        return Source(found_in, problems)
    lines: dict[KeyPath, int] = {(): line}
    for call in ast.walk(ast.parse(Path(file).read_bytes())):
        for keyword in call.keywords if isinstance(call, ast.Call) and call.lineno == line else ():
            lines[str(keyword.arg),] = keyword.lineno
            for index, item in enumerate(getattr(keyword.value, "elts", ())):
                lines[str(keyword.arg), index] = item.lineno
    return Source(Path(file), problems, lines)


def _warn_of_unknown_agents(agent: LoadedAgent, source: Source, known: list[str]) -> None:
    """Only a warning, since a worker with another folder may carry them."""
    named: dict[KeyPath, str | None] = {("handoff", "agent_id"): agent.spec.handoff}
    named |= {("allowed_agents", index): name for index, name in enumerate(agent.spec.allowed_agents or ())}
    for at, name in named.items():
        if name is not None and name_in(name) not in known:
            source.warn(at, f'this folder has no agent "{name}".{did_you_mean(name, known)}')
