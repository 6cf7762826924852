import asyncio
import time
from pathlib import Path

from taskhand import Agent, Context, File, tool, workflow

PNG = b"\x89PNG\r\n\x1a\n"


@tool(idempotent=True)
async def shout(ctx: Context) -> File:
    """Make capitals of the job's file."""
    return await ctx.save_file("loud.txt", (await ctx.read_file(ctx.files[0].id)).upper())


@tool(process=True)
def shout_apart(ctx: Context) -> File:
    """The same, in a process."""
    Path("apart.txt").write_bytes(ctx.read_file(ctx.files[0]).upper())
    return ctx.save_file("loud.txt", Path("apart.txt"))


@tool
async def peek(ctx: Context, id: str) -> str:
    """Read a file."""
    return (await ctx.read_file(id)).decode()


@tool
async def chart(ctx: Context) -> dict:
    """Draw."""
    return {"rows": 3, "chart": await ctx.save_file('a "chart".png', PNG + b"chart")}


@tool
def screenshot() -> bytes:
    """Look."""
    return PNG + b"screen"


@tool(idempotent=True)
async def draft(ctx: Context) -> str:
    """Save what differs on every run, and have it read."""
    file = await ctx.save_file("draft.txt", f"Written at {time.time_ns()}")
    return await ctx.call_agent("local", "Review.", files=[file])


tools = [shout, shout_apart, peek, chart, screenshot, draft, "python_interpreter", "shell_run", "agent_call"]
sighted = Agent(name="sighted", model="sighted")
responses = Agent(name="responses", model="responses", tools=[screenshot])
claude = Agent(name="claude", model="claude", tools=[screenshot])
vision = Agent(name="vision", model="vision", tools=[screenshot])
local = Agent(name="local", model="local")
handy = Agent(name="handy", model="local", tools=tools)
coder = Agent(name="coder", model="local", strategy="code", tools=[shout])


@workflow
async def merge(ctx: Context) -> File:
    parts = await asyncio.gather(*(ctx.read_file(file) for file in ctx.files))
    merged = await ctx.save_file("merged.txt", b"+".join(parts))
    await ctx.step(shout)
    await ctx.wait_for("go")
    return await ctx.save_file("answer.txt", await ctx.call_agent("local", "Read.", files=[merged]))
