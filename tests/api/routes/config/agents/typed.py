from typing import Literal

from pydantic import BaseModel, Field, field_validator

from taskhand import Agent


class Ticket(BaseModel):
    text: str = Field(description="What the customer wrote.")
    urgency: int = 1

    @field_validator("urgency")
    @classmethod
    def _not_unlucky(cls, value):
        if value == 13:
            raise ValueError("13 is unlucky")
        return value


class Verdict(BaseModel):
    category: Literal["billing", "other"]
    total: int = Field(description="In cents.")


typed = Agent(name="typed", instructions="Sort.", tools=["add"], input_schema=Ticket, output_schema=Verdict)
