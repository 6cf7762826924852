"""Probes for a supervisor or a load balancer. They need no key."""

from taskhand.errors import UnavailableError
from taskhand_api.access import routing
from taskhand_api.services import Api

router = routing.router("", "health")


@router.get("/healthz")
async def get_health() -> dict[str, str]:
    """The process is alive. It asks neither the database nor Redis."""
    return {"status": "ok"}


@router.get("/readyz")
async def get_readiness(api: Api) -> dict[str, str]:
    """The database answers, and agents are known. Jobs are accepted without Redis, so it is only reported."""
    api.catalog.invalidate()
    if not await api.catalog.listing():
        raise UnavailableError("No worker has published an agent yet.", code="no_agents")
    return {"status": "ok", "redis": api.broker.health}
