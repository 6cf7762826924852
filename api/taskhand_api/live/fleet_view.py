"""Each agent's status and load, as the database had them a moment ago."""

from collections import Counter
from dataclasses import dataclass, replace

import sqlalchemy as sa

from taskhand._core.spec import AgentSpec
from taskhand._store.db.dialect import Dialect
from taskhand._store.db.tables.fleet import WorkerRow
from taskhand._store.jobs import reading
from taskhand._store.records.agents import fleet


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
