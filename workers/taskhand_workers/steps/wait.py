"""Waiting: in place if it is short, and otherwise by giving the slot up."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import partial

from taskhand._core.jobs.waiting import WaitingOn
from taskhand._core.jsonio import JsonObject, timestamp
from taskhand._store import Transaction
from taskhand._store.db.tables.jobs import SET_ASIDE, JobRow
from taskhand._store.db.tables.waits import WaitKind, WaitRow
from taskhand._store.jobs import lifecycle
from taskhand._store.jobs.submission import new_id
from taskhand._store.jobs.waiting import waits
from taskhand_workers.base.interruptions import LONGEST_IN_PLACE_SECONDS, Suspend
from taskhand_workers.run.run import Run

UNREPORTED_SECONDS = 0.25

_REASONS = {
    "sleep": "It sleeps until {until}.",
    "signal": 'It waits for the signal "{name}".',
    "question": "It waits for the answer to a question.",
}


@contextmanager
def in_place(
    run: Run, on: WaitingOn, reason: str, quiet_seconds: float = UNREPORTED_SECONDS
) -> Iterator[None]:
    """The block is off the job's clock, and if it lasts, the job shows why."""
    explain = partial(lifecycle.explain, on=on, reason=reason)
    timer = asyncio.get_running_loop().call_later(quiet_seconds, run.journal.add, explain)
    try:
        with run.off_the_clock():
            yield
    finally:
        timer.cancel()


async def sleep(run: Run, on: WaitingOn, reason: str, seconds: float, *, explained: bool = False) -> None:
    """Raises `Suspend` for a long wait. The caller must then know from the journal that it has waited."""
    if seconds > LONGEST_IN_PLACE_SECONDS:
        raise Suspend(on, reason, delay_seconds=seconds)
    with run.off_the_clock() if explained else in_place(run, on, reason, quiet_seconds=0):
        await asyncio.sleep(seconds)
    run.before_step()


async def hold(
    run: Run, key: str, *, kind: WaitKind, name: str, seconds: float | None, asked: JsonObject | None = None
) -> None:
    """A step that a time, a signal or an answer ends. Raises `Suspend` until then."""
    journal, step = run.journal, run.journal.steps.get(key)
    until = None if seconds is None else journal.now() + seconds
    if step is not None and step.heard_at != SET_ASIDE:
        until = step.input["until"] and datetime.fromisoformat(step.input["until"]).timestamp()

    def begin(tx: Transaction, job: JobRow) -> None:
        place: JsonObject = {"job_id": job.id, "conversation_id": job.conversation_id, "agent": job.agent}
        row = WaitRow(
            id=wait_id,
            step=key,
            kind=kind,
            name=name,
            created_at=tx.now,
            expires_at=until,
            **place,
            **(asked or {}),
        )
        waits.begin(tx, job, row)

    if is_new := step is None or step.status != "waiting":
        run.before_step()
        wait_id = new_id()
        journal.start(key, kind, name, {**(asked or {}), "until": timestamp(until)}, "waiting")
        journal.add(begin)
    if is_new or (until is not None and until <= journal.now()):
        await journal.look([key])
    if not journal.is_done(key):
        reason = _REASONS[kind].format(name=name, until=timestamp(until))
        raise Suspend(kind, reason, delay_seconds=until and max(0.001, until - journal.now()))
