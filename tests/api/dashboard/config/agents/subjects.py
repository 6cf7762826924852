from typing import Literal

from pydantic import BaseModel, Field

from taskhand import Agent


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
