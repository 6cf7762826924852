"""The reaper: once a second, mend what a dead worker, a lost message or a timer has left to do."""

import asyncio
import itertools
import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

from taskhand._core.messaging.broker import REDIS_ERRORS, Broker
from taskhand._store import Transaction
from taskhand._store.db.tables.jobs import JobRow
from taskhand._store.jobs import recovery
from taskhand._store.jobs.waiting import approvals
from taskhand.errors import ConflictError
from taskhand_workers.background.ticker import Ticker
from taskhand_workers.base import tasks
from taskhand_workers.run.host import Host

Remedy = Callable[[Transaction, JobRow], object]

PASS_SECONDS = 1.0
THOROUGH_EVERY_PASSES = 30
MESSAGE_GRACE_SECONDS = 2.0
"""The time that a message may take from its commit to Redis, or from Redis to its claim."""

log = logging.getLogger(__name__)


class Reaper:
    def __init__(self, host: Host, queues: Sequence[str], broker: Broker | None) -> None:
        self._host, self._queues, self._broker = host, queues, broker
        self._ticker = Ticker(host)
        self.on_failed: Callable[[str, str, str], None] = lambda job_id, agent, code: None

    async def reap_forever(self) -> None:
        passes = itertools.count(1)

        async def one_pass() -> float:
            with suppress(*REDIS_ERRORS):  # those who send report the outage
                return await self.reap(thorough=next(passes) % THOROUGH_EVERY_PASSES == 0)
            return PASS_SECONDS

        await tasks.repeat("The reaper's pass", one_pass, retry_seconds=PASS_SECONDS)

    async def reap(self, *, thorough: bool = False) -> float:
        """Gives the pause before the next pass: shorter if a schedule would otherwise miss a tick."""
        survey = await self._host.store.read(recovery.survey, self._host.store.dialect, self._queues)
        findings = survey.findings + (await self._host.store.read(recovery.strays) if thorough else [])
        if not self._host.lease.may_judge_others:
            findings = [finding for finding in findings if finding.kind != "orphan"]
        if orphans := sum(finding.kind == "orphan" for finding in findings):
            log.warning("Moving %d jobs off workers that have fallen silent.", orphans)
        await self._mend_all([(finding.job_id, _remedy(finding)) for finding in findings])
        # `taskhand run`, which has no broker, minds only its own job.
        due_again = await self._ticker.tick(survey.due_schedule_ids, survey.now) if self._broker else []
        for (queue, priority), oldest in survey.oldest_sent.items():
            if oldest < survey.now - MESSAGE_GRACE_SECONDS:
                await self._resend_lost(queue, priority, oldest, survey.now)
        return min([PASS_SECONDS, *(at - survey.now for at in due_again)])

    async def _resend_lost(self, queue: str, priority: int, oldest: float, now: float) -> None:
        """Age cannot tell loss from backlog, but order can. A list is first in, first out, so a job that
        was sent well before the message at its head has no message left."""
        if self._broker is None:  # its messages never leave the process
            return
        head = await self._broker.oldest_sent_at(queue, priority)
        before = min(now, now if head is None else head) - MESSAGE_GRACE_SECONDS
        if oldest >= before or await self._broker.probe() == "full":
            return
        if lost := await self._host.store.read(recovery.sent_before, queue, priority, before):
            cause = "Redis lost their messages, or a busy worker holds them; a repeat does no harm"
            log.warning('Sending %d unclaimed jobs to the queue "%s" again. %s.', len(lost), queue, cause)
            await self._mend_all([(job_id, partial(recovery.resend, before=before)) for job_id in lost])

    async def _mend_all(self, remedies: Sequence[tuple[str, Remedy]]) -> None:
        if remedies:
            free = await self._host.store.read(recovery.unlocked, {job_id for job_id, _ in remedies})
            await asyncio.gather(
                *(self._mend(job_id, remedy) for job_id, remedy in remedies if job_id in free)
            )

    async def _mend(self, job_id: str, remedy: Remedy) -> None:
        def apply(tx: Transaction) -> tuple[str, str] | None:
            if not tx.has_job(job_id) or (job := tx.job(job_id)).finished_at is not None:
                return None
            remedy(tx, job)
            return None if job.error_code is None else (job.agent, job.error_code)

        try:
            failure = await self._host.store.write(apply, job_id=job_id)
        except ConflictError:
            return  # a person, or another reaper, decided the approval first
        except Exception:  # one job that cannot be mended must not end the pass for the others
            log.exception("The reaper could not mend the job %s.", job_id)
            return
        if failure is not None:
            self.on_failed(job_id, *failure)


def _remedy(finding: recovery.Finding) -> Remedy:
    if finding.kind == "orphan":
        return partial(recovery.rescue, epoch=finding.epoch)
    if finding.kind == "expired":
        return lambda tx, _: approvals.decide(tx, finding.approval_id, "expired")
    return recovery.attend if finding.kind == "due" else recovery.unpark
