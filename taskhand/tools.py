"""Tools: functions that a model may call."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from taskhand.jsonio import JsonObject
from taskhand.spec import ToolSpec


@dataclass(frozen=True)
class Tool:
    spec: ToolSpec
    function: Callable[..., Any]
    is_async: bool
    context_parameter: str | None
    """The parameter that takes the `Context`, if any."""
    bind: Callable[[JsonObject], dict[str, Any]]
    """Validates a model's arguments into keyword arguments; raises `InvalidInputError` naming the field."""
    needs_approval: Callable[[dict[str, Any]], bool]
    """Of the bound arguments."""
