"""Waiting in the midst of a run: in place if it is short, and otherwise by giving the slot up."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from taskhand._core.jobs.waiting import WaitingOn
from taskhand._store.jobs import lifecycle
from taskhand_workers.base.interruptions import LONGEST_IN_PLACE_SECONDS, Suspend
from taskhand_workers.run.run import Run

UNREPORTED_SECONDS = 0.25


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
