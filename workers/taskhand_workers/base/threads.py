"""Threads for users' sync functions. Those that compute share the GIL with the loop and the lease."""

import asyncio
import contextvars
import logging
import sys
import threading
import time
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar, cast
from weakref import WeakKeyDictionary

from taskhand_workers.base import tasks

T = TypeVar("T")

MAX_THREADS = 4096
MAX_BUSY_THREADS = 2
"""Of one function that computes, while the GIL is in demand. More would get no more done."""
MAX_OVERTAKING_THREADS = 8
OVERTAKE_SECONDS = 5
"""A call that has been first in line for this long starts all the same, since it may be a short one."""
SWITCH_SECONDS = 0.0002
"""Python's own 5 ms is what the loop would wait, for each busy thread, after each read or write. But this
costs a third more CPU a job, so it holds only while a function computes."""
WATCH_SECONDS = 0.1
LIGHT_CPU_SECONDS = 0.02
REPORTED_CPU_SECONDS = 0.5

# Threads are made as needed, so a function that blocks delays no other.
POOL = ThreadPoolExecutor(MAX_THREADS, thread_name_prefix="taskhand-tool")

log = logging.getLogger(__name__)


class Delay:
    """The time that a call waits for its thread, which is no part of its time limit."""

    def __init__(self) -> None:
        self.seconds, self.is_waiting = 0.0, False


delay: contextvars.ContextVar[Delay] = contextvars.ContextVar("delay")
started: contextvars.ContextVar[list[Future[Any]]] = contextvars.ContextVar("started")
"""Collects the threads of a call, for a caller that must know when the last has ended."""


class _Function:
    """What one function's calls have shown of it."""

    def __init__(self, name: str) -> None:
        self.running, self._name = 0, name
        self.thread_ids: set[int] = set()
        self._is_light = self._is_reported = False
        self._line, self._room = asyncio.Lock(), asyncio.Event()

    async def wait_for_room(self) -> None:
        if self._is_light or self.running < MAX_BUSY_THREADS:
            return
        own, began = delay.get(Delay()), time.monotonic()
        own.is_waiting = True
        try:
            async with self._line:
                overtakes_at = time.monotonic() + OVERTAKE_SECONDS
                while self.running >= MAX_BUSY_THREADS and not self._is_light and self._computes():
                    if time.monotonic() > overtakes_at and self.running < MAX_OVERTAKING_THREADS:
                        break
                    self._room.clear()
                    await tasks.nap(0.1, self._room)
        finally:
            own.seconds, own.is_waiting = own.seconds + time.monotonic() - began, False

    def _computes(self) -> bool:
        if sys.platform != "linux":  # which alone shows another thread's CPU time
            return _is_gil_in_demand()
        clocks = [time.pthread_getcpuclockid(each) for each in list(self.thread_ids)[:MAX_OVERTAKING_THREADS]]
        before = sum(map(time.clock_gettime_ns, clocks))
        return _is_gil_in_demand() and (not clocks or sum(map(time.clock_gettime_ns, clocks)) > before)

    def ended(self, cpu_seconds: float) -> None:
        self.running -= 1
        self._is_light = cpu_seconds < LIGHT_CPU_SECONDS
        self._room.set()
        if cpu_seconds > REPORTED_CPU_SECONDS and not self._is_reported:
            self._is_reported = True
            advice = "which slows this worker's other jobs. Give it @tool(process=True)."
            log.warning('A call of "%s" took %.1f s of CPU, %s', self._name, cpu_seconds, advice)


class _Threads:
    """Those of one loop."""

    def __init__(self) -> None:
        self.functions: dict[str, _Function] = {}
        self.calls: set[object] = set()
        self._is_watching = False

    def watch(self) -> None:
        if not self._is_watching:
            self._is_watching = True
            asyncio.get_running_loop().call_later(WATCH_SECONDS, self._look, set(self.calls))

    def _look(self, earlier: set[object]) -> None:
        is_hogged = not self.calls.isdisjoint(earlier) and _is_gil_in_demand()
        sys.setswitchinterval(SWITCH_SECONDS if is_hogged else _USUAL_SWITCH_SECONDS)
        self._is_watching = False
        if self.calls:
            self.watch()


_USUAL_SWITCH_SECONDS = sys.getswitchinterval()
_of_loop: WeakKeyDictionary[asyncio.AbstractEventLoop, _Threads] = WeakKeyDictionary()


def _is_gil_in_demand() -> bool:
    """Whether a thread that lets go of it has to wait to get it back, time after time."""
    for _ in range(3):
        began = time.perf_counter()
        time.sleep(0.0001)
        if time.perf_counter() - began < 0.0002 + sys.getswitchinterval() / 2:
            return False
    return True


async def run(function: Callable[..., Any], work: Callable[[], T]) -> T:
    """Do `work`, which is a call of `function`, in a thread."""
    inner = function.func if isinstance(function, partial) else function
    name, loop = getattr(inner, "__qualname__", type(inner).__qualname__), asyncio.get_running_loop()
    own = _of_loop.get(loop) or _of_loop.setdefault(loop, _Threads())
    known = own.functions.get(name) or own.functions.setdefault(name, _Function(name))
    await known.wait_for_room()
    cpu_seconds = 0.0

    def measured() -> T:
        nonlocal cpu_seconds
        began = time.thread_time()
        known.thread_ids.add(threading.get_ident())
        try:
            return work()
        finally:
            known.thread_ids.discard(threading.get_ident())
            cpu_seconds = time.thread_time() - began

    known.running += 1
    thread = POOL.submit(contextvars.copy_context().run, measured)
    started.get([]).append(thread)
    own.calls.add(thread)
    thread.add_done_callback(own.calls.discard)
    own.watch()
    try:
        return await asyncio.wrap_future(thread)
    finally:
        if thread.done():
            known.ended(cpu_seconds)
        else:  # nobody waits for it any more, but it goes on
            thread.add_done_callback(
                lambda _: loop.is_closed() or loop.call_soon_threadsafe(known.ended, cpu_seconds)
            )


def on_loop(loop: asyncio.AbstractEventLoop, work: Coroutine[Any, Any, T]) -> Awaitable[T]:
    """For a method that async functions await, and that gives a sync function's thread the value itself."""
    if (own := running_loop()) is loop:
        return work
    pending = asyncio.run_coroutine_threadsafe(work, loop)
    return cast(Awaitable[T], pending.result()) if own is None else asyncio.wrap_future(pending)


def running_loop() -> asyncio.AbstractEventLoop | None:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None
