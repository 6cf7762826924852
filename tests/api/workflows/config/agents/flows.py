import asyncio
from datetime import date

from pydantic import BaseModel

from taskhand import Context, workflow


class Guest(BaseModel):
    name: str
    seats: int


@workflow
async def booking(ctx: Context, guest: Guest) -> str:
    outside = await ctx.ask("Outside?", schema=bool)
    hour = await ctx.ask("At what hour?", schema=int)
    return f"{guest.name} {'out' if outside else 'in'} at {hour}"


@workflow
async def quiz(ctx: Context, rounds: str) -> list[str]:
    return [await ctx.ask(f"Question {number}?") for number in range(int(rounds))]


@workflow
async def front(ctx: Context, rounds: str) -> list[str]:
    return await ctx.call_agent("quiz", rounds)


@workflow
async def calendar(ctx: Context, message: str) -> str:
    day = await ctx.ask("Which day?", schema=date)
    await ctx.wait_for("go")
    return f"{day:%A}"


@workflow
async def listener(ctx: Context, count: str) -> list:
    return [await ctx.wait_for("n") for _ in range(int(count))]


def shout(text: str) -> str:
    return text.upper()


async def fetch(ctx: Context, name: str) -> str:
    return (ctx.safe_dir / name).read_text()


@workflow
async def loud(ctx: Context, text: str) -> str:
    await ctx.emit("heard", {"earlier": len(ctx.history)})
    return await ctx.step(shout, text)


@workflow
async def reader(ctx: Context, name: str) -> list[str]:
    return [str(await ctx.uuid()), await ctx.step(shout, name), await ctx.step(fetch, name)]


@workflow
async def errand(ctx: Context, name: str) -> list:
    found = [await ctx.step(fetch, name)]
    try:
        await ctx.wait_for("never", timeout=0.05)
    except TimeoutError:
        found.append("late")
    await ctx.sleep(0.05)
    nap = asyncio.create_task(ctx.sleep(3600))
    found += [await ctx.ask("Go on?", schema=bool), await ctx.wait_for("go")]
    nap.cancel()
    return [*found, await ctx.call_agent("loud", "hi")]
