"""A worker's engine: claims jobs, runs them on one event loop, and holds what their runs share."""

import asyncio
import logging
import os
import secrets
import socket
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeVar

import sqlalchemy as sa

from taskhand._core import logs
from taskhand._core.broker import Broker
from taskhand._core.notices import Outbox
from taskhand._core.settings import Settings
from taskhand._core.spec import AgentSpec, ToolSpec
from taskhand._loading.project import LoadedAgent, Project
from taskhand._store import Store
from taskhand._store.jobs import lifecycle, recovery, runs
from taskhand._store.records import fleet, webhooks
from taskhand._store.records.catalog import Catalog
from taskhand._tools import Tool
from taskhand_workers.background import reaper, retention
from taskhand_workers.background.feeder import Feeder
from taskhand_workers.background.hooks import Hosting
from taskhand_workers.background.lease import Lease
from taskhand_workers.background.registration import Membership
from taskhand_workers.background.webhooks import Courier
from taskhand_workers.base.tasks import Chores, patiently
from taskhand_workers.engine import runner
from taskhand_workers.engine.runner import Outcome
from taskhand_workers.models import choice
from taskhand_workers.models.client import ModelClient
from taskhand_workers.models.exchange import Endpoint
from taskhand_workers.models.limits.queue import Limiter
from taskhand_workers.models.live_text import LiveText
from taskhand_workers.models.outages import Outages
from taskhand_workers.run.journal import Journal
from taskhand_workers.run.run import Run
from taskhand_workers.steps.mcp import McpTools

if TYPE_CHECKING:
    from taskhand._core.tracing import Traces

T = TypeVar("T")
P = ParamSpec("P")

HAND_BACK_SECONDS = 5
"""After the grace period, how long the last writes may take."""

log = logging.getLogger(__name__)


@dataclass(eq=False, slots=True)
class _Slot:
    """What a message holds, from its arrival until its run is over."""

    agent: str
    task: "asyncio.Task[Any]"
    epoch: int | None = None
    journal: Journal | None = None
    claimed_at: float = float("inf")
    stopping: bool = False

    def stop(self) -> None:
        if self.journal is not None and not self.stopping:
            self.stopping = True
            self.task.cancel()


