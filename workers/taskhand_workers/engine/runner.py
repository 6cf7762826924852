"""One run of a claimed job, from its journal to an ending or a wait."""

import asyncio
import logging
import weakref
from collections.abc import AsyncIterator
from contextlib import AbstractContextManager, ExitStack, asynccontextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Literal

from taskhand._store.db.tables.jobs import JobRow
from taskhand._store.jobs import lifecycle, recovery, runs
from taskhand._store.records.agents.catalog import UnreadableSpecError
from taskhand.errors import TaskhandError, UnavailableError
from taskhand_workers import kinds
from taskhand_workers.background.hooks import AgentHooks
from taskhand_workers.base import user_code
from taskhand_workers.base.disclosure import public_message
from taskhand_workers.base.interruptions import LeaseLost, Suspend, hand_back
from taskhand_workers.base.tasks import stop_clock
from taskhand_workers.engine import versions
from taskhand_workers.run.host import Host
from taskhand_workers.run.journal import Journal
from taskhand_workers.run.run import Run
from taskhand_workers.run.state import State
from taskhand_workers.steps.calling import apart

OUTAGE_PAUSE_SECONDS = 1

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Outcome:
    """How a run ended, for Flower. `detail` is a status or a code, never text that could quote a prompt."""

    state: Literal["succeeded", "failed", "revoked", "ignored"]
    detail: str


class Runner:
    def __init__(self, host: Host, hooks: AgentHooks) -> None:
        self._host, self._hooks = host, hooks
        self._suspects = asyncio.Lock()

    async def execute(self, claim: runs.Claim, journal: Journal) -> Outcome:
        try:
            return await self._conclude(claim, journal)
        except LeaseLost as lost:
            log.info("The job is now %s, so this run stops.", lost)
            return Outcome("revoked", str(lost))

    async def _conclude(self, claim: runs.Claim, journal: Journal) -> Outcome:
        try:
            await self._perform(claim, journal)
        except asyncio.CancelledError:
            # Either the job has moved, and the write is refused, or the worker's grace period is over.
            return await _suspend(journal, hand_back())
        except Suspend as suspension:
            return await _suspend(journal, suspension)
        except UnreadableSpecError as error:  # a newer worker can run it
            later = Suspend("agent_error", error.message, delay_seconds=OUTAGE_PAUSE_SECONDS)
            return await _suspend(journal, later)
        except TaskhandError as error:
            if isinstance(error, UnavailableError) and error.code == "database_unavailable":
                reason = user_code.storable(error.message)
                return await _suspend(journal, Suspend("retry", reason, delay_seconds=OUTAGE_PAUSE_SECONDS))
            return await _fail(journal, error.code, error.message)
        except Exception as error:
            log.exception("The job met an unexpected error.")
            return await _fail(journal, "internal_error", public_message(error))
        return Outcome("succeeded", "succeeded")

    async def _perform(self, claim: runs.Claim, journal: Journal) -> None:
        host, job = self._host, claim.job
        async with self._alone_if_suspect(job, journal):
            journal.on_secrets = partial(host.vault.follow, job.tenant)
            await journal.on_secrets(claim.secrets_set_at)
            host.vault.of(job.tenant).use()
            if job.epoch > 1 or job.options.forked_from:
                steps, journal.messages = await host.read(runs.load_journal, job)
                journal.adopt(steps)
            spec = await versions.spec_to_run(host, job, journal)
            owner = spec if job.parent_id is None else await host.pinned_spec(claim.conversation_spec_hash)
            await self._hooks.require_started(job.agent)
            run = Run(host, job, claim.share, spec, journal, State(host, journal, job.conversation_id, owner))
            apart.note_suspects(run)
            stop_clock.set(partial(_off_the_clock, weakref.ref(run)))
            try:
                async with run.clock:
                    await kinds.PERFORM[run.kind](run)
            except TimeoutError as error:
                if not run.clock.expired():
                    raise
                message = (
                    f"The job ran for over {job.timeout_seconds:g} s. Retry it with more timeout_seconds."
                )
                raise TaskhandError(message, code="timeout") from error
            finally:
                journal.leave_run()

    @asynccontextmanager
    async def _alone_if_suspect(self, job: JobRow, journal: Journal) -> AsyncIterator[None]:
        """Jobs that were there at two crashes take turns, each until it has finished a step."""
        if job.strikes < recovery.SUSPECT_STRIKES:
            yield
            return
        await self._suspects.acquire()
        with ExitStack() as turn:
            turn.callback(self._suspects.release)
            journal.on_progress = turn.close  # which releases it only once
            await journal.commit(runs.isolate)
            yield


def _off_the_clock(run: "weakref.ref[Run]") -> AbstractContextManager[None]:
    """Weakly, since each timer and pooled connection keeps the context in which it was made."""
    return nullcontext() if (alive := run()) is None else alive.off_the_clock()


async def _suspend(journal: Journal, suspension: Suspend) -> Outcome:
    on, reason, delay = suspension.waiting_on, suspension.reason, suspension.delay_seconds
    await journal.commit(partial(runs.suspend, on=on, reason=reason, delay_seconds=delay))
    return Outcome("succeeded", f"waiting on {on}")


async def _fail(journal: Journal, code: str, message: str) -> Outcome:
    message = user_code.storable(message)[: user_code.MAX_ERROR_CHARACTERS]
    await journal.commit(partial(lifecycle.fail, code=code, message=message))
    return Outcome("failed", code)
