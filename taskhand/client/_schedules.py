"""`client.schedules`."""

from collections.abc import AsyncGenerator
from typing import Any, Unpack

from taskhand._core.schemas.jobs import Job
from taskhand._core.schemas.schedules import IfRunning, Schedule
from taskhand.client._files import with_uploads
from taskhand.client._session import Resource, given, route
from taskhand.client._types import JobOptions


class AsyncSchedules(Resource):
    """Jobs by the clock."""

    async def put(
        self,
        name: str,
        agent: str,
        input: Any = None,
        *,
        cron: str | None = None,
        timezone: str | None = None,
        every_seconds: float | None = None,
        if_running: IfRunning | None = None,
        paused: bool | None = None,
        **options: Unpack[JobOptions],
    ) -> Schedule:
        """Make a schedule or replace it, with `cron` or `every_seconds`. `options` are its jobs'."""
        job = await with_uploads(self._session, options)
        when = given(cron=cron, timezone=timezone, every_seconds=every_seconds)
        body = when | given(agent=agent, input=input, if_running=if_running, paused=paused, **job)
        return await self._session.fetch(Schedule, "PUT", route("schedules", name), json=body)

    async def get(self, name: str) -> Schedule:
        """The schedule, with its next ticks and what the last one came to."""
        return await self._session.fetch(Schedule, "GET", route("schedules", name))

    def list(self, *, limit: int | None = None) -> AsyncGenerator[Schedule]:
        """By name."""
        return self._session.items(Schedule, route("schedules"), limit)

    async def pause(self, name: str) -> Schedule:
        """Stop its ticks. Its jobs go on."""
        return await self._session.fetch(Schedule, "POST", route("schedules", name, "pause"), repeatable=True)

    async def resume(self, name: str) -> Schedule:
        """Tick again from now on."""
        path = route("schedules", name, "resume")
        return await self._session.fetch(Schedule, "POST", path, repeatable=True)

    async def run(self, name: str, *, idempotency_key: str | None = None) -> Job:
        """Submit its job now, and return at once. With `if_running` "skip", a conflict while one is open."""
        return await self._session.create(Job, route("schedules", name, "run"), idempotency_key)

    async def delete(self, name: str) -> None:
        """Delete it. Its jobs stay."""
        await self._session.call("DELETE", route("schedules", name))