class Engine:
    """Make it on the loop that it is to run on. It knows nothing of Celery."""

    private_queue: str | None = None
    """Where all its jobs and their children go, if it serves one caller alone."""

    def __init__(self, settings: Settings, project: Project, queues: Sequence[str], broker: Broker) -> None:
        self.settings, self.project, self.queues, self.broker = settings, project, queues, broker
        self.worker_id = f"{socket.gethostname()}-{os.getpid()}-{secrets.token_hex(2)}"
        self.store = Store(settings, broker.send, worker_id=self.worker_id)
        self.catalog = Catalog(self.store)
        self.chores = Chores()
        self.membership = Membership(self.store, self.chores, self.worker_id, settings)
        self.feeder = Feeder(self.store, self.catalog, settings.lease_seconds)
        self.lease = Lease(self.store, self.worker_id, settings.lease_seconds, self._on_beat)
        self.models = ModelClient()
        self.mcp = McpTools(project.mcp_servers, settings.config.resolve())
        self.traces = _traces() if settings.traces else None
        self.outages = Outages()
        self.limiter = Limiter(
            broker,
            project.models,
            self.worker_id,
            settings.lease_seconds,
            lambda: len(self.membership.live_workers),
        )
        self.live_text = LiveText(broker.send)
        self.courier = Courier(settings, self.store)
        self.hosting = Hosting(
            project.agents, lambda errors: self.membership.describe(agent_errors=errors), queues
        )
        self.suspects = asyncio.Lock()
        self.draining = False
        self.on_reaped: Callable[[str, str, str], None] = lambda job_id, agent, code: None
        self._slots: dict[str, list[_Slot]] = {}
        self._left_at: dict[str, float] = {}

    @property
    def takes_jobs(self) -> bool:
        return not (self.draining or self.membership.stands_aside)

    async def start(self, published: Sequence[AgentSpec]) -> None:
        for spec in published:
            self.catalog.remember(spec)
            _agent_log(spec.name).setLevel(spec.log_level or logging.NOTSET)
        shared = self.private_queue is None
        await self.membership.join(self.project, published, self.queues, shared=shared)
        # Under `taskhand run` the process is the user's, and may well be waiting at a prompt.
        self.lease.start(exit_if_blocked=shared)
        self.chores.start(self.broker.listen("workers", self.on_notice))
        self.chores.start(reaper.reap_forever(self))
        if shared:
            self.chores.start(self.feeder.feed_forever())
            self.chores.start(self.courier.run())
            self.chores.start(retention.tidy_forever(self.settings, self.store))
            self.chores.start(retention.sample_forever(self.store))

    async def run(self, agent: str, job_id: str) -> Outcome:
        """Answer one message: claim its job, if that is still due, and run it."""
        logs.job_id.set(job_id)
        task = asyncio.current_task()
        assert task is not None
        slot = _Slot(agent, task)
        self._slots.setdefault(job_id, []).append(slot)
        try:
            return await self._claim_and_run(job_id, slot)
        finally:
            self._slots[job_id].remove(slot)
            if not self._slots[job_id]:
                del self._slots[job_id]
            self._left_at[job_id] = time.monotonic()

    async def _claim_and_run(self, job_id: str, slot: _Slot) -> Outcome:
        if self.draining:
            await self._if_present(job_id, partial(recovery.resend, before=float("inf")))
            return Outcome("ignored", "draining")
        claim = await self.store.write(
            partial(runs.claim, job_id=job_id, worker_id=self.worker_id), job_id=job_id
        )
        if isinstance(claim, str):
            return Outcome("revoked" if claim == "cancelled" else "ignored", claim)
        slot.epoch, slot.claimed_at = claim.job.epoch, time.monotonic()
        slot.journal = Journal(self.store, claim, _agent_log(slot.agent))
        self.feeder.notice_job(claim.job)
        execute = partial(runner.execute, self, claim, slot.journal)
        if self.traces is None:
            outcome = await execute()
        else:
            from taskhand_workers.engine.spans import traced

            with_content = self.settings.trace_content
            outcome = await traced(self.traces, claim.job, slot.journal, execute, with_content=with_content)
        self.feeder.notice_job(claim.job)
        _log_outcome(slot, outcome)
        return outcome

    def cancel(self, job_id: str, message: str) -> None:
        self.chores.start(self._if_present(job_id, partial(lifecycle.cancel, message=message)))
        self.lease.renew_now()

    def _if_present(self, job_id: str, entry: runs.Entry) -> Awaitable[Any]:
        return self.store.write(lambda tx: tx.has_job(job_id) and entry(tx, tx.job(job_id)), job_id=job_id)

    async def drain(self) -> None:
        """Begin no step, let those in flight finish within the grace period, and hand every job back."""
        self.draining = True
        self.membership.describe(draining=True)
        if not await self._until_idle(self.settings.grace_seconds):
            self.interrupt()
            await self._until_idle(HAND_BACK_SECONDS)

    def interrupt(self) -> None:
        for slot in self._all_slots():
            slot.stop()

    def _all_slots(self) -> list[_Slot]:
        return [slot for slots in self._slots.values() for slot in slots]

    async def _until_idle(self, seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while self._slots and (left := deadline - time.monotonic()) > 0:
            await asyncio.wait([slot.task for slot in self._all_slots()], timeout=left)
        return not self._slots

    async def close(self) -> None:
        await self._until_idle(HAND_BACK_SECONDS)
        await self.lease.stop()
        self.chores.cancel()
        await self.hosting.stop_all()
        retired = self.store.write(partial(fleet.retire, worker_id=self.worker_id))
        await self.store.close()
        await asyncio.wait([retired], timeout=1)
        if not retired.done() or retired.exception():
            log.warning("The database is away; this worker's jobs will move when its lease runs out.")
        await self.mcp.close()
        await self.models.close()
        if self.traces is not None:
            await asyncio.to_thread(self.traces.flush)
        await self.limiter.close()
        await self.broker.close()

    def on_notice(self, notice: Outbox) -> None:
        for job_id, epoch in notice.revoked:
            for slot in self._slots.get(job_id, ()):
                if slot.epoch == epoch:
                    slot.stop()
        self.live_text.repeat(notice.watched)
        self.feeder.on_notice(notice)
        self.limiter.on_topics(notice.topics)
        if webhooks.TOPIC in notice.topics:
            self.courier.wake()
        if fleet.AGENTS_TOPIC in notice.topics:
            self.catalog.invalidate()
            self.lease.renew_now()

    def _on_beat(self, beat: fleet.Beat, began: float) -> None:
        """Reconcile the database's rows with the live tasks, since any notice may have been lost."""
        for job_id, slots in self._slots.items():
            for slot in slots:
                # One with a write in flight will hear from that write, which may be its own last.
                settled = slot.claimed_at < began and slot.journal and not slot.journal.writes_in_flight
                if settled and beat.held.get(job_id) != slot.epoch:
                    slot.stop()
        self._left_at = {job_id: at for job_id, at in self._left_at.items() if at >= began}
        for job_id in beat.held.keys() - self._slots.keys() - self._left_at.keys():
            rescue = partial(recovery.rescue, epoch=beat.held[job_id], worker_seen_at=0.0)
            self.chores.start(self._if_present(job_id, rescue))
        if not self.draining:
            self.membership.on_beat(beat)
            self.hosting.follow(stopped=beat.stopped_agents, busy={slot.agent for slot in self._all_slots()})

    async def read(
        self, query: Callable[Concatenate[sa.Connection, P], T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """`Store.read`, waiting out an outage."""
        return await patiently(lambda: self.store.read(query, *args, **kwargs))

    async def pinned_spec(self, hash: str) -> AgentSpec:
        return await patiently(lambda: self.catalog.pinned(hash))

    async def find_agent(self, name: str) -> AgentSpec:
        return await patiently(lambda: self.catalog.current(name))

    async def known_agents(self) -> Mapping[str, AgentSpec]:
        return await patiently(self.catalog.agents)

    async def offered_tools(self, run: Run) -> Sequence[ToolSpec]:
        if run.spec.tool_mode == "no_tools":
            return ()
        return [*run.spec.tools, *await self.mcp.offer(run)] if run.spec.mcp_servers else run.spec.tools

    async def find_tool(self, run: Run, name: str) -> Tool | None:
        if run.job.kind == "action":
            return run.agent.actions.get(name)
        if name in run.mcp_tools:
            return await self.mcp.find(run, name)
        return run.agent.tools.get(name) or self.project.tools.get(name)

    def endpoints(self, spec: AgentSpec, agent: LoadedAgent) -> list[Endpoint]:
        return choice.endpoints(spec, agent, self.project.models, self.settings.model)


def _traces() -> "Traces":
    from taskhand._core.tracing import Traces

    return Traces("taskhand-worker")


def _agent_log(name: str) -> logging.Logger:
    return logging.getLogger(f"taskhand_workers.agents.{name}")


def _log_outcome(slot: _Slot, outcome: Outcome) -> None:
    level = logging.WARNING if outcome.state == "failed" else logging.INFO
    agent_log = _agent_log(slot.agent)
    result = f"failed with {outcome.detail}" if outcome.state == "failed" else outcome.detail
    agent_log.log(level, "%s: %s after %.3f s", slot.agent, result, time.monotonic() - slot.claimed_at)
