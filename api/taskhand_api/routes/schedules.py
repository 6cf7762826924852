"""/v1/schedules"""

import time
from collections.abc import Callable
from typing import TypeVar

from fastapi import Response

from taskhand._core import tenancy
from taskhand._core.jobs.timetable import Timetable
from taskhand._core.jsonio import JsonObject
from taskhand._core.schemas.jobs import Job, JobRequest, Page
from taskhand._core.schemas.schedules import Schedule, ScheduleRequest
from taskhand._store import Transaction
from taskhand._store.db.tables.schedules import ScheduleRow
from taskhand._store.jobs import limits, requests, schedules
from taskhand._store.records import conversations
from taskhand._store.records.customers import webhook_urls
from taskhand_api.access import routing
from taskhand_api.access.auth import Caller, Reader, Submitter
from taskhand_api.access.names import ScheduleName
from taskhand_api.http.parameters import DEFAULT_LIMIT, Cursor, IdempotencyKey, Limit
from taskhand_api.http.responses import Json, page
from taskhand_api.jobs import control, files, intake
from taskhand_api.services import Api, Services

T = TypeVar("T")

router = routing.router("/v1/schedules", "schedules")


@router.put("/{name}", response_model=Schedule, responses={201: {"model": Schedule, "description": "New."}})
async def put_schedule(api: Api, caller: Submitter, name: ScheduleName, request: ScheduleRequest) -> Response:
    """Make a schedule, or replace it. Its job is checked as a submit would be, now and at each tick."""
    caller.require_access(request.agent)
    Timetable(request.cron, request.timezone, request.every_seconds).check(time.time())
    spec = await api.catalog.current(request.agent)
    if not caller.is_operator:
        limits.check_job(spec, request)
    new = await requests.checked_job(spec, request, api.settings, tenant=caller.tenant)
    await files.require(api, caller, new.files)
    if request.conversation_id is not None:
        conversation = await api.store.read(conversations.find, caller.qualified(request.conversation_id))
        caller.require_access(conversation.agent if conversation else None)
    stored = request.model_copy(update={"webhook_url": new.webhook_url})

    def put(tx: Transaction) -> tuple[ScheduleRow, int]:
        old = schedules.lock_name(tx, name)
        caller.require_access(old.agent if old else None)
        return schedules.put(tx, name, old, stored, caller.name), 200 if old else 201

    return await _answer(api, *await api.store.write(put))


@router.get("", response_model=Page[Schedule])
async def list_schedules(
    api: Api, caller: Reader, limit: Limit = DEFAULT_LIMIT, cursor: Cursor = None
) -> Response:
    """By name."""
    tenant, _, name = (cursor or "").rpartition("/")
    after = cursor and tenancy.qualified(tenant or caller.tenant, name)
    found, more = await api.store.read(schedules.page, agents=caller.agents, after=after, limit=limit)

    def cursor_of(last: JsonObject) -> str:
        return f"{last['tenant']}/{last['name']}".removeprefix(f"{caller.tenant}/")

    return page(await api.store.read(schedules.documents, found), limit, cursor_of, more=more)


@router.get("/{name}", response_model=Schedule)
async def get_schedule(api: Api, caller: Reader, name: ScheduleName) -> Response:
    """With its next ticks, and what the last one came to."""
    return await _answer(api, await _find(api, caller, name))


@router.delete("/{name}", status_code=204)
async def delete_schedule(api: Api, caller: Submitter, name: ScheduleName) -> None:
    """Its jobs stay, and those that have not ended go on."""
    await _change(api, caller, name, schedules.delete)


@router.post("/{name}/pause", response_model=Schedule)
async def pause_schedule(api: Api, caller: Submitter, name: ScheduleName) -> Response:
    """From the answer on, no tick makes a job."""
    return await _answer(api, await _change(api, caller, name, schedules.pause))


@router.post("/{name}/resume", response_model=Schedule)
async def resume_schedule(api: Api, caller: Submitter, name: ScheduleName) -> Response:
    """The ticks that fell in the pause are not made up for."""
    return await _answer(api, await _change(api, caller, name, schedules.resume))


@router.post("/{name}/run", status_code=202, response_model=Job)
async def run_schedule(
    api: Api, caller: Submitter, name: ScheduleName, idempotency_key: IdempotencyKey = None
) -> Response:
    """Submit its job now, even while it is paused. It obeys `if_running`, and does not move the next tick."""
    request = JobRequest.model_validate(webhook_urls.request_of(api.settings, await _find(api, caller, name)))
    identity = {"schedule": name}  # what a repeat must match, though the schedule may have changed
    job = await intake.accept(api, caller, request, idempotency_key, identity=identity, schedule=name)
    return Json(control.shown_to(caller, job), 202, {"Location": f"/v1/jobs/{job.id}"})


async def _find(api: Services, caller: Caller, name: str) -> ScheduleRow:
    schedule = await api.store.read(schedules.get, name)
    caller.require_access(schedule.agent)
    return schedule


async def _change(
    api: Services, caller: Caller, name: str, change: Callable[[Transaction, ScheduleRow], T]
) -> T:
    def apply(tx: Transaction) -> T:
        schedule = schedules.lock(tx, name)
        caller.require_access(schedule.agent)
        return change(tx, schedule)

    return await api.store.write(apply)


async def _answer(api: Services, schedule: ScheduleRow, status: int = 200) -> Json:
    [shown] = await api.store.read(schedules.documents, [schedule])
    return Json(shown, status)
