"""A process's view of the published agents, read again when a notice or a second says so."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

import sqlalchemy as sa
from pydantic import ValidationError

from taskhand._core import tenancy
from taskhand._core.spec import AgentSpec, Pin, version_of
from taskhand._core.spelling import did_you_mean
from taskhand._store.db import scope
from taskhand._store.db.database import Store
from taskhand._store.db.recent import Recent
from taskhand._store.db.tables.fleet import SPEC, WorkerRow
from taskhand._store.records.agents import fleet, versions
from taskhand.errors import ConflictError, ForbiddenError, NotFoundError, TaskhandError, UnavailableError

_MAX_CACHED_SPECS = 1000
_WARNING = re.compile(r".*?:\d+: warning: ")
_BROKEN = "A worker could not load some agent or tool files: `taskhand check` and GET /v1/workers say why."


class UnreadableSpecError(TaskhandError):
    """Not an `UnavailableError`, which a worker would wait out in place: only another process can help."""

    code = "unreadable_agent"
    status = 503


class _TrafficUnservedError(TaskhandError):
    """No fault of the caller's, who may try again; but a worker must not wait it out in place."""

    code = "version_unavailable"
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
        self._listing = Recent(self._read)
        self._traffic: dict[str, dict[str, float]] = {}
        self._hashes: dict[tuple[str, str], str] = {}
        self._offers: list[WorkerRow] | None = None
        self._ever_published: set[str] = set()

    def invalidate(self) -> None:
        self._listing.invalidate()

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
        return await self._listing.get()

    async def _read(self) -> dict[str, AgentSpec | Unreadable]:
        rows = await self._store.read(fleet.agents)
        self._hashes, self._offers, listing = {}, None, {}
        for row in rows:
            if (hash := row.spec_hash) is None:
                continue
            if row.traffic and (most := max(row.traffic, key=row.traffic.__getitem__)) != version_of(hash):
                hash = await self._store.read(versions.newest_hash, row.name, most) or hash
            listing[row.name] = await self._entry(row.name, row.queue, hash)
        self._traffic = {row.name: row.traffic for row in rows if row.traffic}
        self._ever_published = {row.name for row in rows}
        return listing

    async def _entry(self, name: str, queue: str, hash: str) -> AgentSpec | Unreadable:
        try:
            return await self.pinned(hash)
        except UnreadableSpecError as error:
            return Unreadable(name, queue, hash, error.message)

    def traffic(self, name: str) -> Mapping[str, float] | None:
        """As of the last listing."""
        return self._traffic.get(name)

    def pin(self, agent: str) -> Pin | None:
        return "named" if "@" in agent else "traffic" if agent in self._traffic else None

    async def choose(self, agent: str, conversation_id: str | None, *, is_turn: bool = True) -> AgentSpec:
        """For one new job: as `current`, but by the agent's traffic. A conversation keeps its side."""
        await self.listing()
        if (traffic := self._traffic.get(agent)) is None or len(traffic) == 1:
            return await self.current(agent)
        version = ""
        if conversation_id is not None and is_turn:
            version = await self._store.read(versions.of_conversation, conversation_id)
        if version not in traffic:
            version = versions.draw(traffic, conversation_id and [agent, conversation_id])
        return await self._if_runnable(await self.stored(f"{agent}@{version}"), "traffic")

    async def current(self, agent: str) -> AgentSpec:
        """As `stored`, for work that is to run."""
        spec = await self.stored(agent)
        if "@" in agent and scope.TENANT.get() not in (None, tenancy.DEFAULT):
            # An old version may have the limits and the tools that the operator has since taken away.
            serving = self._traffic.get(spec.name) or [version_of((await self._find(spec.name)).hash)]
            if spec.version not in serving:
                message = (
                    f'Only the operator may run a version that has no traffic. Name "{spec.name}" alone.'
                )
                raise ForbiddenError(message, code="set_by_operator")
        return await self._if_runnable(spec, pin) if (pin := self.pin(agent)) else spec

    async def stored(self, agent: str) -> AgentSpec:
        """`AGENT@VERSION`; or a name, for its newest version or the one with most of its traffic."""
        found = await self.find(agent)
        if isinstance(found, Unreadable):
            raise UnreadableSpecError(found.problem)
        return found

    async def find(self, agent: str) -> AgentSpec | Unreadable:
        name, at, version = agent.partition("@")
        found = await self._find(name)
        if not at or (isinstance(found, AgentSpec) and found.version == version):
            return found
        return await self.version(name, version)

    async def version(self, name: str, version: str) -> AgentSpec:
        """Whether or not a worker has ever published the agent."""
        if (hash := self._hashes.get((name, version))) is None:
            hash = await self._store.read(versions.newest_hash, name, version)
        if hash is None:
            message = f'"{name}" has no version "{version}". `taskhand agents versions {name}` lists them.'
            raise NotFoundError(message, code="unknown_version")
        self._hashes[name, version] = hash
        return await self.pinned(hash)

    async def offers(self) -> list[WorkerRow]:
        """The live workers, as fresh as the listing."""
        await self.listing()
        if self._offers is None:
            self._offers = await self._store.read(fleet.live_workers, self._store.dialect)
        return self._offers

    async def _if_runnable(self, spec: AgentSpec, pin: Pin) -> AgentSpec:
        """While none of the agent's workers is up, jobs are accepted and wait, as they always do."""
        for _ in ("as last read", "read afresh"):
            offers = [offer for offer in await self.offers() if offer.serves(spec)]
            if not offers or any(offer.can_run(spec) for offer in offers):
                return spec
            self._offers = None
        raise unavailable(spec, pin)

    async def _find(self, name: str) -> AgentSpec | Unreadable:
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
        workers = await self._store.read(fleet.live_workers, self._store.dialect)
        return any(not _WARNING.match(problem) for worker in workers for problem in worker.problems)


def unavailable(spec: AgentSpec, pin: Pin = "named") -> TaskhandError:
    lack = f'No live worker can run the version {spec.version} of "{spec.name}"'
    fix = f'Start one on the queue "{spec.queue}" with its code and model'
    if pin == "named":
        return ConflictError(f"{lack}. {fix}.", code="version_unavailable")
    message = f"{lack}, which its traffic names. {fix}, or change `taskhand agents traffic {spec.name}`."
    return _TrafficUnservedError(message)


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
