"""The example agents' input, output and state. An agent names a class as `schemas:Ticket`."""

from typing import Literal

from pydantic import BaseModel, Field


class Ticket(BaseModel):
    text: str = Field(min_length=1, max_length=10_000, description="What the customer wrote.")


class Triage(BaseModel):
    category: Literal["billing", "account", "delivery", "technical", "other"]
    urgency: Literal["low", "normal", "high"]
    summary: str = Field(max_length=120, description="The request in a few words.")


class Changes(BaseModel):
    added: list[str]
    fixed: list[str]
    breaking: list[str] = Field(description="Each with what users must do about it.")


class Refund(BaseModel):
    order_id: str
    cents: int


class SupportState(BaseModel):
    customer: str | None = None
    refunds: dict[str, Refund] = Field(default={}, description="By idempotency key.")

    def refunded_cents(self, order_id: str) -> int:
        return sum(refund.cents for refund in self.refunds.values() if refund.order_id == order_id)
