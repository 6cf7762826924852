"""A worker's row in the fleet: the agents that it carries, and those that it leaves to others."""

import asyncio
from collections.abc import Sequence, Set
from functools import partial
from typing import Any

from taskhand._core import logs
from taskhand._store.records.agents import fleet
from taskhand_workers.base.tasks import BackgroundTasks
from taskhand_workers.run.host import Host


class Registration:
    """A private worker stores its specs for its own jobs, and offers them to nobody."""

    def __init__(self, host: Host, tasks: BackgroundTasks, queues: Sequence[str]) -> None:
        self.stands_aside = False
        """It can run none of its agents and others can run them all, so it should take no message."""
        self._host, self._tasks = host, tasks
        self._live_workers: frozenset[str] = frozenset()
        self._looking: asyncio.Future[Any] | None = None
        shared = host.private_queue is None
        self._row: dict[str, Any] = {
            "id": host.worker_id,
            "queues": list(queues),
            "concurrency": host.settings.concurrency,
            "agents": {name: spec.hash for name, spec in host.specs.items() if shared},
            "tools": {name: tool.spec.model_dump() for name, tool in host.project.tools.items() if shared},
            "scorers": {name: one.fingerprint for name, one in host.project.scorers.items() if shared},
            "problems": [logs.scrub(str(problem)) for problem in host.project.problems],
            "agent_errors": host.model_faults,
            "model_entries": list(host.project.models) if shared else [],
            "code": {"": dict(host.project.code)}
            | {name: spec.code or {} for name, spec in host.specs.items()},
            "draining": False,
        }

    def register(self) -> "asyncio.Future[None]":
        host = self._host
        own = {"specs": host.specs.values(), "lease_seconds": host.settings.lease_seconds, **self._row}
        return host.store.write(partial(fleet.register, **own))

    def describe(self, **columns: Any) -> None:
        self._row |= columns
        describe = partial(fleet.describe_worker, worker_id=self._host.worker_id, **columns)
        self._tasks.start(self._host.store.write(describe))

    def on_beat(self, beat: fleet.Beat) -> None:
        if not beat.registered:  # it was silent for so long that it was forgotten
            self._tasks.start(self.register())
        elif beat.live_workers != self._live_workers:
            self._tasks.start(self._host.store.write(fleet.elect_specs))
        self._live_workers = beat.live_workers
        queues = self._row["queues"]
        own = {(name, spec.queue) for name, spec in self._host.specs.items() if spec.queue in queues}
        if not (own and all(name in self._row["agent_errors"] for name, _ in own)):
            self.stands_aside = False
        elif self._looking is None or self._looking.done():
            self._looking = self._tasks.start(self._look_for_others(own))

    async def _look_for_others(self, own: Set[tuple[str, str]]) -> None:
        self.stands_aside = await self._host.is_for_others(own)
