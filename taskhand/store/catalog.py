"""A process's view of the published agents, read again when a notice or a second says so."""

import asyncio
import time
from collections.abc import Mapping

from taskhand.errors import NotFoundError, UnavailableError, did_you_mean
from taskhand.spec import AgentSpec
from taskhand.store import fleet
from taskhand.store.database import Store

_FRESH_SECONDS = 1.0
_MAX_CACHED_SPECS = 1000


class Catalog:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._specs: dict[str, AgentSpec] = {}
        self._current: dict[str, AgentSpec] = {}
        self._ever_published = False
        self._read_at = float("-inf")
        self._changed_at = float("-inf")
        self._reading = asyncio.Lock()

    def invalidate(self) -> None:
        self._changed_at = time.monotonic()

    def remember(self, spec: AgentSpec) -> None:
        if len(self._specs) >= _MAX_CACHED_SPECS:
            del self._specs[next(iter(self._specs))]
        self._specs[spec.hash] = spec

    async def pinned(self, hash: str) -> AgentSpec:
        if hash not in self._specs:
            self.remember(await self._store.read(fleet.get_spec, hash))
        return self._specs[hash]

    async def agents(self) -> Mapping[str, AgentSpec]:
        since = max(self._changed_at, time.monotonic() - _FRESH_SECONDS)
        if self._read_at < since:
            async with self._reading:
                if self._read_at < since:
                    await self._read()
        return self._current

    async def _read(self) -> None:
        began = time.monotonic()
        rows = await self._store.read(fleet.agents)
        self._current = {row.name: await self.pinned(row.spec_hash) for row in rows if row.spec_hash}
        self._ever_published = bool(rows)
        self._read_at = began

    async def current(self, name: str) -> AgentSpec:
        if name not in await self.agents():
            self.invalidate()  # it may have been published a moment ago
        agents = await self.agents()
        if name in agents:
            return agents[name]
        if not self._ever_published:
            raise UnavailableError(
                "No worker has published its agents yet. Start one with `taskhand worker`.", code="no_agents"
            )
        hint = did_you_mean(name, agents) or " GET /v1/agents lists them, and /v1/workers any broken files."
        raise NotFoundError(f'Unknown agent "{name}".{hint}', code="unknown_agent")
