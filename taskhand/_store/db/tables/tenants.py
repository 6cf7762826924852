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
    budget_set_at: float | None = None
    secrets_set_at: float | None = None
    """When one last changed. Every commit of a run tells it this."""
    webhook_url: str | None = None
    created_at: float
    erasing_at: float | None = None
    """From then on nobody can act as it. The row goes last, so any process can finish the erasure."""


TENANT = table("tenant", TenantRow, "name")


@dataclass(kw_only=True)
class SecretRow:
    tenant: Id
    name: Id
    sealed: str
    """A Fernet token of the tenant, the name and the value."""


SECRET = table("secret", SecretRow, "tenant name")
