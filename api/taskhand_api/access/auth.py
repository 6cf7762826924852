"""Who is asking, and what they may do."""

import hmac
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Annotated, TypeVar

from fastapi import Depends
from starlette.requests import HTTPConnection

from taskhand._core import tenancy
from taskhand._core.schemas.admin import Scope
from taskhand._core.spec import name_in, require_no_version
from taskhand._store.db import scope as reads
from taskhand._store.db.tables.keys import KeyRow
from taskhand._store.records import keys
from taskhand.errors import BadRequestError, ForbiddenError, UnauthorizedError
from taskhand_api.access import tokens
from taskhand_api.access.keyring import Keyring, key_revoked, unknown_tenant

T = TypeVar("T")

_TENANT_SCOPES = frozenset({"submit", "read", "approve"})


@dataclass(frozen=True)
class Caller:
    name: str | None
    scopes: frozenset[str]
    agents: frozenset[str] | None = None
    """The only agents that it may use and see."""
    grant: tokens.Grant | None = None
    """Set for a conversation token, which holds in that conversation alone."""
    tenant: str = tenancy.DEFAULT
    """Whose jobs it makes, and whose names it uses."""
    is_operator: bool = True
    """It sees the fleet and every tenant. Otherwise it sees `tenant` alone."""

    def within(self, tenant: str) -> "Caller":
        """As a key of that tenant's, which never has `admin`."""
        scopes = _TENANT_SCOPES if "admin" in self.scopes else self.scopes
        return replace(self, scopes=scopes, tenant=tenant, is_operator=False)

    def qualified(self, name: str) -> str:
        """Its conversation id or schedule name, as that is stored."""
        return tenancy.qualified(self.tenant, name)

    @property
    def identity(self) -> str | None:
        """Whose idempotency keys it uses."""
        return self.name if self.tenant == tenancy.DEFAULT else self.qualified(self.name or "")

    @property
    def conversation_id(self) -> str | None:
        """A token's, as that is stored."""
        return self.qualified(self.grant.conversation_id) if self.grant else None

    def may(self, scope: Scope) -> bool:
        return scope in self.scopes or "admin" in self.scopes

    def require(self, scope: Scope, *, token: bool = False) -> None:
        if self.grant is not None and not token:
            raise ForbiddenError("A conversation token can only chat and read in its conversation.")
        if scope == "admin":
            self.require_operator()
        if not self.may(scope):
            raise ForbiddenError(f'This needs a key with the scope "{scope}".')

    def require_operator(self) -> None:
        if not self.is_operator:
            raise ForbiddenError("This is the operator's: it needs a key that does not act as a tenant.")

    def require_access(self, agent: str | None, conversation_id: str | None = None) -> None:
        if self.grant is not None and conversation_id != self.conversation_id:
            raise ForbiddenError("This token is for another conversation.")
        if self.agents is not None and agent is not None and name_in(agent) not in self.agents:
            raise ForbiddenError(f'This key may not use the agent "{agent}".')

    def require_agent(self, name: str | None) -> None:
        """For what is about an agent with all its versions."""
        self.require_access(name)
        require_no_version(name)

    def among(self, by_agent: Mapping[str, T]) -> dict[str, T]:
        """The entries of the agents that it may see."""
        return {name: one for name, one in by_agent.items() if self.agents is None or name in self.agents}

    def require_every_agent(self) -> None:
        if self.agents is not None:
            raise ForbiddenError("This covers every agent, so it needs a key without a list of agents.")


_ANYONE = Caller(None, frozenset({"admin"}))
_ADMIN = Caller(keys.ADMIN_NAME, frozenset({"admin"}))


async def identify(connection: HTTPConnection) -> Caller:
    """From here on, the request reads only what the caller's tenant may."""
    if "caller" not in connection.scope:
        reads.TENANT.set(None)  # a connection's next request may begin in this one's context
        found = connection.scope["caller"] = await _as_named(connection, await _identify(connection))
        reads.TENANT.set(None if found.is_operator else found.tenant)
    caller: Caller = connection.scope["caller"]
    return caller


