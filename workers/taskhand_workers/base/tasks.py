"""Tasks in the background, most of which repeat, and waiting out an outage of the database."""

import asyncio
import contextlib
import logging
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from typing import Any, NoReturn, TypeVar

from taskhand.errors import UnavailableError

T = TypeVar("T")

OUTAGE_PAUSE_SECONDS = 0.5
USUAL_DATABASE_SECONDS = 0.25

stop_clock: ContextVar[Callable[[], contextlib.AbstractContextManager[None]]] = ContextVar(
    "stop_clock", default=contextlib.nullcontext
)
"""Stops the timeout of the job that this task works for."""

log = logging.getLogger(__name__)


class BackgroundTasks:
    def __init__(self) -> None:
        self._running: set[asyncio.Future[Any]] = set()

    def start(self, work: Awaitable[Any]) -> "asyncio.Future[Any]":
        """Keep it alive until it ends or is cancelled, and log its failure."""
        task = asyncio.ensure_future(work)
        self._running.add(task)
        task.add_done_callback(self._on_done)
        return task

    def cancel(self) -> None:
        for task in self._running:
            task.cancel()

    def __len__(self) -> int:
        return len(self._running)

    def _on_done(self, task: "asyncio.Future[Any]") -> None:
        self._running.discard(task)
        if not task.cancelled() and task.exception() is not None:
            log.error("A background task failed.", exc_info=task.exception())


async def repeat(
    name: str,
    work: Callable[[], Awaitable[float]],
    *,
    retry_seconds: float,
    news: asyncio.Event | None = None,
) -> NoReturn:
    """`work` gives the seconds until it is next due; `news` makes it due at once."""
    news = news or asyncio.Event()
    while True:
        news.clear()
        try:
            seconds = await work()
        except Exception as error:
            if not isinstance(error, UnavailableError):  # those who write report an outage
                log.exception("%s failed.", name)
            await asyncio.sleep(retry_seconds)
        else:
            await nap(seconds, news)


async def nap(seconds: float, news: asyncio.Event) -> None:
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await news.wait()


async def patiently(ask: Callable[[], Awaitable[T]]) -> T:
    """Wait out an outage of the database."""
    with DatabaseWait():
        while True:
            try:
                return await ask()
            except UnavailableError:
                await asyncio.sleep(OUTAGE_PAUSE_SECONDS)


class DatabaseWait:
    """Only a long wait stops the job's clock, or a job that does nothing but write would never time out."""

    _stopped: contextlib.AbstractContextManager[None] | None = None

    def __enter__(self) -> None:
        self._timer = asyncio.get_running_loop().call_later(USUAL_DATABASE_SECONDS, self._stop_clock)

    def _stop_clock(self) -> None:
        self._stopped = stop_clock.get()()
        self._stopped.__enter__()

    def __exit__(self, *_: object) -> None:
        self._timer.cancel()
        if self._stopped is not None:
            self._stopped.__exit__(None, None, None)
