"""What other frameworks pass to a tool besides the model's arguments. It belongs to one run alone."""

from collections.abc import Iterator
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin

_CONTEXTS = {
    "pydantic_ai": {"RunContext"},
    "agents": {"RunContextWrapper"},
    "langgraph": {"Runtime", "ToolRuntime", "BaseStore", "InjectedState", "InjectedStore"},
    "langchain_core": {"RunnableConfig", "BaseCallbackManager", "BaseRunManager"},
}
"""Classes by their package, so that none need be imported."""


def is_context(hint: Any, value: Any) -> bool:
    return any(
        base.__name__ in _CONTEXTS.get(base.__module__.partition(".")[0], ())
        for kind in (*_classes(hint), type(value))
        for base in kind.__mro__
    )


def _classes(hint: Any) -> Iterator[type]:
    origin = get_origin(hint) or hint
    if origin is Annotated or origin is Union or origin is UnionType:
        for part in get_args(hint):
            yield from _classes(part)
    else:
        yield origin if isinstance(origin, type) else type(origin)


def call_id(context: Any) -> str | None:
    """Of the model's tool call. It tells apart equal calls of two agents, whose contexts may differ."""
    found = getattr(context, "tool_call_id", None)
    return found if isinstance(found, str) else None
