"""Agents as users define them in Python."""

from collections.abc import Awaitable
from typing import Protocol


class ContextProvider(Protocol):
    """Adds a titled section to the system prompt, read afresh for every model call.

    `get_info` may be sync or async, and may take a `Context`.
    """

    title: str

    def get_info(self) -> str | Awaitable[str]: ...
