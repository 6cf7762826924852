"""Between a workflow and its steps.

The workflow gets one result at a time, each once it has done all that it can with the last, and the order is
recorded. A replay gives the same results in that order, and starts nothing new until all that is recorded has
been asked for. A call that must wait is a future that is not resolved: nothing of ours is raised through it.
"""

import asyncio
import heapq
import math
from collections import deque
from collections.abc import Coroutine
from contextvars import Context, ContextVar, copy_context
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from typing import Any

from taskhand._core.jobs import step_keys
from taskhand._core.jobs.waiting import FOR_NEWS
from taskhand._core.jsonio import timestamp
from taskhand._store.jobs.waiting import waits
from taskhand._tools import outside_a_step
from taskhand.errors import TaskhandError
from taskhand_workers.base import tasks
from taskhand_workers.base.interruptions import (
    LONGEST_IN_PLACE_SECONDS,
    LeaseLost,
    Suspend,
    hand_back,
    together,
)
from taskhand_workers.run.run import Run
from taskhand_workers.steps import wait
from taskhand_workers.steps.calls import MAX_WAIT_SECONDS, Call
from taskhand_workers.workflows.loop import Callback, WorkflowLoop
from taskhand_workers.workflows.record import TIMER, Record

POLL_SECONDS = 5
BETWEEN_STEPS_SECONDS = 0.2
"""How long a step's end may wait to share a write with the next one's start, on a busy worker."""
MAX_STEPS_AT_ONCE = 256
"""More wait their turn. One that waits for a time, a person or a child does not count."""
STUCK_SECONDS = 2
"""How long a replay may stand still before it has diverged, for a thread that we know nothing of."""
LONGEST_STAY_SECONDS = 60
STUCK_FACTOR_WITH_THREADS = 15
"""Where there surely are such threads: after a crash, many replays compete for the GIL."""
LINGER_SECONDS = 1.0
LINGER_SECONDS_PER_STEP = 0.01
"""A workflow waits in place for a while, and the longer, the more its replay would cost."""

in_step: ContextVar[str | None] = ContextVar("in_step", default=None)
"""The name of the step whose function is running."""


@dataclass(eq=False, slots=True)
class _Asked:
    key: str
    call: Call
    result: "asyncio.Future[Any]"
    variables: Context = field(default_factory=copy_context)
    due: float = math.inf
    attempt: "asyncio.Task[None] | None" = None
    has_news: bool = False
    """Something inside it ended while it was under way, perhaps unseen."""
    has_ended: bool = False


