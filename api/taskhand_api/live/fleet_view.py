"""Each agent's status and load, as the database had them a moment ago."""

import asyncio
import time
from collections import Counter
from dataclasses import dataclass, replace

import sqlalchemy as sa

from taskhand._core.spec import AgentSpec
from taskhand._store import Store
from taskhand._store.db.dialect import Dialect
from taskhand._store.db.tables.fleet import WorkerRow
from taskhand._store.jobs import reading
from taskhand._store.records.agents import fleet

FRESH_SECONDS = 1.0


@dataclass(frozen=True)
class Standing:
    status: str
    problem: str | None
    workers: int
    running: int
    queued: int
    load: float


@dataclass(frozen=True)
class FleetView:
    live_workers: list[WorkerRow]
    stopped: set[str]
    jobs: Counter[tuple[str, str]]
    hides_workers: bool = False

    @classmethod
    def read(cls, connection: sa.Connection, dialect: Dialect) -> "FleetView":
        stopped = {agent.name for agent in fleet.agents(connection) if agent.stopped}
        return cls(
            fleet.live_workers(connection, dialect), stopped, Counter(reading.load(connection, dialect))
        )

    def standing(self, spec: AgentSpec) -> Standing:
        name = spec.name
        workers = [one for one in self.live_workers if name in one.agents and spec.queue in one.queues]
        problem = next((one.agent_errors[name] for one in workers if name in one.agent_errors), None)
        running, queued = self.jobs[name, "running"], self.jobs[name, "queued"]
        conditions = {
            "stopped": name in self.stopped,
            "offline": not workers,
            "error": all(name in one.agent_errors for one in workers),
            "busy": running,
        }
        standing = Standing(
            status=next((status for status, holds in conditions.items() if holds), "idle"),
            problem=problem,
            workers=len(workers),
            running=running,
            queued=queued,
            load=(running + queued) / (sum(one.concurrency for one in workers) or 1),
        )
        return replace(standing, problem=None, workers=0, load=0.0) if self.hides_workers else standing


class FleetWatch:
    """Shares one reading among all the requests of a second."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._view = FleetView([], set(), Counter())
        self._read_at = self._changed_at = float("-inf")
        self._reading = asyncio.Lock()

    def invalidate(self) -> None:
        self._changed_at = time.monotonic()

    async def view(self) -> FleetView:
        since = max(self._changed_at, time.monotonic() - FRESH_SECONDS)
        async with self._reading:
            if self._read_at < since:
                began = time.monotonic()
                self._view = await self._store.read(FleetView.read, self._store.dialect)
                self._read_at = began
        return self._view
