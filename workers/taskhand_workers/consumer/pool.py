"""A Celery pool whose tasks are coroutines on one event loop, so that a job costs no thread.

Celery's consumer runs in a thread of its own and calls this; so does all that touches Celery's state.
"""

import asyncio
import os
import time
import uuid
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from math import inf
from typing import Any

from celery.concurrency.base import BasePool
from celery.worker.state import active_requests, task_ready

from taskhand_workers.consumer.intake import pop_more
from taskhand_workers.engine.engine import Engine
from taskhand_workers.engine.runner import Outcome

MAX_LAG_SECONDS = 0.25
"""While a message takes longer than this to reach the loop, the worker takes no other."""
MAX_HANDED_OVER = 32
"""In one turn of the loop, so a worker that is short of CPU leaves the backlog to others."""
BACKLOG_SECONDS = 0.05
"""A message that has waited this long is likely to have others behind it."""


class LoopPool(BasePool):  # type: ignore[misc]
    engine: Engine
    loop: asyncio.AbstractEventLoop
    task_join_will_block = False  # or Celery would forbid a tool to wait for a task of the user's own

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.consumer: Any = None
        # Before kombu 5.7, `call_soon` does not wake the consumer's thread.
        self._woken, self._wake = os.pipe()
        os.set_blocking(self._wake, False)
        self._is_told = self._is_popping_more = False
        self._held: set[Any] = set()
        self._handed_over: deque[float] = deque()
        self._reports: deque[Callable[[], None]] = deque()
        self._tasks: set[asyncio.Task[Outcome]] = set()

    def register_with_event_loop(self, hub: Any) -> None:
        hub.add_reader(self._woken, self._report)
        self.tell(lambda: None)  # for what ended while Redis was away

    @property
    def _room(self) -> int:
        return int(min(self.limit - len(self._held), MAX_HANDED_OVER - len(self._handed_over)))

    def wants_work(self) -> bool:
        if not self.engine.takes_jobs or self._room <= 0:
            return False
        try:
            return time.monotonic() - self._handed_over[0] < MAX_LAG_SECONDS
        except IndexError:
            return True

    def on_apply(self, *_: Any, accept_callback: Any, **__: Any) -> None:
        request = accept_callback.__self__
        self._held.add(request)
        now = time.monotonic()
        request.on_accepted(request.args[1], now)  # the job's id stands for the process id
        self._handed_over.append(now)
        self.loop.call_soon_threadsafe(self._start, request)
        has_waited = time.time() - request.request_dict.get("sent_at", inf) > BACKLOG_SECONDS
        if has_waited and not self._is_popping_more and self._room > 1 and self.wants_work():
            self._is_popping_more = True
            try:
                pop_more(self.consumer, *_place(request), self._room)
            finally:
                self._is_popping_more = False

    def terminate_job(self, pid: str, signal: Any = None) -> None:
        """Flower's Terminate button. The database must hear of it, or the reaper would run the job again."""
        self.loop.call_soon_threadsafe(self.engine.cancel, pid, "The job was terminated in Flower.")

    def _start(self, request: Any) -> None:
        began = self._handed_over.popleft()
        if len(self._handed_over) >= MAX_HANDED_OVER - 1 or time.monotonic() - began >= MAX_LAG_SECONDS:
            self.tell(lambda: None)  # so that the consumer looks at `wants_work` again
        queue, priority = _place(request)
        if self.engine.dealer.is_out_of_turn(queue, priority):
            self.engine.dealer.put_back(queue)
            self.tell(partial(self._conclude, request, Outcome("ignored", "out of turn"), 0))
            return
        task = self.loop.create_task(request.task.run(*request.args))
        self._tasks.add(task)
        task.add_done_callback(partial(self._on_done, request, began))

    def _on_done(self, request: Any, began: float, task: "asyncio.Task[Outcome]") -> None:
        self._tasks.discard(task)
        if task.cancelled():
            outcome = Outcome("revoked", "interrupted")
        elif (error := task.exception()) is not None:
            self.loop.call_exception_handler({"message": "A run failed outside its job.", "exception": error})
            outcome = Outcome("failed", "internal_error")
        else:
            outcome = task.result()
        self.tell(partial(self._conclude, request, outcome, time.monotonic() - began))

    def tell(self, report: Callable[[], None]) -> None:
        """Have the consumer's thread do this."""
        self._reports.append(report)
        if not self._is_told:
            self._is_told = True
            with suppress(BlockingIOError):
                os.write(self._wake, b".")

    def _report(self) -> None:
        os.read(self._woken, 1 << 16)
        self._is_told = False
        while self._reports:
            self._reports.popleft()()

    def _conclude(self, request: Any, outcome: Outcome, runtime: float) -> None:
        self._held.discard(request)
        if request not in active_requests:  # terminated, which Celery has reported
            return
        task_ready(request, successful=outcome.state == "succeeded")
        if outcome.state == "succeeded":
            self._send(request.id, "task-succeeded", result=outcome.detail, runtime=runtime)
        elif outcome.state == "failed":
            self._send(
                request.id, "task-failed", exception=outcome.detail, result=outcome.detail, runtime=runtime
            )
        elif outcome.state == "revoked":
            self._send(
                request.id, "task-revoked", terminated=True, signum=None, expired=False, runtime=runtime
            )
        else:
            self._send(request.id, "task-rejected", requeue=False, result=f"ignored: {outcome.detail}")

    def report_failure(self, job_id: str, agent: str, code: str) -> None:
        """Show a job that the reaper failed, and that therefore has no run of its own."""
        task_id = str(uuid.uuid4())
        self.tell(
            partial(self._send, task_id, "task-received", name=agent, args=repr((agent, job_id)), kwargs="{}")
        )
        self.tell(partial(self._send, task_id, "task-failed", exception=code, result=code))

    def _send(self, task_id: str, type: str, **fields: Any) -> None:
        # The consumer's current dispatcher: the request's own may belong to a connection that was lost.
        if self.consumer is not None and self.consumer.event_dispatcher is not None:
            self.consumer.event_dispatcher.send(type, uuid=task_id, **fields)


def _place(request: Any) -> tuple[str, int]:
    """Its queue and its priority."""
    return request.delivery_info["routing_key"], request.delivery_info["priority"] or 0
