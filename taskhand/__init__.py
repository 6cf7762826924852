"""Distributed workers for LLM agents."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from taskhand._agent import Agent as Agent
    from taskhand._agent import action as action
    from taskhand._context import Context as Context
    from taskhand._context import ContextProvider as ContextProvider
    from taskhand._core.schemas.files import File as File
    from taskhand._core.schemas.jobs import ChatMessage as ChatMessage
    from taskhand._core.schemas.jobs import Event as Event
    from taskhand._core.schemas.jobs import Job as Job
    from taskhand._core.schemas.jobs import Step as Step
    from taskhand._local import run as run
    from taskhand._scorer import scorer as scorer
    from taskhand._tools import tool as tool
    from taskhand._workflow import workflow as workflow
    from taskhand.client import AsyncClient as AsyncClient
    from taskhand.client import Client as Client
    from taskhand.errors import ConflictError as ConflictError
    from taskhand.errors import InvalidInputError as InvalidInputError
    from taskhand.errors import JobFailedError as JobFailedError
    from taskhand.errors import NotFoundError as NotFoundError
    from taskhand.errors import TaskhandError as TaskhandError
    from taskhand.errors import ToolError as ToolError
    from taskhand.errors import UnavailableError as UnavailableError

__version__ = "0.1.0"

# Loaded on first use, so that `taskhand --help` and the client import only what they need.
_HOMES = {
    "Agent": "_agent",
    "AsyncClient": "client",
    "ChatMessage": "_core.schemas.jobs",
    "Client": "client",
    "ConflictError": "errors",
    "Context": "_context",
    "ContextProvider": "_context",
    "Event": "_core.schemas.jobs",
    "File": "_core.schemas.files",
    "InvalidInputError": "errors",
    "Job": "_core.schemas.jobs",
    "JobFailedError": "errors",
    "NotFoundError": "errors",
    "Step": "_core.schemas.jobs",
    "TaskhandError": "errors",
    "ToolError": "errors",
    "UnavailableError": "errors",
    "action": "_agent",
    "run": "_local",
    "scorer": "_scorer",
    "tool": "_tools",
    "workflow": "_workflow",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'taskhand' has no attribute {name!r}")
    return getattr(import_module(f"taskhand.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
