"""The world outside a workflow in `check_replay`: scripted signals and answers, and a clock that skips."""

from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import Any

import sqlalchemy as sa

from taskhand._core import values
from taskhand._local import Rehearsal
from taskhand._store import Transaction
from taskhand._store.db.dialect.sqlite import Sqlite
from taskhand._store.db.tables.columns import records
from taskhand._store.db.tables.jobs import JOB, WholeJob
from taskhand._store.db.tables.waits import OPEN, WAIT, WaitRow
from taskhand._store.jobs import recovery
from taskhand._store.jobs.waiting import waits
from taskhand_workers.run.host import Host

MAX_RESTARTS = 2000


async def move_on(host: Host, root_id: str, script: Rehearsal) -> None:
    """If every job waits, give what is waited for, or else skip to the next timer."""
    jobs, open_waits = await host.read(_survey)
    _require_steady(jobs)
    unfinished = [job for job in jobs if job.finished_at is None]
    if not unfinished or not all(map(_is_at_rest, unfinished)):
        return
    given = [(wait, value) for wait in open_waits for value in islice(_source(wait, script), 1)]
    if given:
        stored = [(wait, values.store(Any, value)) for wait, value in given]
        await host.store.write(partial(_give, given=stored), job_id=root_id)
        return
    timed = [(job.due_at, job.id) for job in unfinished if job.due_at is not None]
    if not timed:
        raise AssertionError(" ".join(map(_advice, open_waits)) or "The workflow waits for ever.")
    due_at, job_id = min(timed)
    assert isinstance(host.store.dialect, Sqlite)
    host.store.dialect.skip_to(due_at)
    await host.store.write_job(job_id, recovery.attend)


async def verify(host: Host) -> None:
    _require_steady((await host.read(_survey))[0])


def _survey(connection: sa.Connection) -> tuple[list[WholeJob], list[WaitRow]]:
    jobs = records(WholeJob, connection.execute(sa.select(JOB)))
    open_waits = connection.execute(sa.select(WAIT).where(sa.text(OPEN)).order_by(WAIT.c.id))
    return jobs, records(WaitRow, open_waits)


def _require_steady(jobs: list[WholeJob]) -> None:
    for job in sorted(jobs, key=lambda job: -job.depth):  # a parent may have caught its child's failure
        if job.error_code == "replay_diverged":
            raise AssertionError(f'"{job.agent}" failed with replay_diverged: {job.error_message}')
        if job.epoch > MAX_RESTARTS:
            raise AssertionError(f'"{job.agent}" has not ended after {MAX_RESTARTS:,} restarts.')


def _is_at_rest(job: WholeJob) -> bool:
    if job.waiting_on == "approval":  # which is about to be decided
        return False
    return job.status == "waiting" or (job.status == "queued" and job.sent_at is None)


def _source(wait: WaitRow, script: Rehearsal) -> Iterator[Any]:
    if wait.kind == "question":
        return script.answers
    return script.signals.get(wait.name, iter(())) if wait.kind == "signal" else iter(())


def _give(tx: Transaction, given: list[tuple[WaitRow, Any]]) -> None:
    for wait, value in given:
        if wait.kind == "signal":
            waits.send_signal(tx, tx.job(wait.job_id), wait.name, value)
        elif wait.is_open(tx.now):
            waits.answer(tx, wait.id, value)


def _advice(wait: WaitRow) -> str:
    if wait.kind == "question":
        return f'"{wait.agent}" asks "{wait.question}". Add its answer to answers=[...].'
    return f'"{wait.agent}" waits for the signal "{wait.name}". Add it to signals={{"{wait.name}": [...]}}.'
