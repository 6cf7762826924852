"""The `Context` that a workflow is given."""

import asyncio
import functools
import inspect
import threading
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import CancelledError, Future
from pathlib import Path
from typing import Any, TypeVar, cast

from taskhand._core.jsonio import JsonObject, Message
from taskhand._core.schemas.files import File
from taskhand._tools import Function
from taskhand._workflow import shape_of
from taskhand.errors import InvalidInputError, TaskhandError
from taskhand_workers.base.threads import running_loop
from taskhand_workers.run.run import Run
from taskhand_workers.steps import calls
from taskhand_workers.steps.calls import Call
from taskhand_workers.steps.context import ToolContext
from taskhand_workers.steps.files import access
from taskhand_workers.workflows import functions
from taskhand_workers.workflows.client.exchanges import Exchanges
from taskhand_workers.workflows.holdings import Holdings
from taskhand_workers.workflows.scheduler import Scheduler, in_step
from taskhand_workers.workflows.state import StateView

T = TypeVar("T")


class WorkflowContext(ToolContext):
    def __init__(self, run: Run, scheduler: Scheduler, state: StateView, history: list[Message]) -> None:
        super().__init__(run, idempotency_key=run.job.id)
        self._scheduler, self._state, self._history = scheduler, state, history
        self._exchanges = Exchanges(run)
        self._call = functools.partial(functions.call, run, Holdings(run.secrets))
        self._unstarted: dict[int, tuple[str, Coroutine[Any, Any, Any]]] = {}

    def make(self, call: Call) -> Awaitable[Any]:
        async def awaited() -> Any:
            del self._unstarted[id(call)]
            return await self._scheduler.make(call)

        self._unstarted[id(call)] = (call.name, work := awaited())
        return self._on_own_loop(work)

    def require_all_awaited(self) -> None:
        for name, work in self._unstarted.values():
            if inspect.getcoroutinestate(work) == inspect.CORO_CREATED:
                work.close()
                message = f'The workflow never awaited its call of "{name}", which did not run. Add `await`.'
                raise TaskhandError(message, code="workflow_error")

    def step(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        return self.make(self._call(function, args, kwargs))

    def durable(self, function: Function) -> Function:
        shape = shape_of(function)

        async def call_async(*args: Any, **kwargs: Any) -> Any:
            return await self.make(self._call(function, args, kwargs, by_model=True))

        def call_sync(*args: Any, **kwargs: Any) -> Any:
            return self.block_on(self._call(function, args, kwargs, by_model=True), shape.name)

        stand_in: Any = functools.wraps(function)(call_async if shape.is_async else call_sync)
        stand_in.__name__, stand_in.__signature__ = shape.name, shape.public
        stand_in.__annotations__ = {
            name: hint
            for name, hint in inspect.get_annotations(function).items()
            if name != shape.context_parameter
        }
        return cast(Function, stand_in)

    def openai(self, *, sync: bool = False) -> Any:
        from taskhand_workers.workflows.client import sdk

        if sync:
            return sdk.sync_client(self._exchanges, functools.partial(self.block_on, what="This client"))
        return sdk.async_client(self._exchanges, self.make)

    def block_on(self, call: Call, what: str) -> Any:
        """`make`, for a caller that cannot await."""
        if running_loop() is self._scheduler.loop:
            raise TaskhandError(
                f"{what} is sync and waits for its step, so it must be called in a thread. Make the workflow "
                "a plain `def`, call it through asyncio.to_thread, or use the async form.",
                code="outside_a_thread",
            )
        return _waited(self._from_thread(self._scheduler.make(call)))

    def patched(self, name: str) -> Awaitable[bool]:
        return self._on_own_loop(self._patched(name))

    async def _patched(self, name: str) -> bool:
        return self._scheduler.once(f"patched:{name}", self._scheduler.record.is_replayed)

    @property
    def history(self) -> list[Message]:
        return self._history

    @property
    def state(self) -> Any:
        return self._state.copy()

    def update_state(self, change: Callable[[Any], Any] | None = None, /, **fields: Any) -> Awaitable[Any]:
        return self.make(self._state.update(change, fields))

    def emit(self, type: str, data: JsonObject | None = None) -> Awaitable[None]:
        payload = self._event_data(type, data)

        async def perform(key: str) -> None:
            self.run.journal.emit(key, type, payload)

        # Known by its type alone: what it tells may well hold the time.
        return self.make(Call("event", type, None, perform, details=payload))

    def read_file(self, file: File | str) -> Awaitable[bytes]:
        id = access.id_of(file)

        def load() -> bytes:
            return asyncio.run_coroutine_threadsafe(access.read(self.run, id), self._loop).result()

        async def in_order() -> bytes:
            data = await asyncio.to_thread(load)
            # A file never changes, so a replay reads it again. Only the moment that it came is recorded.
            await self._scheduler.make(calls.value(self.run, f"read:{id}", bool, bool))
            return data

        return self._on_own_loop(in_order())

    def save_file(self, name: str, data: access.Data, *, media_type: str | None = None) -> Awaitable[File]:
        if isinstance(data := access.checked(name, data), Path):
            raise InvalidInputError(
                "A replay may not find that Path. Save it inside the step that writes it."
            )
        return self.make(calls.saved_file(self.run, name, data, media_type))

    def _on_own_loop(self, work: Coroutine[Any, Any, T]) -> Awaitable[T]:
        loop = running_loop()
        if loop is self._scheduler.loop:
            return work
        pending = self._from_thread(work)
        # A thread with no loop gets the value itself.
        return cast(Awaitable[T], _waited(pending)) if loop is None else _awaited(pending)

    def _from_thread(self, work: Coroutine[Any, Any, T]) -> "Future[T]":
        if (step := in_step.get()) is not None:
            work.close()
            raise TaskhandError(
                f"The step {step} uses the workflow's ctx, but a replay does not run a step again. Make that "
                "call in the workflow itself, or give the step a Context parameter of its own.",
                code="inside_a_step",
            )
        loop = self._scheduler.loop
        is_uncounted = threading.get_ident() not in loop.thread_ids or running_loop() is not None

        async def while_thread_waits() -> T:
            loop.threads -= 1
            loop.uncounted_waits += is_uncounted
            try:
                return await work
            finally:
                loop.threads += 1
                loop.uncounted_waits -= is_uncounted

        return asyncio.run_coroutine_threadsafe(while_thread_waits(), loop)


def _waited(pending: "Future[T]") -> T:
    try:
        return pending.result()
    except CancelledError:  # an `Exception`, which a framework would take for a failure and try again
        if pending.cancelled():
            raise asyncio.CancelledError from None
        raise


async def _awaited(pending: "Future[T]") -> T:
    return await asyncio.wrap_future(pending)
