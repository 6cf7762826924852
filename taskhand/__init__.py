"""Distributed workers for LLM agents."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from taskhand.agent import Agent as Agent
    from taskhand.agent import ContextProvider as ContextProvider
    from taskhand.agent import action as action
    from taskhand.client import AsyncClient as AsyncClient
    from taskhand.client import Client as Client
    from taskhand.context import Context as Context
    from taskhand.errors import ConflictError as ConflictError
    from taskhand.errors import InvalidInputError as InvalidInputError
    from taskhand.errors import JobFailedError as JobFailedError
    from taskhand.errors import NotFoundError as NotFoundError
    from taskhand.errors import TaskhandError as TaskhandError
    from taskhand.errors import ToolError as ToolError
    from taskhand.errors import UnavailableError as UnavailableError
    from taskhand.local import run as run
    from taskhand.schemas import ChatMessage as ChatMessage
    from taskhand.schemas import Event as Event
    from taskhand.schemas import Job as Job
    from taskhand.schemas import Step as Step
    from taskhand.tools import tool as tool

__version__ = "0.1.0"

# Loaded on first use, so that `taskhand --help` and the client import only what they need.
_HOMES = {
    "Agent": "agent",
    "AsyncClient": "client",
    "ChatMessage": "schemas",
    "Client": "client",
    "ConflictError": "errors",
    "Context": "context",
    "ContextProvider": "agent",
    "Event": "schemas",
    "InvalidInputError": "errors",
    "Job": "schemas",
    "JobFailedError": "errors",
    "NotFoundError": "errors",
    "Step": "schemas",
    "TaskhandError": "errors",
    "ToolError": "errors",
    "UnavailableError": "errors",
    "action": "agent",
    "run": "local",
    "tool": "tools",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'taskhand' has no attribute {name!r}")
    return getattr(import_module(f"taskhand.{_HOMES[name]}"), name)
