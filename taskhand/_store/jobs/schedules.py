"""A schedule's changes, each under its row's lock. One commit moves `next_at` on and makes the job."""

import time
from collections.abc import Collection
from dataclasses import replace
from typing import Any

import sqlalchemy as sa

from taskhand._core import jsonio, tenancy
from taskhand._core.jsonio import JsonObject, timestamp
from taskhand._core.schemas.jobs import JobRequest
from taskhand._core.schemas.schedules import Schedule, ScheduleRequest, TickOutcome
from taskhand._core.spec import name_in
from taskhand._store.db import paging
from taskhand._store.db.tables.columns import filters, first_record, one_record, records
from taskhand._store.db.tables.jobs import JOB, OPEN_OF_SCHEDULE, WholeJob
from taskhand._store.db.tables.schedules import SCHEDULE, ScheduleRow
from taskhand._store.db.transaction import Transaction
from taskhand._store.jobs import requests, submission
from taskhand._store.jobs.submission import NewJob
from taskhand._store.records import keys, webhooks
from taskhand._store.records.customers import monthly
from taskhand._store.records.documents import document
from taskhand._store.records.files import uses
from taskhand.errors import ConflictError, ForbiddenError, TaskhandError, TooLargeError, UnauthorizedError

MAX_SCHEDULES = 10_000
"""Of each tenant."""
MAX_REQUEST_BYTES = 1024 * 1024
RETRY_SECONDS = 10
UPCOMING = 3

_JOB_DEFAULTS = JobRequest.model_validate({}).model_dump()


def _named(name: str) -> sa.Select[*tuple[Any, ...]]:
    """Every look-up by name goes through this, or through `_open_job`."""
    return sa.select(SCHEDULE).where(SCHEDULE.c.name == name)


def _open_job(tx: Transaction, schedule: ScheduleRow) -> str | None:
    unfinished = sa.select(JOB.c.id).where(JOB.c.schedule == schedule.name, sa.text(OPEN_OF_SCHEDULE))
    job_id: str | None = tx.execute(unfinished.limit(1)).scalar()
    return job_id


def get(connection: sa.Connection, name: str) -> ScheduleRow:
    return one_record(ScheduleRow, connection.execute(_named(name)), "schedule", name)


def page(
    connection: sa.Connection, *, agents: Collection[str] | None, after: str | None, limit: int
) -> paging.Page[ScheduleRow]:
    """By name."""
    query = sa.select(SCHEDULE).where(SCHEDULE.c.name > (after or ""), *filters(SCHEDULE, agent=agents))
    return paging.read(connection, ScheduleRow, query.order_by(SCHEDULE.c.name), limit, SCHEDULE.c.request)


def documents(connection: sa.Connection, found: Collection[ScheduleRow]) -> list[JsonObject]:
    ids = [schedule.last_job_id for schedule in found if schedule.last_job_id]
    last_jobs = connection.execute(sa.select(JOB.c.id, JOB.c.status).where(JOB.c.id.in_(ids)))
    statuses = {job.id: job.status for job in last_jobs}
    return [_document(schedule, statuses.get(schedule.last_job_id)) for schedule in found]


def _document(schedule: ScheduleRow, last_job_status: str | None) -> JsonObject:
    job = _JOB_DEFAULTS | schedule.request
    job["webhook_url"] = job["webhook_url"] and webhooks.origin(job["webhook_url"])
    upcoming = [] if schedule.next_at is None else [schedule.next_at]
    while 0 < len(upcoming) < UPCOMING:
        upcoming.append(schedule.timetable.next_after(max(upcoming[-1], time.time()), upcoming[-1]))
    derived = {"paused": not upcoming, "upcoming": list(map(timestamp, upcoming))}
    derived |= {"name": tenancy.plain(schedule.name), "last_job_status": last_job_status}
    return document(Schedule, schedule, **job, **derived)


def lock(tx: Transaction, name: str) -> ScheduleRow:
    return one_record(ScheduleRow, tx.execute(_named(name).with_for_update()), "schedule", name)


def lock_name(tx: Transaction, name: str) -> ScheduleRow | None:
    """The schedule; if there is none, nobody else can make one until the commit."""
    if found := first_record(ScheduleRow, tx.execute(_named(name).with_for_update())):
        return found
    tx.lock_shared()
    return first_record(ScheduleRow, tx.execute(_named(name).with_for_update()))


def put(
    tx: Transaction, name: str, old: ScheduleRow | None, request: ScheduleRequest, key_name: str | None
) -> ScheduleRow:
    """`old` is what `lock_name` gave."""
    given: dict[str, Any] = {"request": request.job_fields(), "key_name": key_name, "updated_at": tx.now}
    given |= request.model_dump(include={"cron", "timezone", "every_seconds", "if_running"})
    given["agent"] = name_in(request.agent)
    if len(jsonio.dump_bytes(given["request"])) > MAX_REQUEST_BYTES:
        raise TooLargeError(f'The job of a schedule is at most {MAX_REQUEST_BYTES:,} bytes. Use "files".')
    if old is None:
        own = sa.select(sa.func.count()).where(SCHEDULE.c.tenant == tenancy.owner(name))
        if tx.execute(own).scalar_one() >= MAX_SCHEDULES:
            message = f"There are {MAX_SCHEDULES:,} schedules, which is the limit. Delete one."
            raise ConflictError(message, code="too_many_schedules")
        schedule = ScheduleRow(
            id=submission.new_id(), tenant=tenancy.owner(name), name=name, created_at=tx.now, **given
        )
        tx.insert(SCHEDULE, dict(vars(schedule)))
    else:
        schedule = _change(tx, old, **given, error=None)
    if (ids := requests.file_ids(request)) or old is not None:
        uses.set_for_schedule(tx, schedule.tenant, schedule.id, ids)
    stays_paused = request.paused is None and old is not None and old.next_at is None
    if request.paused or stays_paused:
        return pause(tx, schedule)
    # A deploy that puts it again must neither restart its interval nor drop a tick that is due.
    is_retimed = old is not None and old.timetable != schedule.timetable
    return resume(tx, pause(tx, schedule) if is_retimed else schedule)


