"""A worker's row in the fleet: the agents that it carries, and those that it leaves to others."""

import asyncio
from collections.abc import Mapping, Sequence, Set
from functools import partial
from typing import Any

from taskhand._core import logs
from taskhand._core.settings import Settings
from taskhand._core.spec import AgentSpec
from taskhand._loading.project import Project
from taskhand._store import Store
from taskhand._store.records import fleet
from taskhand_workers.base.tasks import Chores, patiently


class Membership:
    def __init__(self, store: Store, chores: Chores, worker_id: str, settings: Settings) -> None:
        self.live_workers: frozenset[str] = frozenset()
        self.stands_aside = False
        """It can run none of its agents and others can run them all, so it should take no message."""
        self._store, self._chores, self._settings = store, chores, settings
        self._specs: Sequence[AgentSpec] = ()
        self._row: dict[str, Any] = {"id": worker_id, "agent_errors": {}, "draining": False}
        self._looking: asyncio.Future[Any] | None = None

    async def join(
        self, project: Project, specs: Sequence[AgentSpec], queues: Sequence[str], *, shared: bool
    ) -> None:
        """One that is not `shared` stores its specs for its own jobs, and offers them to nobody."""
        self._specs = specs
        self._row |= {
            "queues": list(queues),
            "concurrency": self._settings.concurrency,
            "agents": {spec.name: spec.hash for spec in specs if shared},
            "tools": {name: tool.spec.model_dump() for name, tool in project.tools.items() if shared},
            "problems": [logs.scrub(str(problem)) for problem in project.problems],
        }
        await self._register()

    def _register(self) -> "asyncio.Future[None]":
        seconds = self._settings.lease_seconds
        return self._store.write(
            partial(fleet.register, specs=self._specs, lease_seconds=seconds, **self._row)
        )

    def describe(self, **columns: Any) -> None:
        self._row |= columns
        if "queues" in self._row:  # else it has yet to join
            describe = partial(fleet.describe_worker, worker_id=self._row["id"], **columns)
            self._chores.start(self._store.write(describe))

    def on_beat(self, beat: fleet.Beat) -> None:
        if not beat.registered:  # it was silent for so long that it was forgotten
            self._chores.start(self._register())
        elif beat.live_workers != self.live_workers:
            self._chores.start(self._store.write(fleet.elect_specs))
        self.live_workers = beat.live_workers
        own = {(spec.name, spec.queue) for spec in self._specs if spec.queue in self._row["queues"]}
        errors: Mapping[str, str] = self._row["agent_errors"]
        if not (own and all(name in errors for name, _ in own)):
            self.stands_aside = False
        elif self._looking is None or self._looking.done():
            self._looking = self._chores.start(self._look_for_others(own))

    async def _look_for_others(self, own: Set[tuple[str, str]]) -> None:
        self.stands_aside = await self.is_for_others(own)

    async def is_for_others(self, work: Set[tuple[str, str]]) -> bool:
        """Whether, for each agent and queue, some live worker says that it is able, and this one does not.

        One that says so keeps the job, if only to fail it, so no job is passed round for ever.
        """
        able = await patiently(lambda: self._store.read(fleet.able_workers, self._store.dialect))
        return all(each in able and self._row["id"] not in able[each] for each in work)
