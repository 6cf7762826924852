"""Who is asking, and what they may do."""

import hmac
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends
from starlette.requests import HTTPConnection

from taskhand._core.admin_schemas import Scope
from taskhand._store import keys
from taskhand._store.tables.keys import KeyRow
from taskhand.errors import ForbiddenError, UnauthorizedError
from taskhand_api import tokens
from taskhand_api.keyring import key_revoked
from taskhand_api.services import Services, services_of


@dataclass(frozen=True)
class Caller:
    name: str | None
    scopes: frozenset[str]
    agents: frozenset[str] | None = None
    """The only agents that it may use and see."""
    grant: tokens.Grant | None = None
    """Set for a conversation token, which holds in that conversation alone."""

    def require(self, scope: Scope, *, token: bool = False) -> None:
        if self.grant is not None and not token:
            raise ForbiddenError("A conversation token can only chat and read in its conversation.")
        if scope not in self.scopes and "admin" not in self.scopes:
            raise ForbiddenError(f'This needs a key with the scope "{scope}".')

    def require_access(self, agent: str | None, conversation_id: str | None = None) -> None:
        if self.grant is not None and conversation_id != self.grant.conversation_id:
            raise ForbiddenError("This token is for another conversation.")
        if self.agents is not None and agent is not None and agent not in self.agents:
            raise ForbiddenError(f'This key may not use the agent "{agent}".')

    def require_every_agent(self) -> None:
        if self.agents is not None:
            raise ForbiddenError("This covers every agent, so it needs a key without a list of agents.")


_ANYONE = Caller(None, frozenset({"admin"}))
_ADMIN = Caller(keys.ADMIN_NAME, frozenset({"admin"}))


async def identify(connection: HTTPConnection) -> Caller:
    if "caller" not in connection.scope:
        connection.scope["caller"] = await _identify(connection)
    caller: Caller = connection.scope["caller"]
    return caller


async def _identify(connection: HTTPConnection) -> Caller:
    api = await services_of(connection)
    admin_key = api.settings.admin_key
    scheme, _, bearer = connection.headers.get("authorization", "").partition(" ")
    bearer = bearer.strip() if scheme.lower() == "bearer" else ""
    # Only a token may stand in an address, where logs would keep it: EventSource cannot send headers.
    token = bearer if bearer.startswith(tokens.PREFIX) else connection.query_params.get("token")
    if token is not None:
        grant = tokens.verify(api.settings, token)
        if admin_key and grant.key_name != keys.ADMIN_NAME:
            _admit(api, connection, await api.keyring.find("name", grant.key_name or ""))
        return Caller(grant.key_name, frozenset({"submit", "read"}), grant=grant)
    if not admin_key:
        return _ANYONE
    if not bearer:
        raise UnauthorizedError("This needs a key: send `Authorization: Bearer KEY` (TASKHAND_API_KEY).")
    if hmac.compare_digest(bearer.encode(), admin_key.encode()):
        return _ADMIN
    found = await api.keyring.find("hash", keys.hash_of(bearer)) if keys.FORM.fullmatch(bearer) else None
    key = _admit(api, connection, found)
    return Caller(key.name, frozenset(key.scopes), None if key.agents is None else frozenset(key.agents))


def _admit(api: Services, connection: HTTPConnection, key: KeyRow | None) -> KeyRow:
    if key is None:
        raise UnauthorizedError("The key is not valid.")
    if key.revoked_at is not None:
        raise key_revoked()
    api.keyring.watch(connection.scope, key.name)
    return key


def _needs(scope: Scope, *, token: bool = False) -> Callable[[HTTPConnection], Awaitable[Caller]]:
    async def check(connection: HTTPConnection) -> Caller:
        caller = await identify(connection)
        caller.require(scope, token=token)
        return caller

    return check


Submitter = Annotated[Caller, Depends(_needs("submit"))]
Reader = Annotated[Caller, Depends(_needs("read"))]
Approver = Annotated[Caller, Depends(_needs("approve"))]
Admin = Annotated[Caller, Depends(_needs("admin"))]
ChatSubmitter = Annotated[Caller, Depends(_needs("submit", token=True))]
"""A submitter, or the holder of a conversation token."""
ChatReader = Annotated[Caller, Depends(_needs("read", token=True))]
