"""A process's view of the published agents, read again when a notice or a second says so."""

import asyncio
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

import sqlalchemy as sa
from pydantic import ValidationError

from taskhand._core.spec import AgentSpec
from taskhand._core.spelling import did_you_mean
from taskhand._store.db.database import Store
from taskhand._store.db.tables.fleet import SPEC
from taskhand._store.records import fleet
from taskhand.errors import NotFoundError, TaskhandError, UnavailableError

_FRESH_SECONDS = 1.0
_MAX_CACHED_SPECS = 1000
_WARNING = re.compile(r".*?:\d+: warning: ")
_BROKEN = "A worker could not load some agent or tool files: `taskhand check` and GET /v1/workers say why."


class UnreadableSpecError(TaskhandError):
    """Not an `UnavailableError`, which a worker would wait out in place: only another process can help."""

    code = "unreadable_agent"
    status = 503


@dataclass(frozen=True)
class Unreadable:
    """What is known of an agent whose current definition this version cannot read."""

    name: str
    queue: str
    hash: str
    problem: str


class Catalog:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._specs: dict[str, AgentSpec] = {}
        self._listing: dict[str, AgentSpec | Unreadable] = {}
        self._ever_published: set[str] = set()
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
            self.remember(await self._store.read(get_spec, hash))
        return self._specs[hash]

    async def agents(self) -> Mapping[str, AgentSpec]:
        """Those that can be read."""
        return {name: one for name, one in (await self.listing()).items() if isinstance(one, AgentSpec)}

    async def listing(self) -> Mapping[str, AgentSpec | Unreadable]:
        since = max(self._changed_at, time.monotonic() - _FRESH_SECONDS)
        if self._read_at < since:
            async with self._reading:
                if self._read_at < since:
                    await self._read()
        return self._listing

    async def _read(self) -> None:
        began = time.monotonic()
        rows = await self._store.read(fleet.agents)
        self._listing = {
            row.name: await self._entry(row.name, row.queue, row.spec_hash) for row in rows if row.spec_hash
        }
        self._ever_published = {row.name for row in rows}
        self._read_at = began

    async def _entry(self, name: str, queue: str, hash: str) -> AgentSpec | Unreadable:
        try:
            return await self.pinned(hash)
        except UnreadableSpecError as error:
            return Unreadable(name, queue, hash, error.message)

    async def current(self, name: str) -> AgentSpec:
        found = await self.find(name)
        if isinstance(found, Unreadable):
            raise UnreadableSpecError(found.problem)
        return found

    async def find(self, name: str) -> AgentSpec | Unreadable:
        if name not in await self.listing():
            self.invalidate()  # it may have been published a moment ago
        agents = await self.listing()
        if name in agents:
            return agents[name]
        broken = await self._has_broken_files()
        if not self._ever_published:
            advice = _BROKEN if broken else "Start one with `taskhand worker`."
            raise UnavailableError(f"No worker has published its agents yet. {advice}", code="no_agents")
        if name in self._ever_published:
            hint = " It was removed, or its files no longer load: `taskhand check` says which."
        elif broken:
            hint = f"{did_you_mean(name, agents)} {_BROKEN}"
        else:
            hint = did_you_mean(name, agents) or " GET /v1/agents lists them."
        raise NotFoundError(f'Unknown agent "{name}".{hint}', code="unknown_agent")

    async def _has_broken_files(self) -> bool:
        """Only whether, since a problem may quote its file."""
        workers = await self._store.read(fleet.workers, self._store.dialect)
        problems = (problem for row, status, _ in workers if status == "alive" for problem in row.problems)
        return any(not _WARNING.match(problem) for problem in problems)


def get_spec(connection: sa.Connection, hash: str) -> AgentSpec:
    body = connection.scalar(sa.select(SPEC.c.body).where(SPEC.c.hash == hash))
    if body is None:
        raise NotFoundError(f"The definition {hash} is not in the database.", code="unknown_spec")
    try:
        spec = AgentSpec.model_validate(body, extra="forbid")
    except ValidationError as error:
        # A hash leaves out defaults. So if ours is the same, the agent uses none of the fields that we lack.
        with suppress(ValidationError):
            if (spec := AgentSpec.model_validate(body)).hash == hash:
                return spec
        fields = ", ".join(dict.fromkeys(str(fault["loc"][0]) for fault in error.errors()))
        raise UnreadableSpecError(
            f'"{body["name"]}" was published by a newer taskhand, and this process cannot read its {fields}. '
            "Upgrade the API and every worker."
        ) from None
    vars(spec)["hash"] = hash  # as stored, whatever a later release would compute
    return spec
