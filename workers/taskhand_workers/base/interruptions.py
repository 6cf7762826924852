"""What stops a run without failing its job. They derive from `BaseException`, so that a tool's
`except Exception` lets them through."""

import asyncio
from collections.abc import Coroutine, Sequence
from typing import Any, TypeVar

from taskhand._core.jobs.waiting import FOR_NEWS, WaitingOn

T = TypeVar("T")

LONGEST_IN_PLACE_SECONDS = 5
"""A job that must wait longer gives its slot up."""


class LeaseLost(BaseException):
    """The job is no longer this run's: it was cancelled, or given to another worker."""


class Suspend(BaseException):
    """The job must wait, and holds nothing meanwhile. It resumes by running again from its start.

    It waits until it is woken or, with `delay_seconds`, due.
    """

    def __init__(
        self, waiting_on: WaitingOn, reason: str | None, *, delay_seconds: float | None = None
    ) -> None:
        super().__init__(waiting_on)
        self.waiting_on = waiting_on
        self.reason = reason
        self.delay_seconds = delay_seconds


def hand_back() -> Suspend:
    return Suspend("worker", "Its worker is shutting down.", delay_seconds=0)


async def settle(work: Sequence[Coroutine[Any, Any, T]]) -> list[T]:
    """Run steps side by side, and let every one finish before any interruption or error is raised."""
    if len(work) == 1:
        return [await work[0]]
    results = await asyncio.gather(*work, return_exceptions=True)
    raised = [result for result in results if isinstance(result, BaseException)]
    if failures := [one for one in raised if not isinstance(one, Suspend)]:
        raise min(failures, key=lambda failure: not isinstance(failure, LeaseLost))
    if raised:
        raise together([one for one in raised if isinstance(one, Suspend)])
    return [result for result in results if not isinstance(result, BaseException)]


def together(waits: Sequence[Suspend]) -> Suspend:
    """One wait for many: it shows a hindrance, else what a person can help, and ends with the first timer."""
    shown = min(
        waits, key=lambda wait: FOR_NEWS.index(wait.waiting_on) if wait.waiting_on in FOR_NEWS else -1
    )
    delays = [wait.delay_seconds for wait in waits if wait.delay_seconds is not None]
    return Suspend(shown.waiting_on, shown.reason, delay_seconds=min(delays, default=None))
