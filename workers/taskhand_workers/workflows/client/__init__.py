"""`ctx.openai()`: a stock OpenAI client, each of whose calls is a model step."""

import asyncio
import sys
from collections.abc import Callable
from importlib import import_module
from inspect import unwrap
from typing import Any

_is_loaded = False


async def load_for(workflow: Callable[..., Any]) -> None:
    """Import the SDK in a thread, if the workflow is likely to use it. Others never pay for it."""
    global _is_loaded
    if not _is_loaded and ("openai" in sys.modules or "openai" in unwrap(workflow).__code__.co_names):
        await asyncio.to_thread(import_module, f"{__name__}.sdk")
        _is_loaded = True
