"""The secrets of the tenants whose jobs this worker runs. They are read only when a commit shows a change."""

import asyncio
from collections import defaultdict

from taskhand._core.settings import Settings
from taskhand._core.tenant_secrets import Secrets
from taskhand._store import Store
from taskhand._store.records.customers import secrets
from taskhand_workers.base.tasks import patiently


class Vault:
    def __init__(self, store: Store, settings: Settings) -> None:
        self._store, self._settings = store, settings
        self._secrets: dict[str, Secrets] = {}
        self._set_at: dict[str, float | None] = {}
        self._reading: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    def of(self, tenant: str) -> Secrets:
        """Always the same object, which `follow` keeps abreast."""
        if tenant not in self._secrets:
            self._secrets[tenant] = Secrets(tenant)
        return self._secrets[tenant]

    async def follow(self, tenant: str, set_at: float | None) -> None:
        if self._set_at.get(tenant) == set_at:
            return
        async with self._reading[tenant]:
            if self._set_at.get(tenant) != set_at:
                values = await patiently(lambda: self._store.read(secrets.read, self._settings, tenant))
                self.of(tenant).load(values)
                self._set_at[tenant] = set_at
