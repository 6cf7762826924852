"""A workflow's own event loop. It has no thread: the worker's loop runs it, a turn at a time.

So we can tell when every branch of the workflow waits, hand it one result at a time, and record its timers.
"""

import asyncio
import contextvars
import logging
import sys
import threading
import time
import weakref
from collections import deque
from collections.abc import AsyncGenerator, Callable
from itertools import count
from typing import Any, NoReturn

import anyio.to_thread

from taskhand.errors import TaskhandError
from taskhand_workers.base import threads
from taskhand_workers.workflows.ordering import OrderedTask

SLICE_SECONDS = 0.01
"""After this long, the worker's other jobs have their turn."""

log = logging.getLogger(__name__)


class Callback:
    """What asyncio needs of a `Handle` and of a `TimerHandle`."""

    __slots__ = ("_arguments", "_context", "_function", "_when", "is_cancelled", "on_cancel")

    def __init__(self, function: Callable[..., Any], arguments: Any, context: Any, when: float = 0) -> None:
        self._function, self._arguments, self._when = function, arguments, when
        self._context = contextvars.copy_context() if context is None else context
        self.is_cancelled = False
        self.on_cancel: Callable[[], object] | None = None

    def cancel(self) -> None:
        self.is_cancelled = True
        if self.on_cancel is not None:
            self.on_cancel()

    def cancelled(self) -> bool:
        return self.is_cancelled

    def when(self) -> float:
        return self._when

    def run(self) -> None:
        if not self.is_cancelled:
            self._context.run(self._function, *self._arguments)


# `Any`, since a loop for workflows leaves most of the abstract class out.
_EventLoop: Any = asyncio.AbstractEventLoop