async def _as_named(connection: HTTPConnection, caller: Caller) -> Caller:
    names = set(connection.headers.getlist(tenancy.HEADER))
    if not caller.is_operator:
        if others := names - {caller.tenant}:
            raise unknown_tenant(others.pop())
        return caller
    if len(names) > 1:
        raise BadRequestError(f"The header {tenancy.HEADER} names more than one tenant. Send it once.")
    keyring: Keyring = connection.app.state.keyring
    return caller.within((await keyring.enter(connection.scope, names.pop())).name) if names else caller


async def _identify(connection: HTTPConnection) -> Caller:
    keyring: Keyring = connection.app.state.keyring
    admin_key = keyring.settings.admin_key
    scheme, _, bearer = connection.headers.get("authorization", "").partition(" ")
    bearer = bearer.strip() if scheme.lower() == "bearer" else ""
    # Only a token may stand in an address, where logs would keep it: EventSource cannot send headers.
    token = bearer if bearer.startswith(tokens.PREFIX) else connection.query_params.get("token")
    if token is not None:
        grant = tokens.verify(keyring.settings, token)
        if admin_key and grant.key_name != keys.ADMIN_NAME:
            _admit(keyring, connection, await keyring.find("name", grant.key_name or ""))
        if grant.tenant != tenancy.DEFAULT and (
            (await keyring.enter(connection.scope, grant.tenant)).created_at != grant.tenant_created_at
        ):
            raise unknown_tenant(grant.tenant)
        return Caller(grant.key_name, frozenset({"submit", "read"}), grant=grant).within(grant.tenant)
    if not admin_key:
        return _ANYONE
    if not bearer:
        raise UnauthorizedError("This needs a key: send `Authorization: Bearer KEY` (TASKHAND_API_KEY).")
    if hmac.compare_digest(bearer.encode(), admin_key.encode()):
        return _ADMIN
    found = await keyring.find("hash", keys.hash_of(bearer)) if keys.FORM.fullmatch(bearer) else None
    key = _admit(keyring, connection, found)
    caller = Caller(key.name, frozenset(key.scopes), None if key.agents is None else frozenset(key.agents))
    return caller if key.tenant is None else caller.within(key.tenant)


def _admit(keyring: Keyring, connection: HTTPConnection, key: KeyRow | None) -> KeyRow:
    if key is None:
        raise UnauthorizedError("The key is not valid.")
    if key.revoked_at is not None:
        raise key_revoked()
    keyring.watch(connection.scope, key.name)
    return key


@dataclass(frozen=True)
class Needs:
    """A route's dependency on a caller with this scope."""

    scope: Scope
    token: bool = False
    of_tenant: Scope | None = None
    """What a tenant needs in its place. Not `default`, as which any of the operator's keys may act."""
    every_agent: bool = False

    async def __call__(self, connection: HTTPConnection) -> Caller:
        caller = await identify(connection)
        is_tenant = caller.tenant != tenancy.DEFAULT
        caller.require(self.of_tenant if self.of_tenant and is_tenant else self.scope, token=self.token)
        if self.every_agent:
            caller.require_every_agent()
        return caller


Submitter = Annotated[Caller, Depends(Needs("submit"))]
Reader = Annotated[Caller, Depends(Needs("read"))]
Approver = Annotated[Caller, Depends(Needs("approve"))]
Admin = Annotated[Caller, Depends(Needs("admin"))]
FullAdmin = Annotated[Caller, Depends(Needs("admin", every_agent=True))]
AdminOrTenant = Annotated[Caller, Depends(Needs("admin", of_tenant="submit"))]
ChatSubmitter = Annotated[Caller, Depends(Needs("submit", token=True))]
"""A submitter, or the holder of a conversation token."""
ChatReader = Annotated[Caller, Depends(Needs("read", token=True))]
