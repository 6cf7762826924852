"""What one API process holds. None of it is the truth about a job, so any process may answer."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractContextManager, asynccontextmanager
from functools import partial
from typing import Annotated

from fastapi import Depends
from starlette.requests import HTTPConnection

from taskhand._core.files import scratch
from taskhand._core.messaging import broker
from taskhand._core.messaging.notices import Outbox
from taskhand._core.settings import Settings
from taskhand._store import Store
from taskhand._store.db.recent import Recent
from taskhand._store.db.tables.jobs import WholeJob
from taskhand._store.db.tables.waits import WaitRow
from taskhand._store.jobs import reading
from taskhand._store.jobs.backlog import Backlog
from taskhand._store.jobs.caps import Caps
from taskhand._store.jobs.submission import NewJob
from taskhand._store.jobs.waiting import questions
from taskhand._store.records.agents import fleet
from taskhand._store.records.agents.catalog import Catalog
from taskhand.errors import UnavailableError
from taskhand_api.access.keyring import Keyring
from taskhand_api.live.fleet_view import FleetView
from taskhand_api.live.hub import Hub
from taskhand_api.live.repeats import Repeats
from taskhand_api.live.streams import Streams


class Services:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.broker = broker.Broker(broker.connect(settings.redis_url), settings.database_schema)
        self.store = Store(settings, self.broker.send)
        self.catalog = Catalog(self.store)
        self.backlog = Backlog(self.store, settings.max_backlog)
        self.caps = Caps(self.store)
        self.keyring = Keyring(self.store, settings)
        self.fleet = Recent(partial(self.store.read, FleetView.read, self.store.dialect))
        self.repeats = Repeats()
        self.hub = Hub(self.broker)
        self.streams = Streams(self.store, self.hub)
        self.traced: Callable[[NewJob], AbstractContextManager[object]] = contextlib.nullcontext

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        await asyncio.to_thread(scratch.remove_leftovers)
        chores = [
            asyncio.create_task(work)
            for work in (self.broker.listen("api", self._on_notice), self.broker.watch(), self.hub.tick())
        ]
        try:
            yield
        finally:
            for chore in chores:
                chore.cancel()
            await asyncio.wait(chores)
            await self.store.close()
            await self.broker.close()

    def _on_notice(self, notice: Outbox) -> None:
        self.hub.deliver(notice)
        if fleet.AGENTS_TOPIC in notice.topics:
            self.catalog.invalidate()
            self.fleet.invalidate()

    async def question_of(self, job: WholeJob) -> WaitRow | None:
        """The open question that holds the job up."""
        if job.finished_at is None and (job.started_at is not None or job.waiting_on == "turn"):
            with contextlib.suppress(UnavailableError):
                return await self.store.read(questions.holding_up, job, time.time())
        return None

    async def wait_for_end(
        self, job: WholeJob, seconds: float, *, just_read: bool = False, or_question: bool = False
    ) -> WholeJob:
        """The job once it has ended, `or_question` holds it up, or as it is after `seconds`.

        `just_read` promises no `await` between its commit and this call, so that no notice was missed.
        """
        if job.finished_at is not None or seconds <= 0:
            return job
        deadline = asyncio.get_running_loop().time() + seconds
        with self.hub.listen_for_end(job.id) as listener:
            if not just_read:
                listener.nudge()
            while job.finished_at is None and not self.hub.closing and deadline:
                if or_question and await self.question_of(job):
                    break
                try:
                    async with asyncio.timeout_at(deadline):
                        await listener.wait()
                except TimeoutError:
                    deadline = 0
                # The job is accepted, so an outage must not make the answer say otherwise.
                with contextlib.suppress(UnavailableError):
                    job = await self.store.read(reading.get, job.id)
        return job


async def services_of(connection: HTTPConnection) -> Services:
    services: Services = connection.app.state.services
    return services


Api = Annotated[Services, Depends(services_of)]