def pause(tx: Transaction, schedule: ScheduleRow) -> ScheduleRow:
    return _change(tx, schedule, next_at=None, due_at=None)


def resume(tx: Transaction, schedule: ScheduleRow) -> ScheduleRow:
    next_at = schedule.next_at or schedule.timetable.next_after(tx.now, tx.now)
    return _change(tx, schedule, next_at=next_at, due_at=next_at)


def delete(tx: Transaction, schedule: ScheduleRow) -> None:
    uses.set_for_schedule(tx, schedule.tenant, schedule.id, ())
    tx.execute(SCHEDULE.delete().where(SCHEDULE.c.id == schedule.id))


def run_now(tx: Transaction, name: str, new: NewJob) -> WholeJob:
    """A job beside the timetable."""
    schedule = lock(tx, name)
    if schedule.if_running == "skip" and (job_id := _open_job(tx, schedule)):
        message = f'The schedule\'s job {job_id} has not ended. Wait, cancel it, or use if_running "start".'
        raise ConflictError(message, code="schedule_busy")
    _change(tx, schedule, last_job_id=new.id)
    return submission.submit(tx, new)


def due_among(connection: sa.Connection, ids: Collection[str], now: float) -> list[ScheduleRow]:
    due = sa.select(SCHEDULE).where(SCHEDULE.c.id.in_(ids), SCHEDULE.c.due_at <= now)
    return records(ScheduleRow, connection.execute(due))


def tick(tx: Transaction, seen: ScheduleRow, made: NewJob | TaskhandError) -> ScheduleRow | None:
    """Submit the job that was `made` from the row as it was `seen`, or record why there is none.

    Gives `None` if another worker came first, or the schedule has changed since.
    """
    unchanged = (SCHEDULE.c[name] == getattr(seen, name) for name in ("id", "due_at", "updated_at"))
    # Without waiting: whoever has the row is making this tick, or leaves it for the next pass.
    mine = sa.select(SCHEDULE).where(*unchanged).with_for_update(skip_locked=True)
    if (schedule := first_record(ScheduleRow, tx.execute(mine))) is None:
        return None
    if isinstance(made, TaskhandError):
        return _refused(tx, schedule, made)
    _require_rights(tx, made)
    monthly.require_money(tx.connection, tx.dialect, made.tenant)
    if schedule.if_running == "skip" and _open_job(tx, schedule):
        return _advance(tx, schedule, "skipped", error=None, skipped_ticks=schedule.skipped_ticks + 1)
    submission.submit(tx, made)
    return _advance(tx, schedule, "submitted", error=None, last_job_id=made.id)


def _refused(tx: Transaction, schedule: ScheduleRow, refusal: TaskhandError) -> ScheduleRow:
    error = {"code": refusal.code, "message": jsonio.clean_text(refusal.message)}
    if refusal.status == 429 or refusal.status >= 500:  # the same request may pass later
        again = {"due_at": tx.now + RETRY_SECONDS, "last_tick_at": tx.now}
        return _change(tx, schedule, **again, last_outcome="delayed", error=error)
    return _advance(tx, schedule, "failed", error=error, failed_ticks=schedule.failed_ticks + 1)


def _require_rights(tx: Transaction, new: NewJob) -> None:
    """A tick may do what the key that put the schedule could do now."""
    if (key := tx.read(keys.find, "name", new.key_name or "")) is None:
        return
    if key.revoked_at is not None:
        message = f'Its key "{key.name}" has been revoked. Put the schedule again with another.'
        raise UnauthorizedError(message, code="key_revoked")
    agent = new.conversation_id and tx.conversation(new.conversation_id).agent
    if agent and key.agents is not None and agent not in key.agents:
        raise ForbiddenError(f'Its key may not use the agent "{agent}", whose conversation that is.')


def _advance(tx: Transaction, schedule: ScheduleRow, outcome: TickOutcome, **more: Any) -> ScheduleRow:
    """Past the present, so that one job makes up for every tick that was missed."""
    assert schedule.next_at is not None
    at = schedule.timetable.next_after(max(tx.now, schedule.next_at), schedule.next_at)
    return _change(tx, schedule, next_at=at, due_at=at, last_tick_at=tx.now, last_outcome=outcome, **more)


def _change(tx: Transaction, schedule: ScheduleRow, **columns: Any) -> ScheduleRow:
    tx.update(SCHEDULE, {"id": schedule.id, **columns})
    return replace(schedule, **columns)
