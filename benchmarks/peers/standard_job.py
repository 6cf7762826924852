"""What the peers share: the standard job's prompt and tool, and the loop that takes the driver's orders."""

import json
import os
import sys
from collections.abc import Callable
from typing import Any

DATABASE_URL = os.environ["DATABASE_URL"]
MODEL = "scripted"
INSTRUCTIONS = "You add numbers with the tool, and explain the result."
SLOTS = 20

_NUMBER = {"type": "integer"}
_PARAMETERS = {"type": "object", "properties": {"a": _NUMBER, "b": _NUMBER}, "required": ["a", "b"]}
TOOLS: Any = [
    {
        "type": "function",
        "function": {"name": "add", "description": "Add two numbers.", "parameters": _PARAMETERS},
    }
]


def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


def first_messages(text: str) -> list[Any]:
    return [{"role": "system", "content": INSTRUCTIONS}, {"role": "user", "content": text}]


def obey(**orders: Callable[..., Any]) -> None:
    """Each line of input is `[order, argument]`, and is answered by a line of JSON."""
    print('"ready"', flush=True)
    for line in sys.stdin:
        order, argument = json.loads(line)
        print(json.dumps(orders[order](argument)), flush=True)