class Scheduler:
    def __init__(self, run: Run) -> None:
        self._run, self._journal = run, run.journal
        self._news = asyncio.Event()
        self.record = Record(run.journal)
        self.loop = WorkflowLoop(run.job.started_at or 0.0, self._on_timer, self._news.set)
        self._serial = count()
        self._open: dict[str, _Asked] = {}
        self._fresh: deque[_Asked] = deque()
        self._cancelled: list[_Asked] = []
        self._running: set[asyncio.Task[None]] = set()
        self._parked: dict[str, Suspend] = {}
        # Two heaps: those that are parked, by when they are due; those not yet heard of, by when they ended.
        self._timed: list[tuple[float, int, _Asked]] = []
        self._ended: list[tuple[float, int, _Asked]] = []
        self._failure: BaseException | None = None
        self._must_look, self._has_all_news, self._is_over = True, True, False
        run.journal.on_woken, run.journal.linger_seconds = self._on_woken, BETWEEN_STEPS_SECONDS

    async def make(self, call: Call) -> Any:
        """On the workflow's loop, as are the next four."""
        return await self._ask(self.record.key_of(call), call).result

    def once(self, key: str, value: bool) -> bool:
        """The value that this key was first given. Unlike a step, a replay need not ask for it."""
        if key not in self._journal.steps and not self._is_over:
            self._journal.note(key, value)
        return bool(self._journal.steps[key].output) if key in self._journal.steps else value

    def _ask(self, key: str, call: Call) -> _Asked:
        asked = _Asked(key, call, self.loop.create_future())
        if self._is_over:
            asked.result.cancel()
            return asked
        self.record.note_asked(key, call)
        self._open[key] = asked
        self._fresh.append(asked)
        asked.result.add_done_callback(partial(self._on_done, asked))
        return asked

    def _on_done(self, asked: _Asked, result: "asyncio.Future[Any]") -> None:
        if result.cancelled() and asked.key in self._open:
            self._cancelled.append(self._open.pop(asked.key))
            if not self._is_over:
                self.record.note_cancelled(asked.call)

    def _on_timer(self, path: int, timer: Callback) -> None:
        """A timer of asyncio's is a call that time alone ends. It is recorded only if it fires."""
        key = f"{step_keys.call(TIMER, 'asyncio', f'{path:012x}')}:0"
        asked = self._ask(key, Call(TIMER, "asyncio", timer.when() - self.loop.clock, _no_work))
        asked.due, timer.on_cancel = timer.when(), asked.result.cancel
        asked.result.add_done_callback(lambda fired: None if fired.cancelled() else timer.run())

    async def run(self, body: Coroutine[Any, Any, Any]) -> "asyncio.Task[Any]":
        """Gives the body's task, once it and its steps have ended. Raises `Suspend`, or to fail the job."""
        main = self.loop.create_task(body)
        try:
            await self._drive(main)
            error = asyncio.CancelledError() if main.cancelled() else main.exception()
            if not self.record.is_replayed:
                raise self._divergence(f"it raised {type(error).__name__}" if error else "it returned")
            if error is None:
                self._cancelled += self._open.values()
            await self._withdraw_cancelled()
            await self._let_running_end()  # or a retry could not tell whether they took effect
        finally:
            self._is_over = True
            for attempt in self._running:
                attempt.cancel()
            await self.loop.close()
            await self._let_running_end()
        if error is not None:
            # Nothing is awaited from here to the job's failure, or a crash would amount to a retry.
            self.record.set_aside(error)
        return main

    async def _drive(self, main: "asyncio.Task[Any]") -> None:
        must_restart = False
        while True:
            self._news.clear()
            if self.record.order or not self.loop.is_idle:
                await self.loop.settle(self._hear_recorded)
            if self.record.fault is not None:
                raise self.record.fault
            if main.done():
                return
            if not self.record.is_replayed:
                factor = STUCK_FACTOR_WITH_THREADS if self.loop.uncounted_waits else 1
                await tasks.nap(STUCK_SECONDS * factor, self._news)
                if not (self._news.is_set() or await self.loop.is_busy()):
                    raise self._divergence("it waits for a later step")
                continue
            await self._withdraw_cancelled()
            if self._failure is not None or self._run.host.draining or (must_restart and not self._running):
                await self._let_running_end()
                raise self._failure or hand_back()
            has_started = self._start_fresh()
            if self._must_look or self._due_in() <= 0:
                await self._look()
            if self._hear_next():
                must_restart = self._run.host.rehearses
            else:
                if not has_started:
                    self._journal.hurry()
                await self._rest()
                self.loop.clock = max(self.loop.clock, self._journal.now())

    def _divergence(self, instead: str) -> TaskhandError:
        new = [each.call for key, each in self._open.items() if key not in self._journal.steps]
        return self.record.divergence([call for call in new if call.kind != TIMER] or new, instead)

    def _hear_recorded(self) -> bool:
        order = self.record.order
        if not order or order[0].key not in self._open:
            return False
        self._hear(self._open[order.popleft().key])
        return True

    def _hear_next(self) -> bool:
        while self._ended:
            if (asked := heapq.heappop(self._ended)[2]).key in self._open:
                if asked.call.kind == TIMER:
                    self._journal.note(asked.key)
                self.record.add(asked.key)
                self._hear(asked)
                return True
        return False

    def _hear(self, asked: _Asked) -> None:
        step = self._journal.steps[self._open.pop(asked.key).key]
        self.loop.clock = step.heard_at or 0.0
        self.record.look_for_lost_changes(asked.key, asked.call)
        try:
            asked.result.set_result(asked.call.read(step))
        except Exception as error:
            self.record.note_heard(step, error)
            asked.result.set_exception(error)
        else:
            self.record.note_heard(step)

    def _start_fresh(self) -> bool:
        """Gives whether it has started any."""
        before = len(self._running)
        while self._fresh and len(self._running) < MAX_STEPS_AT_ONCE:
            asked = self._fresh.popleft()
            if asked.key not in self._open:
                continue
            if asked.call.kind == TIMER:
                self._park_timer(asked)
            elif not self._collect(asked):
                asked.has_news = False
                asked.attempt = asyncio.create_task(self._attempt(asked), context=asked.variables.copy())
                self._running.add(asked.attempt)
                asked.attempt.add_done_callback(self._on_attempt_done)
        return len(self._running) > before

    def _park_timer(self, asked: _Asked) -> None:
        job, began = self._run.job, step_keys.of_attempt(self._run.job.attempt, "timers")
        if job.attempt > 1 or job.options.forked_from:  # then a timer from before starts anew
            if began not in self._journal.steps:
                self._journal.note(began, job.claimed_at)
            asked.due = max(asked.due, self._journal.steps[began].output + asked.call.arguments)
        if asked.due < self._journal.now() + MAX_WAIT_SECONDS:
            self._park(asked, Suspend("sleep", f"It sleeps until {timestamp(asked.due)}."))

    def _park(self, asked: _Asked, pause: Suspend) -> None:
        self._parked[asked.key] = pause
        heapq.heappush(self._timed, (asked.due, next(self._serial), asked))

    async def _attempt(self, asked: _Asked) -> None:
        in_step.set(asked.call.name)
        self._run.secrets.use()  # a framework's own thread may have asked
        outside_a_step.set(False)
        try:
            await asked.call.perform(asked.key)
        except Suspend as pause:
            asked.due = self._journal.now() + (
                math.inf if pause.delay_seconds is None else pause.delay_seconds
            )
            if asked.has_news:
                self._fresh.append(asked)
            elif asked.key in self._open and not self._collect(asked):
                self._park(asked, pause)
        except (Exception, LeaseLost) as error:
            self._failure = self._failure or error
        else:
            self._collect(asked)

    def _on_attempt_done(self, attempt: "asyncio.Task[None]") -> None:
        self._running.discard(attempt)
        self._news.set()

    def _collect(self, asked: _Asked) -> bool:
        if not asked.has_ended and self._journal.is_done(asked.key):
            self._end(asked, self._journal.steps[asked.key].finished_at or 0.0)
        return asked.has_ended

    def _end(self, asked: _Asked, at: float) -> None:
        asked.has_ended = True
        self._parked.pop(asked.key, None)
        heapq.heappush(self._ended, (at, next(self._serial), asked))

    async def _withdraw_cancelled(self) -> None:
        while self._cancelled:
            asked, steps = self._cancelled.pop(), self._journal.steps
            self._parked.pop(asked.key, None)
            if asked.attempt is not None and asked.attempt.cancel():
                await asyncio.wait([asked.attempt])
            step = steps.get(asked.key) or steps.get(step_keys.approval(asked.key))
            holds_something = step and (
                step.status in ("started", "waiting") or (step.kind, step.error) == ("signal", None)
            )
            if asked.call.kind != TIMER and (asked.attempt or holds_something):
                self._journal.add(partial(waits.withdraw, key=asked.key))
                self.record.withdrawn.add(asked.key)
                self._on_woken()  # a signal that it gives back may end another wait

    async def _let_running_end(self) -> None:
        if self._running:
            self._journal.linger_seconds = 0
            await asyncio.wait(self._running)

    def _on_woken(self) -> None:
        self._must_look = True
        self._news.set()

    def _due_in(self) -> float:
        while self._timed:
            due, _, asked = self._timed[0]
            if asked.key in self._parked and due == asked.due:
                return due - self._journal.now()
            heapq.heappop(self._timed)
        return math.inf

    async def _look(self) -> None:
        """Learn what has ended before any timer fires, so that what came first is heard first."""
        self._must_look, began = False, self._journal.now()
        if keys := list(self._journal.waiting):
            self._has_all_news = not self._running
            for step in await self._journal.look(keys, are_all=self._has_all_news):
                if (asked := self._open.get(step.key.partition("/")[0])) and not self._collect(asked):
                    asked.has_news = True
                    if self._parked.pop(asked.key, None):
                        self._fresh.append(asked)
        while self._due_in() <= 0 and self._timed[0][0] <= began:
            due, _, asked = heapq.heappop(self._timed)
            if asked.call.kind == TIMER:
                self._end(asked, due)
            else:
                del self._parked[asked.key]
                self._fresh.append(asked)
        self._start_fresh()

    async def _rest(self) -> None:
        """Until there is news. Raises `Suspend` if every branch waits, and for long."""
        if self._running and not (self._parked or self._journal.waiting):
            await self._news.wait()
            return
        if self._running or not self._parked or await self.loop.is_busy():
            await tasks.nap(min(self._due_in(), POLL_SECONDS), self._news)
            self._must_look |= not self._news.is_set()  # a notice can be lost
            return
        if self._news.is_set():
            return
        if self._journal.waiting and not self._has_all_news:
            self._must_look = True
            return
        shown, due_in = together(list(self._parked.values())), self._due_in()
        only_sleeps = all(self._open[key].call.kind == "sleep" for key in self._parked)
        stay = 0.0 if only_sleeps else LINGER_SECONDS + LINGER_SECONDS_PER_STEP * len(self._journal.steps)
        # What hinders a job is often this worker's fault, so it moves on at once.
        may_stay = shown.waiting_on in FOR_NEWS and not self._run.host.rehearses and not self._blocks_child()
        if may_stay and (stay or due_in <= LONGEST_IN_PLACE_SECONDS):
            is_short = due_in <= LONGEST_IN_PLACE_SECONDS
            with wait.in_place(self._run, shown.waiting_on, shown.reason or ""):
                await tasks.nap(due_in if is_short else min(stay, LONGEST_IN_PLACE_SECONDS), self._news)
            if is_short or self._news.is_set():
                return
        delay = None if math.isinf(due_in) else max(0.0, self._due_in())
        raise Suspend(shown.waiting_on, shown.reason, delay_seconds=delay)

    def _blocks_child(self) -> bool:
        """Its slot may be the one that a child needs, and short waits could follow each other for ever."""
        held_seconds = self._journal.now() - (self._run.job.claimed_at or 0.0)
        may_be_last = self._run.share.max_running is not None or held_seconds > LONGEST_STAY_SECONDS
        return may_be_last and any(pause.waiting_on == "children" for pause in self._parked.values())


async def _no_work(key: str) -> None:
    raise AssertionError("a timer is never performed")
