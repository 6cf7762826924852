"""What stops a run without failing its job. They derive from `BaseException`, so that a tool's
`except Exception` lets them through."""

import asyncio
from collections.abc import Coroutine, Sequence
from typing import Any, TypeVar

from taskhand._core.jobs.waiting import WaitingOn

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
    if raised := [result for result in results if isinstance(result, BaseException)]:
        raise min(raised, key=_urgency)
    return [result for result in results if not isinstance(result, BaseException)]


def _urgency(raised: BaseException) -> tuple[int, float]:
    if not isinstance(raised, Suspend):
        return (0 if isinstance(raised, LeaseLost) else 1, 0)
    # The earliest timer, since a job that has one is woken all the same.
    if raised.delay_seconds is not None:
        return (2, raised.delay_seconds)
    return (3 if raised.waiting_on == "approval" else 4, 0)
