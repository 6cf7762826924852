"""/v1/agents/{name}/versions and /v1/agents/{name}/traffic"""

import math
from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import Annotated

from fastapi import Body, Response

from taskhand._core.jsonio import JsonObject, timestamp
from taskhand._core.schemas.jobs import Name, Page
from taskhand._core.schemas.versions import AgentTraffic, AgentVersion, Traffic
from taskhand._core.spec import AgentSpec, version_of
from taskhand._store.records.agents import versions
from taskhand._store.records.agents.catalog import UnreadableSpecError, unavailable
from taskhand.errors import InvalidInputError
from taskhand_api.access import routing
from taskhand_api.access.auth import Admin, Caller, Reader
from taskhand_api.http.parameters import DEFAULT_LIMIT, Cursor, Limit
from taskhand_api.http.responses import Json, following, page
from taskhand_api.services import Api, Services

router = routing.router("/v1/agents/{name}", "versions")


@router.get("/versions", response_model=Page[AgentVersion])
async def list_versions(
    api: Api, caller: Reader, name: Name, limit: Limit = DEFAULT_LIMIT, cursor: Cursor = None
) -> Response:
    """Newest first, each with its share of new jobs, and the failures, cost and time of its jobs."""
    await _require_agent(api, caller, name)
    seen = await api.store.read(versions.stored, api.store.dialect, name)
    rest = following({version: (version, at) for version, at in seen.items()}, cursor)
    return page(await _documents(api, caller, name, rest[:limit]), limit, "version", more=len(rest) > limit)


@router.get("/versions/{version}", response_model=AgentVersion)
async def get_version(api: Api, caller: Reader, name: Name, version: Name) -> Response:
    """With its definition."""
    await _require_agent(api, caller, name)
    spec = await api.catalog.stored(f"{name}@{version}")
    seen = await api.store.read(versions.stored, api.store.dialect, name)
    [shown] = await _documents(api, caller, name, [(version, seen[version])])
    return Json(shown | {"definition": _shown(spec, caller)})


@router.get("/traffic", response_model=AgentTraffic)
async def get_traffic(api: Api, caller: Reader, name: Name) -> Response:
    """The split that is set, if any."""
    await _require_agent(api, caller, name)
    return Json({"traffic": api.catalog.traffic(name)})


@router.put("/traffic", response_model=AgentTraffic)
async def set_traffic(api: Api, caller: Admin, name: Name, shares: Annotated[Traffic, Body()]) -> Response:
    """Split new jobs among versions, by percentages that add up to 100. A new worker then changes nothing."""
    await _require_agent(api, caller, name)
    if not math.isclose(total := sum(shares.values()), 100):
        raise InvalidInputError(f"The shares add up to {total:g}. Make that 100.", code="invalid_traffic")
    offers = await api.catalog.offers()
    for version, share in shares.items():
        spec = await api.catalog.stored(f"{name}@{version}")
        if share and not any(offer.can_run(spec) for offer in offers):
            raise unavailable(spec)
    traffic = {version: share for version, share in shares.items() if share}
    await _store(api, name, traffic)
    return Json({"traffic": traffic})


@router.delete("/traffic", status_code=204)
async def clear_traffic(api: Api, caller: Admin, name: Name) -> None:
    """The newest version that live workers carry takes all again."""
    await _require_agent(api, caller, name)
    await _store(api, name, None)


async def _store(api: Services, name: str, traffic: dict[str, float] | None) -> None:
    await api.store.write(partial(versions.set_traffic, agent=name, traffic=traffic))
    api.catalog.invalidate()


async def _require_agent(api: Services, caller: Caller, name: str) -> None:
    caller.require_agent(name)
    api.catalog.invalidate()
    await api.catalog.find(name)


async def _documents(
    api: Services, caller: Caller, name: str, seen: Sequence[tuple[str, float]]
) -> list[JsonObject]:
    totals = await api.store.read(versions.totals, name, None if caller.is_operator else caller.tenant)
    shares = api.catalog.traffic(name) or {version_of((await api.catalog.find(name)).hash): 100}
    offers, documents = await api.catalog.offers(), []
    for version, first_seen_at in seen:
        try:
            spec = await api.catalog.stored(f"{name}@{version}")
            runnable = any(offer.can_run(spec) for offer in offers)
        except UnreadableSpecError:
            runnable = False
        total = Counter(totals.get(version))
        priced, started = total["priced_jobs"], total["started_jobs"]
        documents.append(
            {
                "version": version,
                "first_seen_at": timestamp(first_seen_at),
                "share": shares.get(version, 0),
                "runnable": runnable,
                "jobs": total["jobs"],
                "failures": total["failures"],
                "cost_usd": total["cost_usd"] if priced else None,
                "mean_cost_usd": total["cost_usd"] / priced if priced else None,
                "mean_seconds": total["seconds"] / started if started else None,
                "definition": None,
            }
        )
    return documents


def _shown(spec: AgentSpec, caller: Caller) -> JsonObject:
    """A model block's address may hold a password, so only an admin sees the block whole."""
    definition = spec.definition()
    if isinstance(model := definition.get("model"), dict) and "admin" not in caller.scopes:
        hidden = ("base_url", "api_key_env", "extra_body")
        definition["model"] = {key: value for key, value in model.items() if key not in hidden}
    return definition
