import asyncio
import time

from pydantic import BaseModel, Field, field_validator

from taskhand import Agent, Context, ToolError, tool


class Till(BaseModel):
    count: int = Field(0, ge=0)
    customer: str = "nobody"

    @field_validator("customer")
    @classmethod
    def _not_blank(cls, value):
        if not value.strip():
            raise ValueError("it is blank")
        return value


def _one_more(till):
    till.count += 1


@tool
async def count(ctx: Context) -> int:
    """Count one more."""
    return (await ctx.update_state(_one_more)).count


@tool
def count_in_thread(ctx: Context) -> int:
    """Count one more."""
    ctx.emit("counting")
    return ctx.update_state(_one_more).count


@tool
async def change(ctx: Context, fields: dict) -> str:
    """Set fields of the state."""
    return (await ctx.update_state(**fields)).customer


@tool
async def linger(ctx: Context) -> str:
    """Say so, and wait for a file named after the job."""
    await ctx.update_state(customer="lingering")
    await ctx.emit("status", {"text": "Waiting"})
    while not (ctx.safe_dir / ctx.job_id).exists():
        await asyncio.sleep(0.02)
    return "done"


@tool
async def announce(ctx: Context, type: str, size: int = 0, times: int = 1) -> None:
    """Emit events."""
    for _ in range(times):
        await ctx.emit(type, {"text": "x" * size})


@tool(approval=lambda cents: cents > 100)
async def refund(ctx: Context, cents: int) -> str:
    """Send money back."""
    await ctx.emit("refunded", {"cents": cents})
    return f"refunded {cents}"


@tool(approval=True, approval_timeout_seconds=0.2)
def hurry() -> str:
    """Needs a quick decision."""
    return "hurried"


@tool(timeout_seconds=0.1)
def wire(account: str) -> str:
    """Outlast its limit, in a thread."""
    time.sleep(1)
    return "wired"


@tool(idempotent=True)
async def delegate(ctx: Context, task: str) -> str:
    """Have a child do it."""
    return await ctx.call_agent("clerk", task)


@tool
def whose(ctx: Context) -> list:
    """Say whom the job is for."""
    return [ctx.metadata, ctx.user, ctx.client_metadata]


clerk = Agent(
    name="clerk",
    instructions="Serve.",
    tools=[count, count_in_thread, change, linger, announce, refund, hurry, wire, delegate, whose],
    state_schema=Till,
)


@clerk.action
async def add(ctx: Context, amount: int) -> int:
    till = await ctx.update_state(lambda till: till.model_copy(update={"count": till.count + amount}))
    return till.count


@clerk.action
def whose_till(ctx: Context) -> list:
    return whose(ctx)


@clerk.action
def close_till() -> None:
    raise ToolError("The till is stuck.")


@clerk.action
async def wait(ctx: Context) -> str:
    return await linger(ctx)
