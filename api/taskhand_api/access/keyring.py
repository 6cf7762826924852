"""Stored keys as one API process knows them, and the end of open requests whose rights have ended."""

import asyncio
import contextlib
import time
from dataclasses import dataclass, field
from typing import Literal

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from taskhand._core.settings import Settings
from taskhand._store import Store
from taskhand._store.db.tables.keys import KeyRow
from taskhand._store.db.tables.tenants import TenantRow
from taskhand._store.records import keys
from taskhand._store.records.customers import tenants
from taskhand.errors import NotFoundError, UnauthorizedError, UnavailableError
from taskhand_api.http.problems import problem
from taskhand_api.http.responses import EVENT_STREAM

FRESH_SECONDS = 1.0
"""No process trusts a key for longer without asking the database, and a revocation is answered only
after this long. So from that answer on the key works nowhere, and no notice has to arrive."""

_POLICY_VIOLATION = 1008


def key_revoked() -> UnauthorizedError:
    return UnauthorizedError("The key has been revoked. Ask for a new one.", code="key_revoked")


def unknown_tenant(name: str) -> NotFoundError:
    return NotFoundError(f'There is no tenant "{name[:100]}".', code="unknown_tenant")


@dataclass
class _Known:
    """What was read after this mark was."""

    mark: keys.Mark = field(default_factory=keys.Mark)
    fresh_until: float = float("-inf")
    keys: dict[tuple[str, str], KeyRow] = field(default_factory=dict)
    tenants: dict[str, TenantRow] = field(default_factory=dict)


class Keyring:
    def __init__(self, store: Store, settings: Settings) -> None:
        self.settings = settings
        self._store = store
        self._known = _Known()
        self._open: dict[asyncio.Timeout, set[tuple[str, str]]] = {}
        self._watcher: asyncio.Task[None] | None = None

    async def _still_known(self) -> _Known:
        """One query vouches for every key and tenant, so a request costs no more when there are thousands."""
        now = time.monotonic()
        if now >= self._known.fresh_until:
            mark = await self._store.read(keys.mark_of_rights)
            if mark != self._known.mark:
                self._known = _Known(mark)
            self._known.fresh_until = now + FRESH_SECONDS
        return self._known

    async def find(self, by: Literal["hash", "name"], value: str) -> KeyRow | None:
        known = (await self._still_known()).keys
        key = known.get((by, value)) or await self._store.read(keys.find, by, value)
        if key is not None:  # so strangers cannot fill the memory
            known[by, value] = key
        return key

    async def tenant(self, name: str) -> TenantRow:
        """One that could be acted as within `FRESH_SECONDS`. Its terms may be older."""
        known = await self._still_known()
        tenant = known.tenants.get(name) or await self._store.read(tenants.find, name)
        if tenant is None or tenant.erasing_at is not None:
            raise unknown_tenant(name)
        if tenant.created_at <= known.mark.newest_tenant_at:  # a newer one could come and go unmarked
            known.tenants[name] = tenant
        return tenant

    async def enter(self, scope: Scope, name: str) -> TenantRow:
        """`tenant`, for a request that must end if that is erased while it lasts."""
        tenant = await self.tenant(name)
        if "cutoff" in scope:
            self.watch(scope, name, "tenant")
        return tenant

    def watch(self, scope: Scope, name: str, kind: Literal["key", "tenant"] = "key") -> None:
        """End this request if the key is revoked while it lasts."""
        self._open.setdefault(scope["cutoff"], set()).add((kind, name))
        if self._watcher is None or self._watcher.done():
            self._watcher = asyncio.create_task(self._watch())

    def release(self, scope: Scope) -> None:
        self._open.pop(scope["cutoff"], None)

    async def _watch(self) -> None:
        while self._open:
            await asyncio.sleep(FRESH_SECONDS / 4)
            with contextlib.suppress(UnavailableError):
                watched, ended = set().union(*self._open.values()), set()
                for kind, ended_among in (("key", keys.revoked_among), ("tenant", tenants.erased_among)):
                    if names := {name for other, name in watched if other == kind}:
                        ended |= {(kind, name) for name in await self._store.read(ended_among, names)}
                for cutoff in [cutoff for cutoff, rights in self._open.items() if rights & ended]:
                    del self._open[cutoff]
                    cutoff.reschedule(0)


class Cutoff:
    """Lets the keyring end any request: a wait, a stream, a download or a socket, whichever route has it."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        first: Message | None = None
        finished = False

        async def noting(message: Message) -> None:
            nonlocal first, finished
            first = first or message
            kind = message["type"]
            finished = kind == "websocket.close" or (kind.endswith(".body") and not message.get("more_body"))
            await send(message)

        cutoff = scope["cutoff"] = asyncio.timeout(None)
        try:
            async with cutoff:
                await self._app(scope, receive, noting)
        except TimeoutError:
            if not cutoff.expired():
                raise
        finally:
            scope["app"].state.keyring.release(scope)
        if cutoff.expired() and not finished:
            await _end(first, scope, receive, send)
        return None


async def _end(first: Message | None, scope: Scope, receive: Receive, send: Send) -> None:
    """A download or a POST's stream is left unfinished, so that the server drops it and nobody takes it for
    whole. The client of any other stream comes back for more, and is told then."""
    with contextlib.suppress(OSError):  # the client has gone
        if first is None:
            await problem(key_revoked())(scope, receive, send)
        elif first["type"] == "websocket.accept":
            await send({"type": "websocket.close", "code": _POLICY_VIOLATION, "reason": "key_revoked"})
        elif scope["method"] == "GET" and _is_event_stream(first):
            await send({"type": "http.response.body", "body": b""})


def _is_event_stream(start: Message) -> bool:
    return bool(dict(start["headers"]).get(b"content-type", b"").startswith(EVENT_STREAM.encode()))
