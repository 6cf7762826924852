"""A worker's engine: claims jobs, runs them on one event loop, and keeps its background work going."""

import asyncio
import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from taskhand._core import logs
from taskhand._core.messaging.broker import Broker
from taskhand._core.messaging.notices import Outbox
from taskhand._store.jobs import lifecycle, recovery, runs, shares
from taskhand._store.records import webhooks
from taskhand._store.records.agents import fleet
from taskhand_workers.background import retention
from taskhand_workers.background.dealer import Dealer
from taskhand_workers.background.feeder import Feeder
from taskhand_workers.background.hooks import AgentHooks
from taskhand_workers.background.reaper import Reaper
from taskhand_workers.background.registration import Registration
from taskhand_workers.background.webhooks import Courier
from taskhand_workers.base.tasks import BackgroundTasks
from taskhand_workers.engine.runner import Outcome, Runner
from taskhand_workers.run.host import Host
from taskhand_workers.run.journal import Journal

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
    """It knows nothing of Celery. With no `broker`, its owner brings it the messages and notices."""

    def __init__(self, host: Host, queues: Sequence[str], broker: Broker | None = None) -> None:
        self.host, self.queues, self.broker = host, queues, broker
        self.tasks = BackgroundTasks()
        self.reaper = Reaper(host, queues, broker)
        self.dealer = Dealer(
            host.store, queues, lambda: len(self._slots) >= min(2, host.settings.concurrency)
        )
        self._registration = Registration(host, self.tasks, queues)
        self._feeder = Feeder(host.store, host.catalog, host.settings.lease_seconds)
        self._courier = Courier(host.settings, host.store)
        self._hooks = AgentHooks(host.project.agents, self._publish_errors, queues)
        self._runner = Runner(host, self._hooks)
        self._traces = None
        if host.settings.traces:
            from taskhand._core.tracing import Traces

            self._traces = Traces("taskhand-worker")
        self._slots: dict[str, list[_Slot]] = {}
        self._left_at: dict[str, float] = {}

    def _publish_errors(self, of_hooks: dict[str, str]) -> None:
        self._registration.describe(agent_errors=self.host.model_faults | of_hooks)

    @property
    def takes_jobs(self) -> bool:
        return not (self.host.draining or self._registration.stands_aside)

    async def start(self) -> None:
        host = self.host
        for spec in host.specs.values():
            host.catalog.remember(spec)
            _agent_log(spec.name).setLevel(spec.log_level or logging.NOTSET)
        await self._registration.register()
        # Under `taskhand run` the process is the user's, and may well be waiting at a prompt.
        host.lease.start(self._on_beat, exit_if_blocked=host.private_queue is None)
        self.tasks.start(self.reaper.reap_forever())
        if self.broker is not None:
            host.live_text.is_watched = self.broker.is_watched
            self.tasks.start(self.broker.listen("workers", self.on_notice))
            self.tasks.start(self.dealer.deal_forever(self.broker))
            self.tasks.start(self._feeder.feed_forever())
            self.tasks.start(self._courier.run())
            self.tasks.start(retention.tidy_forever(host.settings, host.store))
            self.tasks.start(retention.erase_forever(host.settings, host.store))
            self.tasks.start(retention.sample_forever(host.store))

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
        if self.host.draining:
            await self.host.store.write_job(job_id, partial(recovery.resend, before=float("inf")))
            return Outcome("ignored", "draining")
        claim = await self.host.store.write(
            partial(runs.claim, job_id=job_id, worker_id=self.host.worker_id), job_id=job_id
        )
        if isinstance(claim, str):
            if claim == shares.AT_LIMIT:
                self.dealer.put_back()
            return Outcome("revoked" if claim == "cancelled" else "ignored", claim)
        slot.epoch, slot.claimed_at = claim.job.epoch, time.monotonic()
        slot.journal = Journal(self.host.store, claim, _agent_log(slot.agent))
        self._feeder.notice_job(claim.job)
        execute = partial(self._runner.execute, claim, slot.journal)
        if self._traces is None:
            outcome = await execute()
        else:
            from taskhand_workers.engine.spans import traced

            with_content = self.host.settings.trace_content
            outcome = await traced(self._traces, claim.job, slot.journal, execute, with_content=with_content)
        self._feeder.notice_job(claim.job)
        if claim.share.max_running is not None:
            self.dealer.hurry()
        _log_outcome(slot, outcome)
        return outcome

    def cancel(self, job_id: str, message: str) -> None:
        self.tasks.start(self.host.store.write_job(job_id, partial(lifecycle.cancel, message=message)))
        self.host.lease.renew_now()

    async def drain(self) -> None:
        """Begin no step, let those in flight finish within the grace period, and hand every job back."""
        self.host.draining = True
        self._registration.describe(draining=True)
        if not await self._until_idle(self.host.settings.grace_seconds):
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
        await self.host.lease.stop()
        self.tasks.cancel()
        await self._hooks.stop_all()
        retired = self.host.store.write(partial(fleet.retire, worker_id=self.host.worker_id))
        await self.host.store.close()
        await asyncio.wait([retired], timeout=1)
        if not retired.done() or retired.exception():
            log.warning("The database is away; this worker's jobs will move when its lease runs out.")
        await self.host.close_connections()
        if self._traces is not None:
            await asyncio.to_thread(self._traces.flush)
        if self.broker is not None:
            await self.broker.close()

    def on_notice(self, notice: Outbox) -> None:
        for job_id, epoch in notice.revoked:
            for slot in self._slots.get(job_id, ()):
                if slot.epoch == epoch:
                    slot.stop()
        for job_id in notice.woken:
            for slot in self._slots.get(job_id, ()):
                if slot.journal is not None:
                    slot.journal.on_woken()
        self.host.live_text.repeat(notice.watched)
        self._feeder.on_notice(notice)
        self.host.limiter.on_topics(notice.topics)
        if webhooks.TOPIC in notice.topics:
            self._courier.wake()
        if fleet.AGENTS_TOPIC in notice.topics:
            self.host.catalog.invalidate()
            self.host.lease.renew_now()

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
            rescue = partial(recovery.rescue, epoch=beat.held[job_id])
            self.tasks.start(self.host.store.write_job(job_id, rescue))
        if not self.host.draining:
            self._registration.on_beat(beat)
            self._hooks.follow(stopped=beat.stopped_agents, busy={slot.agent for slot in self._all_slots()})


def _agent_log(name: str) -> logging.Logger:
    return logging.getLogger(f"taskhand_workers.agents.{name}")


def _log_outcome(slot: _Slot, outcome: Outcome) -> None:
    level = logging.WARNING if outcome.state == "failed" else logging.INFO
    agent_log = _agent_log(slot.agent)
    result = f"failed with {outcome.detail}" if outcome.state == "failed" else outcome.detail
    agent_log.log(level, "%s: %s after %.3f s", slot.agent, result, time.monotonic() - slot.claimed_at)
