"""Marking each spec with the folder's code and model for it, so that its version follows them."""

from dataclasses import replace
from typing import Any, get_args

from taskhand._core.jsonio import fingerprint
from taskhand._core.spec import DEFAULT_MODEL
from taskhand._loading.code.reach import Reach
from taskhand._loading.project import LoadedAgent, Project

_SHAPE_AN_ANSWER = {"temperature", "max_tokens", "max_completion_tokens", "num_ctx", "extra_body"}


def with_code(project: Project, default_model: str | None) -> Project:
    reach = Reach()
    models = {}
    for name, entry in project.models.items():
        model = entry.spec.model_name or (default_model if name == "default" else name)
        settings = entry.spec.model_dump(mode="json", include=_SHAPE_AN_ANSWER, exclude_defaults=True)
        if model:
            models[f"model {name}"] = f"{model} {fingerprint(settings)[:6]}" if settings else model
    if default := models.get(f"model {default_model or 'default'}", default_model):
        models[DEFAULT_MODEL] = default
    shared = models | {f"tool {name}": reach.of(tool.function) for name, tool in project.tools.items()}
    agents = {name: _marked(agent, shared, reach) for name, agent in project.agents.items()}
    return replace(project, agents=agents, code=shared)


def _marked(agent: LoadedAgent, shared: dict[str, str], reach: Reach) -> LoadedAgent:
    own = {f"tool {name}": reach.of(tool.function) for name, tool in agent.tools.items()}
    for name, provider in agent.context_providers.items():
        own[f"context provider {name}"] = reach.of(provider.get_info)
    if agent.workflow is not None:
        own["workflow"] = reach.of(agent.workflow.function)
    if methods := reach.of_methods([each for _, kind in agent.classes for each in _classes_in(kind)]):
        own["validators"] = methods
    return replace(agent, spec=agent.spec.with_code(shared | own))


def _classes_in(kind: Any) -> list[type]:
    """Of a class, or a type such as `list[Item]`."""
    inner = [each for argument in get_args(kind) for each in _classes_in(argument)]
    return inner or ([kind] if isinstance(kind, type) else [])
