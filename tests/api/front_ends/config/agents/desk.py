import asyncio

from pydantic import BaseModel

from taskhand import Agent, Context, tool, workflow


class Cart(BaseModel):
    items: list[str] = []
    language: str = "English"


@tool
async def add_item(ctx: Context, item: str) -> str:
    """Put an item in the cart."""
    await ctx.update_state(items=[*ctx.state.items, item])
    await ctx.emit("cart.grew", {"item": item})
    return f"Added {item}."


@tool(approval=True)
async def refund(cents: int) -> str:
    """Send money back."""
    return f"Refunded {cents}."


@tool
async def write_note(ctx: Context, text: str) -> str:
    """Write a note."""
    await ctx.save_file("note.txt", text)
    return "Written."


assistant = Agent(name="assistant", tools=[add_item, refund, write_note, "ask_user"], state_schema=Cart)


async def look_up_margin(guest: str) -> str:
    return "a margin of 40%"


@workflow
async def booking(ctx: Context, guest: str) -> dict:
    await ctx.step(look_up_margin, guest)
    await ctx.emit("looked", {})
    nights, breakfast = await asyncio.gather(ctx.ask("Nights?", int), ctx.ask("Breakfast?", bool))
    return {"guest": guest, "nights": nights, "breakfast": breakfast, "page": ctx.client_metadata}


@workflow
async def switch(ctx: Context) -> None:
    await ctx.update_state(on=[False])


@workflow
async def manager(ctx: Context) -> str:
    return await ctx.call_agent("assistant", "Refund.")
