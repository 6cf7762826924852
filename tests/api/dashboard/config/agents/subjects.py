from contextlib import suppress
from typing import Literal

from pydantic import BaseModel, Field

from taskhand import Agent, Context, workflow


class Address(BaseModel):
    city: str


class Booking(BaseModel):
    name: str = Field(max_length=50, description="<img src=x onerror=alert(1)>")
    nights: int = Field(ge=1)
    room: Literal["single", "double"]
    breakfast: bool = True
    wishes: list[str] = []
    prices: dict[str, float] = {}
    address: Address | None = None


clerk = Agent(name="clerk", instructions="Serve.", tools=["echo", "explode", "pay", "agent_call"])
helper = Agent(name="helper", instructions="Help.", tools=["pay", "agent_call"])
booker = Agent(name="booker", instructions="Book.", input_schema=Booking)
coder = Agent(name="coder", instructions="Compute.", strategy="code", tools=["echo"])
planner = Agent(name="planner", instructions="Plan.", strategy="plan")
remote = Agent(name="remote", instructions="Wait.", queue="elsewhere")


class Parcel(BaseModel):
    city: str
    kilos: int


def weigh(kilos: int) -> int:
    return kilos * 300


@workflow
async def shipper(ctx: Context, message: str) -> str:
    with suppress(TimeoutError):
        await ctx.wait_for("early", timeout=0.05)
    await ctx.sleep(0.05)
    parcel = await ctx.ask("Where does it go?", schema=Parcel)
    if not await ctx.ask(f"Pay {await ctx.step(weigh, parcel.kilos)} cents?", schema=bool):
        return "Kept"
    return f"{parcel.city}: {(await ctx.wait_for('courier'))['status']}"