class WorkflowLoop(_EventLoop):  # type: ignore[misc]
    """`on_timer` is given each timer with a number that names it, and runs it when it sees fit."""

    def __init__(
        self, clock: float, on_timer: Callable[[int, Callback], None], on_news: Callable[[], None]
    ) -> None:
        self.clock = clock
        self.threads = 0
        """Those that it has started, less those that are waiting for a step."""
        self.uncounted_waits = 0
        """Of a framework's own threads and loops. While there are any, `threads` may miss one at work."""
        self.thread_ids: set[int] = set()
        self.worker_loop = asyncio.get_running_loop()
        self._on_timer, self._on_news = on_timer, on_news
        self._ready: deque[Callback] = deque()
        self._branches: dict[asyncio.Task[Any] | None, tuple[int, count[int]]] = {None: (0, count())}
        """Each task's path, and the count of the tasks and timers that it has made."""
        self._generators: weakref.WeakSet[AsyncGenerator[Any, Any]] = weakref.WeakSet()
        self._is_over = self._is_stirred = False

    @property
    def is_idle(self) -> bool:
        return not (self._ready or self._is_stirred)

    async def settle(self, when_idle: Callable[[], bool] = bool) -> None:
        """Run until nothing is ready, and `when_idle` makes nothing ready."""
        self._is_stirred = False
        done = self.worker_loop.create_future()
        self.worker_loop.call_soon(self._turn, when_idle, done)  # outside any task, as a loop must be
        await done

    def _turn(self, when_idle: Callable[[], bool], done: "asyncio.Future[None]") -> None:
        if done.cancelled():
            return
        hooks, deadline = sys.get_asyncgen_hooks(), time.monotonic() + SLICE_SECONDS
        sys.set_asyncgen_hooks(self._generators.add, self._close_generator)
        asyncio.events._set_running_loop(self)
        try:
            while self._ready or when_idle():
                if time.monotonic() > deadline:
                    self.worker_loop.call_soon(self._turn, when_idle, done)
                    return
                if self._ready:
                    self._run(self._ready.popleft())
            done.set_result(None)
        except Exception as error:
            done.set_exception(error)
        finally:
            asyncio.events._set_running_loop(self.worker_loop)
            sys.set_asyncgen_hooks(*hooks)

    def _run(self, callback: Callback) -> None:
        try:
            callback.run()
        except BaseException as error:  # such as SystemExit, which a task both keeps and raises
            self.call_exception_handler({"message": "A callback failed", "exception": error})

    def _close_generator(self, generator: AsyncGenerator[Any, Any]) -> None:
        # Whenever the collector sees fit, so it must not count among a branch's tasks.
        self.call_soon_threadsafe(lambda: asyncio.Task(generator.aclose(), loop=self))

    async def is_busy(self) -> bool:
        """Whether a thread is at work for it. Those of AnyIO, which many frameworks use, bypass the loop."""

        async def lent() -> int:
            return anyio.to_thread.current_default_thread_limiter().borrowed_tokens

        if self._is_stirred or self._ready or self.threads > 0:
            return True
        probe = asyncio.Task(lent(), loop=self)
        await self.settle()
        return self._is_stirred or self.threads + probe.result() > 0

    async def close(self) -> None:
        """Cancel what is left, as `asyncio.run` does."""
        self._is_over = True
        for _ in range(10):  # one that swallows more cancellations than this is dropped
            for task in self._branches:
                if task is not None:
                    task.cancel()
            await self.settle()
            if len(self._branches) == 1:
                break

    def call_soon(self, function: Callable[..., Any], *arguments: Any, context: Any = None) -> Callback:
        self._ready.append(callback := Callback(function, arguments, context))
        return callback

    def call_soon_threadsafe(
        self, function: Callable[..., Any], *arguments: Any, context: Any = None
    ) -> Callback:
        callback = self.call_soon(function, *arguments, context=context)
        self._is_stirred = True
        if not self.worker_loop.is_closed():
            self.worker_loop.call_soon_threadsafe(self._on_thread_news)
        return callback

    def _on_thread_news(self) -> None:
        if self._is_over:
            self._turn(bool, self.worker_loop.create_future())
        else:
            self._on_news()

    def call_later(
        self, delay: float, function: Callable[..., Any], *arguments: Any, context: Any = None
    ) -> Callback:
        return self.call_at(self.clock + delay, function, *arguments, context=context)

    def call_at(
        self, when: float, function: Callable[..., Any], *arguments: Any, context: Any = None
    ) -> Callback:
        timer = Callback(function, arguments, context, when)
        self._on_timer(self._next_path(), timer)
        return timer

    def _next_path(self) -> int:
        """Names a task or a timer by how it came to be, whatever other tasks did meanwhile."""
        path, made = self._branches.get(asyncio.current_task(self), self._branches[None])
        return hash((path, next(made))) % 2**48  # of whole numbers, so the same in every process

    def create_task(self, coroutine: Any, **options: Any) -> "asyncio.Task[Any]":
        options.pop("eager_start", None)
        path = self._next_path()
        task = OrderedTask(coroutine, path, loop=self, **options)
        self._branches[task] = (path, count())
        task.add_done_callback(self._branches.pop)
        return task

    def create_future(self) -> "asyncio.Future[Any]":
        return asyncio.Future(loop=self)

    def run_in_executor(
        self, executor: Any, function: Callable[..., Any], *arguments: Any
    ) -> "asyncio.Future[Any]":
        def ended() -> None:
            self.threads -= 1

        def counted() -> Any:
            self.thread_ids.add(threading.get_ident())
            try:
                return function(*arguments)
            finally:
                self.thread_ids.remove(threading.get_ident())

        work = executor.submit(function, *arguments) if executor else threads.POOL.submit(counted)
        self.threads += 1
        result = asyncio.wrap_future(work, loop=self)
        work.add_done_callback(lambda _: self.call_soon_threadsafe(ended))
        return result

    def time(self) -> float:
        return self.clock

    def is_running(self) -> bool:
        return True

    def is_closed(self) -> bool:
        return False

    def get_debug(self) -> bool:
        return False

    def get_task_factory(self) -> None:
        return None

    def call_exception_handler(self, context: dict[str, Any]) -> None:
        if not self._is_over:
            # Only its class, since its text may quote a secret.
            log.warning("%s in a workflow (%s).", context["message"], type(context.get("exception")).__name__)

    def _refuse(self, *arguments: Any, **options: Any) -> NoReturn:
        raise TaskhandError(
            "A workflow's body runs again at every resume, so it may use no network and no process. "
            "Call it in a function, through ctx.step or ctx.durable; for a model, use ctx.openai().",
            code="outside_a_step",
        )

    getaddrinfo = create_connection = create_unix_connection = create_datagram_endpoint = _refuse
    sock_connect = add_reader = add_writer = subprocess_exec = subprocess_shell = _refuse
