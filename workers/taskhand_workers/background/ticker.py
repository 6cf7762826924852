"""Makes the jobs of the schedules that the reaper finds due. Each worker does this; there is no leader."""

import asyncio
import logging
from collections.abc import Sequence
from functools import partial

from pydantic import ValidationError

from taskhand._core import tenancy
from taskhand._core.schemas.jobs import JobRequest
from taskhand._core.settings import Settings
from taskhand._store.db.tables.schedules import ScheduleRow
from taskhand._store.jobs import limits, requests, schedules
from taskhand._store.jobs.backlog import Backlog
from taskhand._store.jobs.submission import NewJob
from taskhand._store.records.customers import webhook_urls
from taskhand.errors import TaskhandError, UnavailableError
from taskhand_workers.run.host import Host

AT_ONCE = 100

log = logging.getLogger(__name__)


class Ticker:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._backlog = Backlog(host.store, host.settings.max_backlog)

    async def tick(self, schedule_ids: Sequence[str], now: float) -> list[float]:
        """Gives the times at which those that this worker ticked are due again."""
        ticked: list[ScheduleRow | None] = []
        for start in range(0, len(schedule_ids), AT_ONCE):
            due = await self._host.store.read(schedules.due_among, schedule_ids[start : start + AT_ONCE], now)
            made = [await self._make_job(schedule) for schedule in due]
            ticked += await asyncio.gather(*map(self._commit, due, made))
        return [schedule.due_at for schedule in ticked if schedule and schedule.due_at]

    async def _make_job(self, schedule: ScheduleRow) -> NewJob | TaskhandError:
        try:
            request = _request_of(self._host.settings, schedule)
            agent, conversation_id = request.agent or schedule.agent, request.conversation_id
            spec = await self._host.catalog.choose(
                agent, conversation_id and tenancy.qualified(schedule.tenant, conversation_id)
            )
            if schedule.tenant != tenancy.DEFAULT:
                limits.check_job(spec, request)
            marks = {"tenant": schedule.tenant, "schedule": schedule.name, "key_name": schedule.key_name}
            new = await requests.checked_job(spec, request, self._host.settings, **marks)
            new.options.pin = self._host.catalog.pin(agent)
            await self._backlog.require_room(schedule.tenant)
        except Exception as error:
            return _explained(schedule, error)
        return new

    async def _commit(self, schedule: ScheduleRow, made: NewJob | TaskhandError) -> ScheduleRow | None:
        tick = partial(schedules.tick, seen=schedule, made=made)
        conversation_id = made.conversation_id if isinstance(made, NewJob) else None
        try:
            ticked = await self._host.store.write(tick, conversation_id=conversation_id, create=True)
        except Exception as error:
            # Nothing of that write was kept, so another records the cause.
            ticked = await self._host.store.write(partial(tick, made=_explained(schedule, error)))
        if ticked and ticked.error and (ticked.last_outcome == "failed" or ticked.error != schedule.error):
            log.warning(
                'The schedule "%s" made no job. %s', tenancy.plain(ticked.name), ticked.error["message"]
            )
        return ticked


def _request_of(settings: Settings, schedule: ScheduleRow) -> JobRequest:
    try:
        return JobRequest.model_validate(webhook_urls.request_of(settings, schedule))
    except ValidationError as error:
        message = f"A worker cannot read its {error.errors()[0]['loc'][0]}. Upgrade every worker."
        raise UnavailableError(message, code="unreadable_schedule") from None


def _explained(schedule: ScheduleRow, error: Exception) -> TaskhandError:
    if isinstance(error, TaskhandError):
        return error
    log.error('The tick of the schedule "%s" failed.', tenancy.plain(schedule.name), exc_info=error)
    return TaskhandError("The tick failed unexpectedly. A worker's log has the cause.")
