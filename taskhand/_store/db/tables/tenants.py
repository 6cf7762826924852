"""Tenants."""

from dataclasses import dataclass

from taskhand._store.db.tables.columns import Id, table


@dataclass(kw_only=True)
class TenantRow:
    """The migration makes the default tenant's."""

    name: Id
    weight: float = 1.0
    max_running: int | None = None
    monthly_budget_usd: float | None = None
    created_at: float
    erasing_at: float | None = None
    """From then on nobody can act as it. The row goes last, so any process can finish the erasure."""


TENANT = table("tenant", TenantRow, "name")
