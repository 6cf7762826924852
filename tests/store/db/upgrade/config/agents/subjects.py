"""The agents whose jobs the dumps hold. Add to them, but change none."""

import asyncio
import os

from taskhand import Agent, Context, tool


def note(entry):
    with open(os.environ["LEDGER"], "a") as ledger:
        ledger.write(f"{entry}\n")


async def hang_before_the_upgrade():
    if os.environ.get("BEFORE_THE_UPGRADE"):
        await asyncio.Event().wait()


@tool
def charge(order: str) -> str:
    """Take money."""
    note(f"charge {order}")
    return "charged"


@tool(approval=True)
def refund(order: str) -> str:
    """Send money back."""
    note(f"refund {order}")
    return "refunded"


@tool
async def ship(order: str) -> str:
    """Send the goods."""
    note(f"ship {order}")
    await hang_before_the_upgrade()
    return "shipped"


@tool(idempotent=True)
async def reserve(ctx: Context, order: str) -> str:
    """Set the goods aside."""
    await ctx.emit("reserving", {"key": ctx.idempotency_key})
    note(f"reserve {order}")
    await hang_before_the_upgrade()
    return ctx.idempotency_key


@tool(idempotent=True)
async def ask_in_turn(ctx: Context, order: str) -> list[str]:
    """Ask two colleagues, one after the other."""
    return [await ctx.call_agent("clerk", f"{order}, {pace}") for pace in ("quick", "slow")]


@tool(idempotent=True)
async def ask_at_once(ctx: Context, order: str) -> list[str]:
    """Ask two colleagues side by side."""
    return await asyncio.gather(*(ctx.call_agent("clerk", f"{order}, {pace}") for pace in ("slow", "quick")))


agents = [
    Agent(
        name="clerk", instructions="Serve.", tools=[charge, refund, ship, reserve, ask_in_turn, ask_at_once]
    ),
    Agent(
        name="reader",
        instructions="Read.",
        content_processing={"chunk_processing": {"mode": "map_paragraphs", "max_chunk_tokens": 50}},
    ),
    Agent(
        name="chained",
        instructions="Work.",
        chain=[{"id": "draft", "prompt": "Draft it."}, {"id": "polish", "prompt": "Polish it."}],
    ),
]
