"""`client.keys`, `client.memory` and `client.webhooks`."""

from collections.abc import AsyncGenerator, Sequence
from typing import Literal

from taskhand._core.schemas.admin import (
    Identity,
    Key,
    MemoryEntry,
    NewKey,
    Scope,
    Webhook,
    WebhookSecret,
    WebhookStatus,
)
from taskhand.client._session import Resource, given, route


class AsyncKeys(Resource):
    """API keys. Every method but `current` needs the scope `admin`."""

    async def create(
        self,
        name: str,
        *,
        scopes: Sequence[Scope] | None = None,
        agents: Sequence[str] | None = None,
        tenant: str | None = None,
    ) -> NewKey:
        """Make a key. Its secret is in `key`, this once. A name that was ever used is a conflict."""
        body = given(name=name, scopes=scopes, agents=agents, tenant=tenant)
        return await self._session.fetch(NewKey, "POST", route("keys"), json=body)

    def list(self) -> AsyncGenerator[Key]:
        """By name, revoked ones too."""
        return self._session.items(Key, route("keys"))

    async def current(self) -> Identity:
        """The name, scopes and tenant with which this client acts."""
        return await self._session.fetch(Identity, "GET", route("me"))

    async def revoke(self, name: str) -> Key:
        """End a key, its open streams and its tokens. Its jobs go on."""
        return await self._session.fetch(Key, "DELETE", route("keys", name))


class AsyncMemory(Resource):
    """What agents remember. `scope` is a job's `memory_scope`; left out, it means the entries with none."""

    async def add(
        self, agent: str, content: str, *, scope: str | None = None, tags: Sequence[str] = ()
    ) -> MemoryEntry:
        """Give the agent knowledge, as its `remember` tool would."""
        body = given(content=content, scope=scope, tags=tags)
        return await self._session.fetch(MemoryEntry, "POST", route("agents", agent, "memory"), json=body)

    def list(
        self,
        agent: str,
        *,
        query: str | None = None,
        scope: str | None = None,
        all_scopes: bool = False,
        kind: Literal["knowledge", "task"] | None = None,
        tags: Sequence[str] = (),
        limit: int | None = None,
    ) -> AsyncGenerator[MemoryEntry]:
        """The entries that match every filter: newest first, or with `query` the best matches."""
        path = route("agents", agent, "memory")
        return self._session.items(
            MemoryEntry, path, limit, query=query, scope=scope, all_scopes=all_scopes, kind=kind, tag=tags
        )

    async def erase(
        self,
        agent: str,
        *,
        scope: str | None = None,
        all_scopes: bool = False,
        kind: Literal["knowledge", "task"] | None = None,
        tags: Sequence[str] = (),
        tenant: str | None = None,
    ) -> int:
        """Erase the entries that `list` would give, or `tenant`'s, and count them.

        It needs `admin`, or a tenant's key with `submit`.
        """
        params = {"scope": scope, "all_scopes": all_scopes, "kind": kind, "tag": tags, "tenant": tenant}
        answer = await self._session.call("DELETE", route("agents", agent, "memory"), params=params)
        return int(answer["erased"])

    async def erase_entry(self, agent: str, entry_id: str) -> None:
        """Erase one entry. It needs `admin`, or a tenant's key with `submit`."""
        await self._session.call("DELETE", route("agents", agent, "memory", entry_id))


class AsyncWebhooks(Resource):
    """The messages to `webhook_url`s, and the attempts to deliver them."""

    async def get(self, webhook_id: str) -> Webhook:
        """The message as it stands."""
        return await self._session.fetch(Webhook, "GET", route("webhooks", webhook_id))

    def list(
        self,
        *,
        status: WebhookStatus | None = None,
        job_id: str | None = None,
        batch_id: str | None = None,
        limit: int | None = None,
    ) -> AsyncGenerator[Webhook]:
        """Newest first."""
        return self._session.items(
            Webhook, route("webhooks"), limit, status=status, job_id=job_id, batch_id=batch_id
        )

    async def retry(self, webhook_id: str) -> Webhook:
        """Send a message again, with the same id. A conflict while it is still pending."""
        return await self._session.fetch(Webhook, "POST", route("webhooks", webhook_id, "retry"))

    async def secret(self) -> str:
        """What signs the webhooks of this client's tenant. The default tenant's is a setting."""
        return (await self._session.fetch(WebhookSecret, "GET", route("webhooks", "secret"))).secret
