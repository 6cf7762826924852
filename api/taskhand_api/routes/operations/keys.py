"""/v1/keys"""

import asyncio
from functools import partial

from fastapi import Request, Response
from pydantic import Field

from taskhand._core.schemas import jobs as schemas
from taskhand._core.schemas.admin import Identity, Key, NewKey, Scope
from taskhand._core.schemas.tenants import TenantName
from taskhand._store import Transaction
from taskhand._store.db.tables.keys import KeyRow
from taskhand._store.records import keys
from taskhand._store.records.customers import tenants
from taskhand._store.records.documents import document
from taskhand.errors import ConflictError, InvalidInputError
from taskhand_api.access import routing
from taskhand_api.access.auth import FullAdmin, Reader
from taskhand_api.access.keyring import FRESH_SECONDS, unknown_tenant
from taskhand_api.http.parameters import DEFAULT_LIMIT, Cursor, Limit
from taskhand_api.http.responses import Json, page
from taskhand_api.services import Api

MAX_AGENTS = 200

router = routing.router("/v1", "keys")


class KeyRequest(schemas.Request):
    name: TenantName  # by the same rule
    tenant: TenantName | None = Field(None, description="The only tenant in which it acts.")
    scopes: list[Scope] = Field(["submit", "read"], min_length=1, max_length=10)
    agents: list[schemas.Name] | None = Field(
        None, min_length=1, max_length=MAX_AGENTS, description="The only agents that it may use and see."
    )


@router.post("/keys", status_code=201, response_model=NewKey)
async def create_key(api: Api, caller: FullAdmin, request: KeyRequest) -> Response:
    """Only this answer holds the key itself."""
    if caller.name is None:
        raise ConflictError(
            "This server asks for no key, so a new one would limit nobody. Set TASKHAND_ADMIN_KEY first.",
            code="no_admin_key",
        )
    if request.tenant is not None and "admin" in request.scopes:
        raise InvalidInputError('scopes: a tenant\'s key never has "admin".', code="invalid_request")
    secret, creator = keys.new_secret(), caller.name

    def create(tx: Transaction) -> KeyRow:
        # Under the lock, or an erasure could pass this key by.
        if (name := request.tenant) and ((tenant := tenants.lock(tx, name)) is None or tenant.erasing_at):
            raise unknown_tenant(name)
        key = KeyRow(
            name=request.name,
            tenant=request.tenant,
            hash=keys.hash_of(secret),
            scopes=list(dict.fromkeys(request.scopes)),
            agents=request.agents and list(dict.fromkeys(request.agents)),
            created_by=creator,
            created_at=tx.now,
        )
        return keys.create(tx, key)

    key = await api.store.write(create)
    return Json(document(NewKey, key, key=secret), 201, {"Cache-Control": "no-store"})


@router.get("/me", response_model=Identity)
async def get_current_key(caller: Reader) -> Response:
    """The rights of this very request."""
    tenant = None if caller.is_operator else caller.tenant
    return Json({"key_name": caller.name, "scopes": sorted(caller.scopes), "tenant": tenant})


@router.get("/keys", response_model=schemas.Page[Key])
async def list_keys(
    api: Api, caller: FullAdmin, limit: Limit = DEFAULT_LIMIT, cursor: Cursor = None
) -> Response:
    """By name, revoked ones too."""
    found, more = await api.store.read(keys.page, after=cursor, limit=limit)
    return page([document(Key, key) for key in found], limit, "name", more=more)


@router.delete("/keys/{name}", response_model=Key)
async def revoke_key(api: Api, caller: FullAdmin, request: Request, name: str) -> Response:
    """From the answer on, no API process accepts the key, or a token that it minted."""
    if caller.name == name:
        api.keyring.release(request.scope)  # a key that revokes itself still gets this answer
    key = await api.store.write(partial(keys.revoke, name=name))
    await asyncio.sleep(FRESH_SECONDS)
    return Json(document(Key, key))
