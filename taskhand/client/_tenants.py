"""`client.tenants`."""

from collections.abc import AsyncGenerator
from typing import TypedDict, Unpack

from taskhand._core.schemas.tenants import Tenant
from taskhand.client._session import Resource, route


class TenantTerms(TypedDict, total=False):
    """What a tenant may use. `None` lifts a limit."""

    weight: float
    max_running: int | None
    monthly_budget_usd: float | None
    webhook_url: str | None


class AsyncTenants(Resource):
    """Your customers. Every method needs the scope `admin`, and a client with no `tenant`."""

    async def put(self, name: str, **terms: Unpack[TenantTerms]) -> Tenant:
        """Make a tenant, or change the terms that are given."""
        return await self._session.fetch(Tenant, "PUT", route("tenants", name), json=terms)

    async def get(self, name: str) -> Tenant:
        """Its terms, and what it has spent this month."""
        return await self._session.fetch(Tenant, "GET", route("tenants", name))

    def list(self, *, limit: int | None = None) -> AsyncGenerator[Tenant]:
        """By name, `default` too."""
        return self._session.items(Tenant, route("tenants"), limit)

    async def erase(self, name: str) -> bool:
        """Erase all that is the tenant's but its usage. False if it is large, and the workers go on."""
        return await self._session.call("DELETE", route("tenants", name)) is None

    async def put_secret(self, tenant: str, name: str, value: str) -> None:
        """Store a secret for the tenant's jobs. Nothing gives it back."""
        await self._session.call("PUT", route("tenants", tenant, "secrets", name), json={"value": value})

    async def delete_secret(self, tenant: str, name: str) -> None:
        """Jobs lose it at their next step."""
        await self._session.call("DELETE", route("tenants", tenant, "secrets", name))
