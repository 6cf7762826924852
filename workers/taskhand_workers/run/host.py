"""What a run may use of its worker."""

import asyncio
import os
import secrets
import socket
from collections import defaultdict
from collections.abc import Callable, Mapping, Set
from typing import Concatenate, ParamSpec, TypeVar

import sqlalchemy as sa
from redis.asyncio import Redis

from taskhand._core.messaging.broker import key_prefix
from taskhand._core.messaging.notices import Outbox
from taskhand._core.settings import Settings
from taskhand._core.spec import AgentSpec, ModelSpec
from taskhand._core.spelling import did_you_mean
from taskhand._core.tenant_secrets import Secrets
from taskhand._loading.project import LoadedAgent, Project
from taskhand._store import Store
from taskhand._store.records.agents import fleet
from taskhand._store.records.agents.catalog import Catalog
from taskhand._tools import Tool
from taskhand.errors import ConflictError, NotFoundError
from taskhand_workers.base.tasks import patiently
from taskhand_workers.models import choice
from taskhand_workers.models.client import ModelClient
from taskhand_workers.models.exchange import Endpoint
from taskhand_workers.models.files.pages import PageCounts
from taskhand_workers.models.files.parts import FileParts
from taskhand_workers.models.limits.absent import AbsentJobs
from taskhand_workers.models.limits.queue import Limiter
from taskhand_workers.models.live_text import LiveText
from taskhand_workers.models.outages import Outages
from taskhand_workers.models.sizing import RecentCalls
from taskhand_workers.run.lease import Lease
from taskhand_workers.run.mcp_connection import McpConnection
from taskhand_workers.run.processes import Processes
from taskhand_workers.run.vault import Vault

T = TypeVar("T")
P = ParamSpec("P")


class Host:
    """Make it on the loop that it is to run on.

    Args:
        send: Is given the notices of each commit, and live text.
        private_queue: Where all its jobs and their children go, if it serves one caller alone.
        stand_in: In a replay, the model of every agent.
        replace_tool: In a replay, gives the tool to call in place of each.
    """

    def __init__(
        self,
        settings: Settings,
        project: Project,
        redis: Redis,
        send: Callable[[Outbox], None],
        *,
        private_queue: str | None = None,
        stand_in: ModelSpec | None = None,
        replace_tool: Callable[[Tool], Tool] | None = None,
    ) -> None:
        self.settings, self.project = settings, project
        self.private_queue, self._stand_in, self.replace_tool = private_queue, stand_in, replace_tool
        self.worker_id = f"{socket.gethostname()}-{os.getpid()}-{secrets.token_hex(2)}"
        self.draining = False
        self.rehearses = False
        """In `check_replay`: a workflow restarts after every step, and never waits in place."""
        self.specs: dict[str, AgentSpec] = {}
        """Of its own agents, as it publishes them."""
        self.model_faults: dict[str, str] = {}
        """By agent, why it has no model here."""
        self.store = Store(settings, send, worker_id=self.worker_id)
        self.catalog = Catalog(self.store)
        self.vault = Vault(self.store, settings)
        self.lease = Lease(self.store, self.worker_id, settings.lease_seconds)
        self.models, self.outages, self.live_text = ModelClient(), Outages(), LiveText(send)
        self.file_parts = FileParts(self.store)
        self.page_counts = PageCounts()
        self.recent_calls: defaultdict[tuple[str, str], RecentCalls] = defaultdict(RecentCalls)
        """By agent and model name."""
        self.limiter = Limiter(
            redis,
            key_prefix(settings.database_schema),
            send,
            project.models,
            self.worker_id,
            settings.lease_seconds,
            lambda: self.lease.fleet_size,
            None if private_queue else AbsentJobs(self.store),
        )
        self.processes = Processes(settings)
        folder = settings.config.resolve()
        self.mcp = {name: McpConnection(name, server, folder) for name, server in project.mcp_servers.items()}

    async def read(
        self, query: Callable[Concatenate[sa.Connection, P], T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """`Store.read`, waiting out an outage."""
        return await patiently(lambda: self.store.read(query, *args, **kwargs))

    async def pinned_spec(self, hash: str) -> AgentSpec:
        return await patiently(lambda: self.catalog.pinned(hash))

    async def known_agents(self) -> Mapping[str, AgentSpec]:
        return self.specs if self.private_queue else await patiently(self.catalog.agents)

    async def find_agent(self, agent: str, caller_conversation_id: str | None = None) -> AgentSpec:
        """All the calls from one conversation fall on one side of a split."""
        if not self.private_queue:
            return await patiently(lambda: self.catalog.choose(agent, caller_conversation_id, is_turn=False))
        name, at, version = agent.partition("@")
        if name not in self.specs:
            hint = did_you_mean(name, self.specs)
            raise NotFoundError(f'Unknown agent "{name}".{hint}', code="unknown_agent")
        own = self.specs[name]
        if not at or version == own.version:
            return own
        spec = await self.catalog.version(name, version)
        if spec.code not in (None, self.code_for(spec)):
            message = f'This folder no longer has the code or the model of "{agent}".'
            raise ConflictError(message, code="version_unavailable")
        return spec

    def code_for(self, spec: AgentSpec) -> dict[str, str]:
        """What this worker would run it with."""
        own = self.specs.get(spec.name)
        return spec.code_among({**self.project.code, **((own and own.code) or {})})

    def endpoints(
        self, spec: AgentSpec, agent: LoadedAgent, secrets: Secrets | None = None
    ) -> list[Endpoint]:
        if self._stand_in is not None:
            spec = spec.model_copy(
                update={"model": self._stand_in, "model_override": None, "model_entry": None}
            )
        return choice.endpoints(spec, agent, self.project.models, self.settings.model, secrets)

    async def is_for_others(self, work: Set[tuple[str, str]]) -> bool:
        """Whether, for each agent and queue, some live worker says that it is able, and this one does not.

        One that says so keeps the job, if only to fail it, so no job is passed round for ever.
        """
        live = await self.read(fleet.live_workers, self.store.dialect)
        able = ([one.id for one in live if one.is_able(agent, queue)] for agent, queue in work)
        return all(ids and self.worker_id not in ids for ids in able)

    async def close_connections(self) -> None:
        await asyncio.gather(*(connection.close() for connection in self.mcp.values()))
        self.processes.close()
        await self.models.close()
        await self.limiter.close()
