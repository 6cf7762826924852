"""The tools that write and search an agent's memory."""

from typing import Annotated, cast

from pydantic import Field

from taskhand._context import Context
from taskhand._core.jsonio import JsonObject
from taskhand._store.records.memory.entries import Content, Tags
from taskhand._tools import tool
from taskhand_workers.steps import memory
from taskhand_workers.steps.context import ToolContext

MAX_RECALLED = 20


@tool(idempotent=True)
async def remember(ctx: Context, content: Content, tags: Tags | None = None) -> str:
    """Store a fact for later tasks.

    Args:
        content: The fact, in words that make sense by themselves.
        tags: Short labels to find it by.
    """
    own = cast(ToolContext, ctx)
    await memory.remember(own.run, own.next_key("remember"), content, tags or ())
    return "Remembered."


@tool(idempotent=True)
async def recall(
    ctx: Context,
    query: str = "",
    tags: Tags | None = None,
    limit: Annotated[int, Field(ge=1, le=MAX_RECALLED)] = 5,
) -> list[JsonObject]:
    """Search the facts that you stored and the tasks that you did. The best match comes first.

    Args:
        query: Words to look for. Leave it empty for the newest entries.
        tags: Give only entries that have all of these.
        limit: The most entries to give.
    """
    return await memory.recall(cast(ToolContext, ctx).run, query, tags or (), limit)
