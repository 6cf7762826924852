"""/v1/tenants"""

import asyncio
from functools import partial
from typing import Annotated

from fastapi import Path, Response

from taskhand._core.schemas.jobs import Page
from taskhand._core.schemas.tenants import SecretName, SecretRequest, Tenant, TenantName, TenantRequest
from taskhand._store.db.tables.tenants import TenantRow
from taskhand._store.records import webhooks
from taskhand._store.records.customers import secrets, tenants, webhook_urls
from taskhand._store.reports import erasure
from taskhand_api.access import routing
from taskhand_api.access.auth import FullAdmin
from taskhand_api.http.parameters import DEFAULT_LIMIT, Cursor, Limit
from taskhand_api.http.responses import Json, page
from taskhand_api.services import Api, Services

ERASE_SECONDS = 20

Name = Annotated[TenantName, Path(description="Chosen by you.")]

router = routing.router("/v1/tenants", "tenants")


@router.put("/{name}", response_model=Tenant, responses={201: {"model": Tenant, "description": "New."}})
async def put_tenant(
    api: Api, caller: FullAdmin, name: Name, request: TenantRequest | None = None
) -> Response:
    """Make a tenant, or change the terms that are given."""
    terms = request.model_dump(exclude_unset=True) if request else {}
    if terms.get("webhook_url") is not None:
        webhooks.check_url(terms["webhook_url"], api.settings)
        terms["webhook_url"] = webhook_urls.seal(api.settings, name, terms["webhook_url"])
    tenant, is_new = await api.store.write(partial(tenants.put, name=name, terms=terms))
    api.caps.note(name)
    return await _answer(api, tenant, 201 if is_new else 200)


@router.get("", response_model=Page[Tenant])
async def list_tenants(
    api: Api, caller: FullAdmin, limit: Limit = DEFAULT_LIMIT, cursor: Cursor = None
) -> Response:
    """By name, `default` too."""
    found, more = await api.store.read(tenants.page, after=cursor, limit=limit)
    return page(await api.store.read(tenants.documents, api.store.dialect, found), limit, "name", more=more)


@router.get("/{name}", response_model=Tenant)
async def get_tenant(api: Api, caller: FullAdmin, name: Name) -> Response:
    """Its terms, and what it has spent this month."""
    return await _answer(api, await api.store.read(tenants.get, name))


@router.delete("/{name}", status_code=204, responses={202: {"model": Tenant, "description": "It goes on."}})
async def erase_tenant(api: Api, caller: FullAdmin, name: Name) -> Response:
    """Revoke its keys, cancel its jobs, and erase all that is its own but its usage.

    If that takes more than 20 seconds, the answer is 202 and the workers finish it.
    """
    tenant = await api.store.write(partial(erasure.begin, name=name))
    try:
        async with asyncio.timeout(ERASE_SECONDS):
            await erasure.finish(api.store, api.settings.safe_dir, tenant)
    except OSError:  # the time is up, or only workers may write to the safe folder
        return await _answer(api, tenant, 202)
    return Response(status_code=204)


@router.put("/{name}/secrets/{secret}", status_code=204)
async def put_secret(
    api: Api, caller: FullAdmin, name: Name, secret: SecretName, request: SecretRequest
) -> Response:
    """Store a secret, encrypted. Jobs use it from their next step."""
    await api.store.write(
        partial(secrets.put, secret=secrets.seal(api.settings, name, secret, request.value))
    )
    return Response(status_code=204)


@router.delete("/{name}/secrets/{secret}", status_code=204)
async def delete_secret(api: Api, caller: FullAdmin, name: Name, secret: SecretName) -> Response:
    """Jobs lose it at their next step."""
    await api.store.write(partial(secrets.delete, tenant=name, name=secret))
    return Response(status_code=204)


async def _answer(api: Services, tenant: TenantRow, status: int = 200) -> Json:
    [shown] = await api.store.read(tenants.documents, api.store.dialect, [tenant])
    return Json(shown, status)
