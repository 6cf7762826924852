"""What the API's routes for tenants take and give, shared with the client."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import BaseModel, Field, StringConstraints, field_validator

from taskhand._core.schemas.jobs import Request, WebhookUrl

TenantName = Annotated[str, StringConstraints(max_length=100, pattern=r"^[A-Za-z0-9][A-Za-z0-9_.@-]*$")]
SecretName = Annotated[str, StringConstraints(max_length=100, pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]

SHORTEST_SECRET = 4


class SecretRequest(Request):
    """No route gives it back."""

    value: str = Field(min_length=SHORTEST_SECRET, max_length=32_768, repr=False)

    @field_validator("value")
    @classmethod
    def _can_be_blanked(cls, value: str) -> str:
        if len(value.strip()) < SHORTEST_SECRET:
            raise ValueError(f"needs {SHORTEST_SECRET} characters besides spaces")
        return value


class TenantRequest(Request):
    """A field that is left out stays as it is, and null lifts a limit."""

    weight: float = Field(1, ge=0.001, le=1000, description="Its share, while others have work too.")
    max_running: int | None = Field(None, ge=1, le=10**6, description="Of its jobs, across the fleet.")
    monthly_budget_usd: float | None = Field(None, ge=0, le=1e9, description="For each month, in UTC.")
    webhook_url: WebhookUrl | None = Field(None, description="Is called at 80% of the monthly budget.")


class Tenant(BaseModel):
    """One customer, whose jobs and data no other sees."""

    name: str
    status: Literal["active", "erasing"]
    weight: float
    max_running: int | None
    monthly_budget_usd: float | None
    spent_usd: float = Field(description="In this month, in UTC.")
    webhook_url: str | None = Field(description="Only its scheme and host.")
    secrets: list[str] = Field(description="Their names.")
    created_at: datetime
